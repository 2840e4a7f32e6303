//! Products, triangular systems and Fourier transforms.

use ferroflow_core::raw_ops::op;
use ferroflow_core::{self as tf, DType, Result, Tensor, bail, ensure, linalg, math};

use super::scope::Call;
use super::sizes::{self, other_axes, vector};

const LABELS: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// The result has the batch axes, then the left operand's free axes, then the right one's.
pub(super) fn dot_general(call: &Call) -> Result<Tensor> {
    let (left_rank, right_rank) = (call.value(0)?.rank()?, call.value(1)?.rank()?);
    ensure!(left_rank + right_rank <= LABELS.len(), "its operands have too many axes");
    let batch = call.axes("lhs_batching_dimensions", left_rank)?;
    let left_shared = [batch.clone(), call.axes("lhs_contracting_dimensions", left_rank)?].concat();
    let right_batch = call.axes("rhs_batching_dimensions", right_rank)?;
    let right_shared = [right_batch, call.axes("rhs_contracting_dimensions", right_rank)?].concat();
    ensure!(left_shared.len() == right_shared.len(), "its operands share different numbers of axes");

    let left = &LABELS[..left_rank];
    let mut right = LABELS[left_rank..][..right_rank].to_vec();
    for (&left_axis, &right_axis) in left_shared.iter().zip(&right_shared) {
        right[right_axis] = left[left_axis];
    }
    let from_left = batch.into_iter().chain(other_axes(&left_shared, left_rank)).map(|axis| left[axis]);
    let result =
        Vec::from_iter(from_left.chain(other_axes(&right_shared, right_rank).into_iter().map(|axis| right[axis])));
    let equation = String::from_utf8_lossy(&[left, b",", &right, b"->", &result].concat()).into_owned();

    // The result may be of a wider dtype, in which the sums are then made.
    let dtype = call.result()?.dtype();
    let summed_as = if dtype == DType::Bool { DType::Int32 } else { dtype };
    tf::cast(tf::einsum(&equation, [0, 1].map(|index| tf::cast(call.tensor(index), summed_as))), dtype)
}

fn transposed_if(is_wanted: bool, x: Result<Tensor>) -> Result<Tensor> {
    if is_wanted { linalg::matrix_transpose(x) } else { x }
}

pub(super) fn cholesky(call: &Call) -> Result<Tensor> {
    let is_upper = !call.flag("lower")?;
    transposed_if(is_upper, op("Cholesky").input(transposed_if(is_upper, call.tensor(0))).output())
}

pub(super) fn triangular_solve(call: &Call) -> Result<Tensor> {
    const UNCHANGED: i64 = 1;
    const ADJOINT: i64 = 3;
    let (mut matrix, change) = (call.tensor(0)?, call.integer("transpose_a")?);
    if call.flag("unit_diagonal")? {
        let ones = tf::ones_like(op("MatrixDiagPart").input(&matrix).output())?;
        matrix = op("MatrixSetDiag").inputs([matrix, ones]).output()?;
    }
    if change == ADJOINT {
        matrix = math::conj(matrix)?;
    }
    // `x a = b` is solved as `aᵀ xᵀ = bᵀ`.
    let is_on_right = !call.flag("left_side")?;
    let is_transposed = (change != UNCHANGED) != is_on_right;
    let inputs = [transposed_if(is_transposed, Ok(matrix)), transposed_if(is_on_right, call.tensor(1))];
    let solve = op("MatrixTriangularSolve").inputs(inputs).attr("lower", call.flag("lower")? != is_transposed);
    transposed_if(is_on_right, solve.output())
}

pub(super) fn fft(call: &Call) -> Result<Tensor> {
    let lengths = call.integers("fft_length")?;
    let axes = match lengths.len() {
        1 => "",
        2 => "2D",
        3 => "3D",
        count => bail!("it cannot transform {count} axes"),
    };
    let transform = |name: &str| op(&format!("{name}{axes}")).input(call.tensor(0));
    let (lengths, dtype) = (vector(&sizes::all_fixed(&lengths)?), call.result()?.dtype());
    match call.integer("fft_type")? {
        0 => transform("FFT").output(),
        1 => transform("IFFT").output(),
        2 => transform("RFFT").input(lengths).attr("Tcomplex", dtype).output(),
        3 => transform("IRFFT").input(lengths).attr("Treal", dtype).output(),
        kind => bail!("there is no transform of kind {kind}"),
    }
}
