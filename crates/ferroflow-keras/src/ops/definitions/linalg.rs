//! Norms, decompositions and linear systems.

use tf::linalg;

use super::prelude::*;

definitions! { |a|
    in Some("linalg") => {
        Norm "x | ord axis keepdims" norm(a);
        Cholesky "x | upper" cholesky(a);
        CholeskyInverse "x | upper" cholesky_inverse(&a.x()?, a.or("upper", false)?);
        Det "x" linalg::det(a.x());
        Eigh "x" linalg::eigh(a.x())?;
        Eig "x" op("Eig").input(a.x()).attr("Tout", complex_for(a.x()?.dtype())).outputs();
        LuFactor "x" op("Lu").input(a.x()).unpack().map(|[factors, order]| (factors, tf::argsort(order, ())))?;
        Qr "x | mode" qr(a)?;
        SVD "x | full_matrices compute_uv" svd(a);
        Inv "x" linalg::inv(a.x(), ());
        Pinv "x | rcond" pseudo_inverse(&a.x()?, a.get("rcond")?);
        Solve "a b" a.pair(|matrix, sides| on_columns(matrix, sides, |sides| linalg::solve(matrix, sides, ())));
        SolveTriangular "a b | lower" a.pair(|matrix, sides| solve_triangular(matrix, sides, a.or("lower", false)?));
        Lstsq "a b | rcond" a.pair(|matrix, sides| least_squares(matrix, sides, a.get("rcond")?));
        MatrixRank "x | tol" matrix_rank(&a.x()?, a.get("tol")?);
        MatrixPower "x | n" power(a.x()?, a.get("n")?);
    }
    in Some("math") => {
        Logdet "x" tf::multiply(tf::reduce_sum(math::log(linalg::diag_part(linalg::cholesky(a.x()), ())), -1), 2);
    }
    in Some("numpy") => {
        Slogdet "x" linalg::slogdet(a.x())?;
    }
}

pub(super) fn vector_norm(x: Tensor, order: f64, axes: tf::Reduce) -> Result<Tensor> {
    match order {
        0.0 => tf::reduce_sum(tf::cast(x.not_equal(0), x.dtype()), axes),
        1.0 => tf::reduce_sum(tf::abs(x), axes),
        2.0 => math::reduce_euclidean_norm(x, axes),
        _ if order > f32::MAX.into() => tf::reduce_max(tf::abs(x), axes),
        _ if order < f32::MIN.into() => tf::reduce_min(tf::abs(x), axes),
        _ => tf::pow(tf::reduce_sum(tf::pow(tf::abs(x), order), axes), order.recip()),
    }
}

/// `order` is `None` for the nuclear norm. A negative one takes the least where the positive one takes the greatest.
fn matrix_norm(matrices: &Tensor, order: Option<f64>) -> Result<Tensor> {
    let Some(order) = order else { return tf::reduce_sum(linalg::singular_values(matrices), -1) };
    let candidates = match order.abs() {
        1.0 => tf::reduce_sum(tf::abs(matrices), -2),
        2.0 => linalg::singular_values(matrices),
        size if size > f32::MAX.into() => tf::reduce_sum(tf::abs(matrices), -1),
        _ => bail!("there is no matrix norm of order {order}"),
    };
    if order > 0. { tf::reduce_max(candidates, -1) } else { tf::reduce_min(candidates, -1) }
}

fn norm(a: &Arguments) -> Result<Tensor> {
    let x = a.float()?;
    let axes = a.or("axis", all_axes(&x)?)?;
    if !a.has("ord") || matches!(a.value("ord").as_str(), Some("euclidean" | "fro")) {
        return vector_norm(x, 2.0, a.reduction()?);
    }
    if axes.len() == 1 {
        return vector_norm(x, a.get("ord")?, a.reduction()?);
    }
    ensure!(axes.len() == 2, "a norm of order {} is over one axis or two, not {axes:?}", a.value("ord"));
    let order = if a.value("ord") == "nuc" { None } else { Some(a.get("ord")?) };
    let norms = matrix_norm(&with_last(&x, &axes)?, order)?;
    if !a.or("keepdims", false)? {
        return Ok(norms);
    }
    let (first, second) = (resolve(axes[0], x.shape())?, resolve(axes[1], x.shape())?);
    tf::expand_dims(tf::expand_dims(norms, first.min(second)), first.max(second))
}

fn complex_for(dtype: DType) -> DType {
    if dtype.real_dtype() == DType::Float64 { DType::Complex128 } else { DType::Complex64 }
}

