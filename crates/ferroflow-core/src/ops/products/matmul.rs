//! Matrix products, alone and in batches.

use ferroflow_kernels::integer::{self, Filter, Grid, Input, Output};
use ferroflow_kernels::matmul::{Pair, Product, batch_matmul};

use crate::dispatch::Op;
use crate::ops::cast::cast;
use crate::ops::prelude::*;
use crate::value::shape::broadcast;

pub(super) fn ops() -> Vec<OpDef> {
    let batched = |name, signature, dtypes| {
        OpDef::new(name, signature)
            .attrs(dtypes)
            .attrs("adj_x: bool = false; adj_y: bool = false; grad_x: bool = false; grad_y: bool = false")
            .shape(batched_shape)
            .kernel(kernel)
            .gradient(0, |forward, grad| batched_gradient(forward, grad, 0))
            .gradient(1, |forward, grad| batched_gradient(forward, grad, 1))
    };
    let gradient = |input: usize| {
        move |forward: &Operation, grad: &Tensor| {
            let other = math::conj(forward.input(1 - input))?;
            let [(a, flip_a), (b, flip_b)] = gradient_factors(forward.op(), input, grad, &other);
            op("MatMul").input(a).input(b).attr("transpose_a", flip_a).attr("transpose_b", flip_b).output()
        }
    };
    vec![
        OpDef::new("MatMul", "(a: T, b: T) -> (product: T)")
            .attrs("T in numbers; transpose_a: bool = false; transpose_b: bool = false")
            .attrs("grad_a: bool = false; grad_b: bool = false")
            .shape(|args| {
                let Product { m, n, .. } = product(args, &args.ranked::<2>(0)?, &args.ranked::<2>(1)?)?;
                Ok([m, n])
            })
            .kernel(kernel)
            .gradient(0, gradient(0))
            .gradient(1, gradient(1)),
        batched("BatchMatMul", "(x: T, y: T) -> (output: T)", "T in numbers"),
        batched("BatchMatMulV2", "(x: T, y: T) -> (output: T)", "T in numbers"),
        batched("BatchMatMulV3", "(x: Ta, y: Tb) -> (output: Tout)", "Ta in numbers; Tb in numbers; Tout in numbers"),
    ]
}

/// Whether the operands are transposed. The batched ops conjugate them too.
fn flips(op: &Op) -> [bool; 2] {
    if op.attr("adj_x").is_some() { ["adj_x", "adj_y"] } else { ["transpose_a", "transpose_b"] }
        .map(|name| op.flag(name))
}

/// The product of one matrix of each operand, whose sizes `a` and `b` are of rank 2 or more. `op` has the attributes
/// of `MatMul` or of `BatchMatMul`.
pub(crate) fn product(op: &Op, a: &[usize], b: &[usize]) -> Result<Product> {
    let matrix =
        |dims: &[usize], flip: bool| [usize::from(!flip), usize::from(flip)].map(|back| dims[dims.len() - 1 - back]);
    let [transpose_a, transpose_b] = flips(op);
    let ([m, a_inner], [b_inner, n]) = (matrix(a, transpose_a), matrix(b, transpose_b));
    let k = dim::merge(a_inner, b_inner)
        .ok_or_else(|| error!(InvalidArgument, "the inner sizes differ: {a_inner} and {b_inner}"))?;
    Ok(Product { m, n, k, transpose_a, transpose_b })
}

fn batch_of(dims: &[usize]) -> &[usize] {
    &dims[..dims.len() - 2]
}

fn batched_shape(args: &Args) -> Inferred<Dims> {
    let (x, y) = (args.at_least(0, 2)?, args.at_least(1, 2)?);
    let mut dims = if args.name() == "BatchMatMul" {
        dim::merge_all(batch_of(x), batch_of(y)).ok_or_else(|| error!(InvalidArgument, "the batch sizes differ"))?
    } else {
        broadcast(batch_of(x), batch_of(y))?
    };
    let Product { m, n, .. } = product(args, x, y)?;
    dims.extend([m, n]);
    Ok(dims)
}

