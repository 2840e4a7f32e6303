//! Watches over a training: times its epochs, and stops it on request or when it diverges.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use anyhow::{Result, bail};
use ferroflow::keras::callbacks::{Callback, Training};
use ferroflow::keras::{self, Logs};
use ferroflow::{self as tf, Module};

/// Reading the loss makes the host wait for a GPU. It is the epoch's mean so far, so a later look still finds a NaN.
const STEPS_BETWEEN_LOOKS: usize = 64;

pub(super) struct Watch {
    should_stop: Arc<AtomicBool>,
    epoch_began: Instant,
    /// The epoch that was begun last, from 1.
    pub epoch: Option<usize>,
    /// Whether the last step of the last epoch has been taken.
    is_at_end: bool,
    /// How the loss ceased to be finite.
    divergence: Option<String>,
}

impl Watch {
    pub(super) fn new(should_stop: Arc<AtomicBool>) -> Self {
        Self { should_stop, epoch_began: Instant::now(), epoch: None, is_at_end: false, divergence: None }
    }

    /// Whether no epoch is left to do, which also holds if a backup had them all.
    pub(super) fn is_finished(&self) -> bool {
        self.is_at_end || self.epoch.is_none()
    }

    /// Fails if the model is no longer worth saving.
    pub(super) fn check(&self, model: &keras::Model) -> Result<()> {
        let mut cause = self.divergence.clone();
        for weight in model.variables().iter().filter(|weight| weight.dtype().is_floating()) {
            if cause.is_none() && !tf::reduce_all(tf::math::is_finite(weight), ())?.item::<bool>()? {
                cause = Some(format!("the weight {} is not finite", weight.name()));
            }
        }
        let Some(cause) = cause else { return Ok(()) };
        bail!(
            "the training diverged in epoch {}, where {cause}, so nothing is saved; try a lower learning rate, or \
             inputs of a smaller scale",
            self.epoch.unwrap_or(0)
        )
    }
}

fn non_finite(logs: &Logs, figure: &str) -> Option<f64> {
    logs.iter().find(|(name, value)| *name == figure && !value.is_finite()).map(|(_, value)| value)
}

impl Callback for Watch {
    fn on_epoch_begin(&mut self, epoch: usize, _: &mut Training) -> tf::Result<()> {
        self.epoch = Some(epoch + 1);
        self.epoch_began = Instant::now();
        Ok(())
    }

    fn on_train_batch_end(&mut self, step: usize, logs: &Logs, training: &mut Training) -> tf::Result<()> {
        let ends_epoch = training.steps() == Some(step + 1);
        self.is_at_end = self.epoch == Some(training.epochs()) && ends_epoch;
        let is_due = ends_epoch || crate::device::is_cpu() || (step + 1).is_multiple_of(STEPS_BETWEEN_LOOKS);
        if is_due && let Some(loss) = non_finite(logs, "loss") {
            self.divergence.get_or_insert(format!("the loss is {loss}"));
            training.stop();
        }
        if self.should_stop.load(Relaxed) {
            log::info!("stopping after this step, to save; another Ctrl-C quits at once");
            training.stop();
        }
        Ok(())
    }

    fn on_epoch_end(&mut self, epoch: usize, logs: &mut Logs, _: &mut Training) -> tf::Result<()> {
        // One extreme sample among those held back can cause this, and does the weights no harm.
        if let Some(loss) = non_finite(logs, "val_loss") {
            log::warn!("the val_loss is {loss} in epoch {}", epoch + 1);
        }
        logs.insert("epoch_seconds", self.epoch_began.elapsed().as_secs_f64());
        Ok(())
    }
}
