//! `ferroflow fit`.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use ferroflow::keras::callbacks::{BackupAndRestore, Callback, Training};
use ferroflow::keras::distribute::Strategy;
use ferroflow::keras::{self, Logs};
use serde_json::Value;

use crate::inputs::examples::Data;

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Train a Keras model with the settings that it was compiled with
#[derive(clap::Args)]
#[command(after_help = "Ctrl-C finishes the step and saves what was asked for.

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

    /// Keep a backup of the last whole epoch here, and go on from it if there is one
    #[arg(long, value_name = "FOLDER")]
    backup_dir: Option<PathBuf>,

    /// Train together with the other processes of mpirun. Each takes --batch-size samples a step
    #[arg(long)]
    distributed: bool,

    /// Print no progress
    #[arg(short, long)]
    quiet: bool,
}

/// Times the epochs, and stops at Ctrl-C.
struct Watch {
    epoch_began: Instant,
}

impl Callback for Watch {
    fn on_epoch_begin(&mut self, _: usize, _: &mut Training) -> ferroflow::Result<()> {
        self.epoch_began = Instant::now();
        Ok(())
    }

    fn on_train_batch_end(&mut self, _: usize, _: &Logs, training: &mut Training) -> ferroflow::Result<()> {
        if IS_INTERRUPTED.load(Relaxed) {
            training.stop();
        }
        Ok(())
    }

    fn on_epoch_end(&mut self, _: usize, logs: &mut Logs, _: &mut Training) -> ferroflow::Result<()> {
        logs.insert("epoch_seconds", self.epoch_began.elapsed().as_secs_f64());
        Ok(())
    }
}

fn stop_at_ctrl_c() -> Result<()> {
    let handler = || {
        if IS_INTERRUPTED.swap(true, Relaxed) {
            std::process::exit(130);
        }
        writeln!(std::io::stderr(), "\nstopping after this step; another Ctrl-C quits without saving").ok();
    };
    Ok(ctrlc::set_handler(handler)?)
}

/// A mistyped folder should show before the training, not after it.
fn check_folder(file: &Path) -> Result<()> {
    let folder = file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    ensure!(folder.is_dir(), "{}: there is no folder {}", file.display(), folder.display());
    Ok(())
}

impl Fit {
    pub fn execute(mut self) -> Result<()> {
        let strategy = self.distributed.then(Strategy::mpi).transpose()?;
        if strategy.as_ref().is_some_and(|strategy| !strategy.is_chief()) {
            (self.save, self.history, self.quiet) = (None, None, true);
        }
        let save = self.save.as_deref().map(super::convert::saver).transpose()?;
        let files = self.save.iter().filter(|path| path.extension().is_some()).chain(&self.history);
        files.map(PathBuf::as_path).try_for_each(check_folder)?;
        self.seed.into_iter().for_each(keras::utils::set_random_seed);

        let mut model = keras::models::load_model(&self.model, ())?;
        if let Some(loss) = self.loss.as_deref() {
            model.compile(self.optimizer.as_str(), loss, Vec::from_iter(self.metrics.iter().map(String::as_str)))?;
        }
        model.optimizer().with_context(|| format!("{} needs --loss to be trained", self.model.display()))?;
        let examples = self.data.read(&model)?;
        if !examples.classes.is_empty() && !self.quiet {
            writeln!(std::io::stdout(), "classes: {}", examples.classes.join(", ")).ok();
        }

        stop_at_ctrl_c()?;
        let mut options = keras::Fit::new()
            .epochs(self.epochs.get())
            .batch_size(self.batch_size.get())
            .shuffle(!self.no_shuffle)
            .validation_split(self.validation_split)
            .verbose((!self.quiet).into())
            .callback(Watch { epoch_began: Instant::now() });
        if let Some(strategy) = &strategy {
            options = options.strategy(strategy);
        }
        if let Some(folder) = &self.backup_dir {
            // It is all that is left if the save fails.
            options = options.callback(BackupAndRestore::new(folder).delete_checkpoint(false));
        }
        let history = model.fit(examples.x, examples.y, options).with_context(|| self.data.to_string())?;

        save.zip(self.save.as_deref()).map_or(Ok(()), |(save, path)| save(&model, path))?;
        if let Some(path) = &self.history {
            ferroflow_formats::atomic::write(path, format!("{:#}\n", Value::from_iter(history.iter())).as_bytes())?;
        }
        Ok(())
    }
}
