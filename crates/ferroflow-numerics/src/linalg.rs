//! Solving with one matrix, and decomposing one. All matrices are row-major.

use num_complex::Complex64;

/// What to do with a matrix `a`. Each variant lists its outputs.
#[derive(Clone, Copy, Debug)]
pub enum Routine {
    /// `x` with `a x = b`.
    Solve,
    /// The same, reading only one triangle of `a`.
    SolveTriangular {
        /// Which one.
        lower: bool,
    },
    /// The determinant's sign, and the logarithm of its size.
    LogDeterminant,
    /// The lower factor, from the lower triangle. It is NaN if the matrix is not positive definite.
    Cholesky,
    /// `q` and `r`.
    Qr {
        /// Whether `q` is square.
        full: bool,
    },
    /// The singular values in falling order, `u` and `v`.
    Svd {
        /// Whether `u` and `v` are square.
        full: bool,
    },
    /// The singular values alone.
    SingularValues,
    /// The eigenvalues in rising order and the eigenvectors, from the lower triangle of a Hermitian matrix.
    Eigh,
    /// Both triangular factors in one matrix, and the order of the rows that they are the factors of.
    Lu,
}

/// Why a routine gave no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// A pivot is zero.
    Singular,
    /// The iteration does not converge, as with a NaN among the elements.
    NoConvergence,
    /// The `linalg` feature is off.
    NotBuilt,
}

/// One call of a routine.
pub struct Problem<'a, T> {
    /// The numbers of rows and columns of `a`, both positive.
    pub dims: [usize; 2],
    /// The matrix.
    pub a: &'a [T],
    /// The right-hand sides, with as many rows as `a`, for the routines that solve.
    pub b: &'a [T],
    /// Of exactly the outputs' sizes. Those at the end may be left out.
    pub outputs: Vec<&'a mut [T]>,
}

/// Runs a routine on real numbers.
pub fn real(routine: Routine, problem: Problem<f64>) -> Result<(), Failure> {
    run(routine, problem)
}

/// Runs a routine on complex numbers.
pub fn complex(routine: Routine, problem: Problem<Complex64>) -> Result<(), Failure> {
    run(routine, problem)
}

/// The eigenvalues of any square matrix, from the smallest in size, and eigenvectors of length 1.
pub fn eigen(problem: Problem<Complex64>) -> Result<(), Failure> {
    run_eigen(problem)
}

#[cfg(feature = "linalg")]
use crate::decompose::{run, run_eigen};

#[cfg(not(feature = "linalg"))]
fn run_eigen(_: Problem<Complex64>) -> Result<(), Failure> {
    Err(Failure::NotBuilt)
}

#[cfg(not(feature = "linalg"))]
fn run<T>(_: Routine, _: Problem<T>) -> Result<(), Failure> {
    Err(Failure::NotBuilt)
}
