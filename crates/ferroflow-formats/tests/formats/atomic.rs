//! Saves that fail, and saves over earlier ones.

use std::fs;
use std::io::Write;

use ferroflow_formats::{Error, atomic};

use crate::*;

#[test]
fn a_file_changes_only_on_commit() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model");
    atomic::write(&path, b"earlier").unwrap();
    atomic::File::create(&path).unwrap().write_all(&[0; 100_000]).unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"earlier");
    atomic::write(&path, b"later").unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"later");
    assert_eq!(listing(folder.path()), ["model"]);
    assert_fails(atomic::write(folder.path(), b""), ErrorKind::InvalidArgument, &["not a regular file"]);
}

#[cfg(unix)]
#[test]
fn permissions_are_normal_or_inherited_and_links_stay() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempfile::tempdir().unwrap();
    let [plain, saved, link] = ["plain", "saved", "link"].map(|name| folder.path().join(name));
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    fs::write(&plain, "").unwrap();
    atomic::write(&saved, b"").unwrap();
    assert_eq!(mode(&saved), mode(&plain));

    fs::set_permissions(&saved, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&saved, &link).unwrap();
    atomic::write(&link, b"later").unwrap();
    assert_eq!((mode(&saved), fs::read(&saved).unwrap(), link.is_symlink()), (0o640, b"later".to_vec(), true));
}

#[test]
fn a_folder_is_replaced_whole_and_keeps_other_files() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model");
    let save = |name: &str, succeeds: bool| {
        atomic::replace_dir(&path, &["first", "second"], |staged| {
            atomic::write(staged.join(name), b"")?;
            if succeeds { Ok(()) } else { Err(Error::new(ErrorKind::Io, "disk full")) }
        })
    };
    assert_fails(save("first", false), ErrorKind::Io, &["disk full"]);
    assert!(!path.exists());
    save("first", true).unwrap();
    assert_fails(save("second", false), ErrorKind::Io, &["disk full"]);
    assert_fails(save("third", true), ErrorKind::InvalidArgument, &["`third`"]);
    assert_eq!(listing(&path), ["first"]);
    save("second", true).unwrap();
    assert_eq!(listing(&path), ["second"]);

    fs::write(path.join("notes"), "").unwrap();
    save("first", true).unwrap();
    assert_eq!(listing(&path), ["first", "notes"]);
    assert_eq!(listing(folder.path()), ["model"]);
}
