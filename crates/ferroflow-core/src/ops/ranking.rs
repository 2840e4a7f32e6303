//! Finding elements by their order: the greatest, the top few, and where others would go among them.

use ferroflow_kernels::parallel;

use super::cast::cast;
use super::combine::is_nan;
use super::gather::{Gather, ungather};
use super::prelude::*;
use super::region::around;
use super::rows;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        arg_extreme("ArgMax", true),
        arg_extreme("ArgMin", false),
        top_k(),
        in_top_k(),
        bound("LowerBound", u64::lt),
        bound("UpperBound", u64::le),
    ]
}

/// Positions as an output of the call, which must be able to hold one as large as `greatest`.
fn narrowed(call: &Call, output: usize, positions: &Tensor, greatest: usize) -> Result<Tensor> {
    let dtype = call.specs[output].dtype;
    ensure!(
        dtype.integer_range().is_some_and(|(_, limit)| greatest as i128 <= limit),
        "position {greatest} does not fit in {dtype}"
    );
    cast(positions, dtype)
}

fn arg_extreme(name: &'static str, is_max: bool) -> OpDef {
    OpDef::new(name, "(input: T, dimension: Tidx) -> (output: output_type)")
        .attrs("T in real | bool; Tidx in int16 | index = int32; output_type in int16 | uint16 | index = int64")
        .shape(|args| {
            let mut dims = Dims::from_slice(args.at_least(0, 1)?);
            let axis = args.axis(1, dims.len(), dims.len() - 1)?;
            ensure!(dims.remove(axis) != 0, "axis {axis} is empty");
            Ok(dims)
        })
        .kernel(move |call| {
            let x = call.input(0);
            let [_, len, inner] = around(x.dims(), resolve_axis(call.input(1).ints()[0], x.dims().len())?);
            let mut positions = Tensor::allocate(DType::Int64, call.output_dims(0))?;
            let search = with_type!(x.dtype(), real | halves | bool, T => find_extremes::<T> as ExtremeSearch);
            parallel::for_each_rows(positions.data_mut(), inner, 2 * x.count(), |first, out| {
                search(&x.bytes()[first * len * inner * x.dtype().size()..], [len, inner], is_max, out);
            });
            narrowed(call, 0, &positions, len - 1)
        })
        .not_differentiable()
}

type ExtremeSearch = fn(&[u8], [usize; 2], bool, &mut [i64]);

/// The first among equals wins and, as in TensorFlow, NaN loses to any number.
fn find_extremes<T: bytemuck::Pod + PartialOrd>(x: &[u8], [len, inner]: [usize; 2], is_max: bool, out: &mut [i64]) {
    for (out, block) in out.chunks_mut(inner).zip(bytemuck::cast_slice::<_, T>(x).chunks(len * inner)) {
        for (column, out) in out.iter_mut().enumerate() {
            let mut best = (0, block[column]);
            for (position, &value) in block[column..].iter().step_by(inner).enumerate() {
                if (if is_max { value > best.1 } else { value < best.1 }) || (is_nan(best.1) && !is_nan(value)) {
                    best = (position, value);
                }
            }
            *out = best.0 as i64;
        }
    }
}

/// A uint64 for each element, in the same order and with NaN greatest, so that sorting is compiled once for all types.
fn order_keys(x: &Tensor) -> Result<Tensor> {
    const SIGN: u64 = 1 << 63;
    let (wide, key): (_, fn(u64) -> u64) = match x.dtype() {
        dtype if dtype.is_floating() => (DType::Float64, |bits| match f64::from_bits(bits) {
            value if value.is_nan() => u64::MAX,
            value if value < 0.0 => !bits,
            _ => bits | SIGN,
        }),
        dtype if dtype.is_unsigned() => return cast(x, DType::UInt64),
        _ => (DType::Int64, |bits| bits ^ SIGN),
    };
    let mut keys = cast(x, wide)?;
    keys.unshare()?;
    keys.data_mut().iter_mut().for_each(|bits| *bits = key(*bits));
    Ok(keys)
}

