//! Factoring matrices.

use ferroflow_core::internal::ops::op_functions;
use ferroflow_core::raw_ops::op;
use ferroflow_core::{IntoTensor, Result, Tensor, math, options};

op_functions! {
    /// The lower triangle `l` with `l @ lᴴ = input`, of which only the lower triangle is read. As in TensorFlow, it is
    /// NaN for a matrix that is not positive definite.
    cholesky(input) = "Cholesky";
}

options! {
    /// Python's lone `full_matrices` keyword.
    FullMatrices {
        /// Whether the orthogonal factors are square, rather than as narrow as they can be.
        full_matrices: bool = false,
    }
}

/// The orthogonal `q` and the upper triangle `r` with `q @ r = input`.
#[track_caller]
pub fn qr(input: impl IntoTensor, options: impl Into<FullMatrices>) -> Result<(Tensor, Tensor)> {
    op("Qr").input(input).attr("full_matrices", options.into().full_matrices).unpack().map(Into::into)
}

/// The singular values `s` in falling order, then `u` and `v`, with `u @ diag(s) @ vᴴ = tensor`.
///
/// # Errors
/// If an element is not finite.
#[track_caller]
pub fn svd(tensor: impl IntoTensor, options: impl Into<FullMatrices>) -> Result<(Tensor, Tensor, Tensor)> {
    let [s, u, v] = op("Svd").input(tensor).attr("full_matrices", options.into().full_matrices).unpack()?;
    Ok((math::real(s)?, u, v))
}

/// Python's `svd(tensor, compute_uv=False)`.
#[track_caller]
pub fn singular_values(tensor: impl IntoTensor) -> Result<Tensor> {
    op("Svd").input(tensor).attr("compute_uv", false).unpack().and_then(|[s, _, _]| math::real(s))
}

/// The eigenvalues of a Hermitian matrix in rising order, and its eigenvectors as columns. Only the lower triangle is
/// read.
///
/// # Errors
/// If an element is not finite.
#[track_caller]
pub fn eigh(tensor: impl IntoTensor) -> Result<(Tensor, Tensor)> {
    op("SelfAdjointEigV2").input(tensor).unpack().map(Into::into)
}

/// The eigenvalues of [`eigh`] alone.
#[track_caller]
pub fn eigvalsh(tensor: impl IntoTensor) -> Result<Tensor> {
    op("SelfAdjointEigV2").input(tensor).attr("compute_v", false).unpack().map(|[values, _]| values)
}
