//! Unpacking an archive that may be hostile.
//!
//! Only plain files and folders are made, at relative paths without `..`, in a folder that starts empty. With no link in
//! it, no later entry can be led outside.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Component, Path, PathBuf};

use ferroflow_formats::archive;
use tf::internal::UNPACKED_BYTES;

use super::about;
use crate::prelude::*;

/// Unpacks a zip, tar or gzipped tar as the new folder `target`, which appears whole or not at all, and only if `accept`
/// passes its content.
pub(crate) fn extract(archive: &Path, target: &Path, accept: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let parent = target.parent().unwrap_or(target);
    let staged = tempfile::Builder::new().prefix(".ferroflow-unfinished-").tempdir_in(parent).map_err(about(parent))?;
    unpack(archive, staged.path()).map_err(|error| error.context(format_args!("archive {}", archive.display())))?;
    accept(staged.path())?;
    match fs::rename(&staged, target) {
        // Another process may have been first.
        Err(cause) if !target.is_dir() => Err(about(target)(cause)),
        _ => Ok(()),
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
