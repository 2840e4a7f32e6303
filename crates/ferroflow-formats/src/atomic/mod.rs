//! Saves that leave the earlier file or folder whole if they fail or are killed.

mod folder;

use std::fs;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

pub use folder::replace_dir;
use tempfile::{Builder, NamedTempFile, TempDir};

use crate::error::{ensure, error, in_file};
use crate::{Error, Result};

/// How the names of unfinished saves begin. Only a killed process leaves one behind.
const STAGING_PREFIX: &str = ".ferroflow-unfinished-";
/// As many links in a row as Linux follows.
const MAX_LINKS: usize = 40;

/// Writes `bytes` as the file at `path`.
pub fn write(path: impl AsRef<Path>, bytes: &[u8]) -> Result<()> {
    let mut file = File::create(&path)?;
    in_file(path.as_ref(), || Ok(file.write_all(bytes)?))?;
    file.commit()
}

/// A buffered file that appears at its path on [`commit`](Self::commit), and leaves no trace if dropped before.
#[derive(Debug)]
pub struct File {
    staged: BufWriter<NamedTempFile>,
    /// Whether a write has failed, which leaves a gap that no later write mends.
    is_spoiled: bool,
    path: PathBuf,
}

impl File {
    /// Starts a file in an existing folder. One that it replaces passes on its permissions, and links to it stay.
    ///
    /// Fails if `path` is read-only, a folder, a device or a pipe.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        in_file(path.as_ref(), || {
            let earlier = replaceable(path.as_ref())?;
            let path = destination(&path)?;
            ensure!(parent(&path).is_dir(), NotFound, "there is no folder {}", parent(&path).display());
            // `tempfile`'s own files are private to their owner, which a saved model should not be.
            let staged = Builder::new().prefix(STAGING_PREFIX).make_in(parent(&path), |at| fs::File::create_new(at))?;
            if let Some(permissions) = earlier {
                staged.as_file().set_permissions(permissions)?;
            }
            Ok(Self { staged: BufWriter::new(staged), is_spoiled: false, path })
        })
    }

    /// Flushes the file to the disk and gives it its name.
    pub fn commit(self) -> Result<()> {
        let path = self.path.clone();
        self.commit_as(&path)
    }

    /// Commits under another name in the same folder.
    pub(crate) fn commit_as(self, path: &Path) -> Result<()> {
        in_file(path, || {
            ensure!(!self.is_spoiled, Io, "an earlier write failed, so the file is incomplete");
            let staged = self.staged.into_inner().map_err(io::IntoInnerError::into_error)?;
            staged.as_file().sync_all()?;
            staged.persist(path).map_err(io::Error::from)?;
            sync_dir(parent(&self.path));
            Ok(())
        })
    }
}

impl Write for File {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.staged.write(bytes).inspect_err(|error| self.is_spoiled |= error.kind() != io::ErrorKind::Interrupted)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.staged.flush()
    }
}

impl Seek for File {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.staged.seek(position)
    }
}

/// Tries a save in a hidden folder and throws it away, to learn before long work whether it would succeed at `path`.
pub fn rehearse<E: From<Error>>(path: impl AsRef<Path>, save: impl FnOnce(&Path) -> Result<(), E>) -> Result<(), E> {
    let path = path.as_ref();
    let target = destination(path)?;
    let nearest_folder = target.ancestors().find(|folder| folder.is_dir()).unwrap_or(&target);
    let stage = in_file(path, || Ok(staging_dir(nearest_folder)?))?;
    // The name may choose the format.
    let trial = stage.path().join(path.file_name().unwrap_or("save".as_ref()));
    save(&trial)?;
    if !trial.is_dir() {
        return Ok(check(path)?);
    }
    Ok(in_file(path, || {
        ensure!(target.ancestors().all(|part| !part.is_file()), InvalidArgument, "is not a folder");
        folder::Written::list(&trial)?.prepare(&trial, &target)
    })?)
}

/// Fails if [`write()`] could not put a file at `path`. It leaves nothing behind.
pub fn check(path: impl AsRef<Path>) -> Result<()> {
    File::create(path).map(drop)
}

/// The absolute path that a save to `path` changes, with links followed even to where there is nothing yet.
pub fn destination(path: impl AsRef<Path>) -> Result<PathBuf> {
    in_file(path.as_ref(), || {
        // Collecting drops a trailing slash, behind which a link would not show as one.
        let mut followed: PathBuf = std::path::absolute(&path)?.components().collect();
        for _ in 0..MAX_LINKS {
            let existing = followed.ancestors().find(|part| part.symlink_metadata().is_ok()).unwrap_or(&followed);
            let missing = followed.components().skip(existing.components().count());
            match fs::read_link(existing) {
                Ok(target) => followed = parent(existing).join(target).components().chain(missing).collect(),
                Err(_) => return Ok(fs::canonicalize(existing)?.components().chain(missing).collect()),
            }
        }
        Err(error!(InvalidArgument, "its links lead in a circle"))
    })
}

/// The permissions of the file at `path`, if there is one. Fails if it is not one that a save may replace.
fn replaceable(path: &Path) -> Result<Option<fs::Permissions>> {
    in_file(path, || {
        let Ok(earlier) = fs::metadata(path) else { return Ok(None) };
        ensure!(earlier.is_file(), InvalidArgument, "is not a regular file");
        // A rename asks only the folder's permission, and an administrator may open anything.
        ensure!(!earlier.permissions().readonly(), PermissionDenied, "is read-only, so it is left as it is");
        fs::File::options().append(true).open(path)?;
        Ok(Some(earlier.permissions()))
    })
}

fn staging_dir(inside: &Path) -> io::Result<TempDir> {
    Builder::new().prefix(STAGING_PREFIX).tempdir_in(inside)
}

fn parent(absolute: &Path) -> &Path {
    absolute.parent().unwrap_or(absolute)
}

/// Makes renames outlast a power cut. Some systems cannot sync a folder, and the save has succeeded regardless.
fn sync_dir(folder: &Path) {
    fs::File::open(folder).and_then(|folder| folder.sync_all()).ok();
}
