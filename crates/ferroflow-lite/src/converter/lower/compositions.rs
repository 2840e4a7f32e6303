//! The ops that Lite lacks, or lacks for some dtype or rank, in ops that it has.

use tf::internal::Op;

use super::{Lowered, one, size_of};
use crate::prelude::*;

const SELU_SCALE: f32 = 1.050_701;
const SELU_ALPHA: f32 = 1.673_263_2;

pub(super) fn lower(called: &Op, inputs: &[Tensor]) -> Lowered {
    let is_float = inputs.first().is_some_and(|x| x.dtype() == DType::Float32);
    if is_float && let Some(output) = of_floats(called.name(), inputs)? {
        return one(output);
    }
    if let Some(most_axes) = most_broadcast_axes(called.name()) {
        return broadcast_beforehand(called, inputs, most_axes);
    }
    let is_constant = |x: &Tensor| !x.is_symbolic();
    one(match (called.name(), inputs) {
        ("AddN", _) => return inputs.iter().cloned().map(Ok).reduce(tf::add).map_or(Ok(None), one),
        ("ClipByValue", [x, low, high]) => tf::minimum(tf::maximum(x, low), high),
        ("Square", [x]) if !is_float => tf::multiply(x, x),
        ("Relu", [x]) if !is_float => tf::maximum(x, 0),
        ("ZerosLike", [x]) => tf::fill(tf::shape(x, ()), Tensor::zeros(x.dtype(), &[])),
        ("OnesLike", [x]) => tf::fill(tf::shape(x, ()), tf::cast(1, x.dtype())),
        ("Size", [x]) => tf::reduce_prod(tf::shape(x, called.dtype("out_type")), 0),
        ("ShapeN", _) => return inputs.iter().map(|x| tf::shape(x, called.dtype("out_type")).map(Some)).collect(),
        ("Gather", [x, indices]) => tf::gather(x, indices, ()),
        ("Concat", [axis, parts @ ..]) => tf::concat(parts, axis),
        ("TopK", [x]) => return Ok(Some(op("TopKV2").input(x).input(called.int("k") as i32).outputs()?.into())),
        ("Pack", [x]) => tf::expand_dims(x, called.int("axis") as i32),
        ("Pack", [x, ..]) if x.dtype() == DType::Bool => {
            let axis = called.int("axis") as i32;
            tf::concat(inputs.iter().map(|x| tf::expand_dims(x, axis)), axis)
        }
        ("Unpack", [x]) if called.int("num") == 1 => tf::squeeze(x, [called.int("axis")]),
        ("Unpack", [x]) if x.dtype() == DType::Int64 => {
            return (0..called.int("num") as i32).map(|row| tf::gather(x, row, called.int("axis")).map(Some)).collect();
        }
        ("MatrixBandPart", [x, lower, upper]) if x.rank().is_some() => band(x, lower, upper),
        ("Roll", [x, shifts, axes]) if is_constant(axes) && x.rank().is_some() => roll(x, shifts, &axes.ints()),
        ("TensorScatterAdd", [x, indices, updates]) => tf::add(x, scattered(x, indices, updates)),
        ("TensorScatterSub", [x, indices, updates]) => tf::subtract(x, scattered(x, indices, updates)),
        ("TensorScatterUpdate", [x, indices, updates]) => match (x.rank(), indices.shape().get(-1)) {
            (Some(rank), Some(depth @ 1..)) => overwritten(x, indices, updates, depth, rank),
            _ => return Ok(None),
        },
        ("XlaDynamicSlice", [x, starts, sizes]) => {
            let last_starts = tf::subtract(tf::shape(x, starts.dtype()), sizes);
            op("Slice").input(x).input(tf::maximum(tf::minimum(starts, last_starts), 0)).input(sizes).output()
        }
        ("RFFT", [x, len]) => {
            let lengths = tf::concat([tf::constant([1]), Ok(len.clone())], 0);
            tf::squeeze(op("RFFT2D").input(tf::expand_dims(x, -2)).input(lengths).attrs_of(called).output(), [-2])
        }
        ("FakeQuantWithMinMaxVars", [x, low, high]) if is_constant(low) && is_constant(high) => {
            let call = op("FakeQuantWithMinMaxArgs").input(x).attrs_of(called);
            call.attr("min", low.item::<f32>()?).attr("max", high.item::<f32>()?).output()
        }
        _ => return Ok(None),
    })
}

