//! Callbacks that report the figures: to a CSV file, to TensorBoard or to the terminal.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use ferroflow_ops::summary::{self, SummaryWriter};

use super::progress::{Progress, announce};
use super::{Callback, Training, builders};
use crate::Logs;
use crate::prelude::*;

builders! {
    /// Writes a line of figures to a CSV file after each epoch.
    CSVLogger {
        new(filename: PathBuf)
        options {
            /// What separates the cells; a comma by default.
            separator: char = ',',
            /// Whether to go on in an existing file, rather than replace it. A run that is resumed always does.
            append: bool = false,
        }
        state { file: Option<File>, columns: Vec<String>, }
    }

    /// Writes each epoch's figures for TensorBoard, in the folders `train` and `validation`.
    TensorBoard {
        new(log_dir: PathBuf)
        options {
            /// Also writes histograms of the weights, after every so many epochs.
            histogram_freq: usize = 0,
            /// Also writes the figures after every so many steps.
            update_freq: usize = 0,
        }
        state { train: Option<SummaryWriter>, validation: Option<SummaryWriter>, }
    }

    /// Prints the progress, which `fit` does itself unless its `verbose` is 0.
    ProgbarLogger {
        new()
        options {
            /// 1, the default, prints a bar, and 2 a line for each epoch.
            verbose: u8 = 1,
        }
        state { progress: Option<Progress>, }
    }
}

impl CSVLogger {
    fn heading(&self, name: &str) -> String {
        // A spreadsheet would run a name that starts like a formula.
        let name =
            if name.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{name}") } else { name.to_owned() };
        if name.contains([self.separator, '"', '\n', '\r']) {
            format!("\"{}\"", name.replace('"', "\"\""))
        } else {
            name
        }
    }

    fn write(&mut self, epoch: usize, logs: &Logs) -> std::io::Result<()> {
        let Some(mut file) = self.file.as_ref() else { return Ok(()) };
        if self.columns.is_empty() {
            self.columns = logs.iter().map(|(name, _)| name.to_owned()).collect();
            if !self.columns.iter().any(|name| name.starts_with("val_")) {
                // Validation may come in a later epoch.
                self.columns.extend(logs.iter().map(|(name, _)| format!("val_{name}")));
            }
        }
        let mut line = |first: &str, cell: &dyn Fn(&str) -> String| {
            let cells: String = self.columns.iter().map(|name| format!("{}{}", self.separator, cell(name))).collect();
            writeln!(file, "{first}{cells}")
        };
        if std::fs::metadata(&self.filename)?.len() == 0 {
            line("epoch", &|name| self.heading(name))?;
        }
        line(&epoch.to_string(), &|name| logs.get(name).map_or("NA".to_owned(), |value| value.to_string()))
    }
}

impl Callback for CSVLogger {
    fn is_for_chief_only(&self) -> bool {
        true
    }

    fn on_train_begin(&mut self, _: &mut Training) -> Result<()> {
        let file = File::options().create(true).append(true).open(&self.filename);
        self.file = Some(file.map_err(|error| tf::Error::from(error).context(self.filename.display()))?);
        self.columns.clear();
        Ok(())
    }

    fn on_epoch_begin(&mut self, epoch: usize, _: &mut Training) -> Result<()> {
        // By now a backup has been restored, whatever the order of the callbacks.
        match &self.file {
            Some(file) if epoch == 0 && !self.append && file.metadata()?.is_file() => Ok(file.set_len(0)?),
            _ => Ok(()),
        }
    }

    fn on_epoch_end(&mut self, epoch: usize, logs: &mut Logs, _: &mut Training) -> Result<()> {
        self.write(epoch, logs).map_err(|error| tf::Error::from(error).context(self.filename.display()))
    }
}

impl TensorBoard {
    fn writer(&mut self, is_validation: bool) -> Result<&SummaryWriter> {
        let (writer, name) =
            if is_validation { (&mut self.validation, "validation") } else { (&mut self.train, "train") };
        let opened = writer.take().map_or_else(|| summary::create_file_writer(self.log_dir.join(name)), Ok)?;
        Ok(writer.insert(opened))
    }
}

impl Callback for TensorBoard {
    fn is_for_chief_only(&self) -> bool {
        true
    }

    fn on_train_begin(&mut self, _: &mut Training) -> Result<()> {
        self.writer(false).map(drop)
    }

    fn on_train_batch_end(&mut self, _: usize, logs: &Logs, training: &mut Training) -> Result<()> {
        if self.update_freq > 0 {
            let step = training.model().optimizer()?.batches_seen()?;
            for (name, value) in logs.iter().filter(|_| step % self.update_freq as u64 == 0).collect::<Vec<_>>() {
                self.writer(false)?.scalar(&format!("batch_{name}"), value, step as i64)?;
            }
        }
        Ok(())
    }

    fn on_epoch_end(&mut self, epoch: usize, logs: &mut Logs, training: &mut Training) -> Result<()> {
        let (mut figures, model) = (logs.clone(), training.model());
        if model.optimizer()?.has_one_rate() {
            figures.insert("learning_rate", model.optimizer()?.get_learning_rate()?);
        }
        for (name, value) in figures.iter() {
            let validated = name.strip_prefix("val_");
            let tag = format!("epoch_{}", validated.unwrap_or(name));
            self.writer(validated.is_some())?.scalar(&tag, value, epoch as i64)?;
        }
        if epoch.checked_rem(self.histogram_freq) == Some(0) {
            for weight in model.weights() {
                self.writer(false)?.histogram(&format!("{}/histogram", weight.name()), &weight, epoch as i64)?;
            }
        }
        Ok(())
    }
}

impl Callback for ProgbarLogger {
    fn is_for_chief_only(&self) -> bool {
        true
    }

    fn on_epoch_begin(&mut self, epoch: usize, training: &mut Training) -> Result<()> {
        announce(self.verbose, epoch, training.epochs());
        self.progress = Some(Progress::new(self.verbose, training.steps()));
        Ok(())
    }

    fn on_train_batch_end(&mut self, batch: usize, logs: &Logs, _: &mut Training) -> Result<()> {
        self.progress.iter_mut().for_each(|progress| progress.update(batch + 1, logs));
        Ok(())
    }

    fn on_epoch_end(&mut self, _: usize, logs: &mut Logs, _: &mut Training) -> Result<()> {
        self.progress.iter_mut().for_each(|progress| progress.finish(logs));
        Ok(())
    }
}
