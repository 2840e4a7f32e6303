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
        atomic::replace_dir(&path, &["first".into(), "second".into()], |staged| {
            atomic::write(staged.join(name), b"")?;
            if succeeds { Ok(()) } else { Err(Error::new(ErrorKind::Io, "disk full")) }
        })
    };
    assert_fails(save("first", false), ErrorKind::Io, &["disk full"]);
    assert!(!path.exists());
    save("first", true).unwrap();
    assert_fails(save("second", false), ErrorKind::Io, &["disk full"]);
    assert_eq!(listing(&path), ["first"]);
    save("second", true).unwrap();
    assert_eq!(listing(&path), ["second"]);

    fs::write(path.join("notes"), "").unwrap();
    save("first", true).unwrap();
    assert_eq!(listing(&path), ["first", "notes"]);
    assert_eq!(listing(folder.path()), ["model"]);
}

fn save_weights(path: &Path) -> Result<()> {
    atomic::replace_dir(path, &[], |staged| {
        fs::create_dir(staged.join("variables"))?;
        atomic::write(staged.join("variables/weights"), b"new")
    })
}

#[test]
fn a_folder_keeps_other_files_inside_the_folders_that_it_writes() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("variables")).unwrap();
    fs::write(folder.path().join("variables/notes"), "mine").unwrap();
    save_weights(folder.path()).unwrap();
    assert_eq!(listing(&folder.path().join("variables")), ["notes", "weights"]);

    let other = tempfile::tempdir().unwrap();
    fs::write(other.path().join("variables"), "mine").unwrap();
    assert_fails(save_weights(other.path()), ErrorKind::InvalidArgument, &["variables", "not a folder"]);
    assert_eq!(fs::read(other.path().join("variables")).unwrap(), b"mine");
}

#[cfg(unix)]
#[test]
fn private_files_stay_private_and_read_only_ones_stay() {
    use std::os::unix::fs::PermissionsExt;

    let folder = tempfile::tempdir().unwrap();
    let [model, inner, weights] =
        ["model", "model/variables", "model/variables/weights"].map(|name| folder.path().join(name));
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    let set_mode = |path: &Path, mode| fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    save_weights(&model).unwrap();
    set_mode(&inner, 0o700);
    set_mode(&weights, 0o600);
    save_weights(&model).unwrap();
    assert_eq!((mode(&inner), mode(&weights)), (0o700, 0o600));

    fs::write(&weights, "old").unwrap();
    set_mode(&weights, 0o444);
    assert_fails(atomic::write(&weights, b"new"), ErrorKind::PermissionDenied, &["read-only"]);
    assert_fails(save_weights(&model), ErrorKind::PermissionDenied, &["weights", "read-only"]);
    assert_fails(atomic::rehearse(&model, save_weights), ErrorKind::PermissionDenied, &["read-only"]);
    assert_eq!((fs::read(&weights).unwrap(), listing(&model)), (b"old".to_vec(), vec!["variables".to_owned()]));
}

#[cfg(unix)]
#[test]
fn a_link_to_nothing_yet_is_followed() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    for (link, target) in [("latest", "run7"), ("served", "version2"), ("circle", "circle")] {
        std::os::unix::fs::symlink(target, path(link)).unwrap();
    }
    atomic::write(path("latest"), b"model").unwrap();
    save_weights(&path("served/")).unwrap();
    assert!(path("latest").is_symlink() && path("run7").is_file());
    assert!(path("served").is_symlink() && path("version2/variables/weights").is_file());
    assert_fails(atomic::write(path("circle"), b""), ErrorKind::InvalidArgument, &["circle"]);
}
