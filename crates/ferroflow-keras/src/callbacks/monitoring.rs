//! Callbacks that watch a figure, and act when it improves or stops improving.

use super::progress::print;
use super::{Callback, Training, builders};
use crate::engine::naming::snake_case;
use crate::prelude::*;
use crate::{Logs, Model};

named_enum! {
    /// Which way a figure improves.
    Mode "mode" {
        /// Told by its metric's class, or else by its name: down for losses and errors, up for accuracies and their like.
        Auto = "auto",
        /// Down.
        Min = "min",
        /// Up.
        Max = "max",
    }
}

/// 1 if a figure should rise, and -1 if it should fall.
#[derive(Clone, Copy)]
pub(super) struct Direction(f64);

impl Direction {
    /// Goes by the words of a figure's name, or of its metric's class.
    fn of_name(name: &str) -> Option<Self> {
        const FALLING: &str =
            "loss error crossentropy hinge divergence poisson false mae mse mape msle rmse bce kld logcosh wrapper";
        const RISING: &str =
            "acc accuracy auc precision recall score io iou similarity true sensitivity specificity correlation";
        let is_among = |words: &str| name.split('_').any(|part| words.split(' ').any(|word| word == part));
        [(FALLING, -1.0), (RISING, 1.0)].into_iter().find(|(words, _)| is_among(words)).map(|(_, sign)| Self(sign))
    }

    pub(super) fn improves(self, value: f64, best: Option<f64>, min_delta: f64) -> bool {
        self.0 * value - min_delta.abs() > best.map_or(f64::NEG_INFINITY, |best| self.0 * best)
    }
}

impl Mode {
    pub(super) fn direction(&self, monitor: &str, model: &Model) -> Result<Direction> {
        let key = monitor.split('[').next().unwrap_or_default();
        let class = model.metric_class(key).or_else(|| model.metric_class(key.strip_prefix("val_")?));
        let guessed =
            class.and_then(|class| Direction::of_name(&snake_case(&class))).or_else(|| Direction::of_name(key));
        match (self.text()?, guessed) {
            ("min", _) => Ok(Direction(-1.0)),
            ("max", _) => Ok(Direction(1.0)),
            (_, Some(direction)) => Ok(direction),
            _ => bail!("it is not known whether {monitor:?} should rise or fall; set mode to \"min\" or \"max\""),
        }
    }

    /// Fails before the training where it can. A model without a graph names its metrics only in its first step.
    pub(super) fn check_early(&self, monitor: &str, model: &Model) -> Result<()> {
        if model.inputs().is_ok() { self.direction(monitor, model).map(drop) } else { self.check() }
    }
}

/// As in Keras, a figure that is missing is a warning, for nothing is lost by it.
fn watched(logs: &Logs, monitor: &str, training: &Training) -> Option<f64> {
    let value = logs.get(monitor);
    if let (Err(missing), false) = (&value, training.is_validation_pending) {
        log::warn!("{}", missing.message());
    }
    value.ok()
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

    /// Ends the training when the loss is NaN or infinite.
    TerminateOnNaN {
        new()
        options {}
        state {}
    }
}

impl Callback for EarlyStopping {
    fn on_train_begin(&mut self, training: &mut Training) -> Result<()> {
        (self.wait, self.best, self.best_weights) = (0, None, None);
        self.mode.check_early(&self.monitor, training.model())
    }

    fn on_epoch_end(&mut self, epoch: usize, logs: &mut Logs, training: &mut Training) -> Result<()> {
        let Some(value) = watched(logs, &self.monitor, training).filter(|_| epoch >= self.start_from_epoch) else {
            return Ok(());
        };
        let direction = self.mode.direction(&self.monitor, training.model())?;
        let is_best = direction.improves(value, self.best, self.min_delta);
        let beats_baseline = direction.improves(value, self.baseline, self.min_delta);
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
    fn on_train_begin(&mut self, training: &mut Training) -> Result<()> {
        ensure!((0.0..1.0).contains(&self.factor), "factor must be at least 0 and less than 1, not {}", self.factor);
        (self.wait, self.cooling, self.best) = (0, 0, None);
        self.mode.check_early(&self.monitor, training.model())
    }

    fn on_epoch_end(&mut self, epoch: usize, logs: &mut Logs, training: &mut Training) -> Result<()> {
        let optimizer = training.model().optimizer()?;
        let rate = optimizer.get_learning_rate()?;
        logs.insert("learning_rate", rate);
        let Some(value) = watched(logs, &self.monitor, training) else { return Ok(()) };
        self.cooling = self.cooling.saturating_sub(1);
        if self.mode.direction(&self.monitor, training.model())?.improves(value, self.best, self.min_delta) {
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

impl Callback for TerminateOnNaN {
    fn on_train_batch_end(&mut self, batch: usize, logs: &Logs, training: &mut Training) -> Result<()> {
        if logs.get("loss").is_ok_and(|loss| !loss.is_finite()) {
            print(format_args!("Batch {batch}: the loss is not finite, so training ends\n"));
            training.stop();
        }
        Ok(())
    }
}
