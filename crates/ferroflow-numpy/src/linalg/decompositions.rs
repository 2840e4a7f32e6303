//! Inverting, solving and decomposing. All but [`lstsq`] also take stacks of matrices.

use ferroflow_core::raw_ops::op;

use crate::prelude::*;

options! {
    /// The keyword arguments of [`svd`].
    Svd {
        /// Makes `u` and `vh` square, as by default, rather than only as large as the number of singular values.
        full_matrices: bool = true,
    }
}

options! {
    /// The keyword arguments of [`qr`]. A mode converts into it.
    Qr {
        /// `reduced`, which is the default, or `complete` for a square `q`.
        mode: String as into = "reduced".into(),
    }
    from &str => mode
}

options! {
    /// The keyword arguments of [`lstsq`]. An `rcond` converts into it.
    Lstsq {
        /// Singular values up to this share of the greatest count as zero. By default it is the dtype's epsilon times the
        /// longer side of `a`.
        rcond: f64 as some = None,
    }
    from f64 => rcond
}

fn floats(a: &NDArray) -> Result<NDArray> {
    a.astype(rules::fractional(a.dtype()))
}

/// Both in one inexact dtype, with a vector `b` as a column.
fn system(a: &NDArray, b: &NDArray) -> Result<(NDArray, NDArray)> {
    let dtype = np::promote_types(rules::fractional(a.dtype()), rules::fractional(b.dtype()))?;
    let columns = if b.ndim() == 1 { np::expand_dims(b, 1)? } else { b.clone() };
    Ok((a.astype(dtype)?, columns.astype(dtype)?))
}

fn adjoint(a: &NDArray) -> Result<NDArray> {
    array(math::conj(tf::linalg::matrix_transpose(a)))
}

functions! {
    /// The inverse. A singular matrix is an error.
    fn inv(a: array) -> NDArray {
        array(op("MatrixInverse").input(floats(&a)).output())
    }

    /// The determinant.
    fn det(a: array) -> NDArray {
        array(op("MatrixDeterminant").input(floats(&a)).output())
    }

    /// The `x` for which `a @ x` is `b`, a vector or matrices. A singular `a` is an error.
    fn solve(a: array, b: array) -> NDArray {
        let (a, columns) = system(&a, &b)?;
        let ([a_stack @ .., _, _], [b_stack @ .., _, _]) = (a.dims(), columns.dims()) else {
            bail!("solve: shapes {} and {} are not those of a system of equations", a.shape(), b.shape())
        };
        let stack = tf::broadcast_static_shape(&a_stack.into(), &b_stack.into())?;
        let spread = |x: &NDArray| np::broadcast_to(x, [stack.dims()?, &x.dims()[x.ndim() - 2..]].concat());
        let x = op("MatrixSolve").input(spread(&a)).input(spread(&columns)).output();
        if b.ndim() == 1 { np::squeeze(x, -1) } else { array(x) }
    }

    /// `(u, s, vh)` for which `a` is `u @ diag(s) @ vh`, with the singular values `s` falling.
    fn svd(a: array, options: into Svd) -> (NDArray, NDArray, NDArray) {
        let [s, u, v]: [NDArray; 3] = op("Svd").input(floats(&a)).attr("full_matrices", options.full_matrices).outputs()?.unpack()?;
        Ok((u, array(math::real(s))?, adjoint(&v)?))
    }

    /// The rising eigenvalues of a symmetric or Hermitian matrix, of which only the lower triangle is read, and its
    /// eigenvectors as columns.
    fn eigh(a: array) -> (NDArray, NDArray) {
        let [values, vectors]: [NDArray; 2] = op("SelfAdjointEigV2").input(floats(&a)).outputs()?.unpack()?;
        Ok((array(math::real(values))?, vectors))
    }

    /// `(q, r)` for which `a` is `q @ r`, with orthonormal columns in `q` and an upper triangular `r`.
    fn qr(a: array, options: into Qr) -> (NDArray, NDArray) {
        let mode = options.mode;
        ensure!(mode == "reduced" || mode == "complete", "qr: mode must be reduced or complete, not {mode:?}");
        op("Qr").input(floats(&a)).attr("full_matrices", mode == "complete").outputs()?.unpack()
    }

    /// The shortest `x` that brings `a @ x` nearest to `b`, the sums of squared residuals, and the rank and singular
    /// values of `a`. There are residuals only if `a` has full rank and more rows than columns.
    fn lstsq(a: array, b: array, options: into Lstsq) -> (NDArray, NDArray, usize, NDArray) {
        let (a, targets) = system(&a, &b)?;
        let (rows, columns) = match (a.dims(), targets.dims()) {
            (&[rows, columns], &[same, _]) if rows == same => (rows, columns),
            _ => bail!("lstsq: shapes {} and {} are not those of a system of equations", a.shape(), b.shape()),
        };
        let (u, s, vh) = svd(&a, Svd::new().full_matrices(false))?;
        let epsilon = if s.dtype() == DType::Float64 { f64::EPSILON } else { f32::EPSILON.into() };
        let counts = s.greater(s.slice(s![..1])? * options.rcond.unwrap_or(epsilon * rows.max(columns) as f64))?;
        let inverses = np::expand_dims(np::where_(&counts, 1.0 / &s, 0), 1)?;
        let x = adjoint(&vh)?.matmul(inverses * adjoint(&u)?.matmul(&targets))?;
        let rank = number(counts.sum(()))? as usize;
        let residuals = np::square(np::abs(a.matmul(&x)? - targets))?.sum(0)?;
        let residuals = if rank == columns && rows > columns { residuals } else { residuals.slice(s![..0])?.into() };
        Ok((if b.ndim() == 1 { x.ravel() } else { x }, residuals, rank, s))
    }
}
