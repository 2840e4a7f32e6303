//! Functions that group, rank or reorder elements.

use crate::api::op_functions;
use crate::{DType, IntoTensor, Result, Tensor, op};

op_functions! {
    /// Row `i` is the sum of the rows of `data` whose segment id is `i`. Rows with a negative id are left out.
    unsorted_segment_sum(data, segment_ids, num_segments) = "UnsortedSegmentSum";
    /// As [`unsorted_segment_sum`] for the product, which is one for an empty segment.
    unsorted_segment_prod(data, segment_ids, num_segments) = "UnsortedSegmentProd";
    /// As [`unsorted_segment_sum`] for the maximum, which is the dtype's least value for an empty segment.
    unsorted_segment_max(data, segment_ids, num_segments) = "UnsortedSegmentMax";
    /// As [`unsorted_segment_sum`] for the minimum, which is the dtype's greatest value for an empty segment.
    unsorted_segment_min(data, segment_ids, num_segments) = "UnsortedSegmentMin";
    /// Row `i` is the sum of the rows of `data` whose segment id is `i`. The ids must be in rising order.
    segment_sum(data, segment_ids) = "SegmentSum";
    /// As [`segment_sum`] for the mean, which is zero for an empty segment.
    segment_mean(data, segment_ids) = "SegmentMean";
    /// As [`segment_sum`] for the product, which is one for an empty segment.
    segment_prod(data, segment_ids) = "SegmentProd";
    /// As [`segment_sum`] for the maximum, which is zero for an empty segment.
    segment_max(data, segment_ids) = "SegmentMax";
    /// As [`segment_sum`] for the minimum, which is zero for an empty segment.
    segment_min(data, segment_ids) = "SegmentMin";
    /// The permutation that undoes `x`.
    invert_permutation(x) = "InvertPermutation";
}

/// As [`unsorted_segment_sum`] for the mean, which is zero for an empty segment.
#[track_caller]
pub fn unsorted_segment_mean(
    data: impl IntoTensor,
    segment_ids: impl IntoTensor,
    num_segments: impl IntoTensor,
) -> Result<Tensor> {
    let (sums, counts) = sums_and_counts(data.into_tensor()?, segment_ids.into_tensor()?, num_segments.into_tensor()?)?;
    (sums / counts).eval()
}

/// As [`unsorted_segment_sum`], with each sum divided by the square root of its number of rows.
#[track_caller]
pub fn unsorted_segment_sqrt_n(
    data: impl IntoTensor,
    segment_ids: impl IntoTensor,
    num_segments: impl IntoTensor,
) -> Result<Tensor> {
    let (sums, counts) = sums_and_counts(data.into_tensor()?, segment_ids.into_tensor()?, num_segments.into_tensor()?)?;
    (sums / super::sqrt(counts)).eval()
}

#[track_caller]
fn sums_and_counts(data: Tensor, ids: Tensor, count: Tensor) -> Result<(Tensor, Tensor)> {
    let sums = unsorted_segment_sum(data, &ids, &count)?;
    let counts = segment_sizes(&sums, &ids)?;
    Ok((sums, counts))
}

/// How many ids there are for each row of `segments`, but at least one, in a shape and dtype to divide it by.
#[track_caller]
pub(crate) fn segment_sizes(segments: &Tensor, ids: &Tensor) -> Result<Tensor> {
    let count = crate::shape(segments, DType::Int64)?.slice(crate::s![..1])?;
    let sizes = unsorted_segment_sum(crate::ones_like(ids), ids, crate::reshape(&count, ()));
    let by_rows = crate::concat([count, crate::ones(crate::rank(segments)? - 1, DType::Int64)?], 0);
    crate::reshape(crate::cast(super::maximum(sizes, 1), segments.dtype()), by_rows)
}

/// The `k` greatest elements along the last axis, greatest first, and their int32 positions.
#[track_caller]
pub fn top_k(input: impl IntoTensor, k: impl IntoTensor) -> Result<(Tensor, Tensor)> {
    op("TopKV2").input(input).input(k).unpack().map(Into::into)
}

/// For each row, whether the class in `targets` is among the `k` greatest predictions. Ties count as among them.
#[track_caller]
pub fn in_top_k(targets: impl IntoTensor, predictions: impl IntoTensor, k: impl IntoTensor) -> Result<Tensor> {
    op("InTopKV2").input(predictions).input(targets).input(k).output()
}
