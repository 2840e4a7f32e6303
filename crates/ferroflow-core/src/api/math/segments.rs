//! Functions that group, rank or reorder elements.

use crate::api::op_functions;
use crate::{IntoTensor, Result, Tensor, op};

op_functions! {
    /// Row `i` is the sum of the rows of `data` whose segment id is `i`. Rows with a negative id are left out.
    unsorted_segment_sum(data, segment_ids, num_segments) = "UnsortedSegmentSum";
    /// The permutation that undoes `x`.
    invert_permutation(x) = "InvertPermutation";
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
