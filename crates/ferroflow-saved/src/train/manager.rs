//! A folder of numbered checkpoints, and the file `checkpoint` that lists them.

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use ferroflow_core::{self as tf, Result};
use ferroflow_formats::{bundle, proto};

use super::Checkpoint;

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
    Ok(read_state(folder)?.map(|state| CheckpointState {
        latest: folder.join(state.model_checkpoint_path),
        all: state.all_model_checkpoint_paths.iter().map(|path| folder.join(path)).collect(),
    }))
}

fn read_state(folder: &Path) -> Result<Option<proto::CheckpointState>> {
    let file = folder.join(proto::CheckpointState::FILE_NAME);
    Ok(file.exists().then(|| proto::CheckpointState::read(file)).transpose()?)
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
    write_state(prefixes, proto::CheckpointState::default())
}

fn write_state(prefixes: &[PathBuf], times: proto::CheckpointState) -> Result<()> {
    let Some(latest) = prefixes.last() else { return Ok(()) };
    let name = |prefix: &PathBuf| prefix.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let state = proto::CheckpointState {
        model_checkpoint_path: name(latest),
        all_model_checkpoint_paths: prefixes.iter().map(name).collect(),
        ..times
    };
    Ok(state.write(latest.with_file_name(proto::CheckpointState::FILE_NAME))?)
}

/// What the names of a manager's checkpoints have before their numbers.
const NAME: &str = "ckpt";

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn has_managed_name(prefix: &Path) -> bool {
    let name = prefix.file_name().and_then(|name| name.to_str()?.split_once('-'));
    name.is_some_and(|(name, number)| name == NAME && is_number(number))
}

/// Whether a file is the index or a shard of the checkpoint at `prefix`.
fn is_part_of(file: &Path, prefix: &Path) -> bool {
    let kind = file.extension().and_then(|kind| kind.to_str()).unwrap_or_default();
    let shard = kind.strip_prefix("data-").and_then(|numbers| numbers.split_once("-of-"));
    let is_shard = shard.is_some_and(|(shard, count)| is_number(shard) && is_number(count));
    file.file_stem() == prefix.file_name() && (kind == "index" || is_shard)
}

/// Saves numbered checkpoints in a folder, and deletes the oldest of those that a manager saved. All other files stay.
#[derive(Debug)]
pub struct CheckpointManager<'a> {
    checkpoint: &'a Checkpoint<'a>,
    directory: PathBuf,
    max_to_keep: Option<usize>,
    latest: Option<PathBuf>,
    kept: Vec<PathBuf>,
    /// When each of `kept` was saved. Only a manager lists times, here and in Python, which marks a checkpoint as its own.
    saved_at: Vec<f64>,
    /// Python's manager keeps for good what was saved up to this time.
    last_preserved: f64,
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
        let directory = directory.as_ref();
        let max_to_keep = max_to_keep.into();
        tf::ensure!(max_to_keep != Some(0), "max_to_keep must be positive, or None");
        let state = read_state(directory)?.unwrap_or_default();
        // A list may hold absolute paths from before its folder was moved or copied.
        let in_folder = |listed: &String| {
            Some(directory.join(Path::new(listed).file_name()?)).filter(|prefix| bundle::index_path(prefix).exists())
        };
        let listed_latest = Some(&state.model_checkpoint_path).filter(|listed| !listed.is_empty());
        let latest = listed_latest.map(|listed| {
            let is_absolute = Path::new(listed).is_absolute();
            in_folder(listed).filter(|_| is_absolute).unwrap_or_else(|| directory.join(listed))
        });
        let last_preserved = state.last_preserved_timestamp;
        let (kept, saved_at) = (state.all_model_checkpoint_paths.iter().zip(state.all_model_checkpoint_timestamps))
            .filter_map(|(listed, time)| Some((in_folder(listed)?, time)))
            .filter(|(prefix, time)| has_managed_name(prefix) && *time > last_preserved)
            .unzip();
        Ok(Self { checkpoint, directory: directory.to_owned(), max_to_keep, latest, kept, saved_at, last_preserved })
    }

    /// The prefixes of the checkpoints that it manages, oldest first.
    pub fn checkpoints(&self) -> &[PathBuf] {
        &self.kept
    }

    /// The prefix of the one that the folder's list names as the latest, whoever saved it.
    pub fn latest_checkpoint(&self) -> Option<&Path> {
        self.latest.as_deref()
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
        self.pass_over_others()?;
        let path = self.checkpoint.write_numbered(&self.directory.join(NAME))?;
        if let Some(replaced) = self.kept.iter().position(|kept| *kept == path) {
            self.kept.remove(replaced);
            self.saved_at.remove(replaced);
        }
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        self.kept.push(path.clone());
        self.saved_at.push(now.max(self.last_preserved.next_up()));
        self.latest = Some(path.clone());

        let excess = self.kept.len().saturating_sub(self.max_to_keep.unwrap_or(usize::MAX));
        let stale: Vec<_> = self.kept.drain(..excess).collect();
        self.saved_at.drain(..excess);
        let times = proto::CheckpointState {
            all_model_checkpoint_timestamps: self.saved_at.clone(),
            last_preserved_timestamp: self.last_preserved,
            ..Default::default()
        };
        write_state(&self.kept, times)?;
        for file in std::fs::read_dir(path.with_file_name("."))? {
            let file = file?.path();
            if stale.iter().any(|prefix| is_part_of(&file, prefix)) {
                std::fs::remove_file(file)?;
            }
        }
        Ok(path)
    }

    /// Counts on until the next number is not that of a checkpoint which something else saved.
    fn pass_over_others(&self) -> Result<()> {
        let counter = self.checkpoint.save_counter();
        let is_taken = |number: i64| {
            let prefix = self.directory.join(format!("{NAME}-{number}"));
            bundle::index_path(&prefix).exists() && !self.kept.contains(&prefix)
        };
        tf::init_scope(|| {
            while is_taken(counter.item::<i64>()?.wrapping_add(1)) {
                counter.assign_add(1)?;
            }
            Ok(())
        })
    }
}
