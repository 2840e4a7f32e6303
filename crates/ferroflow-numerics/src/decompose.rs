//! The routines of [`crate::linalg`], by way of `faer`.

use faer::linalg::solvers::Solve;
use faer::traits::ComplexField;
use faer::{Mat, MatRef, Side};
use num_complex::{Complex64, ComplexFloat};

use crate::linalg::{Failure, Problem, Routine};

pub(crate) fn run<T>(
    routine: Routine,
    Problem { dims: [rows, columns], a, b, outputs }: Problem<T>,
) -> Result<(), Failure>
where
    T: ComplexField<Real = f64> + ComplexFloat<Real = f64> + From<f64>,
{
    let is_finite = a.iter().all(|&value| value.is_finite());
    let (a, b) =
        (MatRef::from_row_major_slice(a, rows, columns), MatRef::from_row_major_slice(b, rows, b.len() / rows));
    let real = |value: f64| -> T { value.into() };
    let list = |values: &[T]| Mat::from_fn(1, values.len(), |_, at| values[at]);
    let invertible_lu = || {
        let lu = a.partial_piv_lu();
        if (0..rows).any(|at| lu.U()[(at, at)] == real(0.0)) { Err(Failure::Singular) } else { Ok(lu) }
    };
    let results = match routine {
        Routine::Solve => vec![invertible_lu()?.solve(b)],
        Routine::Lu => {
            let lu = invertible_lu()?;
            let both =
                Mat::from_fn(rows, rows, |row, column| if column < row { lu.L() } else { lu.U() }[(row, column)]);
            vec![both, list(&Vec::from_iter(lu.P().arrays().0.iter().map(|&row| real(row as f64))))]
        }
        Routine::SolveTriangular { lower } => {
            let mut x = b.to_owned();
            if lower {
                a.solve_lower_triangular_in_place(&mut x)
            } else {
                a.solve_upper_triangular_in_place(&mut x)
            }
            vec![x]
        }
        Routine::LogDeterminant => {
            let lu = a.partial_piv_lu();
            let pivots = || (0..rows).map(|at| lu.U()[(at, at)]);
            let start = (real(if is_odd(lu.P().arrays().0) { -1.0 } else { 1.0 }), 0.0);
            let (sign, log) = match pivots().any(|pivot| pivot == real(0.0)) {
                true => (real(0.0), f64::NEG_INFINITY),
                false => pivots()
                    .fold(start, |(sign, log), pivot| (sign * pivot / real(pivot.abs()), log + pivot.abs().ln())),
            };
            vec![list(&[sign]), list(&[real(log)])]
        }
        Routine::Cholesky => {
            let failed = |_| Mat::from_fn(rows, rows, |row, column| real(if column <= row { f64::NAN } else { 0.0 }));
            vec![a.llt(Side::Lower).map_or_else(failed, |factors| factors.L().to_owned())]
        }
        Routine::Qr { full } => {
            let qr = a.qr();
            let (q, mut r) = (if full { qr.compute_Q() } else { qr.compute_thin_Q() }, qr.thin_R().to_owned());
            r.resize_with(q.ncols(), columns, |_, _| real(0.0));
            vec![q, r]
        }
        Routine::Svd { .. } | Routine::SingularValues | Routine::Eigh if !is_finite => {
            return Err(Failure::NoConvergence);
        }
        Routine::Svd { full } => {
            let svd = if full { a.svd() } else { a.thin_svd() }.map_err(|_| Failure::NoConvergence)?;
            vec![svd.S().column_vector().as_mat().to_owned(), svd.U().to_owned(), svd.V().to_owned()]
        }
        Routine::SingularValues => {
            let values = a.singular_values().map_err(|_| Failure::NoConvergence)?;
            vec![list(&values.into_iter().map(real).collect::<Vec<_>>())]
        }
        Routine::Eigh => {
            let eigen = a.self_adjoint_eigen(Side::Lower).map_err(|_| Failure::NoConvergence)?;
            vec![eigen.S().column_vector().as_mat().to_owned(), eigen.U().to_owned()]
        }
    };
    write(results, outputs);
    Ok(())
}

pub(crate) fn run_eigen(Problem { dims: [order, _], a, outputs, .. }: Problem<Complex64>) -> Result<(), Failure> {
    let eigen = a.iter().all(|value| value.is_finite()).then(|| MatRef::from_row_major_slice(a, order, order).eigen());
    let eigen = eigen.and_then(Result::ok).ok_or(Failure::NoConvergence)?;
    let (values, vectors) = (eigen.S().column_vector(), eigen.U());
    let mut rising = Vec::from_iter(0..order);
    rising.sort_by(|&left, &right| values[left].norm().total_cmp(&values[right].norm()));
    let lengths = Vec::from_iter(rising.iter().map(|&column| vectors.col(column).norm_l2()));
    let unit_vectors = Mat::from_fn(order, order, |row, at| vectors[(row, rising[at])] / lengths[at]);
    write(vec![Mat::from_fn(1, order, |_, at| values[rising[at]]), unit_vectors], outputs);
    Ok(())
}

fn write<T: Copy>(results: Vec<Mat<T>>, outputs: Vec<&mut [T]>) {
    for (output, result) in outputs.into_iter().zip(results) {
        let columns = result.ncols();
        output.iter_mut().enumerate().for_each(|(at, value)| *value = result[(at / columns, at % columns)]);
    }
}

/// Whether a permutation is an odd number of swaps.
fn is_odd(permutation: &[usize]) -> bool {
    let (mut order, mut is_odd) = (permutation.to_vec(), false);
    for at in 0..order.len() {
        while order[at] != at {
            let target = order[at];
            order.swap(at, target);
            is_odd = !is_odd;
        }
    }
    is_odd
}
