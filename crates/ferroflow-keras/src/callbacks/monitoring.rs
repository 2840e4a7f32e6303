//! Callbacks that watch a figure, and act when it improves or stops improving.

use std::io::Write;
use std::path::PathBuf;

use super::progress::print;
use super::{Callback, Training, builders};
use crate::Logs;
use crate::prelude::*;

named_enum! {
    /// Which way a figure improves.
    Mode "mode" {
        /// Told by its name: down for losses and errors, up for accuracies and their like.
        Auto = "auto",
        /// Down.
        Min = "min",
        /// Up.
        Max = "max",
    }
}

impl Mode {
    /// 1 if the figure should rise, and -1 if it should fall.
    fn sign(&self, monitor: &str) -> Result<f64> {
        const FALLING: &str =
            "loss error crossentropy hinge divergence poisson false mae mse mape msle rmse bce kld logcosh";
        const RISING: &str = "acc accuracy auc precision recall score io iou similarity true sensitivity specificity";
        let is_among = |words: &str| monitor.split(['_', '[']).any(|part| words.split(' ').any(|word| word == part));
        match self.text()? {
            "min" => Ok(-1.0),
            "max" => Ok(1.0),
            _ if is_among(FALLING) => Ok(-1.0),
            _ if is_among(RISING) => Ok(1.0),
            _ => bail!("it is not known whether {monitor:?} should rise or fall; set mode to \"min\" or \"max\""),
        }
    }

    fn improves(&self, monitor: &str, value: f64, best: Option<f64>, min_delta: f64) -> Result<bool> {
        let sign = self.sign(monitor)?;
        Ok(sign * value - min_delta.abs() > best.map_or(f64::NEG_INFINITY, |best| sign * best))
    }
}

/// An epoch without validation lacks its figures, so a missing one is a warning, as in Keras.
fn watched(logs: &Logs, monitor: &str) -> Option<f64> {
    logs.get(monitor).inspect_err(|error| drop(writeln!(std::io::stderr(), "warning: {}", error.message()))).ok()
}

builders! {
    /// Ends the training when a figure has stopped improving.
    EarlyStopping {
        new()
        options {
            /// The figure to watch; `"val_loss"` by default.
            monitor: String as into = "val_loss".into(),
            /// Which way it improves.
            mode: Mode as into = Mode::Auto,
            /// The least change that counts.
            min_delta: f64 = 0.0,
            /// How many epochs without improvement end the training.
            patience: usize = 0,
            /// An improvement renews the patience only if it also beats this.
            baseline: f64 as some = None,
            /// Whether the model ends with the weights of its best epoch.
            restore_best_weights: bool = false,
            /// Epochs before this one are not watched.
            start_from_epoch: usize = 0,
            /// 1 prints a line when it stops.
            verbose: u8 = 0,
        }
        state { wait: usize, best: Option<f64>, best_weights: Option<Vec<tf::NDArray>>, }
    }

    /// Lowers the learning rate when a figure has stopped improving.
    ReduceLROnPlateau {
        new()
        options {
            /// The figure to watch; `"val_loss"` by default.
            monitor: String as into = "val_loss".into(),
            /// Which way it improves.
            mode: Mode as into = Mode::Auto,
            /// What the rate is multiplied by; 0.1 by default.
            factor: f64 = 0.1,
            /// How many epochs without improvement lower the rate; 10 by default.
            patience: usize = 10,
            /// The least change that counts; 0.0001 by default.
            min_delta: f64 = 1e-4,
            /// How many epochs after a lowering are not counted.
            cooldown: usize = 0,
            /// The lowest rate.
            min_lr: f64 = 0.0,
            /// 1 prints a line for each lowering.
            verbose: u8 = 0,
        }
        state { wait: usize, cooling: usize, best: Option<f64>, }
    }

    /// Saves the model after each epoch. The path may hold the epoch, counted from 1, and figures, in Python's
    /// notation: `"run/{epoch:02d}-{val_loss:.2f}.keras"`.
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
        state { best: Option<f64>, }
    }

    /// Ends the training when the loss is NaN or infinite.
    TerminateOnNaN {
        new()
        options {}
        state {}
    }
}

impl Callback for EarlyStopping {
    fn on_train_begin(&mut self, _: &mut Training) -> Result<()> {
        (self.wait, self.best, self.best_weights) = (0, None, None);
        self.mode.sign(&self.monitor).map(drop)
    }

    fn on_epoch_end(&mut self, epoch: usize, logs: &mut Logs, training: &mut Training) -> Result<()> {
        let Some(value) = watched(logs, &self.monitor).filter(|_| epoch >= self.start_from_epoch) else {
            return Ok(());
        };
        let beats = |other| self.mode.improves(&self.monitor, value, other, self.min_delta);
        let (is_best, beats_baseline) = (beats(self.best)?, beats(self.baseline)?);
        if self.restore_best_weights && (is_best || self.best_weights.is_none()) {
            self.best_weights = Some(training.model().get_weights()?);
        }
        self.wait = if is_best && beats_baseline { 0 } else { self.wait + 1 };
        if is_best {
            self.best = Some(value);
        } else if self.wait >= self.patience && epoch > 0 {
            training.stop();
            if self.verbose > 0 {
                print(format_args!("Epoch {}: early stopping\n", epoch + 1));
            }
        }
        Ok(())
    }

