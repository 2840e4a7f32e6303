//! `tf.io.gfile`, for local files. Every listing is sorted.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::{Error, Result, error};

fn about(path: &Path) -> impl Fn(std::io::Error) -> Error {
    |cause| Error::from(cause).of(&path.to_string_lossy())
}

/// The path of `paths`, one inside the other.
pub fn join(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> PathBuf {
    paths.into_iter().collect()
}

/// The names in a folder.
///
/// # Errors
/// If it cannot be read.
pub fn listdir(path: impl AsRef<Path>) -> Result<Vec<OsString>> {
    let names = std::fs::read_dir(&path).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
    let mut names: Vec<_> = names.map_err(about(path.as_ref()))?;
    names.sort();
    Ok(names)
}

/// The paths that match a pattern with `*`, `?` and `[a-z]`.
///
/// # Errors
/// If the pattern is malformed, or a folder on the way cannot be read.
pub fn glob(pattern: &str) -> Result<Vec<PathBuf>> {
    let paths = ::glob::glob(pattern).map_err(|cause| error!(InvalidArgument, "{pattern:?}: {cause}"))?;
    paths.map(|path| path.map_err(|cause| error!(Unknown, "{cause}"))).collect()
}

/// A folder's path, the names of the folders in it, and the names of its files.
pub type Listing = (PathBuf, Vec<OsString>, Vec<OsString>);

/// The listing of `top` and of each folder under it, parents first. Links to folders are listed but not followed.
///
/// # Errors
/// If a folder cannot be read.
pub fn walk(top: impl AsRef<Path>) -> Result<Vec<Listing>> {
    let mut listings = Vec::new();
    let mut pending = vec![top.as_ref().to_owned()];
    while let Some(folder) = pending.pop() {
        let (folders, files): (Vec<_>, _) = listdir(&folder)?.into_iter().partition(|name| folder.join(name).is_dir());
        pending.extend(folders.iter().rev().map(|name| folder.join(name)).filter(|path| !path.is_symlink()));
        listings.push((folder, folders, files));
    }
    Ok(listings)
}