fn cholesky(a: &Arguments) -> Result<Tensor> {
    let lower = tf::debugging::check_numerics(linalg::cholesky(a.x()), "the matrix is not positive definite")?;
    if a.or("upper", false)? { linalg::adjoint(lower) } else { Ok(lower) }
}

fn identity_like(matrices: &Tensor) -> Result<Tensor> {
    linalg::diag(tf::ones_like(linalg::diag_part(matrices, ())), ())
}

/// The inverse of the matrix that `factor` is the Cholesky factor of.
fn cholesky_inverse(factor: &Tensor, is_upper: bool) -> Result<Tensor> {
    let inverse = solve_triangular(factor, &identity_like(factor)?, !is_upper)?;
    tf::matmul(&inverse, &inverse, linalg::MatMul::new().transpose_a(!is_upper).transpose_b(is_upper))
}

fn qr(a: &Arguments) -> Result<(Tensor, Tensor)> {
    let mode = a.text("mode", "reduced")?;
    ensure!(mode == "reduced" || mode == "complete", "mode must be reduced or complete, not {mode:?}");
    linalg::qr(a.x(), linalg::FullMatrices::new().full_matrices(mode == "complete"))
}

fn svd(a: &Arguments) -> Result<Tensors> {
    if !a.or("compute_uv", true)? {
        return linalg::singular_values(a.x()).into_tensors();
    }
    let (values, left, right) =
        linalg::svd(a.x(), linalg::FullMatrices::new().full_matrices(a.or("full_matrices", true)?))?;
    (left, values, linalg::adjoint(right)).into_tensors()
}

fn pseudo_inverse(matrices: &Tensor, cutoff: Option<f64>) -> Result<Tensor> {
    linalg::pinv(matrices, cutoff.into_iter().fold(linalg::Pinv::new(), linalg::Pinv::rcond))
}

/// Runs `solve` on right-hand sides that may be vectors, as columns.
fn on_columns(matrices: &Tensor, sides: &Tensor, solve: impl FnOnce(Tensor) -> Result<Tensor>) -> Result<Tensor> {
    if rank_of(sides.shape())? + 1 == rank_of(matrices.shape())? {
        tf::squeeze(solve(tf::expand_dims(sides, -1)?), -1)
    } else {
        solve(sides.clone())
    }
}

fn solve_triangular(matrices: &Tensor, sides: &Tensor, is_lower: bool) -> Result<Tensor> {
    let options = linalg::TriangularSolve::new().lower(is_lower);
    on_columns(matrices, sides, |sides| linalg::triangular_solve(matrices, sides, options))
}

fn precision(dtype: DType) -> f64 {
    if dtype.real_dtype() == DType::Float64 { f64::EPSILON } else { f32::EPSILON.into() }
}

fn least_squares(matrix: &Tensor, sides: &Tensor, cutoff: Option<f64>) -> Result<Tensor> {
    let cutoff = match cutoff {
        Some(cutoff) if cutoff >= 0. => cutoff,
        Some(_) => precision(matrix.dtype()),
        None => precision(matrix.dtype()) * matrix.shape().get(0).max(matrix.shape().get(1)).unwrap_or(1) as f64,
    };
    on_columns(matrix, sides, |sides| tf::matmul(pseudo_inverse(matrix, Some(cutoff)), sides, ()))
}

fn matrix_rank(matrices: &Tensor, tolerance: Option<f64>) -> Result<Tensor> {
    let values = linalg::singular_values(matrices)?;
    let usual = || {
        let longer_side = tf::cast(tf::maximum(size_of(matrices, -1), size_of(matrices, -2)), values.dtype())?;
        (tf::reduce_max(&values, tf::Reduce::from(-1).keepdims(true))? * longer_side * precision(values.dtype())).eval()
    };
    let tolerance = tolerance.map_or_else(usual, |tolerance| tf::cast(tolerance, values.dtype()))?;
    tf::reduce_sum(tf::cast(values.greater(tolerance), DType::Int32), -1)
}

/// By repeated squaring.
fn power(matrices: Tensor, exponent: i64) -> Result<Tensor> {
    let mut square = if exponent < 0 { linalg::inv(matrices, ())? } else { matrices };
    let (mut product, mut bits) = (identity_like(&square)?, exponent.unsigned_abs());
    while bits > 0 {
        if bits % 2 == 1 {
            product = tf::matmul(product, &square, ())?;
        }
        square = tf::matmul(&square, &square, ())?;
        bits /= 2;
    }
    Ok(product)
}
