//! Probability distributions as values.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use super::WithSeed;
use crate::api::as_vector;
use crate::value::tensor::Operand;
use crate::{DType, IntoTensor, Result, Tensor, ensure, math};

/// Normal distributions, one for each element that `loc` and `scale` broadcast to.
#[derive(Clone, Debug)]
pub struct Normal {
    loc: Tensor,
    scale: Tensor,
}

impl Normal {
    /// With mean `loc` and standard deviation `scale`.
    ///
    /// # Errors
    /// Unless they are floats of one dtype, in shapes that broadcast.
    #[track_caller]
    pub fn new(loc: impl IntoTensor, scale: impl IntoTensor) -> Result<Self> {
        let [loc, scale] = Operand::settle_together([loc.into_operand()?, scale.into_operand()?])?;
        ensure!(loc.dtype().is_floating(), "Normal: loc and scale must be floats, not {}", loc.dtype());
        Ok(Self {
            loc: math::add(&loc, crate::zeros_like(&scale))?,
            scale: math::add(&scale, crate::zeros_like(&loc))?,
        })
    }

    /// The mean of each.
    pub fn mean(&self) -> &Tensor {
        &self.loc
    }

    /// The standard deviation of each.
    pub fn stddev(&self) -> &Tensor {
        &self.scale
    }

    /// `shape` values from each, whose axes come last. Gradients reach `loc` and `scale`.
    #[track_caller]
    pub fn sample(&self, shape: impl IntoTensor, seed: impl Into<WithSeed>) -> Result<Tensor> {
        let shape =
            crate::concat([crate::cast(as_vector(shape), DType::Int64), crate::shape(&self.loc, DType::Int64)], 0);
        let options = super::Normal { seed: seed.into().seed, ..self.loc.dtype().into() };
        super::normal(shape, options.mean(&self.loc).stddev(&self.scale))
    }

    fn standardized(&self, value: impl IntoTensor) -> Result<Tensor> {
        (math::subtract(value, &self.loc)? / &self.scale).eval()
    }

    /// The logarithm of the density at `value`.
    #[track_caller]
    pub fn log_prob(&self, value: impl IntoTensor) -> Result<Tensor> {
        ((math::square(self.standardized(value))? + TAU.ln()) * -0.5 - math::log(&self.scale)).eval()
    }

    /// The density at `value`.
    #[track_caller]
    pub fn prob(&self, value: impl IntoTensor) -> Result<Tensor> {
        math::exp(self.log_prob(value))
    }

    /// The probability of at most `value`.
    #[track_caller]
    pub fn cdf(&self, value: impl IntoTensor) -> Result<Tensor> {
        (math::erfc(self.standardized(value)? * -FRAC_1_SQRT_2)? * 0.5).eval()
    }

    /// The entropy, in nats.
    #[track_caller]
    pub fn entropy(&self) -> Result<Tensor> {
        (math::log(&self.scale)? + 0.5 * (1.0 + TAU.ln())).eval()
    }
}
