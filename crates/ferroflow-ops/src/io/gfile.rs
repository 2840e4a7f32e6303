//! `tf.io.gfile`, for local files. Every listing is sorted.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use ferroflow_core::{Error, Result, error};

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

/// The paths that match a pattern with `*`, `?`, `[a-z]` and `[^a-z]`. As in TensorFlow, `**` is the same as `*`.
///
/// # Errors
/// If the pattern is malformed, or a folder on the way cannot be read.
pub fn glob(pattern: &str) -> Result<Vec<PathBuf>> {
    // The `glob` crate has its own meanings for `**` and `[^`, and drops a leading `./`.
    let mut rest = pattern;
    while let Some(after) = rest.strip_prefix("./") {
        rest = after.trim_start_matches('/');
    }
    let start = Path::new(&pattern[..pattern.len() - rest.len()]);
    let mut marks: Vec<char> = rest.replace("[^", "[!").chars().collect();
    marks.dedup_by(|a, b| *a == '*' && *b == '*');
    let found = ::glob::glob(&String::from_iter(marks));
    let found = found.map_err(|cause| error!(InvalidArgument, "{pattern:?}: {cause}"))?;
    let unreadable = |cause: ::glob::GlobError| std::io::Error::new(cause.error().kind(), cause);
    let mut paths = found.map(|path| Ok(start.join(path.map_err(unreadable)?))).collect::<Result<Vec<_>>>()?;
    // Python sorts whole paths as text, not folder by folder.
    paths.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(paths)
}

/// A folder's path, the names of the folders in it, and the names of its files.
pub type Listing = (PathBuf, Vec<OsString>, Vec<OsString>);

/// The listing of `top` and of each folder under it, parents first. Links to folders are followed, but not round a
/// circle.
///
/// # Errors
/// If a folder cannot be read.
pub fn walk(top: impl AsRef<Path>) -> Result<Vec<Listing>> {
    let mut listings = Vec::new();
    // Each folder comes with the real paths of those that it lies in.
    let mut pending = vec![(top.as_ref().to_owned(), Vec::new())];
    while let Some((folder, mut above)) = pending.pop() {
        let real = folder.canonicalize().map_err(about(&folder))?;
        if above.contains(&real) {
            continue;
        }
        above.push(real);
        let (folders, files): (Vec<_>, _) = listdir(&folder)?.into_iter().partition(|name| folder.join(name).is_dir());
        pending.extend(folders.iter().rev().map(|name| (folder.join(name), above.clone())));
        listings.push((folder, folders, files));
    }
    Ok(listings)
}
