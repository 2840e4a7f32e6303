//! Inverses, determinants and linear systems.

use ferroflow_core::internal::ops::op_functions;
use ferroflow_core::raw_ops::op;
use ferroflow_core::{self as tf, DType, IntoTensor, Result, Tensor, math, options};

use super::{MatMul, matmul, svd};

op_functions! {
    /// The determinant.
    det(input) = "MatrixDeterminant";
}

/// The determinant's sign, and the logarithm of its size.
#[track_caller]
pub fn slogdet(input: impl IntoTensor) -> Result<(Tensor, Tensor)> {
    op("LogMatrixDeterminant").input(input).unpack().map(Into::into)
}

options! {
    /// Python's lone `adjoint` keyword.
    WithAdjoint {
        /// Transposes and conjugates the matrix first.
        adjoint: bool = false,
    }
}

/// The inverse.
///
/// # Errors
/// If a matrix is singular.
#[track_caller]
pub fn inv(input: impl IntoTensor, options: impl Into<WithAdjoint>) -> Result<Tensor> {
    op("MatrixInverse").input(input).attr("adjoint", options.into().adjoint).output()
}

/// The `x` with `matrix @ x = rhs`.
///
/// # Errors
/// If a matrix is singular.
#[track_caller]
pub fn solve(matrix: impl IntoTensor, rhs: impl IntoTensor, options: impl Into<WithAdjoint>) -> Result<Tensor> {
    op("MatrixSolve").input(matrix).input(rhs).attr("adjoint", options.into().adjoint).output()
}

options! {
    /// The keyword arguments of [`triangular_solve`].
    TriangularSolve {
        /// Whether the lower triangle is read, which is the default, or the upper one.
        lower: bool = true,
        /// Transposes and conjugates that triangle first.
        adjoint: bool = false,
    }
}

/// As [`solve`] for triangular matrices. A zero on the diagonal gives values that are not finite.
#[track_caller]
pub fn triangular_solve(
    matrix: impl IntoTensor,
    rhs: impl IntoTensor,
    options: impl Into<TriangularSolve>,
) -> Result<Tensor> {
    let TriangularSolve { lower, adjoint } = options.into();
    op("MatrixTriangularSolve").input(matrix).input(rhs).attr("lower", lower).attr("adjoint", adjoint).output()
}

/// As [`solve`], given the matrix's [`cholesky`](super::cholesky) factor.
#[track_caller]
pub fn cholesky_solve(chol: impl IntoTensor, rhs: impl IntoTensor) -> Result<Tensor> {
    let chol = chol.into_tensor()?;
    triangular_solve(&chol, triangular_solve(&chol, rhs, ()), TriangularSolve::new().adjoint(true))
}

options! {
    /// The keyword arguments of [`lstsq`].
    Lstsq {
        /// The weight of the solution's own squared size, if `fast` is set.
        l2_regularizer: f64 = 0.0,
        /// Solves the normal equations, which is the default. The slower way copes with a lack of rank, but has no
        /// gradient.
        fast: bool = true,
    }
}

/// The `x` that brings `matrix @ x` nearest to `rhs`, and of several such the smallest.
#[track_caller]
pub fn lstsq(matrix: impl IntoTensor, rhs: impl IntoTensor, options: impl Into<Lstsq>) -> Result<Tensor> {
    let Lstsq { l2_regularizer, fast } = options.into();
    op("MatrixSolveLs").input(matrix).input(rhs).input(l2_regularizer).attr("fast", fast).output()
}

options! {
    /// The keyword arguments of [`pinv`].
    Pinv {
        /// The share of the greatest singular value up to which one counts as zero. By default it is ten times the
        /// longer side times the dtype's precision.
        rcond: f64 as some = None,
    }
}

/// The pseudo-inverse of Moore and Penrose.
#[track_caller]
pub fn pinv(a: impl IntoTensor, options: impl Into<Pinv>) -> Result<Tensor> {
    let a = a.into_tensor()?;
    let (values, u, v) = svd(&a, ())?;
    let epsilon = if values.dtype() == DType::Float64 { f64::EPSILON } else { f32::EPSILON.into() };
    let longer_side = tf::cast(math::reduce_max(tf::shape(&a, ())?.slice(tf::s![-2..]), ()), values.dtype())?;
    let rcond = options.into().rcond.map_or((longer_side * (10.0 * epsilon)).into_operand(), IntoTensor::into_operand);
    let is_kept = values.greater(values.slice(tf::s![..., ..1])? * rcond);
    let inverses = tf::cast(math::reciprocal(tf::where_(is_kept, values, f64::INFINITY)), a.dtype());
    matmul(v * tf::expand_dims(inverses, -2), u, MatMul::new().adjoint_b(true))
}
