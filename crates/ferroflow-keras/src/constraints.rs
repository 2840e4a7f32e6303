//! Projections that are applied to a weight after each update.

use crate::backend::epsilon;
use crate::config::{described, family};
use crate::layers::Axes;
use crate::prelude::*;

/// Keeps a weight within some set.
pub trait Constraint: Send + Sync + 'static {
    /// The value to keep instead of `weight`.
    ///
    /// # Errors
    /// What an op returns.
    fn call(&self, weight: &Tensor) -> Result<Tensor>;

    described!();
}

/// Any constraint, or Keras's name for one.
pub type AnyConstraint = Choice<dyn Constraint>;

family!(chosen Constraint "constraint" in "keras.constraints": MaxNorm, MinMaxNorm, NonNeg, UnitNorm;);

configurable! {
    /// Scales down each slice whose norm is above a limit.
    MaxNorm {
        new()
        options {
            /// The limit; 2 by default.
            max_value: f64 = 2.0,
            /// The axes that a norm is taken over; 0 by default.
            axis: Axes as some_into = Some(0.into()),
        }
    }

    /// Moves the norm of each slice into a range.
    MinMaxNorm {
        new()
        options {
            /// The least norm; 0 by default.
            min_value: f64 = 0.0,
            /// The greatest norm; 1 by default.
            max_value: f64 = 1.0,
            /// How much of the way one update goes; all of it by default.
            rate: f64 = 1.0,
            /// The axes that a norm is taken over; 0 by default.
            axis: Axes as some_into = Some(0.into()),
        }
    }

    /// Sets negative values to zero.
    NonNeg { new() }

    /// Scales each slice to a norm of one.
    UnitNorm {
        new()
        options {
            /// The axes that a norm is taken over; 0 by default.
            axis: Axes as some_into = Some(0.into()),
        }
    }
}

fn rescaled(weight: &Tensor, axes: Option<&Axes>, wanted: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let norms = math::reduce_euclidean_norm(weight, Axes::or_all(axes, weight.shape())?.kept())?;
    (weight * (wanted(&norms) / (&norms + epsilon()))).eval()
}

impl Constraint for MaxNorm {
    configured!();

    fn call(&self, weight: &Tensor) -> Result<Tensor> {
        rescaled(weight, self.axis.as_ref(), |norms| tf::minimum(norms, self.max_value))
    }
}

impl Constraint for MinMaxNorm {
    configured!();

    fn call(&self, weight: &Tensor) -> Result<Tensor> {
        rescaled(weight, self.axis.as_ref(), |norms| {
            (tf::clip_by_value(norms, self.min_value, self.max_value)? * self.rate + norms * (1.0 - self.rate)).eval()
        })
    }
}

impl Constraint for NonNeg {
    configured!();

    fn call(&self, weight: &Tensor) -> Result<Tensor> {
        nn::relu(weight)
    }
}

impl Constraint for UnitNorm {
    configured!();

    fn call(&self, weight: &Tensor) -> Result<Tensor> {
        rescaled(weight, self.axis.as_ref(), |norms| tf::ones_like(norms))
    }
}