fn of_floats(name: &str, inputs: &[Tensor]) -> Result<Option<Tensor>> {
    let output = match (name, inputs) {
        ("Reciprocal" | "Inv", [x]) => tf::divide(1, x),
        ("Log1p", [x]) => near_zero(x, [-1. / 2., 1. / 3.], math::log(x + 1)?),
        ("Expm1", [x]) => near_zero(x, [1. / 2., 1. / 6.], tf::subtract(tf::exp(x), 1)?),
        // The exponential stays at most 1, so it cannot overflow.
        ("Softplus", [x]) => tf::add(nn::relu(x), math::log1p(tf::exp(tf::negative(tf::abs(x))))),
        ("Softsign", [x]) => tf::divide(x, tf::abs(x)? + 1),
        ("Selu", [x]) => ((nn::relu(x)? + nn::elu(tf::minimum(x, 0))? * SELU_ALPHA) * SELU_SCALE).eval(),
        ("Tan", [x]) => tf::divide(tf::sin(x), tf::cos(x)),
        ("Atan", [x]) => tf::atan2(x, tf::ones_like(x)),
        ("Sinh", [x]) => ((tf::exp(x)? - tf::exp(tf::negative(x))) * 0.5).eval(),
        ("Cosh", [x]) => ((tf::exp(x)? + tf::exp(tf::negative(x))) * 0.5).eval(),
        ("IsNan", [x]) => tf::not_equal(x, x),
        ("IsInf", [x]) => tf::greater(tf::abs(x), f32::MAX),
        ("IsFinite", [x]) => tf::less_equal(tf::abs(x), f32::MAX),
        ("DivNoNan", [x, y]) => tf::where_(tf::equal(y, 0), 0f32, x / y),
        ("MulNoNan", [x, y]) => tf::where_(tf::equal(y, 0), 0f32, x * y),
        ("Xlogy", [x, y]) => tf::where_(tf::equal(x, 0), 0f32, x * math::log(y)),
        ("Xdivy", [x, y]) => tf::where_(tf::equal(x, 0), 0f32, x / y),
        // A difference broadcasts over more axes.
        ("SquaredDifference", [x, y]) if x.rank().max(y.rank()) > Some(4) => tf::square(x - y),
        ("L2Loss", [x]) => tf::multiply(tf::reduce_sum(tf::square(x), ()), 0.5),
        _ => return Ok(None),
    };
    output.map(Some)
}

/// A function that starts as `x + second x² + third x³`. Its plain formula, `elsewhere`, would round a small `x` away.
fn near_zero(x: &Tensor, [second, third]: [f32; 2], elsewhere: Tensor) -> Result<Tensor> {
    const SMALL: f32 = 0.02;
    tf::where_(tf::less(tf::abs(x), SMALL), ((x * third + second) * x + 1) * x, elsewhere)
}

/// The greatest rank at which Lite's kernel for an op broadcasts.
fn most_broadcast_axes(name: &str) -> Option<usize> {
    Some(match name {
        "Atan2" => 0,
        "Equal" | "NotEqual" | "Less" | "LessEqual" | "Greater" | "GreaterEqual" | "LogicalAnd" | "LogicalOr" => 4,
        "Pow" | "SquaredDifference" | "FloorDiv" | "FloorMod" => 4,
        "Div" | "RealDiv" | "Maximum" | "Minimum" | "SelectV2" => 5,
        "Add" | "AddV2" | "Sub" | "Mul" => 6,
        _ => return None,
    })
}

