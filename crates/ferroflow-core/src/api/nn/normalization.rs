//! Moments, and normalizing by them.

use crate::math::{self, Reduce};
use crate::options::TensorOption;
use crate::{DType, IntoTensor, Result, Tensor, cast, op, options};

/// The mean and the variance over some axes.
///
/// ```
/// # use ferroflow_core as tf;
/// let (mean, variance) = tf::nn::moments([[1f32, 2.], [3., 6.]], 0)?;
/// assert_eq!((mean.to_vec::<f32>()?, variance.to_vec::<f32>()?), (vec![2., 4.], vec![1., 4.]));
/// # tf::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn moments(x: impl IntoTensor, axes: impl Into<Reduce>) -> Result<(Tensor, Tensor)> {
    let (x, axes) = (x.into_tensor()?, axes.into());
    let dtype = x.dtype();
    let x = if dtype.is_half() { cast(x, DType::Float32)? } else { x };
    let mut mean = math::reduce_mean(&x, axes.clone().keepdims(true))?;
    let variance = math::reduce_mean(math::squared_difference(x, &mean), axes.clone())?;
    if !axes.keepdims {
        mean = math::reduce_sum(mean, axes)?;
    }
    Ok((cast(mean, dtype)?, cast(variance, dtype)?))
}

/// `(x - mean) / sqrt(variance + variance_epsilon) * scale + offset`, with broadcasting. For Python's `None`, pass an
/// offset of 0 or a scale of 1.
#[track_caller]
pub fn batch_normalization(
    x: impl IntoTensor,
    mean: impl IntoTensor,
    variance: impl IntoTensor,
    offset: impl IntoTensor,
    scale: impl IntoTensor,
    variance_epsilon: f64,
) -> Result<Tensor> {
    let x = x.into_tensor()?;
    let dtype = x.dtype();
    let gain = (math::rsqrt(variance.into_tensor_like(dtype)? + variance_epsilon)? * scale).eval()?;
    let shift = math::subtract(offset, &gain * mean);
    (x * cast(gain, dtype) + cast(shift, dtype)).eval()
}

options! {
    /// The keyword arguments of [`fused_batch_norm`].
    FusedBatchNorm {
        /// The running mean, which inference needs.
        mean: TensorOption as tensor = None,
        /// The running variance, which inference needs.
        variance: TensorOption as tensor = None,
        /// Added to the variance; 0.001 by default.
        epsilon: f32 = 0.001,
        /// `NHWC`, which is the default, `NCHW`, `NDHWC` or `NCDHW`.
        data_format: String as into = "NHWC".into(),
        /// Whether to normalize by the batch's own statistics, which is the default.
        is_training: bool = true,
        /// The weight of the batch's statistics in the returned running ones; 1 by default.
        exponential_avg_factor: f32 = 1.0,
    }
}

/// Normalizes each channel of a batch of images. Returns the result, the running mean and the running variance.
#[track_caller]
pub fn fused_batch_norm(
    x: impl IntoTensor,
    scale: impl IntoTensor,
    offset: impl IntoTensor,
    options: impl Into<FusedBatchNorm>,
) -> Result<(Tensor, Tensor, Tensor)> {
    let options = options.into();
    let statistics = [options.mean, options.variance].map(|given| given.unwrap_or([0f32; 0].into_operand()));
    let call = op("FusedBatchNormV3").input(x).input(scale).input(offset).inputs(statistics);
    let call = call.attr("epsilon", options.epsilon).attr("data_format", options.data_format);
    let call =
        call.attr("is_training", options.is_training).attr("exponential_avg_factor", options.exponential_avg_factor);
    call.unpack::<6>().map(|[y, mean, variance, ..]| (y, mean, variance))
}

options! {
    /// The keyword arguments of [`lrn`].
    Lrn {
        /// How many channels on either side count; 5 by default.
        depth_radius: usize = 5,
        /// 1 by default.
        bias: f32 = 1.0,
        /// 1 by default.
        alpha: f32 = 1.0,
        /// 0.5 by default.
        beta: f32 = 0.5,
    }
}

/// Divides each element of a batch of images by `(bias + alpha * sum) ^ beta`, where `sum` is over the squares of the
/// neighbouring channels.
#[track_caller]
pub fn lrn(input: impl IntoTensor, options: impl Into<Lrn>) -> Result<Tensor> {
    let Lrn { depth_radius, bias, alpha, beta } = options.into();
    op("LRN")
        .input(input)
        .attr("depth_radius", depth_radius)
        .attr("bias", bias)
        .attr("alpha", alpha)
        .attr("beta", beta)
        .output()
}

pub use lrn as local_response_normalization;

/// Scales to a Euclidean norm of 1 over some axes. Norms below 1e-6 count as that, so zeros stay zeros.
#[track_caller]
pub fn l2_normalize(x: impl IntoTensor, axis: impl Into<Reduce>) -> Result<Tensor> {
    let x = x.into_tensor()?;
    let squares = math::reduce_sum(math::real(&x * math::conj(&x)), axis.into().keepdims(true));
    math::multiply(&x, cast(math::rsqrt(math::maximum(squares, 1e-12)), x.dtype()))
}
