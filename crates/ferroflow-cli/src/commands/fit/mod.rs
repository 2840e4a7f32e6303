//! `ferroflow fit`.

mod journal;
mod watch;

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result};
use ferroflow::keras::callbacks::{BackupAndRestore, Callback, Training};
use ferroflow::keras::{self, distribute::Strategy};
use ferroflow::profiler::{self, Profile};
use ferroflow_formats::atomic;
use journal::Journal;
use watch::Watch;

use super::convert::Format;
use super::profiling::Grouping;
use crate::collisions::Paths;
use crate::inputs::training::{Batching, Data, Examples};
use crate::schema::Schema;

/// Train a Keras model with the settings that it was compiled with
#[derive(clap::Args)]
#[command(after_help = "Ctrl-C, SIGTERM and SIGHUP finish the step and save what was asked for.

Examples:
  ferroflow fit model.keras --data train.npz --epochs 10 --save trained.keras
  ferroflow fit model.keras --data iris.csv --target species --validation-split 0.2
  mpirun -n 2 ferroflow fit model.keras --data train.npz --distributed --backup-dir backup --save trained.keras")]
pub struct Fit {
    /// A .keras or .h5 file, or a SavedModel that Keras 2 wrote
    model: PathBuf,

    #[command(flatten)]
    data: Data,

    /// How many times to go through the data
    #[arg(long, value_name = "N", default_value = "1")]
    epochs: NonZeroUsize,

    /// The samples in a step
    #[arg(long, value_name = "N", default_value = "32")]
    batch_size: NonZeroUsize,

    /// Take the samples in their order
    #[arg(long)]
    no_shuffle: bool,

    /// Hold back this share of the samples, from the end, to validate on
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, hide_default_value = true)]
    validation_split: f64,

    /// Make shuffling and dropout repeatable
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// Compile anew, with this loss, such as mse
    #[arg(long, value_name = "NAME")]
    loss: Option<String>,

    /// The optimizer to compile with
    #[arg(long, value_name = "NAME", default_value = "adam", requires = "loss")]
    optimizer: String,

    /// The metrics to compile with, such as accuracy
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "loss")]
    metrics: Vec<String>,

    /// Where to save the trained model, in any format of `convert`
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,

    /// Where to save each epoch's figures, as JSON
    #[arg(long, value_name = "FILE")]
    history: Option<PathBuf>,

    /// Keep a backup of the last whole epoch here, and go on from it if there is one. It is removed once the finished model is saved
    #[arg(long, value_name = "FOLDER")]
    backup_dir: Option<PathBuf>,

    /// Train together with the other processes of mpirun. Each takes --batch-size samples a step
    #[arg(long)]
    distributed: bool,

    /// At the end, take one more step, which is not saved, and print where its time goes, by op or by node
    #[arg(long, value_name = "BY", num_args = 0..=1, default_missing_value = "op", conflicts_with = "distributed")]
    profile: Option<Grouping>,

    /// Print no progress
    #[arg(short, long)]
    quiet: bool,
}

impl Fit {
    pub fn execute(mut self) -> Result<()> {
        let strategy = self.distributed.then(Strategy::mpi).transpose()?;
        let is_chief = strategy.as_ref().is_none_or(Strategy::is_chief);
        if is_chief {
            self.check_paths()?;
        } else {
            (self.save, self.history, self.backup_dir, self.quiet) = (None, None, None, true);
            log::set_max_level(log::LevelFilter::Off);
        }
        self.seed.into_iter().for_each(keras::utils::set_random_seed);
        let model = self.load()?;
        match &self.save {
            Some(path) => atomic::rehearse(path, |trial| Format::of(path)?.save(&model, trial))
                .with_context(|| format!("the model could not be saved as {}", path.display()))?,
            None => log::warn!("without --save, the trained model will not be kept"),
        }

        let mut schema = Schema::of(&model)?;
        let examples = self.data.read(&model, &mut schema)?;
        let mut journal = Journal::open(self.backup_dir.as_deref(), &schema)?;
        schema.store_in(&model);
        if !schema.classes.is_empty() && !self.quiet {
            writeln!(std::io::stdout(), "classes: {}", schema.classes.join(", ")).ok();
        }

        let mut watch = Watch::new(crate::signals::stop_requests()?);
        let mut options = keras::Fit::new()
            .epochs(self.epochs.get())
            .verbose((!self.quiet).into())
            .callback(&mut watch)
            .callback(&mut journal);
        if let Some(strategy) = &strategy {
            options = options.strategy(strategy);
        }
        if let Some(folder) = &self.backup_dir {
            // It is all that is left if the save fails.
            options = options.callback(BackupAndRestore::new(folder).delete_checkpoint(false));
        }
        let batching = Batching {
            size: self.batch_size.get(),
            shuffles: !self.no_shuffle,
            validation_split: self.validation_split,
        };
        examples.fit(&model, batching, options).with_context(|| self.data.to_string())?;
        watch.check(&model)?;
        self.keep(&model, &journal, &watch)?;
        if let Some(grouping) = self.profile {
            writeln!(std::io::stdout(), "{}", grouping.table(&profile_a_step(&model, &examples, batching)?))?;
        }
        Ok(())
    }

