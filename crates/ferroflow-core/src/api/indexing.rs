//! Picking elements out of a tensor, and placing them into one.

use super::op_functions;
use crate::options::TensorOption;
use crate::{IntoTensor, Result, Tensor, WithDType, concat, ensure, op, options, reshape, s, shape};

op_functions! {
    /// The block that starts at `begin` and has `size`, where a size of -1 reaches to the end.
    slice(input, begin, size) = "Slice";
    /// Gathers the slices that the last axis of `indices` addresses along the first axes of `params`.
    gather_nd(params, indices) = "GatherNd";
    /// Zeros of `shape`, with `updates` added at `indices`: the inverse of [`gather_nd`].
    scatter_nd(indices, updates, shape) = "ScatterNd";
    /// A copy of `tensor` with `updates` in place of the slices at `indices`.
    tensor_scatter_nd_update(tensor, indices, updates) = "TensorScatterUpdate";
    /// A copy of `tensor` with `updates` added to the slices at `indices`.
    tensor_scatter_nd_add(tensor, indices, updates) = "TensorScatterAdd";
    /// A copy of `tensor` with `updates` subtracted from the slices at `indices`.
    tensor_scatter_nd_sub(tensor, indices, updates) = "TensorScatterSub";
    /// A copy of `tensor` whose slices at `indices` are raised to at least `updates`.
    tensor_scatter_nd_max(tensor, indices, updates) = "TensorScatterMax";
    /// A copy of `tensor` whose slices at `indices` are lowered to at most `updates`.
    tensor_scatter_nd_min(tensor, indices, updates) = "TensorScatterMin";
    /// Python's `tf.where(condition, x, y)`: `x` where the condition holds and `y` elsewhere, with broadcasting.
    where_(condition, x, y) = "SelectV2";
    /// Python's `tf.where(condition)`: the coordinates of the non-zero elements, one to a row, as int64.
    where_true(condition) = "Where";
}

options! {
    /// The keyword arguments of [`strided_slice`]. In a mask, bit `i` is about item `i` of the index.
    StridedSlice {
        /// The step of each item; ones by default.
        strides: TensorOption as tensor = None,
        /// Items whose start is left open.
        begin_mask: i64 = 0,
        /// Items whose end is left open.
        end_mask: i64 = 0,
        /// The item that is `...`.
        ellipsis_mask: i64 = 0,
        /// Items that add an axis.
        new_axis_mask: i64 = 0,
        /// Items that pick one position and drop the axis.
        shrink_axis_mask: i64 = 0,
    }
}

/// The op behind [`Tensor::slice`], which is easier to read.
#[track_caller]
pub fn strided_slice(
    input: impl IntoTensor,
    begin: impl IntoTensor,
    end: impl IntoTensor,
    options: impl Into<StridedSlice>,
) -> Result<Tensor> {
    let (begin, options) = (begin.into_tensor()?, options.into());
    let strides = options.strides.map_or_else(|| crate::ones_like(&begin), IntoTensor::into_tensor);
    let call = op("StridedSlice").input(input).input(begin).input(end).input(strides);
    let call = call.attr("begin_mask", options.begin_mask).attr("end_mask", options.end_mask);
    let call = call.attr("ellipsis_mask", options.ellipsis_mask).attr("new_axis_mask", options.new_axis_mask);
    call.attr("shrink_axis_mask", options.shrink_axis_mask).output()
}

options! {
    /// The keyword arguments of [`gather`]. An axis converts into it.
    Gather {
        /// The axis to pick from; by default the first after the batch axes.
        axis: i64 as some = None,
        /// How many leading axes `params` and `indices` share, each row having indices of its own.
        batch_dims: i64 = 0,
    }
    from i64 => axis
}

/// Picks slices along an axis, whose place in the result the axes of `indices` take. Along the first axis, the gradient
/// is sparse.
///
/// ```
/// # use ferroflow_core as tf;
/// assert_eq!(tf::gather([[1, 2], [3, 4]], [1, 1, 0], 1)?.to_vec::<i32>()?, [2, 2, 1, 4, 4, 3]);
/// # tf::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If an index is negative or too large.
#[track_caller]
pub fn gather(params: impl IntoTensor, indices: impl IntoTensor, options: impl Into<Gather>) -> Result<Tensor> {
    let Gather { axis, batch_dims } = options.into();
    op("GatherV2")
        .input(params)
        .input(indices)
        .input(axis.unwrap_or(batch_dims))
        .attr("batch_dims", batch_dims)
        .output()
}

options! {
    /// The keyword arguments of [`boolean_mask`]. An axis converts into it.
    BooleanMask {
        /// The first axis that the mask covers; 0 by default.
        axis: usize = 0,
    }
    from usize => axis
}

/// NumPy's `tensor[mask]`: the slices where the mask is true. The mask's axes become one.
///
/// # Errors
/// If the mask is a scalar, or its shape is not that of the axes that it covers.
#[track_caller]
pub fn boolean_mask(tensor: impl IntoTensor, mask: impl IntoTensor, options: impl Into<BooleanMask>) -> Result<Tensor> {
    let (tensor, mask, axis) = (tensor.into_tensor()?, mask.into_tensor()?, options.into().axis);
    let end = axis.saturating_add(mask.rank().unwrap_or(0));
    let covered = tensor.shape().raw().get(axis..end).map(crate::TensorShape::from);
    let fits = end > axis
        && (tensor.rank().is_none() || covered.is_some_and(|covered| covered.is_compatible_with(mask.shape())));
    ensure!(
        fits,
        "boolean_mask: a mask of shape {} does not fit shape {} at axis {axis}",
        mask.shape(),
        tensor.shape()
    );
    let sizes = shape(&tensor, ())?;
    let merged = concat([sizes.slice(s![..axis]), reshape(crate::size(&mask, ()), 1), sizes.slice(s![end..])], 0);
    gather(reshape(tensor, merged), crate::squeeze(where_true(reshape(mask, -1)), 1), axis as i64)
}

/// The distinct elements of a vector in order of first appearance, and for each element its position among them:
/// int32 unless a dtype is given.
#[track_caller]
pub fn unique(x: impl IntoTensor, out_idx: impl Into<WithDType>) -> Result<(Tensor, Tensor)> {
    op("Unique").input(x).attr("out_idx", out_idx.into().dtype.unwrap_or(crate::DType::Int32)).unpack().map(Into::into)
}

/// As [`unique`], followed by how often each distinct element occurs.
#[track_caller]
pub fn unique_with_counts(x: impl IntoTensor, out_idx: impl Into<WithDType>) -> Result<(Tensor, Tensor, Tensor)> {
    let out_idx = out_idx.into().dtype.unwrap_or(crate::DType::Int32);
    op("UniqueWithCounts").input(x).attr("out_idx", out_idx).unpack().map(Into::into)
}
