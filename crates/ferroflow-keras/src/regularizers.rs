//! Penalties that are added to the loss.

use crate::config::{described, family};
use crate::prelude::*;

/// A penalty on a weight or on a layer's output.
pub trait Regularizer: Send + Sync + 'static {
    /// The penalty, as a scalar.
    ///
    /// # Errors
    /// What an op returns.
    fn call(&self, x: &Tensor) -> Result<Tensor>;

    described!();
}

/// Any regularizer, or Keras's name for one.
pub type AnyRegularizer = Choice<dyn Regularizer>;

family!(chosen Regularizer "regularizer" in "keras.regularizers": L1, L2, L1L2;);

configurable! {
    /// `l1 * sum(|x|)`.
    L1 {
        new()
        options {
            /// The factor; 0.01 by default.
            l1: f64 = 0.01,
        }
    }

    /// `l2 * sum(x²)`.
    L2 {
        new()
        options {
            /// The factor; 0.01 by default.
            l2: f64 = 0.01,
        }
    }

    /// The sum of [`L1`] and [`L2`].
    L1L2 {
        new()
        options {
            /// The factor of the absolute values; 0 by default.
            l1: f64 = 0.0,
            /// The factor of the squares; 0 by default.
            l2: f64 = 0.0,
        }
    }
}

/// [`L1`] with this factor.
pub fn l1(factor: f64) -> L1 {
    L1::new().l1(factor)
}

/// [`L2`] with this factor.
pub fn l2(factor: f64) -> L2 {
    L2::new().l2(factor)
}

/// [`L1L2`] with these factors.
pub fn l1_l2(l1: f64, l2: f64) -> L1L2 {
    L1L2::new().l1(l1).l2(l2)
}

impl Regularizer for L1 {
    configured!();

    fn call(&self, x: &Tensor) -> Result<Tensor> {
        tf::multiply(tf::reduce_sum(tf::abs(x), ()), self.l1)
    }
}

impl Regularizer for L2 {
    configured!();

    fn call(&self, x: &Tensor) -> Result<Tensor> {
        tf::multiply(op("L2Loss").input(x).output(), 2.0 * self.l2)
    }
}

impl Regularizer for L1L2 {
    configured!();

    fn call(&self, x: &Tensor) -> Result<Tensor> {
        let squares = l2(self.l2).call(x);
        if self.l1 == 0.0 { squares } else { tf::add(l1(self.l1).call(x), squares) }
    }
}
