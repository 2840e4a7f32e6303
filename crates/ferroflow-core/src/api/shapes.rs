//! Reading shapes, and rearranging one tensor.

use super::{as_vector, constant_ints, op_functions};
use crate::options::TensorOption;
use crate::value::shape::{IntoShape, broadcast};
use crate::{DType, IntoTensor, Result, Tensor, TensorShape, Tensors, WithDType, op, options, range, reverse as flip};

/// The shape as a vector, int32 unless a dtype is given. While tracing it also has the sizes that are not known yet.
#[track_caller]
pub fn shape(input: impl IntoTensor, out_type: impl Into<WithDType>) -> Result<Tensor> {
    op("Shape").input(input).attr("out_type", out_type.into().dtype.unwrap_or(DType::Int32)).output()
}

/// The [`shape`] of each of several tensors of one dtype.
#[track_caller]
pub fn shape_n(inputs: impl IntoIterator<Item = impl IntoTensor>, out_type: impl Into<WithDType>) -> Result<Tensors> {
    op("ShapeN").inputs(inputs).attr("out_type", out_type.into().dtype.unwrap_or(DType::Int32)).outputs()
}

/// The number of elements as a scalar, int32 unless a dtype is given.
#[track_caller]
pub fn size(input: impl IntoTensor, out_type: impl Into<WithDType>) -> Result<Tensor> {
    op("Size").input(input).attr("out_type", out_type.into().dtype.unwrap_or(DType::Int32)).output()
}

op_functions! {
    /// The number of axes as an int32 scalar.
    rank(input) = "Rank";
    /// Inserts an axis of size 1.
    expand_dims(input, axis) = "ExpandDims";
    /// Reverses the elements along each of the axes in the list `axis`.
    reverse(tensor, axis) = "ReverseV2";
    /// Shifts the elements along an axis, or each of a list, so that those that leave at the end enter at the start.
    roll(input, shift, axis) = "Roll";
    /// Repeats the whole tensor `multiples[i]` times along each axis `i`.
    tile(input, multiples) = "Tile";
    /// Expands `input` to `shape` as broadcasting does.
    broadcast_to(input, shape) = "BroadcastTo";
    /// The shape that two shapes, given as vectors, broadcast to.
    broadcast_dynamic_shape(shape_x, shape_y) = "BroadcastArgs";
}

/// The shape that two shapes broadcast to.
///
/// # Errors
/// If they cannot be broadcast together.
pub fn broadcast_static_shape(shape_x: &TensorShape, shape_y: &TensorShape) -> Result<TensorShape> {
    match shape_x.rank().and(shape_y.rank()) {
        Some(_) => Ok(broadcast(shape_x.raw(), shape_y.raw())?.into_shape()),
        None => Ok(TensorShape::unknown()),
    }
}

/// The same tensor, checked to have `shape`, which later ops may then rely on while tracing.
#[track_caller]
pub fn ensure_shape(x: impl IntoTensor, shape: impl Into<TensorShape>) -> Result<Tensor> {
    op("EnsureShape").input(x).attr("shape", shape.into()).output()
}

/// The same elements in another shape, without a copy. One size may be -1, to take what is left.
///
/// ```
/// # use ferroflow_core as tf;
/// assert_eq!(tf::reshape(tf::range(6), [-1, 2])?.shape(), [3, 2]);
/// assert!(tf::reshape(tf::range(6), [4]).is_err());
/// # tf::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn reshape(tensor: impl IntoTensor, shape: impl IntoTensor) -> Result<Tensor> {
    let shape = shape.into_tensor()?;
    let shape = if shape.rank() == Some(0) { op("Pack").input(shape).output()? } else { shape };
    op("Reshape").input(tensor).input(shape).output()
}

/// Removes an axis of size 1, or several; with `()`, all of them.
#[track_caller]
pub fn squeeze(input: impl IntoTensor, axis: impl IntoTensor) -> Result<Tensor> {
    op("Squeeze").input(input).attr("squeeze_dims", constant_ints("axis", axis)?).output()
}

/// Puts axis `perm[i]` in place `i`; with `()`, reverses the axes.
#[track_caller]
pub fn transpose(a: impl IntoTensor, perm: impl IntoTensor) -> Result<Tensor> {
    let (a, perm) = (a.into_tensor()?, perm.into_tensor()?);
    let perm = if perm.shape() == [0] { flip(range(rank(&a)), [0])? } else { perm };
    op("Transpose").input(a).input(perm).output()
}

options! {
    /// The keyword arguments of [`reverse_sequence`]. A `seq_axis` converts into it.
    ReverseSequence {
        /// The axis to reverse; 1 by default.
        seq_axis: i64 = 1,
        /// The axis that the lengths go with; 0 by default.
        batch_axis: i64 = 0,
    }
    from i64 => seq_axis
}

/// Reverses the first `seq_lengths[i]` steps of each sequence `i`, and leaves its padding in place.
#[track_caller]
pub fn reverse_sequence(
    input: impl IntoTensor,
    seq_lengths: impl IntoTensor,
    options: impl Into<ReverseSequence>,
) -> Result<Tensor> {
    let ReverseSequence { seq_axis, batch_axis } = options.into();
    op("ReverseSequence")
        .input(input)
        .input(seq_lengths)
        .attr("seq_dim", seq_axis)
        .attr("batch_dim", batch_axis)
        .output()
}

options! {
    /// The keyword arguments of [`pad`]. A mode converts into it.
    Pad {
        /// `CONSTANT`, which is the default, `REFLECT` or `SYMMETRIC`, in any case.
        mode: String as into = "CONSTANT".into(),
        /// The scalar that constant padding uses; zero by default.
        constant_values: TensorOption as tensor = None,
    }
    from &str => mode
}

/// Adds `paddings[i][0]` elements before axis `i`, and `paddings[i][1]` after it.
#[track_caller]
pub fn pad(tensor: impl IntoTensor, paddings: impl IntoTensor, options: impl Into<Pad>) -> Result<Tensor> {
    let options = options.into();
    match (options.mode.to_uppercase().as_str(), options.constant_values) {
        ("CONSTANT", None) => op("Pad").input(tensor).input(paddings),
        ("CONSTANT", Some(value)) => op("PadV2").input(tensor).input(paddings).input(value),
        (mode @ ("REFLECT" | "SYMMETRIC"), _) => op("MirrorPad").input(tensor).input(paddings).attr("mode", mode),
        _ => crate::bail!("pad: mode must be CONSTANT, REFLECT or SYMMETRIC, not {:?}", options.mode),
    }
    .output()
}

/// Repeats each element along `axis`, `repeats` times or as often as the matching entry of a vector says.
#[track_caller]
pub fn repeat(input: impl IntoTensor, repeats: impl IntoTensor, axis: i64) -> Result<Tensor> {
    let input = input.into_tensor()?;
    let repeats = broadcast_to(repeats, as_vector(shape(&input, ())?.slice(crate::s![axis])));
    let sources = crate::where_true(crate::sequence_mask(repeats, ()))?.slice(crate::s![.., 0]);
    crate::gather(input, sources, axis)
}
