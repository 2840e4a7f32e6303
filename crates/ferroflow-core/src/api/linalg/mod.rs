//! The products and diagonals of `tf.linalg`, which other ops' gradients need. `ferroflow-ops` has the rest.

mod diagonals;

pub use diagonals::*;

pub use super::contraction::{einsum, tensordot};
use crate::{Gradient, IntoTensor, Result, Tensor, math, op, options};

options! {
    /// The keyword arguments of [`matmul`].
    MatMul {
        /// Transposes `a`'s matrices first.
        transpose_a: bool = false,
        /// Transposes `b`'s matrices first.
        transpose_b: bool = false,
        /// Transposes and conjugates `a`'s matrices first.
        adjoint_a: bool = false,
        /// Transposes and conjugates `b`'s matrices first.
        adjoint_b: bool = false,
    }
}

/// The matrix product over the last two axes. Any axes before them are broadcast.
///
/// # Errors
/// If an operand has fewer than two axes, or the inner sizes differ.
#[track_caller]
pub fn matmul(a: impl IntoTensor, b: impl IntoTensor, options: impl Into<MatMul>) -> Result<Tensor> {
    let (a, b, options) = (a.into_tensor()?, b.into_tensor()?, options.into());
    let is_batched = a.rank() != Some(2) || b.rank() != Some(2);
    // `MatMul` transposes and `BatchMatMulV2` takes the adjoint; the other of the two needs a conjugate first.
    let prepare = |x: Tensor, transpose: bool, adjoint: bool| {
        crate::ensure!(!(transpose && adjoint), "matmul: an operand cannot be both transposed and adjoint");
        Ok((if [adjoint, transpose][usize::from(is_batched)] { math::conj(x)? } else { x }, transpose || adjoint))
    };
    let prepared: Result<_> = prepare(a, options.transpose_a, options.adjoint_a);
    let ((a, flip_a), (b, flip_b)) = (prepared?, prepare(b, options.transpose_b, options.adjoint_b)?);
    let (name, attr_a, attr_b) =
        if is_batched { ("BatchMatMulV2", "adj_x", "adj_y") } else { ("MatMul", "transpose_a", "transpose_b") };
    op(name).input(a).input(b).attr(attr_a, flip_a).attr(attr_b, flip_b).output()
}

/// The product of each matrix of `a` with a vector along the last axis of `b`. Of the options, those for `a` apply.
#[track_caller]
pub fn matvec(a: impl IntoTensor, b: impl IntoTensor, options: impl Into<MatMul>) -> Result<Tensor> {
    let options = options.into();
    crate::ensure!(!options.transpose_b && !options.adjoint_b, "matvec: a vector cannot be transposed");
    crate::squeeze(matmul(a, crate::expand_dims(b, -1), options), -1)
}

/// Exchanges the last two axes.
///
/// # Errors
/// If there are fewer than two.
#[track_caller]
pub fn matrix_transpose(a: impl IntoTensor) -> Result<Tensor> {
    let a = a.into_tensor()?;
    crate::ensure!(!matches!(a.rank(), Some(0 | 1)), "matrix_transpose: shape {} holds no matrices", a.shape());
    let rank = crate::rank(&a)?;
    let last_two = (&rank - 1, &rank - 2).into_tensor();
    crate::transpose(a, crate::concat([crate::range(math::subtract(rank, 2)?), last_two], 0))
}

super::op_functions! {
    /// Sets to zero all but `num_lower` diagonals below each matrix's main one and `num_upper` above it. A negative
    /// number keeps that whole side.
    band_part(input, num_lower, num_upper) = "MatrixBandPart";
}

/// The Euclidean norm of all the elements of several tensors or gradients. Gradients that are none are left out.
#[track_caller]
pub fn global_norm(values: impl IntoIterator<Item = impl Into<Gradient>>) -> Result<Tensor> {
    let mut values = values.into_iter().map(Into::into).filter(|value: &Gradient| !value.is_none()).peekable();
    if values.peek().is_none() {
        return crate::constant(0f32);
    }
    let stored = |value: Gradient| {
        value.as_indexed_slices().map_or_else(|| value.to_tensor(), |slices| Ok(slices.values().clone()))
    };
    math::sqrt(math::add_n(values.map(|value| op("L2Loss").input(stored(value)).output()))? * 2)
}

/// The conjugate transpose.
#[track_caller]
pub fn adjoint(matrix: impl IntoTensor) -> Result<Tensor> {
    math::conj(matrix_transpose(matrix))
}
