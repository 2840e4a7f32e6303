//! Going on from the last whole epoch after a run was cut short.

use std::path::PathBuf;

use super::{Callback, Training, builders};
use crate::Logs;
use crate::prelude::*;

builders! {
    /// Saves the weights and the optimizer's state after each epoch. A later `fit` with the same folder goes on from
    /// there. In a distributed run rank 0 alone needs the folder.
    BackupAndRestore {
        new(backup_dir: PathBuf)
        options {
            /// Whether to remove the backup once all epochs are done.
            delete_checkpoint: bool = true,
        }
        state {}
    }
}

impl BackupAndRestore {
    /// The count of epochs is in the name, so that one atomic write saves both it and the weights.
    fn path(&self, epochs_done: usize) -> PathBuf {
        self.backup_dir.join(format!("epoch-{epochs_done}.weights.h5"))
    }

    /// The counts of epochs that there are backups for.
    fn backups(&self) -> Result<Vec<usize>> {
        let count =
            |name: std::ffi::OsString| name.to_str()?.strip_prefix("epoch-")?.strip_suffix(".weights.h5")?.parse().ok();
        let listed = std::fs::create_dir_all(&self.backup_dir).and_then(|()| self.backup_dir.read_dir()?.collect());
        let entries: Vec<_> = listed.map_err(|error| tf::Error::from(error).context(self.backup_dir.display()))?;
        Ok(entries.iter().map(std::fs::DirEntry::file_name).filter_map(count).collect())
    }

    fn remove_all_but(&self, kept: Option<usize>) -> Result<()> {
        let mut stale = self.backups()?.into_iter().filter(|&count| Some(count) != kept);
        Ok(stale.try_for_each(|count| std::fs::remove_file(self.path(count)))?)
    }
}

impl Callback for BackupAndRestore {
    fn is_for_chief_only(&self) -> bool {
        true
    }

    fn on_train_begin(&mut self, training: &mut Training) -> Result<()> {
        if let Some(epochs_done) = self.backups()?.into_iter().max() {
            training.model().load_weights(self.path(epochs_done), ())?;
            training.initial_epoch = epochs_done;
        }
        Ok(())
    }

    fn on_epoch_end(&mut self, epoch: usize, _: &mut Logs, training: &mut Training) -> Result<()> {
        // An epoch that was stopped part of the way is not one to go on from.
        if training.is_stopped {
            return Ok(());
        }
        training.model().save_weights(self.path(epoch + 1))?;
        self.remove_all_but(Some(epoch + 1))
    }

    fn on_train_end(&mut self, _: &Logs, _: &mut Training) -> Result<()> {
        if self.delete_checkpoint { self.remove_all_but(None) } else { Ok(()) }
    }
}
