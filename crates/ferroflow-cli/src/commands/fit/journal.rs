//! The figures of each epoch, and the notes on the data, which a backup of the weights does not hold.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use ferroflow as tf;
use ferroflow::keras::Logs;
use ferroflow::keras::callbacks::{Callback, Training};
use ferroflow_formats::atomic;
use serde_json::{Map, Value, json};

use crate::schema::Schema;

const FILE_NAME: &str = "ferroflow-backup.json";

/// It is written before the backup, so it has as many epochs or one more.
pub(super) struct Journal {
    /// Where it is kept, if there is a backup.
    file: Option<PathBuf>,
    notes: Value,
    /// The figures of each epoch, or null for one that a backup without a journal stands for.
    epochs: Vec<Value>,
}

impl Journal {
    /// Goes on from the journal in `backup_dir`. Fails if the backup there was trained on other columns or classes.
    pub(super) fn open(backup_dir: Option<&Path>, schema: &Schema) -> Result<Self> {
        let file = backup_dir.map(|folder| folder.join(FILE_NAME));
        let mut journal = Self { file, notes: schema.to_json(), epochs: Vec::new() };
        let Some(folder) = backup_dir.filter(|folder| folder.join(FILE_NAME).exists() && has_weights(folder)) else {
            return Ok(journal);
        };
        let file = folder.join(FILE_NAME);
        let read = || anyhow::Ok(serde_json::from_slice::<Value>(&std::fs::read(&file)?)?);
        let kept = read().with_context(|| file.display().to_string())?;
        for (key, own) in journal.notes.as_object().into_iter().flatten() {
            let earlier = kept["trained_on"].get(key).unwrap_or(own);
            if earlier != own {
                bail!(
                    "the backup in {} was trained with the {key} {earlier}, and this data has {own}; choose another \
                     --backup-dir to start afresh",
                    folder.display()
                );
            }
        }
        journal.epochs = kept["epochs"].as_array().cloned().unwrap_or_default();
        Ok(journal)
    }

    pub(super) fn epoch_count(&self) -> usize {
        self.epochs.len()
    }

    /// Each figure with its value in every epoch, as Keras's history has them.
    pub(super) fn history(&self) -> Value {
        let mut history = Map::new();
        for name in self.epochs.iter().filter_map(Value::as_object).flat_map(Map::keys) {
            history.entry(name).or_insert_with(|| self.epochs.iter().map(|figures| figures[name].clone()).collect());
        }
        history.into()
    }

    pub(super) fn discard(&self) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        match std::fs::remove_file(file) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error).context(file.display().to_string()),
            _ => Ok(()),
        }
    }
}

/// A run that is stopped in its first epoch leaves a journal without a backup.
fn has_weights(folder: &Path) -> bool {
    let mut entries = folder.read_dir().into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name().to_string_lossy().ends_with(".weights.h5"))
}

impl Callback for Journal {
    fn on_epoch_end(&mut self, epoch: usize, logs: &mut Logs, _: &mut Training) -> tf::Result<()> {
        self.epochs.resize(epoch, Value::Null);
        self.epochs.push(Value::from_iter(logs.iter()));
        let Some(file) = &self.file else { return Ok(()) };
        Ok(atomic::write(file, json!({"trained_on": self.notes, "epochs": self.epochs}).to_string().as_bytes())?)
    }
}
