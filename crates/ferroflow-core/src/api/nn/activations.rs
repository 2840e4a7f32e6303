//! Activation functions.

use crate::api::op_functions;
use crate::{IntoTensor, Result, Tensor, math, op};

op_functions! {
    /// `max(x, 0)`.
    relu(features) = "Relu";
    /// `min(max(x, 0), 6)`.
    relu6(features) = "Relu6";
    /// `x` where it is positive, and `exp(x) - 1` elsewhere.
    elu(features) = "Elu";
    /// [`elu`] with the scales that keep the mean and variance of a layer's outputs.
    selu(features) = "Selu";
    /// `x / (1 + |x|)`.
    softsign(features) = "Softsign";
    /// `exp(x) / sum(exp(x))` along the last axis, without overflow.
    ///
    /// ```
    /// # use ferroflow_core as tf;
    /// assert_eq!(tf::nn::softmax([1000f32, 1000.])?.to_vec::<f32>()?, [0.5, 0.5]);
    /// # tf::Result::<()>::Ok(())
    /// ```
    softmax(logits) = "Softmax";
    /// The logarithm of [`softmax`], which stays finite where that rounds to zero.
    log_softmax(logits) = "LogSoftmax";
}

/// `x` where it is positive, and `alpha * x` elsewhere. Python's default for `alpha` is 0.2.
#[track_caller]
pub fn leaky_relu(features: impl IntoTensor, alpha: f32) -> Result<Tensor> {
    op("LeakyRelu").input(features).attr("alpha", alpha).output()
}

/// `x * sigmoid(x)`.
#[track_caller]
pub fn swish(features: impl IntoTensor) -> Result<Tensor> {
    let x = features.into_tensor()?;
    math::multiply(&x, math::sigmoid(&x))
}

pub use swish as silu;

/// `x` times the standard normal distribution function of `x`, or times its approximation by `tanh`.
#[track_caller]
pub fn gelu(features: impl IntoTensor, approximate: bool) -> Result<Tensor> {
    use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};
    let x = features.into_tensor()?;
    let step = match approximate {
        true => math::tanh((math::square(&x)? * 0.044_715 + 1) * &x * FRAC_2_PI.sqrt()),
        false if x.dtype() == crate::DType::Float32 => return op("FusedGelu").input(x).output(),
        false => math::erf(&x * FRAC_1_SQRT_2),
    };
    (x * 0.5 * (step? + 1)).eval()
}