fn top_k() -> OpDef {
    OpDef::new("TopKV2", "(input: T, k: Tk) -> (values: T, indices: index_type)")
        .attrs("T in real; Tk in int16 | index = int32; index_type in int16 | index = int32; sorted: bool = true")
        .shape(|args| {
            let (k, mut dims) = (args.size(1)?, Dims::from_slice(args.at_least(0, 1)?));
            let len = dims.pop().unwrap_or_default();
            ensure!(k <= len || k == dim::UNKNOWN, "k is {k}, but the last axis has only {len} elements");
            dims.push(k);
            Ok(dims)
        })
        .kernel(|call| {
            let (x, dims) = (call.input(0), call.output_dims(0));
            let (last, keys, mut positions) = (dims.len() - 1, order_keys(x)?, Tensor::allocate(DType::Int64, dims)?);
            let (len, k) = (x.dims()[last], dims[last]);
            parallel::for_each_rows(positions.data_mut::<i64>(), k, 16 * x.count(), |first, out| {
                let mut ranked = Vec::new();
                for (out, keys) in out.chunks_mut(k).zip(keys.data::<u64>()[first * len..].chunks(len)) {
                    ranked.clear();
                    ranked.extend(keys.iter().map(|key| !key).zip(0..));
                    ranked.select_nth_unstable(k - 1).0.sort_unstable();
                    out.iter_mut().zip(&ranked).for_each(|(out, &(_, position))| *out = position);
                }
            });
            Ok([Gather { axis: last, batch_dims: last }.run(x, &positions)?, narrowed(call, 1, &positions, len - 1)?])
        })
        .gradients(|forward, grads| {
            let last_axis = (-1).into_tensor()?;
            Ok(vec![ungather(&grads[0], forward.output(1), &sizes_of(forward.input(0))?, &last_axis, -1)?.into()])
        })
}

fn in_top_k() -> OpDef {
    OpDef::new("InTopKV2", "(predictions: float32, targets: T, k: T) -> (precision: bool)")
        .attrs("T in index = int32")
        .shape(|args| {
            let ([rows, _], [targets], []) = (args.ranked(0)?, args.ranked(1)?, args.ranked(2)?);
            let rows = dim::merge(rows, targets)
                .ok_or_else(|| error!(InvalidArgument, "there are {targets} targets for {rows} rows"))?;
            Ok([rows])
        })
        .kernel(|call| {
            let (classes, k, mut output) = (call.input(0).dims()[1], call.input(2).ints()[0], call.allocate(0)?);
            let targets = rows::positions(call.input(1), &[classes], rows::Skip::Both)?;
            for (row, (out, target)) in output.data_mut::<u8>().iter_mut().zip(targets).enumerate() {
                let scores = &call.input(0).data::<f32>()[row * classes..][..classes];
                let is_among = |own: &f32| (scores.iter().filter(|&score| score > own).count() as i64) < k;
                *out =
                    u8::from(scores.get(target).is_some_and(is_among) && scores.iter().all(|score| score.is_finite()));
            }
            Ok(output)
        })
        .not_differentiable()
}

/// Counts, for each value, the leading elements of its row that `precede` it.
fn bound(name: &'static str, precede: fn(&u64, &u64) -> bool) -> OpDef {
    OpDef::new(name, "(sorted_inputs: T, values: T) -> (output: out_type)")
        .attrs("T in real; out_type in index = int32")
        .shape(|args| {
            let ([sequences, _], [rows, values]) = (args.ranked(0)?, args.ranked(1)?);
            let rows = dim::merge(sequences, rows).ok_or_else(|| {
                error!(InvalidArgument, "there are {rows} rows of values for {sequences} sorted ones")
            })?;
            Ok([rows, values])
        })
        .kernel(move |call| {
            let (sorted, values, dims) = (order_keys(call.input(0))?, order_keys(call.input(1))?, call.output_dims(0));
            let (len, mut positions) = (sorted.dims()[1], Tensor::allocate(DType::Int64, dims)?);
            let rows = positions.data_mut::<i64>().chunks_mut(dims[1]).zip(values.data::<u64>().chunks(dims[1]));
            for (row, (out, values)) in rows.enumerate() {
                let sorted = &sorted.data::<u64>()[row * len..][..len];
                out.iter_mut()
                    .zip(values)
                    .for_each(|(out, value)| *out = sorted.partition_point(|key| precede(key, value)) as i64);
            }
            narrowed(call, 0, &positions, len)
        })
        .not_differentiable()
}
