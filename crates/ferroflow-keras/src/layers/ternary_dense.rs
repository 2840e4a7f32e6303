//! The dense layer whose weights count only by their signs.

use super::dense::{biased, project, with_kernel};
use super::prelude::*;

with_kernel! {
    /// A [`Dense`](super::Dense) that computes with its kernel rounded to -1, 0 and 1, and trains the unrounded one.
    TernaryDense {
        new(units: usize)
        options {
            /// The magnitude up to which a weight counts as 0. By default it is half the mean magnitude, and the
            /// product is then scaled by that mean.
            threshold: f64 as some = None,
            /// Whether a bias is added, as it is by default.
            use_bias: bool = true,
        }
    }
}

impl Layer for TernaryDense {
    configured!();
    passes_masks!();
    dtype_rule!(Float);

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        ensure!(self.units > 0, "units must be positive");
        ensure!(self.threshold.is_none_or(|threshold| threshold >= 0.0), "threshold must not be negative");
        self.add_kernel(context, &[context.shape()?.dim(-1)?, self.units], None)?;
        self.add_bias(context, self.use_bias.then_some(&[self.units]))
    }

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        // Rounding to the compute dtype first would move weights across the threshold.
        let kernel = tf::internal::autocast(None, || self.kernel()?.read_value())?;
        let x = inputs.single()?;
        let magnitudes = tf::abs(&kernel)?;
        let mean = tf::reduce_mean(&magnitudes, ())?;
        let counts = self.threshold.map_or_else(|| magnitudes.greater(&mean * 0.5), |least| magnitudes.greater(least));
        let rounded = tf::where_(counts, math::sign(&kernel), 0)?;
        // The gradient passes through the rounding as if there were none.
        let passing = tf::add(&kernel, tf::stop_gradient(rounded - &kernel))?;
        let mut product = project(x, &tf::cast(passing, x.dtype())?, None)?;
        if self.threshold.is_none() {
            product = tf::multiply(product, tf::cast(mean, x.dtype()))?;
        }
        self.activation.apply(biased(product, self.bias())).into_tensors()
    }
}
