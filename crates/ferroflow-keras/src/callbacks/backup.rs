//! Going on from the last whole epoch after a run was cut short.

use std::path::{Path, PathBuf};

use super::{Callback, Training, builders};
use crate::prelude::*;
use crate::saving::{Metadata, json};
use crate::{Logs, Model};

/// The count of epochs is in its metadata, so that one atomic write saves both that and the weights.
const BACKUP: &str = "ferroflow-backup.weights.h5";
const EPOCHS_DONE: &str = "epochs_done";
/// Holds the hash of a backup in another form whose run is finished. Such files are never removed, as they may be others'.
const FINISHED: &str = "ferroflow-backup.finished";

builders! {
    /// Saves the weights and the optimizer's state after each epoch. A later `fit` with the same folder goes on from
    /// there, or from a backup that Keras left in it. In a distributed run rank 0 alone needs the folder.
    ///
    /// It touches no other file in the folder, and never replaces the backup by weights that have diverged.
    BackupAndRestore {
        new(backup_dir: PathBuf)
        options {
            /// Whether to remove the backup once the training has ended well.
            delete_checkpoint: bool = true,
        }
        state {}
    }
}

struct Backup {
    weights: PathBuf,
    epochs_done: usize,
}

impl Backup {
    fn own(folder: &Path) -> Result<Option<Self>> {
        let weights = folder.join(BACKUP);
        if !weights.exists() {
            return Ok(None);
        }
        let count = Metadata::of_file(&weights)?.and_then(|metadata| metadata.get(EPOCHS_DONE)?.parse().ok());
        let epochs_done = count.ok_or_else(|| error!(DataLoss, "{} has no count of epochs", weights.display()))?;
        Ok(Some(Self { weights, epochs_done }))
    }

    /// A backup in Keras's form or in that of release 0.1.0.
    fn other(folder: &Path) -> Result<Option<Self>> {
        if !folder.is_dir() {
            return Ok(None);
        }
        let (weights, progress) = (folder.join("latest.weights.h5"), folder.join("training_metadata.json"));
        if weights.is_file() && progress.is_file() {
            let epochs_done = usize::from_json(&json::parse(&std::fs::read_to_string(progress)?)?["epoch"])?;
            return Ok(Some(Self { weights, epochs_done }));
        }
        let numbered = |entry: std::io::Result<std::fs::DirEntry>| {
            let weights = entry.ok()?.path();
            let count = weights.file_name()?.to_str()?.strip_prefix("epoch-")?.strip_suffix(".weights.h5")?;
            Some(Self { epochs_done: count.parse().ok()?, weights })
        };
        // That release kept one such file, and wrote no metadata. Anything else is a checkpoint of the user's.
        let mut found: Vec<_> = folder.read_dir()?.filter_map(numbered).collect();
        let lone = found.pop().filter(|_| found.is_empty());
        Ok(lone.filter(|backup| matches!(Metadata::of_file(&backup.weights), Ok(None))))
    }

    fn find(folder: &Path) -> Result<Option<Self>> {
        std::fs::create_dir_all(folder)?;
        ferroflow_formats::atomic::File::create(folder.join(BACKUP))?;
        if let Some(own) = Self::own(folder)? {
            return Ok(Some(own));
        }
        let Some(other) = Self::other(folder)? else { return Ok(None) };
        let is_finished = std::fs::read_to_string(folder.join(FINISHED)).ok() == Some(other.hash()?);
        Ok((!is_finished).then_some(other))
    }

    fn hash(&self) -> Result<String> {
        Ok(ferroflow_fetch::sha256(std::fs::File::open(&self.weights)?)?)
    }

    fn restore(&self, model: &Model) -> Result<()> {
        model.optimizer()?.build(&model.trainable_weights())?;
        model.load_weights(&self.weights, ())
    }
}

impl BackupAndRestore {
    /// Removes the backup in a folder, so that the next run starts afresh. Other files stay.
    ///
    /// # Errors
    /// If the folder cannot be changed.
    pub fn discard(backup_dir: impl AsRef<Path>) -> Result<()> {
        let folder = backup_dir.as_ref();
        let discard = || {
            if let Some(other) = Backup::other(folder)? {
                std::fs::write(folder.join(FINISHED), other.hash()?)?;
            }
            if folder.join(BACKUP).exists() {
                std::fs::remove_file(folder.join(BACKUP))?;
            }
            Result::<_>::Ok(())
        };
        discard().map_err(|error| error.context(folder.display()))
    }
}

impl Callback for BackupAndRestore {
    fn is_for_chief_only(&self) -> bool {
        true
    }

    fn on_train_begin(&mut self, training: &mut Training) -> Result<()> {
        let found = Backup::find(&self.backup_dir).map_err(|error| error.context(self.backup_dir.display()))?;
        if let Some(backup) = found {
            backup.restore(training.model())?;
            training.initial_epoch = backup.epochs_done;
            log::info!("resuming after epoch {} from {}", backup.epochs_done, backup.weights.display());
        }
        Ok(())
    }

    fn on_epoch_end(&mut self, epoch: usize, logs: &mut Logs, training: &mut Training) -> Result<()> {
        if training.is_epoch_cut || training.has_diverged(logs)? {
            return Ok(());
        }
        let progress = Metadata::default().with(EPOCHS_DONE, (epoch + 1).to_string());
        training.model().save_weights_and_metadata(&self.backup_dir.join(BACKUP), &progress)
    }

    fn on_train_end(&mut self, logs: &Logs, training: &mut Training) -> Result<()> {
        let has_ended_well = !training.is_epoch_cut && !training.has_diverged(logs)?;
        if self.delete_checkpoint && has_ended_well { Self::discard(&self.backup_dir) } else { Ok(()) }
    }
}
