//! Learning rates that change with the step.

use std::f64::consts::PI;

use serde_json::Value;

use crate::config::{described, family};
use crate::prelude::*;

/// A learning rate for each step.
pub trait Schedule: Send + Sync + 'static {
    /// The rate after `step` steps, which is a float32 scalar. It may be traced.
    ///
    /// # Errors
    /// If an option is invalid.
    fn call(&self, step: &Tensor) -> Result<Tensor>;

    described!();
}

family! {
    chosen Schedule "learning-rate schedule" in "keras.optimizers.schedules":
    CosineDecay, CosineDecayRestarts, ExponentialDecay, InverseTimeDecay, PiecewiseConstantDecay, PolynomialDecay;
}

/// What an optimizer's `learning_rate` takes: a number or a [`Schedule`].
#[derive(Clone, Debug)]
pub struct LearningRate(std::result::Result<f64, Choice<dyn Schedule>>);

impl LearningRate {
    pub(super) fn fixed(&self) -> Option<f64> {
        self.0.as_ref().ok().copied()
    }

    pub(super) fn schedule(&self) -> Option<&Choice<dyn Schedule>> {
        self.0.as_ref().err()
    }

    pub(super) fn from_json(value: &Value) -> Result<Self> {
        f64::from_json(value).map(Self::from).or_else(|_| Ok(Self(Err(Choice::from_json(value)?))))
    }
}

impl From<f64> for LearningRate {
    fn from(rate: f64) -> Self {
        Self(Ok(rate))
    }
}

impl<S: Schedule> From<S> for LearningRate {
    fn from(schedule: S) -> Self {
        Self(Err(schedule.into()))
    }
}

/// A number of steps, which converts from a `usize`. In a file it may have a fraction, as `len(x) / batch_size` does.
#[derive(Clone, Copy, Debug)]
pub struct Steps(f64);

tf::plain_data!(Steps);

impl From<usize> for Steps {
    fn from(count: usize) -> Self {
        Self(count as f64)
    }
}

impl ConfigValue for Steps {
    fn to_json(&self) -> Result<serde_json::Value> {
        if self.0.fract() == 0.0 { (self.0 as i64).to_json() } else { self.0.to_json() }
    }

    fn from_json(value: &serde_json::Value) -> Result<Self> {
        f64::from_json(value).map(Self)
    }
}

configurable! {
    /// `initial_learning_rate * decay_rate ^ (step / decay_steps)`.
    ExponentialDecay {
        new(initial_learning_rate: f64, decay_steps: Steps as into, decay_rate: f64)
        options {
            /// Changes only after each whole `decay_steps`.
            staircase: bool = false,
        }
    }

    /// `initial_learning_rate / (1 + decay_rate * step / decay_steps)`.
    InverseTimeDecay {
        new(initial_learning_rate: f64, decay_steps: Steps as into, decay_rate: f64)
        options {
            /// Changes only after each whole `decay_steps`.
            staircase: bool = false,
        }
    }

    /// Falls to `end_learning_rate` in `decay_steps`, along a power of the share of them that is left.
    PolynomialDecay {
        new(initial_learning_rate: f64, decay_steps: Steps as into)
        options {
            /// 0.0001 by default.
            end_learning_rate: f64 = 0.0001,
            /// 1 by default, which is a straight line.
            power: f64 = 1.0,
            /// Jumps up again after each `decay_steps`.
            cycle: bool = false,
        }
    }

    /// Falls along half a cosine in `decay_steps`, perhaps after rising in a straight line.
    CosineDecay {
        new(initial_learning_rate: f64, decay_steps: Steps as into)
        options {
            /// The share of the rate that is left at the end; 0 by default.
            alpha: f64 = 0.0,
            /// The rate to rise to first.
            warmup_target: f64 as some = None,
            /// The steps that the rise takes.
            warmup_steps: usize = 0,
        }
    }

    /// Falls along half a cosine, and then starts again, each time perhaps for longer and from lower down.
    CosineDecayRestarts {
        new(initial_learning_rate: f64, first_decay_steps: Steps as into)
        options {
            /// Each period is this many times as long as the one before; 2 by default.
            t_mul: f64 = 2.0,
            /// Each period starts at this many times the height of the one before; 1 by default.
            m_mul: f64 = 1.0,
            /// The share of the first rate that is left at the end of a period; 0 by default.
            alpha: f64 = 0.0,
        }
    }

    /// `values[0]` up to and with step `boundaries[0]`, then `values[1]`, and so on.
    PiecewiseConstantDecay { new(boundaries: Vec<usize> as into, values: Vec<f64> as into) }
}