    fn on_train_end(&mut self, _: &Logs, training: &mut Training) -> Result<()> {
        self.best_weights.take().map_or(Ok(()), |weights| training.model().set_weights(weights))
    }
}

impl Callback for ReduceLROnPlateau {
    fn on_train_begin(&mut self, _: &mut Training) -> Result<()> {
        ensure!((0.0..1.0).contains(&self.factor), "factor must be at least 0 and less than 1, not {}", self.factor);
        (self.wait, self.cooling, self.best) = (0, 0, None);
        self.mode.sign(&self.monitor).map(drop)
    }

    fn on_epoch_end(&mut self, epoch: usize, logs: &mut Logs, training: &mut Training) -> Result<()> {
        let optimizer = training.model().optimizer()?;
        let rate = optimizer.get_learning_rate()?;
        logs.insert("learning_rate", rate);
        let Some(value) = watched(logs, &self.monitor) else { return Ok(()) };
        self.cooling = self.cooling.saturating_sub(1);
        if self.mode.improves(&self.monitor, value, self.best, self.min_delta)? {
            (self.best, self.wait) = (Some(value), 0);
        } else if self.cooling == 0 {
            self.wait += 1;
            // The rate is stored in float32, so it may never equal `min_lr` in float64.
            if self.wait >= self.patience && rate as f32 > self.min_lr as f32 {
                let lowered = (rate * self.factor).max(self.min_lr);
                optimizer.set_learning_rate(lowered)?;
                (self.cooling, self.wait) = (self.cooldown, 0);
                if self.verbose > 0 {
                    print(format_args!("Epoch {}: the learning rate is now {lowered:.4e}\n", epoch + 1));
                }
            }
        }
        Ok(())
    }
}

/// Fills a template's `{name}`, `{name:03d}` and `{name:.2f}`.
fn filled(template: &str, figure: &dyn Fn(&str) -> Result<f64>) -> Result<String> {
    let mut pieces = template.split('{');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let Some((field, rest)) = piece.split_once('}') else { bail!("a brace is not closed in {template:?}") };
        let (name, format) = field.split_once(':').unwrap_or((field, ""));
        let number = |digits: &str| digits.parse::<u8>().map(usize::from).ok();
        let width = number(format.strip_suffix('d').unwrap_or(format));
        let decimals = format.strip_prefix('.').and_then(|format| format.strip_suffix('f')).and_then(number);
        let value = figure(name)?;
        text += &match (width, decimals) {
            (Some(width), _) if format.starts_with('0') => format!("{value:0width$}"),
            (Some(width), _) => format!("{value:width$}"),
            (_, Some(decimals)) => format!("{value:.decimals$}"),
            _ if matches!(format, "" | "d") => value.to_string(),
            _ => bail!("the format {format:?} is not supported; use one like 03d or .2f"),
        };
        text += rest;
    }
    Ok(text)
}

impl ModelCheckpoint {
    fn path(&self, figure: &dyn Fn(&str) -> Result<f64>) -> Result<PathBuf> {
        self.filepath.to_str().map_or_else(|| Ok(self.filepath.clone()), |text| filled(text, figure).map(PathBuf::from))
    }
}

impl Callback for ModelCheckpoint {
    fn is_for_chief_only(&self) -> bool {
        true
    }

    fn on_train_begin(&mut self, _: &mut Training) -> Result<()> {
        let name = self.path(&|_| Ok(0.0))?.to_string_lossy().into_owned();
        let (is_weights, is_model) = (name.ends_with(".weights.h5"), name.ends_with(".keras") || name.ends_with(".h5"));
        ensure!(
            is_model && is_weights == self.save_weights_only,
            "the filepath {name:?} must end in .weights.h5 with save_weights_only, and in .keras or .h5 without"
        );
        if self.save_best_only { self.mode.sign(&self.monitor).map(drop) } else { Ok(()) }
    }

    fn on_epoch_end(&mut self, epoch: usize, logs: &mut Logs, training: &mut Training) -> Result<()> {
        if let Some(value) = self.save_best_only.then(|| watched(logs, &self.monitor)).flatten() {
            if !self.mode.improves(&self.monitor, value, self.best.or(self.initial_value_threshold), 0.0)? {
                return Ok(());
            }
            self.best = Some(value);
        }
        let path = self.path(&|name| if name == "epoch" { Ok(epoch as f64 + 1.0) } else { logs.get(name) })?;
        path.parent().into_iter().try_for_each(std::fs::create_dir_all)?;
        if self.verbose > 0 {
            print(format_args!("Epoch {}: saving to {}\n", epoch + 1, path.display()));
        }
        if self.save_weights_only { training.model().save_weights(path) } else { training.model().save(path) }
    }
}

impl Callback for TerminateOnNaN {
    fn on_train_batch_end(&mut self, batch: usize, logs: &Logs, training: &mut Training) -> Result<()> {
        if logs.get("loss").is_ok_and(|loss| !loss.is_finite()) {
            print(format_args!("Batch {batch}: the loss is not finite, so training ends\n"));
            training.stop();
        }
        Ok(())
    }
}
