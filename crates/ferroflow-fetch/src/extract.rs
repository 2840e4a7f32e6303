//! Unpacking an archive that may be hostile.
//!
//! Only plain files and folders are made, at relative paths without `..`, in a folder that starts empty. With no link in
//! it, no later entry can be led outside.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Component, Path, PathBuf};

use ferroflow_core::internal::UNPACKED_BYTES;
use ferroflow_core::{Result, bail, error};
use ferroflow_formats::archive;

use crate::about;

/// Unpacks a zip, tar or gzipped tar as the folder `target`, if `accept` passes its content. A new folder appears whole
/// or not at all. One that is there already keeps the files that the archive does not have.
pub fn extract(archive: &Path, target: &Path, accept: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let parent = target.parent().unwrap_or(target);
    let staged = tempfile::Builder::new().prefix(".ferroflow-unfinished-").tempdir_in(parent).map_err(about(parent))?;
    unpack(archive, staged.path()).map_err(|error| error.context(format_args!("archive {}", archive.display())))?;
    accept(staged.path())?;
    move_over(staged.path(), target)?;
    // Its time tells that it is not left from an earlier archive. Where it cannot be set, the next call unpacks again.
    File::open(target).and_then(|folder| folder.set_modified(std::time::SystemTime::now())).ok();
    Ok(())
}

fn move_over(source: &Path, target: &Path) -> Result<()> {
    let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
    match fs::rename(source, target) {
        Err(_) if is_folder(source) && is_folder(target) => fs::read_dir(source)?.try_for_each(|entry| {
            let name = entry?.file_name();
            move_over(&source.join(&name), &target.join(&name))
        }),
        outcome => outcome.map_err(about(target)),
    }
}

fn unpack(path: &Path, folder: &Path) -> Result<()> {
    let mut file = BufReader::new(File::open(path)?);
    match file.fill_buf()? {
        [b'P', b'K', 3, 4, ..] => unzip(archive::Reader::open(path)?, folder),
        [0x1f, 0x8b, ..] => untar(&mut flate2::bufread::MultiGzDecoder::new(file), folder),
        head if head.get(257..262) == Some(b"ustar") => untar(&mut file, folder),
        _ => bail!("it is {}, not a zip, tar or gzipped tar archive", ferroflow_formats::sniff(path)?),
    }
}

fn unzip(mut zip: archive::Reader, folder: &Path) -> Result<()> {
    for name in zip.names().to_vec() {
        let path = inside(folder, name.as_ref())?;
        if name.ends_with('/') {
            fs::create_dir_all(path)?;
        } else {
            write(&path, &mut &zip.read(&name, UNPACKED_BYTES.get())?[..])?;
        }
    }
    Ok(())
}

fn untar(stream: &mut dyn Read, folder: &Path) -> Result<()> {
    for entry in tar::Archive::new(&mut *stream).entries()? {
        let mut entry = entry?;
        let name = entry.path()?.into_owned();
        match entry.header().entry_type() {
            tar::EntryType::XGlobalHeader => {}
            tar::EntryType::Directory => fs::create_dir_all(inside(folder, &name)?)?,
            tar::EntryType::Regular if entry.size() > UNPACKED_BYTES.get() as u64 => {
                return Err(error!(ResourceExhausted, "the entry {name:?} is larger than Limits::max_unpacked_bytes"));
            }
            tar::EntryType::Regular => write(&inside(folder, &name)?, &mut entry)?,
            _ => return Err(error!(PermissionDenied, "the entry {name:?} is a link or a special file")),
        }
    }
    // Gzip's checksum is compared only on reaching the end.
    std::io::copy(stream, &mut std::io::sink())?;
    Ok(())
}

fn inside(folder: &Path, name: &Path) -> Result<PathBuf> {
    if !name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(error!(PermissionDenied, "the entry {name:?} would be outside the folder"));
    }
    Ok(folder.join(name))
}

fn write(path: &Path, content: &mut dyn Read) -> Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    std::io::copy(content, &mut File::create(path).map_err(about(path))?)?;
    Ok(())
}
