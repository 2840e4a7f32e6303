//! `tf.linalg`. Each function works on the last two axes, and treats any before them as a batch.
//!
//! Those that solve or decompose need the cargo feature `linalg`, which is on by default.

mod decompositions;
mod diagonals;
mod solving;

pub use decompositions::*;
pub use diagonals::*;
pub use solving::*;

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

options! {
    /// The keyword arguments of [`norm`]. An order such as `1.0`, or the two axes of matrices, converts into it.
    Norm {
        /// The order: any positive number or infinity for vectors, and 1, 2 or infinity for matrices. By default the
        /// norm is the Euclidean one, which for matrices is Frobenius's.
        ord: f64 as some = None,
        /// One axis for vectors, or two for matrices. By default all the elements are one vector.
        axis: crate::options::TensorOption as tensor = None,
        /// Keeps each reduced axis, with size 1.
        keepdims: bool = false,
    }
    from f64 => ord
    from [i32; 2] => axis
}

/// The norm of vectors or matrices, in the tensor's dtype.
#[track_caller]
pub fn norm(tensor: impl IntoTensor, options: impl Into<Norm>) -> Result<Tensor> {
    let (tensor, Norm { ord, axis, keepdims }) = (tensor.into_tensor()?, options.into());
    let axes = axis.map(|axes| super::constant_ints("axis", axes)).transpose()?;
    let along = |axes: &[i64]| math::Reduce::from(axes).keepdims(true);
    let (sizes, all) = (math::abs(&tensor)?, axes.as_deref().map_or(math::Reduce::new().keepdims(true), along));
    let norms = match (ord, axes.as_deref()) {
        (None, _) | (Some(2.0), None | Some([_])) => {
            // Squaring the sizes would lose the second derivative wherever an element is zero.
            math::sqrt(math::reduce_sum(math::real(&tensor * math::conj(&tensor)), all.clone()))
        }
        (Some(f64::INFINITY), None | Some([_])) => math::reduce_max(sizes, all.clone()),
        (Some(ord), None | Some([_])) if ord > 0.0 => {
            math::pow(math::reduce_sum(sizes.pow(ord), all.clone()), ord.recip())
        }
        (Some(1.0), Some(&[rows, columns])) | (Some(f64::INFINITY), Some(&[columns, rows])) => {
            math::reduce_max(math::reduce_sum(sizes, along(&[rows])), along(&[columns]))
        }
        (Some(2.0), Some(&[rows, columns])) => {
            let rank = tensor.shape().as_list()?.len();
            let pair =
                [crate::value::shape::resolve_axis(rows, rank)?, crate::value::shape::resolve_axis(columns, rank)?];
            let order: Vec<_> = (0..rank).filter(|axis| !pair.contains(axis)).chain(pair).collect();
            let greatest = math::reduce_max(singular_values(crate::transpose(&tensor, order)), -1);
            crate::reshape(greatest, crate::shape(math::reduce_sum(sizes, all.clone()), ()))
        }
        (Some(ord), _) => crate::bail!("norm: there is no norm of order {ord} over the axes {axes:?}"),
    };
    crate::cast(math::reduce_sum(norms, all.keepdims(keepdims)), tensor.dtype())
}
