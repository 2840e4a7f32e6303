//! Putting tensors together, and taking one apart.

use super::constant_ints;
use crate::{IntoTensor, IntoTensors, Result, Tensor, Tensors, op};

/// Joins tensors along an axis that they have.
///
/// ```
/// # use ferroflow_core as tf;
/// let (a, b) = (tf::constant([[1, 2]])?, tf::constant([[3, 4]])?);
/// assert_eq!(tf::concat([&a, &b], -1)?.shape(), [1, 4]);
/// assert_eq!(tf::stack([&a, &b], 0)?.shape(), [2, 1, 2]);
/// # tf::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn concat(values: impl IntoIterator<Item = impl IntoTensor>, axis: impl IntoTensor) -> Result<Tensor> {
    op("ConcatV2").inputs(values).input(axis).output()
}

/// Joins tensors of one shape along a new axis.
#[track_caller]
pub fn stack(values: impl IntoIterator<Item = impl IntoTensor>, axis: i64) -> Result<Tensor> {
    op("Pack").inputs(values).attr("axis", axis).output()
}

/// The slices along an axis, each without that axis. Python's `num` is left out, as the shape tells it.
///
/// # Errors
/// If the axis is out of range, or its size is not known while tracing.
#[track_caller]
pub fn unstack(value: impl IntoTensor, axis: i64) -> Result<Tensors> {
    let value = value.into_tensor()?;
    let num = value.shape().dim(axis).map_err(|error| error.of("unstack"))?;
    op("Unpack").input(value).attr("num", num).attr("axis", axis).outputs()
}

/// Cuts along an axis: into a number of equal parts, or into parts of the listed sizes, one of which may be -1.
#[track_caller]
pub fn split(value: impl IntoTensor, num_or_size_splits: impl IntoTensor, axis: i64) -> Result<Tensors> {
    let sizes = num_or_size_splits.into_tensor()?;
    if sizes.rank() == Some(0) {
        return op("Split")
            .input(axis)
            .input(value)
            .attr("num_split", constant_ints("the number of parts", sizes)?[0])
            .outputs();
    }
    op("SplitV").input(value).input(&sizes).input(axis).attr("num_split", sizes.shape().dim(0)?).outputs()
}

/// Sorts the rows of `data` into `num_partitions` tensors, row `i` going to number `partitions[i]`.
#[track_caller]
pub fn dynamic_partition(data: impl IntoTensor, partitions: impl IntoTensor, num_partitions: usize) -> Result<Tensors> {
    op("DynamicPartition").input(data).input(partitions).attr("num_partitions", num_partitions).outputs()
}

/// Interleaves rows: `data[m][i]` becomes row `indices[m][i]` of the result. Of two for one place, the later wins.
#[track_caller]
pub fn dynamic_stitch(
    indices: impl IntoIterator<Item = impl IntoTensor>,
    data: impl IntoIterator<Item = impl IntoTensor>,
) -> Result<Tensor> {
    op("DynamicStitch").inputs(indices).inputs(data).output()
}

/// [`identity`](crate::identity) for several tensors at once, in their structure.
#[track_caller]
pub fn identity_n(inputs: impl IntoTensors) -> Result<Tensors> {
    let inputs = inputs.into_tensors()?;
    inputs.repack(op("IdentityN").inputs(&inputs).run()?)
}
