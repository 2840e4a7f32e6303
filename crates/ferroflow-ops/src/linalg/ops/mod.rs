//! Linear algebra on batches of matrices. Every dtype is computed in double precision.

mod decompositions;
mod solving;

use ferroflow_core::internal::ops::{Stored, cast};
use ferroflow_numerics::linalg::{self, Failure, Problem, Routine};

use crate::linalg::{MatMul, adjoint, matmul};
use crate::prelude::*;

const DTYPES: &str = "T in floats | complex";

pub(crate) fn ops() -> Vec<OpDef> {
    decompositions::ops().into_iter().chain(solving::ops()).map(|def| def.attrs(DTYPES)).collect()
}

/// The batch axes of an input, and the sizes of its matrices.
fn matrices<'a>(args: &Args<'a>, input: usize) -> Inferred<(&'a [usize], [usize; 2])> {
    let (batch, &sizes) = args.at_least(input, 2)?.split_last_chunk().expect("the rank was checked");
    Ok((batch, sizes))
}

/// The batch axes of the first input, and the order of its matrices, which must be square.
fn squares<'a>(args: &Args<'a>) -> Inferred<(&'a [usize], usize)> {
    let (batch, [rows, columns]) = matrices(args, 0)?;
    Ok((batch, dim::merge(rows, columns).ok_or_else(|| error!(InvalidArgument, "the matrices must be square"))?))
}

fn batched(batch: &[usize], sizes: &[usize]) -> TensorShape {
    batch.iter().chain(sizes).copied().collect()
}

/// Runs a routine on each matrix of `a`, with the matching one of `b`, into outputs of these shapes. For matrices
/// without elements, the outputs are zeros.
fn run<const N: usize>(routine: Routine, a: &Tensor, b: Option<&Tensor>, dims: [&[usize]; N]) -> Result<[Tensor; N]> {
    let dtype = a.dtype();
    let wide = if a.dtype().is_complex() { DType::Complex128 } else { DType::Float64 };
    let a = cast(a, wide)?;
    let b = b.map_or_else(|| Tensor::zeros(wide, &[0]), |b| cast(b, wide))?;
    let mut outputs = dims.iter().map(|dims| Tensor::zeros(wide, dims)).collect::<Result<Vec<_>>>()?;
    let outcome = match wide {
        DType::Float64 => each_matrix(&a, &b, &mut outputs, |problem| linalg::real(routine, problem)),
        _ => each_matrix(&a, &b, &mut outputs, |problem| linalg::complex(routine, problem)),
    };
    outcome.map_err(explain)?;
    let outputs = outputs.iter().map(|output| cast(output, dtype)).collect::<Result<Vec<_>>>()?;
    Ok(outputs.try_into().expect("there is one output for each shape"))
}

fn explain(failure: Failure) -> tf::Error {
    match failure {
        Failure::Singular => error!(InvalidArgument, "the matrix is not invertible"),
        Failure::NoConvergence => {
            error!(InvalidArgument, "the decomposition does not converge; is every element finite?")
        }
        Failure::NotBuilt => error!(Unimplemented, "it needs Ferroflow's cargo feature \"linalg\""),
    }
}

fn each_matrix<T: Stored>(
    a: &Tensor,
    b: &Tensor,
    outputs: &mut [Tensor],
    solve: impl Fn(Problem<T>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let dims: [usize; 2] = *a.dims().last_chunk().expect("the shape rule checked the rank");
    let count = a.count().checked_div(dims[0] * dims[1]).unwrap_or(0);
    (0..count).try_for_each(|index| {
        let share = |len: usize| index * (len / count)..(index + 1) * (len / count);
        let outputs = outputs
            .iter_mut()
            .map(|output| (share(output.count()), output.data_mut()))
            .map(|(share, data)| &mut data[share]);
        solve(Problem {
            dims,
            a: &a.data()[share(a.count())],
            b: &b.data()[share(b.count())],
            outputs: outputs.collect(),
        })
    })
}

/// `a b`.
fn product(a: impl IntoTensor, b: impl IntoTensor) -> Result<Tensor> {
    matmul(a, b, ())
}

/// `aᴴ b`.
fn inner(a: impl IntoTensor, b: impl IntoTensor) -> Result<Tensor> {
    matmul(a, b, MatMul::new().adjoint_a(true))
}

/// `a bᴴ`.
fn outer(a: impl IntoTensor, b: impl IntoTensor) -> Result<Tensor> {
    matmul(a, b, MatMul::new().adjoint_b(true))
}

/// `a + aᴴ`.
fn plus_adjoint(a: impl IntoTensor) -> Result<Tensor> {
    let a = a.into_tensor()?;
    (adjoint(&a)? + a).eval()
}

/// Identity matrices like square ones.
fn eye_like(squares: &Tensor) -> Result<Tensor> {
    crate::linalg::set_diag(tf::zeros_like(squares), tf::ones_like(crate::linalg::diag_part(squares, ())), ())
}

/// Whether a call's matrices have fewer rows than columns, which some gradient rules must know while tracing.
fn is_wide(forward: &Operation) -> Result<bool> {
    Ok(forward.input(0).shape().dim(-2)? < forward.input(0).shape().dim(-1)?)
}