    /// Refuses now what would otherwise fail, or do harm, after the training.
    fn check_paths(&self) -> Result<()> {
        let format = self.save.as_deref().map(Format::of).transpose()?;
        let mut paths = Paths::default();
        paths.input("the data", &self.data.path)?;
        // A whole model may take the place of the file that it came from, and of no other input.
        let in_place = self.save.as_deref().filter(|_| format == Some(Format::Whole));
        let is_in_place = in_place.map(atomic::destination).transpose()? == Some(atomic::destination(&self.model)?);
        if !is_in_place {
            paths.input("the model", &self.model)?;
        }
        for (role, path) in [("--save", &self.save), ("--backup-dir", &self.backup_dir), ("--history", &self.history)] {
            path.iter().try_for_each(|path| paths.output(role, path))?;
        }
        self.history.iter().try_for_each(atomic::check)?;
        self.save.iter().zip(format).try_for_each(|(path, format)| format.check_replaces_its_kind(path))
    }

    fn load(&self) -> Result<keras::Model> {
        let mut model = keras::models::load_model(&self.model, ())?;
        if let Some(loss) = self.loss.as_deref() {
            let (optimizer, metrics) =
                (self.optimizer.as_str(), Vec::from_iter(self.metrics.iter().map(String::as_str)));
            if model.layers().iter().any(mixes_float16) {
                model.compile(keras::optimizers::LossScaleOptimizer::new(optimizer), loss, metrics)?;
            } else {
                model.compile(optimizer, loss, metrics)?;
            }
        }
        model.optimizer().with_context(|| format!("{} needs --loss to be trained", self.model.display()))?;
        Ok(model)
    }

    /// Writes what was asked for, and then removes a backup that is needed no longer.
    fn keep(&self, model: &keras::Model, journal: &Journal, watch: &Watch) -> Result<()> {
        match watch.epoch {
            None => log::warn!("the backup has {} epochs or more already, so nothing was trained", self.epochs),
            Some(epoch) if !watch.is_finished() => {
                log::warn!("the training was stopped in epoch {epoch} of {}", self.epochs)
            }
            Some(_) => {}
        }
        if let Some(path) = &self.save {
            Format::of(path)?.save(model, path)?;
        }
        if let Some(path) = self.history.as_ref().filter(|_| journal.epoch_count() > 0) {
            atomic::write(path, format!("{:#}\n", journal.history()).as_bytes())?;
        }
        // A backup with more epochs is that of a longer run, which may yet go on.
        let is_done = watch.is_finished() && journal.epoch_count() == self.epochs.get();
        if let Some(folder) = self.backup_dir.as_ref().filter(|_| is_done && self.save.is_some()) {
            BackupAndRestore::discard(folder)?;
            journal.discard()?;
        }
        Ok(())
    }
}

struct StopAfterOneStep;

impl Callback for StopAfterOneStep {
    fn on_train_batch_end(&mut self, _: usize, _: &keras::Logs, training: &mut Training) -> ferroflow::Result<()> {
        training.stop();
        Ok(())
    }
}

/// Trains on one more batch. The model has been trained already, so the step finds its plan and its memory ready.
fn profile_a_step(model: &keras::Model, examples: &Examples, batching: Batching) -> Result<Profile> {
    let options = keras::Fit::new().verbose(0).callback(StopAfterOneStep);
    let batching = Batching { validation_split: 0.0, ..batching };
    let (history, profile) = profiler::profile(|| examples.fit(model, batching, options));
    history.map(|_| profile)
}

/// Whether a layer, or one inside it, has gradients that would vanish without loss scaling.
fn mixes_float16(layer: &keras::AnyLayer) -> bool {
    layer.dtype_policy().name().ends_with("mixed_float16") || layer.layers().iter().any(mixes_float16)
}