fn broadcast_beforehand(op: &Op, inputs: &[Tensor], most_axes: usize) -> Lowered {
    let are_alike = inputs.iter().all(|input| input.shape() == inputs[0].shape());
    if are_alike || inputs.iter().all(|input| input.rank() <= Some(most_axes)) {
        return Ok(None);
    }
    broadcast(op, inputs)
}

/// The op on inputs that have been broadcast to each other.
pub(super) fn broadcast(op: &Op, inputs: &[Tensor]) -> Lowered {
    let whole = op.apply(inputs)?.remove(0).shape().clone();
    let sizes = match whole.dims() {
        Ok(sizes) => tf::constant(Vec::from_iter(sizes.iter().map(|&size| size as i32)))?,
        Err(_) => inputs[1..].iter().try_fold(tf::shape(&inputs[0], ())?, |sizes, input| {
            tf::broadcast_dynamic_shape(sizes, tf::shape(input, ()))
        })?,
    };
    let spread = inputs.iter().map(|input| tf::ensure_shape(tf::broadcast_to(input, &sizes), &whole));
    op.apply(&spread.collect::<Result<Vec<_>>>()?).map(Some)
}

/// A negative count of diagonals keeps that whole triangle.
fn band(x: &Tensor, lower: &Tensor, upper: &Tensor) -> Result<Tensor> {
    let rank = x.dims().len();
    let rows = tf::expand_dims(tf::range(size_of(x, rank - 2)?), 1);
    let below = tf::subtract(rows, tf::range(size_of(x, rank - 1)?))?;
    let within = |distance: &Tensor, count: &Tensor| {
        tf::logical_or(count.less(0), tf::less_equal(distance, tf::cast(count, DType::Int32)))
    };
    let is_inside = tf::logical_and(within(&below, lower), within(&tf::negative(&below)?, upper));
    tf::where_(is_inside, x, Tensor::zeros(x.dtype(), &[]))
}

fn roll(x: &Tensor, shifts: &Tensor, axes: &[i64]) -> Result<Tensor> {
    let shifts = tf::reshape(tf::cast(shifts, DType::Int32), [-1])?;
    let mut rolled = x.clone();
    for (index, &axis) in axes.iter().enumerate() {
        let len = size_of(x, axis.rem_euclid(x.dims().len() as i64) as usize)?;
        let sources = math::floormod(tf::range(&len)? - shifts.slice(s![index]), len);
        rolled = tf::gather(rolled, sources, axis)?;
    }
    Ok(rolled)
}

/// The updates among zeros of the shape of `x`.
fn scattered(x: &Tensor, indices: &Tensor, updates: &Tensor) -> Result<Tensor> {
    op("ScatterNd").input(indices).input(updates).input(tf::shape(x, indices.dtype())).output()
}

/// `x` with the parts that the indices name replaced, where the indices reach over `depth` axes. As on TensorFlow's
/// CPU, the last update of a part is the one that stays.
fn overwritten(x: &Tensor, indices: &Tensor, updates: &Tensor, depth: usize, rank: usize) -> Result<Tensor> {
    let (sizes, indices) = (tf::shape(x, ())?, tf::reshape(tf::cast(indices, DType::Int32), [-1, depth as i64])?);
    let mut places = indices.slice(s![.., 0])?;
    for axis in 1..depth {
        places = (places * size_of(x, axis)? + indices.slice(s![.., axis])).eval()?;
    }
    let as_parts = tf::concat([tf::constant([-1]), sizes.slice(s![depth..])], 0)?;
    let (parts, updates) = (tf::reshape(x, &as_parts)?, tf::reshape(updates, &as_parts)?);

    // A part that no update names gets the least int32.
    let numbers = tf::range(size_of(&places, 0)?);
    let last = op("UnsortedSegmentMax").input(numbers).input(&places).input(size_of(&parts, 0)).output()?;
    let is_kept = (depth..rank).try_fold(last.less(0)?, |is_kept, _| tf::expand_dims(is_kept, -1));
    tf::reshape(tf::where_(is_kept, parts, tf::gather(updates, tf::maximum(last, 0), ())), sizes)
}