fn kernel(call: &mut Call) -> Result<Tensor> {
    let mut output = call.allocate(0)?;
    if multiply_bytes(call, &mut output)? {
        return Ok(output);
    }
    let operand = |index: usize| {
        let operand = cast(call.input(index), output.dtype())?;
        let is_conjugated = operand.dtype().is_complex() && call.name() != "MatMul" && flips(call)[index];
        if is_conjugated { tf::init_scope(|| math::conj(operand)) } else { Ok(operand) }
    };
    let (a, b) = (operand(0)?, operand(1)?);
    let [a_batch, b_batch, batch] = [a.dims(), b.dims(), call.output_dims(0)].map(batch_of);
    let (each, count) = (product(call, a.dims(), b.dims())?, dim::product(batch));
    if dim::product(b_batch) == 1 && !each.transpose_a {
        // The left matrices lie one below the other, so they are one tall matrix.
        multiply(Product { m: each.m * count, ..each }, 1, &|_| (0, 0), &a, &b, &mut output)?;
    } else {
        let pair = |index| (broadcast_source(index, batch, a_batch), broadcast_source(index, batch, b_batch));
        multiply(each, count, &pair, &a, &b, &mut output)?;
    }
    Ok(output)
}

/// Multiplies int8 rows by one int8 matrix into int32, as Keras's quantised layers do, if that is the call.
fn multiply_bytes(call: &Call, output: &mut Tensor) -> Result<bool> {
    let (a, b) = (call.input(0), call.input(1));
    if [a.dtype(), b.dtype(), output.dtype()] != [DType::Int8, DType::Int8, DType::Int32] {
        return Ok(false);
    }
    let Product { k, n, transpose_a, transpose_b, .. } = product(call, a.dims(), b.dims())?;
    let suits = k > 0 && !transpose_a && dim::product(batch_of(b.dims())) == 1;
    if suits {
        let (input, filter) =
            (Input { values: a.data(), grids: &[Grid::INTEGERS] }, Filter::signed(b.as_bytes()?, transpose_b));
        integer::convolve(&integer::pointwise(a.count() / k, k, n), input, filter, Output::Int32(output.data_mut()));
    }
    Ok(suits)
}

/// The element of a tensor of shape `own` that broadcasting to `full` puts at `index`.
fn broadcast_source(mut index: usize, full: &[usize], own: &[usize]) -> usize {
    let (mut source, mut stride) = (0, 1);
    for (&size, &own_size) in full.iter().rev().zip(own.iter().rev()) {
        source += index % own_size * stride;
        stride *= own_size;
        index /= size;
    }
    source
}

pub(super) fn multiply(
    each: Product,
    count: usize,
    pair: &Pair,
    a: &Tensor,
    b: &Tensor,
    out: &mut Tensor,
) -> Result<()> {
    with_type!(out.dtype(), numbers, T => batch_matmul::<T>(each, count, pair, a.data(), b.data(), out.data_mut()));
    Ok(())
}

/// The two factors of an input's gradient, each with whether it is flipped.
fn gradient_factors<'a>(op: &Op, input: usize, grad: &'a Tensor, other: &'a Tensor) -> [(&'a Tensor, bool); 2] {
    match (input, flips(op)) {
        (0, [false, flip]) => [(grad, false), (other, !flip)],
        (0, [true, flip]) => [(other, flip), (grad, true)],
        (_, [flip, false]) => [(other, !flip), (grad, false)],
        (_, [flip, true]) => [(grad, true), (other, flip)],
    }
}

fn batched_gradient(forward: &Operation, grad: &Tensor, input: usize) -> Result<Tensor> {
    let (own, other) = (forward.input(input), tf::cast(forward.input(1 - input), grad.dtype())?);
    let [(a, flip_a), (b, flip_b)] = gradient_factors(forward.op(), input, grad, &other);
    let multiply = |a, b| tf::matmul(a, b, tf::linalg::MatMul::new().adjoint_a(flip_a).adjoint_b(flip_b));
    let width = |factor: &Tensor| factor.shape().get(-1).filter(|&width| width > 0).map(|width| width as i64);
    let gradient = match (width(a), width(b)) {
        // A matrix that all products share: summing over the batch is part of one long product.
        (Some(a_width), Some(b_width)) if own.rank() == Some(2) && flip_a && !flip_b => {
            multiply(tf::reshape(a, [-1, a_width])?, tf::reshape(b, [-1, b_width])?)
        }
        _ if other.rank() == Some(2) => multiply(a.clone(), b.clone()),
        _ => unbroadcast(multiply(a.clone(), b.clone()), own),
    };
    tf::cast(gradient, own.dtype())
}
