//! Activation functions.

use crate::api::op_functions;
use crate::{DType, IntoTensor, Result, Tensor, ensure, error, math, op, options, transpose};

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
}

options! {
    /// The keyword arguments of [`softmax`] and [`log_softmax`]. An axis converts into it.
    Softmax {
        /// The axis of the classes; the last by default.
        axis: i64 = -1,
    }
    from i64 => axis
}

/// `exp(x) / sum(exp(x))` along an axis, without overflow.
///
/// ```
/// # use ferroflow_core as tf;
/// assert_eq!(tf::nn::softmax([1000f32, 1000.], ())?.to_vec::<f32>()?, [0.5, 0.5]);
/// assert_eq!(tf::nn::softmax([[1f32, 2.], [1., 2.]], 0)?.to_vec::<f32>()?, [0.5; 4]);
/// assert!(tf::nn::softmax([1f32], 1).is_err());
/// # tf::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn softmax(logits: impl IntoTensor, options: impl Into<Softmax>) -> Result<Tensor> {
    over_classes("Softmax", logits.into_tensor()?, options.into().axis)
}

/// The logarithm of [`softmax`], which stays finite where that rounds to zero.
#[track_caller]
pub fn log_softmax(logits: impl IntoTensor, options: impl Into<Softmax>) -> Result<Tensor> {
    over_classes("LogSoftmax", logits.into_tensor()?, options.into().axis)
}

#[track_caller]
fn over_classes(name: &str, logits: Tensor, axis: i64) -> Result<Tensor> {
    if axis == -1 || logits.rank().is_some_and(|rank| axis == rank as i64 - 1) {
        return op(name).input(logits).output();
    }
    let rank =
        logits.rank().ok_or_else(|| error!(InvalidArgument, "{name}: an axis other than -1 needs a known rank"))?
            as i64;
    ensure!((-rank..rank).contains(&axis), "{name}: axis {axis} is out of range for shape {}", logits.shape());
    let mut order = Vec::from_iter(0..rank as i32);
    order.swap(axis.rem_euclid(rank) as usize, rank as usize - 1);
    transpose(op(name).input(transpose(logits, order.clone())).output(), order)
}

options! {
    /// The keyword arguments of [`leaky_relu`]. A slope converts into it.
    LeakyRelu {
        /// The slope below zero; 0.2 by default.
        alpha: f64 = 0.2,
    }
    from f64 => alpha
}

/// `x` where it is positive, and `alpha * x` elsewhere. Integers become float32.
#[track_caller]
pub fn leaky_relu(features: impl IntoTensor, options: impl Into<LeakyRelu>) -> Result<Tensor> {
    let x = features.into_tensor()?;
    let x = if x.dtype().is_integer() { crate::cast(x, DType::Float32)? } else { x };
    op("LeakyRelu").input(x).attr("alpha", options.into().alpha).output()
}

/// `x * sigmoid(x)`.
#[track_caller]
pub fn swish(features: impl IntoTensor) -> Result<Tensor> {
    let x = features.into_tensor()?;
    math::multiply(&x, math::sigmoid(&x))
}

pub use swish as silu;

options! {
    /// The keyword arguments of [`gelu`]. A flag converts into it.
    Gelu {
        /// Uses the approximation by `tanh`.
        approximate: bool = false,
    }
    from bool => approximate
}

/// `x` times the standard normal distribution function of `x`.
#[track_caller]
pub fn gelu(features: impl IntoTensor, options: impl Into<Gelu>) -> Result<Tensor> {
    use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};
    let x = features.into_tensor()?;
    if x.dtype().is_half() {
        // Like the kernels of single ops, it rounds only once.
        return crate::cast(gelu(crate::cast(&x, DType::Float32)?, options.into()), x.dtype());
    }
    let step = match options.into().approximate {
        true => math::tanh((math::square(&x)? * 0.044_715 + 1) * &x * FRAC_2_PI.sqrt())? + 1,
        false if x.dtype() == DType::Float32 => return op("FusedGelu").input(x).output(),
        // `1 + erf` would cancel to zero for negative `x`.
        false => crate::Expr(math::erfc(&x * -FRAC_1_SQRT_2)),
    };
    (x * 0.5 * step).eval()
}
