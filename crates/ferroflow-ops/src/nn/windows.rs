//! Greyscale morphology, and the rarer kinds of pooling. Images have their channels last.

use ferroflow_core::internal::ops::constant_ints;
use ferroflow_core::raw_ops::op;
use ferroflow_core::{self as tf, DType, IntoTensor, Result, Tensor, math, options};

/// One number, or one for each spatial axis, as one for each axis.
fn steps(name: &str, value: impl IntoTensor) -> Result<Vec<i64>> {
    Ok(match constant_ints(name, value)?[..] {
        [step] => vec![1, step, step, 1],
        [down, across] => vec![1, down, across, 1],
        ref all => all.to_vec(),
    })
}

/// The greatest sum of a pixel and its weight under each window. `filters` is `[height, width, channels]`.
#[track_caller]
pub fn dilation2d(
    input: impl IntoTensor,
    filters: impl IntoTensor,
    strides: impl IntoTensor,
    padding: &str,
    dilations: impl IntoTensor,
) -> Result<Tensor> {
    let call = op("Dilation2D").input(input).input(filters).attr("padding", padding.to_uppercase());
    call.attr("strides", steps("strides", strides)?).attr("rates", steps("dilations", dilations)?).output()
}

/// The dual of [`dilation2d`]: the least difference of a pixel and its mirrored weight under each window.
#[track_caller]
pub fn erosion2d(
    value: impl IntoTensor,
    filters: impl IntoTensor,
    strides: impl IntoTensor,
    padding: &str,
    dilations: impl IntoTensor,
) -> Result<Tensor> {
    math::negative(dilation2d(math::negative(value), tf::reverse(filters, [0, 1]), strides, padding, dilations))
}

options! {
    /// The keyword arguments of [`max_pool_with_argmax`].
    PoolWithArgmax {
        /// int64, which is the default, or int32.
        output_dtype: DType = DType::Int64,
        /// Whether the indices count through the whole batch, and not through each image.
        include_batch_in_index: bool = false,
    }
}

/// The greatest value under each window, and its flat index.
#[track_caller]
pub fn max_pool_with_argmax(
    input: impl IntoTensor,
    ksize: impl IntoTensor,
    strides: impl IntoTensor,
    padding: &str,
    options: impl Into<PoolWithArgmax>,
) -> Result<(Tensor, Tensor)> {
    let PoolWithArgmax { output_dtype, include_batch_in_index } = options.into();
    let call = op("MaxPoolWithArgmax").input(input).attr("padding", padding.to_uppercase());
    let call = call.attr("ksize", steps("ksize", ksize)?).attr("strides", steps("strides", strides)?);
    call.attr("Targmax", output_dtype).attr("include_batch_in_index", include_batch_in_index).unpack().map(Into::into)
}

options! {
    /// The keyword arguments of [`fractional_max_pool`] and [`fractional_avg_pool`].
    FractionalPool {
        /// Spreads the two sizes of region evenly, and not in a random order.
        pseudo_random: bool = false,
        /// Whether neighbouring regions share their border.
        overlapping: bool = false,
        /// Unless it is zero, which is the default, every call has the same regions.
        seed: i64 = 0,
    }
}

/// The greatest value of each region, and the regions' bounds down and across. The images shrink by `pooling_ratio`.
#[track_caller]
pub fn fractional_max_pool(
    value: impl IntoTensor,
    pooling_ratio: [f32; 2],
    options: impl Into<FractionalPool>,
) -> Result<[Tensor; 3]> {
    options.into().run(op("FractionalMaxPool").input(value), pooling_ratio)
}

/// As [`fractional_max_pool`], with the mean of each region.
#[track_caller]
pub fn fractional_avg_pool(
    value: impl IntoTensor,
    pooling_ratio: [f32; 2],
    options: impl Into<FractionalPool>,
) -> Result<[Tensor; 3]> {
    options.into().run(op("FractionalAvgPool").input(value), pooling_ratio)
}

impl FractionalPool {
    fn run(self, call: tf::raw_ops::OpBuilder, [down, across]: [f32; 2]) -> Result<[Tensor; 3]> {
        let call = call.attr("pooling_ratio", vec![1.0, down, across, 1.0]).attr("overlapping", self.overlapping);
        call.attr("pseudo_random", self.pseudo_random)
            .attr("deterministic", self.seed != 0)
            .attr("seed", self.seed)
            .unpack()
    }
}
