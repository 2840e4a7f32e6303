//! Each activation as a function.

pub use tf::math::{exp as exponential, sigmoid, softplus, softsign, tanh};
pub use tf::nn::{elu, relu, relu6, selu, swish, swish as silu};

use crate::layers::geometry::{move_axis, size_of};
use crate::prelude::*;

/// `x` itself.
pub fn linear(x: impl IntoTensor) -> Result<Tensor> {
    x.into_tensor()
}

/// `x / 6 + 0.5`, clipped to `[0, 1]`.
pub fn hard_sigmoid(x: impl IntoTensor) -> Result<Tensor> {
    tf::divide(relu6(tf::add(x, 3)), 6)
}

/// `x` times the normal distribution's cumulative function at `x`.
pub fn gelu(x: impl IntoTensor) -> Result<Tensor> {
    nn::gelu(x, false)
}

/// [`nn::softmax`] along the last axis.
pub fn softmax(x: impl IntoTensor) -> Result<Tensor> {
    nn::softmax(x, ())
}

/// The logarithm of [`softmax`].
pub fn log_softmax(x: impl IntoTensor) -> Result<Tensor> {
    nn::log_softmax(x, ())
}

/// `x * tanh(softplus(x))`.
pub fn mish(x: impl IntoTensor) -> Result<Tensor> {
    let x = x.into_tensor()?;
    (&x * tanh(softplus(&x))).eval()
}

/// `max(x, 0) + alpha * (exp(min(x, 0) / alpha) - 1)`.
pub fn celu(x: impl IntoTensor, alpha: f64) -> Result<Tensor> {
    let x = x.into_tensor()?;
    (math::expm1(tf::minimum(&x, 0)? / alpha)? * alpha + relu(x)).eval()
}

/// The first half of `x` along an axis, times the sigmoid of the second.
pub fn glu(x: impl IntoTensor, axis: i64) -> Result<Tensor> {
    let (values, gates): (Tensor, Tensor) = tf::split(x, 2, axis)?.unpack()?;
    tf::multiply(values, sigmoid(gates))
}

/// `x` where it is further from zero than `threshold`, and zero elsewhere.
pub fn hard_shrink(x: impl IntoTensor, threshold: f64) -> Result<Tensor> {
    let x = x.into_tensor()?;
    tf::where_(tf::abs(&x)?.greater(threshold), x, 0)
}

/// `x` moved towards zero by `threshold`, but not past it.
pub fn soft_shrink(x: impl IntoTensor, threshold: f64) -> Result<Tensor> {
    let x = x.into_tensor()?;
    tf::subtract(&x, tf::clip_by_value(&x, -threshold, threshold))
}

/// `x - tanh(x)`.
pub fn tanh_shrink(x: impl IntoTensor) -> Result<Tensor> {
    let x = x.into_tensor()?;
    tf::subtract(&x, tanh(&x))
}

/// Zero up to -1, `x` from 1 on, and `(x + 1)² / 4` between.
pub fn sparse_plus(x: impl IntoTensor) -> Result<Tensor> {
    let x = x.into_tensor()?;
    tf::where_(x.less(1), tf::square(relu(&x + 1))? * 0.25, x)
}

/// Zero up to -1, one from 1 on, and a straight line between.
pub fn sparse_sigmoid(x: impl IntoTensor) -> Result<Tensor> {
    tf::divide(relu6((x.into_tensor()? + 1) * 3), 6)
}

/// The probabilities along an axis that are nearest to `x`. Unlike those of [`softmax`], many are exactly zero.
pub fn sparsemax(x: impl IntoTensor, axis: i64) -> Result<Tensor> {
    let x = move_axis(&x.into_tensor()?, axis, -1)?;
    let sorted = tf::sort(&x, tf::Sort::new().direction("DESCENDING"))?;
    let counts = tf::cast(tf::range(size_of(&x, -1)?)? + 1, x.dtype())?;
    // The level above which the greatest few add up to 1 is highest for the right count of them.
    let levels = (tf::cumsum(sorted, -1)? - 1) / counts;
    move_axis(&relu(x - tf::reduce_max(levels, tf::Reduce::from(-1).keepdims(true)))?, -1, axis)
}

/// `(x + sqrt(x² + b)) / 2`.
pub fn squareplus(x: impl IntoTensor, b: f64) -> Result<Tensor> {
    let x = x.into_tensor()?;
    ((tf::sqrt(tf::square(&x)? + b)? + x) * 0.5).eval()
}

/// `x` where it is above `threshold`, and `default_value` elsewhere.
pub fn threshold(x: impl IntoTensor, threshold: f64, default_value: f64) -> Result<Tensor> {
    let x = x.into_tensor()?;
    tf::where_(x.greater(threshold), x, default_value)
}
