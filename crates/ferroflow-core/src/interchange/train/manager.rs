//! A folder of numbered checkpoints, and the file `checkpoint` that lists them.

use std::path::{Path, PathBuf};

use ferroflow_formats::{bundle, proto};

use super::Checkpoint;
use crate::Result;

/// The checkpoints that a folder's file `checkpoint` lists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckpointState {
    latest: PathBuf,
    all: Vec<PathBuf>,
}

impl CheckpointState {
    /// The prefix of the latest.
    pub fn model_checkpoint_path(&self) -> &Path {
        &self.latest
    }

    /// The prefixes of all, oldest first.
    pub fn all_model_checkpoint_paths(&self) -> &[PathBuf] {
        &self.all
    }
}

/// The list of a folder's checkpoints, if it has one.
///
/// # Errors
/// If the list cannot be read.
pub fn get_checkpoint_state(checkpoint_dir: impl AsRef<Path>) -> Result<Option<CheckpointState>> {
    let folder = checkpoint_dir.as_ref();
    let file = folder.join(proto::CheckpointState::FILE_NAME);
    let state = file.exists().then(|| proto::CheckpointState::read(file)).transpose()?;
    Ok(state.map(|state| CheckpointState {
        latest: folder.join(state.model_checkpoint_path),
        all: state.all_model_checkpoint_paths.iter().map(|path| folder.join(path)).collect(),
    }))
}

/// The prefix of a folder's latest checkpoint, if it has one.
///
/// # Errors
/// If its list cannot be read.
pub fn latest_checkpoint(checkpoint_dir: impl AsRef<Path>) -> Result<Option<PathBuf>> {
    Ok(get_checkpoint_state(checkpoint_dir)?
        .map(|state| state.latest)
        .filter(|prefix| bundle::index_path(prefix).exists()))
}

/// Lists checkpoints of one folder, by their names so that the folder can move.
pub(crate) fn record(prefixes: &[PathBuf]) -> Result<()> {
    let Some(latest) = prefixes.last() else { return Ok(()) };
    let name = |prefix: &PathBuf| prefix.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let state = proto::CheckpointState {
        model_checkpoint_path: name(latest),
        all_model_checkpoint_paths: prefixes.iter().map(name).collect(),
        ..Default::default()
    };
    Ok(state.write(latest.with_file_name(proto::CheckpointState::FILE_NAME))?)
}

/// Saves numbered checkpoints in a folder, and deletes the oldest.
#[derive(Debug)]
pub struct CheckpointManager<'a> {
    checkpoint: &'a Checkpoint<'a>,
    prefix: PathBuf,
    max_to_keep: Option<usize>,
    kept: Vec<PathBuf>,
}

impl<'a> CheckpointManager<'a> {
    /// A manager that goes on from what `directory` holds. With `max_to_keep` as `None` it deletes nothing.
    ///
    /// # Errors
    /// If `max_to_keep` is zero, or the folder's list cannot be read.
    pub fn new(
        checkpoint: &'a Checkpoint<'a>,
        directory: impl AsRef<Path>,
        max_to_keep: impl Into<Option<usize>>,
    ) -> Result<Self> {
        let (directory, max_to_keep) = (directory.as_ref(), max_to_keep.into());
        crate::ensure!(max_to_keep != Some(0), "max_to_keep must be positive, or None");
        // Only what lies in the folder is ever deleted, whatever its list says.
        let listed = get_checkpoint_state(directory)?.into_iter().flat_map(|state| state.all);
        let kept = listed
            .filter_map(|prefix| Some(directory.join(prefix.file_name()?)))
            .filter(|prefix| bundle::index_path(prefix).exists());
        Ok(Self { checkpoint, prefix: directory.join("ckpt"), max_to_keep, kept: kept.collect() })
    }

    /// The prefixes of the checkpoints that are kept, oldest first.
    pub fn checkpoints(&self) -> &[PathBuf] {
        &self.kept
    }

    /// The prefix of the latest.
    pub fn latest_checkpoint(&self) -> Option<&Path> {
        self.kept.last().map(PathBuf::as_path)
    }

    /// Restores the latest checkpoint if there is one, and returns its prefix.
    ///
    /// # Errors
    /// As for [`Checkpoint::restore`], and if it and the objects do not match in full.
    pub fn restore_or_initialize(&self) -> Result<Option<&Path>> {
        self.latest_checkpoint()
            .map(|prefix| self.checkpoint.restore(prefix)?.assert_consumed().map(|()| prefix))
            .transpose()
    }

    /// Writes the next checkpoint, deletes any that are then too many, and returns its prefix.
    ///
    /// # Errors
    /// If a file cannot be written or deleted.
    pub fn save(&mut self) -> Result<PathBuf> {
        let path = self.checkpoint.write_numbered(&self.prefix)?;
        self.kept.retain(|kept| *kept != path);
        self.kept.push(path.clone());
        let stale: Vec<_> =
            self.kept.drain(..self.kept.len().saturating_sub(self.max_to_keep.unwrap_or(usize::MAX))).collect();
        record(&self.kept)?;
        for file in std::fs::read_dir(path.with_file_name("."))? {
            let file = file?.path();
            let is_part =
                file.extension().is_some_and(|kind| kind == "index" || kind.to_string_lossy().starts_with("data-"));
            if is_part && stale.iter().any(|prefix| prefix.file_name() == file.file_stem()) {
                std::fs::remove_file(file)?;
            }
        }
        Ok(path)
    }
}