fn periods(step: &Tensor, Steps(decay_steps): Steps, staircase: bool) -> Result<Tensor> {
    ensure!(decay_steps > 0.0, "decay_steps must be positive");
    if staircase { tf::floor(step / decay_steps) } else { (step / decay_steps).eval() }
}

impl Schedule for ExponentialDecay {
    configured!();

    fn call(&self, step: &Tensor) -> Result<Tensor> {
        tf::multiply(
            self.initial_learning_rate,
            tf::pow(self.decay_rate, periods(step, self.decay_steps, self.staircase)),
        )
    }
}

impl Schedule for InverseTimeDecay {
    configured!();

    fn call(&self, step: &Tensor) -> Result<Tensor> {
        (self.initial_learning_rate / (1.0 + self.decay_rate * periods(step, self.decay_steps, self.staircase)?)).eval()
    }
}

impl Schedule for PolynomialDecay {
    configured!();

    fn call(&self, step: &Tensor) -> Result<Tensor> {
        let periods = periods(step, self.decay_steps, false)?;
        let done = if self.cycle {
            (&periods / tf::maximum(math::ceil(&periods), 1)).eval()?
        } else {
            tf::minimum(periods, 1)?
        };
        (tf::pow(1.0 - done, self.power)? * (self.initial_learning_rate - self.end_learning_rate)
            + self.end_learning_rate)
            .eval()
    }
}

impl Schedule for CosineDecay {
    configured!();

    fn call(&self, step: &Tensor) -> Result<Tensor> {
        let decayed = |step: &Tensor, from: f64| {
            let cosine = tf::cos(tf::minimum(periods(step, self.decay_steps, false), 1)? * PI)?;
            (((cosine + 1) * (0.5 * (1.0 - self.alpha)) + self.alpha) * from).eval()
        };
        let (start, rise) = (self.initial_learning_rate, self.warmup_steps);
        let Some(peak) = self.warmup_target else { return decayed(step, start) };
        tf::where_(step.less(rise), step / rise * (peak - start) + start, decayed(&(step - rise).eval()?, peak))
    }
}

impl Schedule for CosineDecayRestarts {
    configured!();

    fn call(&self, step: &Tensor) -> Result<Tensor> {
        let (elapsed, growth) = (periods(step, self.first_decay_steps, false)?, self.t_mul);
        let (restarts, done) = if growth == 1.0 {
            let restarts = tf::floor(&elapsed)?;
            (restarts.clone(), elapsed - restarts)
        } else {
            // The periods' lengths are a geometric series.
            let log_growth = math::log(tf::cast(growth, step.dtype()))?;
            let restarts = tf::floor(math::log(1.0 - &elapsed * (1.0 - growth))? / log_growth)?;
            let length = tf::pow(growth, &restarts)?;
            (restarts, (elapsed - (1.0 - &length) / (1.0 - growth)) / &length)
        };
        let height = tf::pow(self.m_mul, restarts)? * (tf::cos(done * PI)? + 1) * 0.5;
        ((height * (1.0 - self.alpha) + self.alpha) * self.initial_learning_rate).eval()
    }
}

impl Schedule for PiecewiseConstantDecay {
    configured!();

    fn call(&self, step: &Tensor) -> Result<Tensor> {
        ensure!(self.values.len() == self.boundaries.len() + 1, "there must be one more value than boundaries");
        let passed = math::count_nonzero(step.greater(tf::cast(&self.boundaries, step.dtype())), ());
        tf::gather(tf::cast(&self.values, step.dtype()), passed, ())
    }
}
