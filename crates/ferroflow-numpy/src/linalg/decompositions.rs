//! Inverting, solving and decomposing. All but [`lstsq`] also take stacks of matrices.

use ferroflow_core::raw_ops::{OpBuilder, op};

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
        /// Singular values up to this share of the greatest count as zero. By default it is float64's epsilon times the
        /// longer side of `a`, and a negative number stands for that epsilon alone.
        rcond: f64 as some = None,
    }
    from f64 => rcond
}

/// The dtype of the results for an operand. As in NumPy, they are computed in double precision and then rounded to it.
#[derive(Clone, Copy)]
struct Precision(DType);

impl Precision {
    fn of(a: &NDArray) -> Self {
        Self(rules::fractional(a.dtype()))
    }

    fn widen(self, a: &NDArray) -> Result<NDArray> {
        a.astype(np::promote_types(self.0, DType::Float64)?)
    }

    fn round(self, result: impl IntoTensor) -> Result<NDArray> {
        let result = array(result)?;
        result.astype(if result.dtype().is_complex() { self.0 } else { self.0.real_dtype() })
    }
}

/// A call of an op on one operand in double precision, and the precision for its results.
fn call_on(name: &str, a: &NDArray) -> (OpBuilder, Precision) {
    let precision = Precision::of(a);
    (op(name).input(precision.widen(a)), precision)
}

/// Both in one dtype of double precision, with a vector `b` as a column, and the precision for the results.
fn system(a: &NDArray, b: &NDArray) -> Result<(NDArray, NDArray, Precision)> {
    let precision = Precision(np::promote_types(Precision::of(a).0, Precision::of(b).0)?);
    let columns = if b.ndim() == 1 { np::expand_dims(b, 1)? } else { b.clone() };
    Ok((precision.widen(a)?, precision.widen(&columns)?, precision))
}

fn adjoint(a: &NDArray) -> Result<NDArray> {
    array(math::conj(tf::linalg::matrix_transpose(a)))
}

functions! {
    /// The inverse. A singular matrix is an error.
    fn inv(a: array) -> NDArray {
        let (call, precision) = call_on("MatrixInverse", &a);
        precision.round(call.output())
    }

    /// The determinant.
    fn det(a: array) -> NDArray {
        let (call, precision) = call_on("MatrixDeterminant", &a);
        precision.round(call.output())
    }

    /// The `x` for which `a @ x` is `b`, a vector or matrices. A singular `a` is an error.
    fn solve(a: array, b: array) -> NDArray {
        let (a, columns, precision) = system(&a, &b)?;
        let ([a_stack @ .., _, _], [b_stack @ .., _, _]) = (a.dims(), columns.dims()) else {
            bail!("solve: shapes {} and {} are not those of a system of equations", a.shape(), b.shape())
        };
        let stack = tf::broadcast_static_shape(&a_stack.into(), &b_stack.into())?;
        let spread = |x: &NDArray| np::broadcast_to(x, [stack.dims()?, &x.dims()[x.ndim() - 2..]].concat());
        let x = precision.round(op("MatrixSolve").input(spread(&a)).input(spread(&columns)).output());
        if b.ndim() == 1 { np::squeeze(x, -1) } else { x }
    }

    /// `(u, s, vh)` for which `a` is `u @ diag(s) @ vh`, with the singular values `s` falling.
    fn svd(a: array, options: into Svd) -> (NDArray, NDArray, NDArray) {
        let (call, precision) = call_on("Svd", &a);
        let [s, u, v]: [NDArray; 3] = call.attr("full_matrices", options.full_matrices).outputs()?.unpack()?;
        Ok((precision.round(u)?, precision.round(math::real(s))?, precision.round(adjoint(&v))?))
    }

    /// The rising eigenvalues of a symmetric or Hermitian matrix, of which only the lower triangle is read, and its
    /// eigenvectors as columns.
    fn eigh(a: array) -> (NDArray, NDArray) {
        let (call, precision) = call_on("SelfAdjointEigV2", &a);
        let [values, vectors]: [NDArray; 2] = call.outputs()?.unpack()?;
        Ok((precision.round(math::real(values))?, precision.round(vectors)?))
    }

    /// `(q, r)` for which `a` is `q @ r`, with orthonormal columns in `q` and an upper triangular `r`.
    fn qr(a: array, options: into Qr) -> (NDArray, NDArray) {
        let mode = options.mode;
        ensure!(mode == "reduced" || mode == "complete", "qr: mode must be reduced or complete, not {mode:?}");
        let (call, precision) = call_on("Qr", &a);
        let [q, r]: [NDArray; 2] = call.attr("full_matrices", mode == "complete").outputs()?.unpack()?;
        Ok((precision.round(q)?, precision.round(r)?))
    }

    /// The shortest `x` that brings `a @ x` nearest to `b`, the sums of squared residuals, and the rank and singular
    /// values of `a`. There are residuals only if `a` has full rank and more rows than columns.
    fn lstsq(a: array, b: array, options: into Lstsq) -> (NDArray, NDArray, usize, NDArray) {
        let (a, targets, precision) = system(&a, &b)?;
        let (rows, columns) = match (a.dims(), targets.dims()) {
            (&[rows, columns], &[same, _]) if rows == same => (rows, columns),
            _ => bail!("lstsq: shapes {} and {} are not those of a system of equations", a.shape(), b.shape()),
        };
        let (u, s, vh) = svd(&a, Svd::new().full_matrices(false))?;
        let rcond = match options.rcond {
            None => f64::EPSILON * rows.max(columns) as f64,
            Some(..0.0) => f64::EPSILON,
            Some(rcond) => rcond,
        };
        let counts = s.greater(s.slice(s![..1])? * rcond)?;
        let inverses = np::expand_dims(np::where_(&counts, 1.0 / &s, 0), 1)?;
        let x = adjoint(&vh)?.matmul(inverses * adjoint(&u)?.matmul(&targets))?;
        let rank = number(counts.sum(()))? as usize;
        let residuals = np::square(np::abs(a.matmul(&x)? - targets))?.sum(0)?;
        let residuals = if rank == columns && rows > columns { residuals } else { residuals.slice(s![..0])?.into() };
        let x = if b.ndim() == 1 { x.ravel() } else { x };
        Ok((precision.round(x)?, precision.round(residuals)?, rank, precision.round(s)?))
    }
}
