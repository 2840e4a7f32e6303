//! A save of several files, into a folder that may also hold other things.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{STAGING_PREFIX, destination, parent, replaceable, staging_dir, sync_dir};
use crate::error::{ensure, in_file};
use crate::{Error, Result};

/// Saves a folder: `fill` writes into an empty one, whose files then take their places under `path`.
///
/// `earlier` lists the files of the save that is replaced, relative to `path`. They go even if `fill` writes none of
/// their names. Every other file stays, at any depth, and nothing changes unless `fill` succeeds.
///
/// On Linux and macOS, a folder that holds nothing else is swapped in one step. Otherwise the files are renamed one by
/// one, and a kill in that instant leaves both saves in hidden folders inside `path`.
pub fn replace_dir<E: From<Error>>(
    path: impl AsRef<Path>,
    earlier: &[PathBuf],
    fill: impl FnOnce(&Path) -> Result<(), E>,
) -> Result<(), E> {
    let folder = destination(&path)?;
    let existed = folder.exists();
    earlier.iter().try_for_each(|file| replaceable(&path.as_ref().join(file)).map(drop))?;
    // Inside the folder is the one place that is sure to be writable and on the same file system.
    let staged = in_file(path.as_ref(), || {
        ensure!(!existed || folder.is_dir(), InvalidArgument, "is not a folder");
        fs::create_dir_all(&folder)?;
        Ok(staging_dir(&folder)?)
    })?;
    let filled = fill(staged.path());
    let saved = filled.and_then(|()| Ok(in_file(path.as_ref(), || install(staged.path(), &folder, earlier))?));
    drop(staged);
    if saved.is_err() && !existed {
        fs::remove_dir(&folder).ok();
    }
    saved
}

/// What a save wrote, by paths that are relative to its folder. A folder comes before those inside it.
#[derive(Default)]
pub(super) struct Written {
    files: Vec<PathBuf>,
    folders: Vec<PathBuf>,
}

impl Written {
    pub(super) fn list(staged: &Path) -> io::Result<Self> {
        let mut written = Self::default();
        let mut pending = vec![PathBuf::new()];
        while let Some(folder) = pending.pop() {
            for entry in fs::read_dir(staged.join(&folder))? {
                let entry = entry?;
                let name = folder.join(entry.file_name());
                if entry.file_type()?.is_dir() {
                    written.folders.push(name.clone());
                    pending.push(name);
                } else {
                    written.files.push(name);
                }
            }
        }
        Ok(written)
    }

    /// Fails if something under `target` is in the way, and otherwise gives its permissions to what will replace it.
    pub(super) fn prepare(&self, staged: &Path, target: &Path) -> Result<()> {
        self.refuse_strangers(target)?;
        for name in &self.folders {
            let place = target.join(name);
            let Ok(earlier) = place.metadata() else { continue };
            in_file(&place, || {
                ensure!(earlier.is_dir(), InvalidArgument, "is not a folder");
                ensure!(!earlier.permissions().readonly(), PermissionDenied, "is read-only, so it is left as it is");
                Ok(fs::set_permissions(staged.join(name), earlier.permissions())?)
            })?;
        }
        for name in &self.files {
            if let Some(permissions) = replaceable(&target.join(name))? {
                fs::set_permissions(staged.join(name), permissions)?;
            }
        }
        Ok(())
    }

    /// A save is known by the files at its top. Without any of those, files further down belong to something else.
    fn refuse_strangers(&self, target: &Path) -> Result<()> {
        let (top, inner): (Vec<_>, Vec<_>) = self.files.iter().partition(|name| name.components().count() == 1);
        let holds_no_save = !top.is_empty() && !top.iter().any(|name| target.join(name).exists());
        inner.into_iter().map(|name| target.join(name)).try_for_each(|place| {
            in_file(&place, || {
                let is_stranger = holds_no_save && place.is_file();
                ensure!(!is_stranger, InvalidArgument, "would be replaced, and is no part of an earlier save");
                Ok(())
            })
        })
    }

    /// Whether all that `target` holds is among `replaced`, or is left from an unfinished save.
    fn covers(&self, target: &Path, replaced: &BTreeSet<&PathBuf>) -> io::Result<bool> {
        let top = PathBuf::new();
        for folder in [&top].into_iter().chain(&self.folders).filter(|folder| target.join(folder).is_dir()) {
            for entry in fs::read_dir(target.join(folder))? {
                let entry = entry?;
                let name = folder.join(entry.file_name());
                let is_ours = replaced.contains(&name)
                    || entry.file_type()?.is_dir() && self.folders.contains(&name)
                    || entry.file_name().to_string_lossy().starts_with(STAGING_PREFIX);
                if !is_ours {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

fn install(staged: &Path, target: &Path, earlier: &[PathBuf]) -> Result<()> {
    let written = Written::list(staged)?;
    written.prepare(staged, target)?;
    sync_dir(staged);
    let replaced: BTreeSet<_> = earlier.iter().chain(&written.files).collect();
    let is_in_use = std::env::current_dir().is_ok_and(|current| current.starts_with(target));
    if !is_in_use && written.covers(target, &replaced)? && swap(staged, target)? {
        return Ok(());
    }

    let aside = staging_dir(target)?;
    let present = replaced.iter().filter(|name| target.join(name).symlink_metadata().is_ok());
    let outgoing = present.map(|name| (target.join(name), aside.path().join(name)));
    let incoming = written.files.iter().map(|name| (staged.join(name), target.join(name)));
    let moves: Vec<_> = outgoing.chain(incoming).collect();
    for (done, (from, to)) in moves.iter().enumerate() {
        if let Err(error) = fs::create_dir_all(parent(to)).and_then(|()| fs::rename(from, to)) {
            if moves[..done].iter().rev().try_for_each(|(from, to)| fs::rename(to, from)).is_err() {
                return Err(Error::from(error).within(format!("the earlier save is in {}", aside.keep().display())));
            }
            return Err(error.into());
        }
    }
    written.folders.iter().for_each(|name| sync_dir(&target.join(name)));
    sync_dir(target);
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
