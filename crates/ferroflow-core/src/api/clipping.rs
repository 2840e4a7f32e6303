//! Limiting values and norms.

use crate::value::tensor::Operand;
use crate::{Gradient, IndexedSlices, IntoTensor, Reduce, Result, Tensor, math, ones_like, where_};

/// Limits each element to a range. As in Python, a sparse gradient's rows are limited before those of one index add up.
#[track_caller]
pub fn clip_by_value(
    t: impl IntoTensor,
    clip_value_min: impl IntoTensor,
    clip_value_max: impl IntoTensor,
) -> Result<Tensor> {
    match t.indexed_slices() {
        Some(slices) => {
            with_rows(slices, math::maximum(math::minimum(slices.values(), clip_value_max), clip_value_min))
        }
        None => math::maximum(math::minimum(t, clip_value_max), clip_value_min),
    }
}

/// The dense tensor that `slices` stands for once it has other rows.
fn with_rows(slices: &IndexedSlices, rows: Result<Tensor>) -> Result<Tensor> {
    IndexedSlices::new(rows, slices.indices(), slices.dense_shape()).into_tensor()
}

/// Scales `t` down, if need be, so that its Euclidean norm over `axes` is at most `clip_norm`. `()` is all axes.
/// As in Python, a sparse gradient's norm is that of its rows before those of one index add up.
#[track_caller]
pub fn clip_by_norm(t: impl IntoTensor, clip_norm: impl IntoTensor, axes: impl Into<Reduce>) -> Result<Tensor> {
    match t.indexed_slices() {
        Some(slices) => with_rows(slices, limit_norm(slices.values().clone(), clip_norm.into_operand()?, axes.into())),
        None => limit_norm(t.into_tensor()?, clip_norm.into_operand()?, axes.into()),
    }
}

#[track_caller]
fn limit_norm(t: Tensor, clip_norm: Operand, axes: Reduce) -> Result<Tensor> {
    let clip_norm = math::maximum(crate::cast(clip_norm.into_tensor_like(t.dtype()), t.dtype()), 0)?;
    let squares = math::reduce_sum(math::square(&t), axes.keepdims(true))?;
    // The square root's gradient at zero is infinite, and must not be taken even in the branch that is not chosen.
    let is_positive = squares.greater(0)?;
    let norm = where_(&is_positive, math::sqrt(where_(&is_positive, &squares, ones_like(&squares))), &squares);
    (t * &clip_norm / math::maximum(norm, &clip_norm)).eval()
}

/// Scales all gradients by one factor so that their [global norm](crate::linalg::global_norm) is at most `clip_norm`,
/// and returns them with the norm that they had. If that is not finite, they all become NaN.
#[track_caller]
pub fn clip_by_global_norm(
    gradients: impl IntoIterator<Item = impl Into<Gradient>>,
    clip_norm: impl IntoTensor,
) -> Result<(Vec<Gradient>, Tensor)> {
    let gradients: Vec<Gradient> = gradients.into_iter().map(Into::into).collect();
    let norm = crate::linalg::global_norm(&gradients)?;
    let clip_norm = clip_norm.into_tensor_like(norm.dtype())?;
    let scale = (&clip_norm * math::minimum(1.0 / &norm, 1.0 / &clip_norm) + &norm * 0.0).eval()?;
    let clipped = gradients.into_iter().map(|gradient| gradient.map(|values| (values * &scale).eval()));
    Ok((clipped.collect::<Result<_>>()?, norm))
}
