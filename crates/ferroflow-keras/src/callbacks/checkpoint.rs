//! Saving the model as it trains.

use std::path::{Path, PathBuf};

use super::monitoring::Mode;
use super::progress::print;
use super::template::filled;
use super::{Callback, Training, builders};
use crate::Logs;
use crate::prelude::*;
use crate::saving::Metadata;

builders! {
    /// Saves the model after each epoch. The path may hold the epoch, counted from 1, and figures, in Python's
    /// notation: `"run/{epoch:02d}-{val_loss:.2f}.keras"`.
    ///
    /// Weights that have diverged are not saved. With `save_best_only` the file notes its figure, and a run that resumes
    /// at a later epoch replaces it only by a better one. Other training of a trained model first copies the file aside.
    ModelCheckpoint {
        new(filepath: PathBuf)
        options {
            /// The figure to watch; `"val_loss"` by default.
            monitor: String as into = "val_loss".into(),
            /// Which way it improves.
            mode: Mode as into = Mode::Auto,
            /// Whether to save only after an epoch that is the best so far.
            save_best_only: bool = false,
            /// Whether to save the weights alone, in a `.weights.h5`.
            save_weights_only: bool = false,
            /// The figure that the first save must beat.
            initial_value_threshold: f64 as some = None,
            /// 1 prints a line for each save.
            verbose: u8 = 0,
        }
        state { best: Option<f64>, has_seen_figure: bool, }
    }
}

impl ModelCheckpoint {
    fn path(&self, figure: &dyn Fn(&str) -> Result<f64>) -> Result<PathBuf> {
        self.filepath.to_str().map_or_else(|| Ok(self.filepath.clone()), |text| filled(text, figure).map(PathBuf::from))
    }

    fn metadata_key(&self) -> String {
        format!("{}{}", Metadata::BEST, self.monitor)
    }

    /// Takes over the best figure of the run that this one resumes. A file that may be of another run is copied aside.
    fn remember_earlier_best(&mut self, training: &Training) -> Result<()> {
        let (path, is_resumed) = (self.filepath.as_path(), training.initial_epoch > 0);
        if !path.is_file() || !is_resumed && training.model().optimizer()?.batches_seen()? == 0 {
            return Ok(());
        }
        let noted = Metadata::of_file(path).ok().flatten().filter(|_| is_resumed);
        self.best = noted.and_then(|metadata| metadata.get(&self.metadata_key())?.parse().ok());
        self.has_seen_figure |= self.best.is_some();
        match self.best {
            Some(best) => log::info!("{} stays until {} is better than {best}", path.display(), self.monitor),
            None if self.initial_value_threshold.is_none() => copy_aside(path)?,
            None => {}
        }
        Ok(())
    }

    /// The watched figure, if this epoch has the best so far.
    fn new_best(&mut self, logs: &Logs, training: &Training) -> Result<Option<f64>> {
        let value = match logs.get(&self.monitor) {
            Ok(value) => value,
            Err(_) if self.has_seen_figure || training.is_validation_pending => return Ok(None),
            Err(missing) => return Err(missing.context("ModelCheckpoint can never tell the best model")),
        };
        self.has_seen_figure = true;
        let direction = self.mode.direction(&self.monitor, training.model())?;
        let beats = |other| direction.improves(value, other, 0.0);
        Ok((beats(self.best) && beats(self.initial_value_threshold)).then_some(value))
    }
}

fn copy_aside(path: &Path) -> Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut free_names = (1..).map(|number| path.with_file_name(format!("earlier-{number}-{name}")));
    let aside = free_names.find(|aside| !aside.exists()).unwrap_or_default();
    std::fs::copy(path, &aside).map_err(|error| tf::Error::from(error).context(aside.display()))?;
    log::warn!("{} may be better than this run, so it is kept as {}", path.display(), aside.display());
    Ok(())
}

impl Callback for ModelCheckpoint {
    fn is_for_chief_only(&self) -> bool {
        true
    }

    fn on_train_begin(&mut self, training: &mut Training) -> Result<()> {
        let path = self.path(&|_| Ok(0.0))?;
        let name = path.to_string_lossy();
        let is_model = name.ends_with(".keras") || name.ends_with(".h5");
        ensure!(
            is_model && name.ends_with(".weights.h5") == self.save_weights_only,
            "the filepath {name:?} must end in .weights.h5 with save_weights_only, and in .keras or .h5 without"
        );
        // What would fail after an epoch fails now.
        if path.parent() == self.filepath.parent() {
            path.parent().into_iter().try_for_each(std::fs::create_dir_all)?;
            ferroflow_formats::atomic::File::create(&path)?;
        }
        if !self.save_weights_only && training.model().built() {
            training.model().get_config()?;
        }
        if self.save_best_only { self.mode.check_early(&self.monitor, training.model()) } else { Ok(()) }
    }

    fn on_epoch_begin(&mut self, epoch: usize, training: &mut Training) -> Result<()> {
        // By now a backup has been restored, whatever the order of the callbacks.
        let is_first = epoch == training.initial_epoch && self.best.is_none();
        if self.save_best_only && is_first { self.remember_earlier_best(training) } else { Ok(()) }
    }

    fn on_epoch_end(&mut self, epoch: usize, logs: &mut Logs, training: &mut Training) -> Result<()> {
        if training.has_diverged(logs)? {
            log::warn!("the training has diverged, so epoch {} is not saved", epoch + 1);
            return Ok(());
        }
        let mut metadata = Metadata::default();
        if self.save_best_only {
            let Some(best) = self.new_best(logs, training)? else { return Ok(()) };
            self.best = Some(best);
            metadata = metadata.with(&self.metadata_key(), best.to_string());
        }
        let path = self.path(&|name| if name == "epoch" { Ok(epoch as f64 + 1.0) } else { logs.get(name) })?;
        path.parent().into_iter().try_for_each(std::fs::create_dir_all)?;
        if self.verbose > 0 {
            print(format_args!("Epoch {}: saving to {}\n", epoch + 1, path.display()));
        }
        let model = training.model();
        if self.save_weights_only {
            model.save_weights_and_metadata(&path, &metadata)
        } else {
            model.save_with(&path, &metadata)
        }
    }
}
