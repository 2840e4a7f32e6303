//! Saves that leave the earlier file or folder whole if they fail or are killed.

use std::fs;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::{Builder, NamedTempFile, TempDir};

use crate::error::{ensure, in_file};
use crate::{Error, Result};

/// How the names of unfinished saves begin. Only a killed process leaves one behind.
const STAGING_PREFIX: &str = ".ferroflow-unfinished-";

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
    /// Fails if `path` is a folder, a device or a pipe.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        in_file(path.as_ref(), || {
            let earlier = fs::metadata(&path).ok();
            ensure!(earlier.as_ref().is_none_or(fs::Metadata::is_file), InvalidArgument, "is not a regular file");
            let path = if earlier.is_some() { fs::canonicalize(&path)? } else { std::path::absolute(&path)? };
            // `tempfile`'s own files are private to their owner, which a saved model should not be.
            let staged = Builder::new().prefix(STAGING_PREFIX).make_in(parent(&path), |at| fs::File::create_new(at))?;
            if let Some(earlier) = earlier {
                staged.as_file().set_permissions(earlier.permissions())?;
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

/// Saves a folder: `fill` writes into an empty one, whose entries then take the place of those at `path`.
///
/// `owned` lists every name that such a save can hold. The earlier save's entries of those names go, and anything
/// else in the folder stays. Nothing changes unless `fill` succeeds. On Linux and macOS, a folder with only owned
/// entries is then swapped in one step. Elsewhere, and for a mount point, the working directory or a folder with other
/// entries, they are renamed one by one: a kill in that instant leaves both saves in hidden folders inside `path`.
pub fn replace_dir<E: From<Error>>(
    path: impl AsRef<Path>,
    owned: &[&str],
    fill: impl FnOnce(&Path) -> Result<(), E>,
) -> Result<(), E> {
    let path = path.as_ref();
    let existed = path.exists();
    // Inside the folder is the one place that is sure to be writable and on the same file system.
    let staged = in_file(path, || Ok(fs::create_dir_all(path).and_then(|()| staging_dir(path))?))?;
    let filled = fill(staged.path());
    let saved = filled.and_then(|()| Ok(in_file(path, || install(staged.path(), &fs::canonicalize(path)?, owned))?));
    drop(staged);
    if saved.is_err() && !existed {
        fs::remove_dir(path).ok();
    }
    saved
}

fn install(staged: &Path, path: &Path, owned: &[&str]) -> Result<()> {
    for name in names(staged)? {
        ensure!(owned.contains(&name.as_str()), InvalidArgument, "the save wrote `{name}`, which is not in {owned:?}");
    }
    sync_dir(staged);
    let only_ours = names(path)?.iter().all(|name| owned.contains(&name.as_str()) || name.starts_with(STAGING_PREFIX));
    let in_use = std::env::current_dir().is_ok_and(|current| current.starts_with(path));
    if only_ours && !in_use && swap(staged, path)? {
        return Ok(());
    }
    let earlier = staging_dir(path)?;
    let moves: Vec<_> = [(path, earlier.path()), (staged, path)]
        .iter()
        .flat_map(|(from, to)| owned.iter().map(move |name| (from.join(name), to.join(name))))
        .filter(|(from, _)| from.symlink_metadata().is_ok())
        .collect();
    for (done, (from, to)) in moves.iter().enumerate() {
        if let Err(error) = fs::rename(from, to) {
            if moves[..done].iter().rev().try_for_each(|(from, to)| fs::rename(to, from)).is_err() {
                return Err(Error::from(error).within(format!("the earlier save is in {}", earlier.keep().display())));
            }
            return Err(error.into());
        }
    }
    sync_dir(path);
    Ok(())
}

/// Makes `staged`, which is inside `path`, become `path` in one step. Returns whether the system could.
#[cfg(any(target_os = "linux", target_os = "macos"))]
fn swap(staged: &Path, path: &Path) -> io::Result<bool> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};

    let Ok(beside) = staging_dir(parent(path)) else { return Ok(false) };
    if fs::rename(staged, &beside).is_err() {
        return Ok(false);
    }
    let swapped = fs::set_permissions(&beside, path.metadata()?.permissions()).is_ok()
        && renameat_with(CWD, beside.path(), CWD, path, RenameFlags::EXCHANGE).is_ok();
    if swapped {
        sync_dir(parent(path));
    } else {
        fs::rename(&beside, staged)?;
    }
    Ok(swapped)
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn swap(_staged: &Path, _path: &Path) -> io::Result<bool> {
    Ok(false)
}

fn staging_dir(inside: &Path) -> io::Result<TempDir> {
    Builder::new().prefix(STAGING_PREFIX).tempdir_in(inside)
}

fn names(folder: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

fn parent(absolute: &Path) -> &Path {
    absolute.parent().unwrap_or(absolute)
}

/// Makes renames outlast a power cut. Some systems cannot sync a folder, and the save has succeeded regardless.
fn sync_dir(folder: &Path) {
    fs::File::open(folder).and_then(|folder| folder.sync_all()).ok();
}
