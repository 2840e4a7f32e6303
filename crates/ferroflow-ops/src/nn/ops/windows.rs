//! Ops that find the greatest element under a sliding window, and remember where it is.

use ferroflow_core::internal::ops::rows::{self, NOWHERE, Update};
use ferroflow_core::internal::ops::{cast, spatial_steps, spatial_windows};
use ferroflow_kernels::window::Window;

use crate::prelude::*;
use crate::spelled::spelled;

const SLIDING: &str = "T in real; strides: ints; padding: one of SAME VALID";
const POOLING: &str = "ksize: ints; include_batch_in_index: bool = false; Targmax in index = int64";

pub(super) fn ops() -> Vec<OpDef> {
    let unpooling =
        OpDef::new("MaxPoolGradWithArgmax", "(input: T, grad: T, argmax: Targmax) -> (output: T)").shape_of_input(0);
    vec![
        OpDef::new("MaxPoolWithArgmax", "(input: T) -> (output: T, argmax: Targmax)")
            .attrs(SLIDING)
            .attrs(POOLING)
            .shape(|args| Ok(output_dims(args)?))
            .kernel(pool)
            .gradient(0, |forward, grad| {
                unpool(forward.op(), &[forward.input(0), grad, forward.output(1)].map(Tensor::clone))
            }),
        spelled(unpooling.attrs(SLIDING).attrs(POOLING), &[1], unpool),
        dilation("Dilation2D", "(input: T, filter: T) -> (output: T)")
            .shape(|args| Ok(output_dims(args)?))
            .composed(|call| {
                let [pixels, taps] = winners(call)?;
                let picked = |input: usize, at: &[usize]| {
                    let flat = call.input(input).reshaped(&[call.input(input).count()]);
                    rows::gather_along(&flat, 0, at).map(|values| values.reshaped(call.output_dims(0)))
                };
                math::add(picked(0, &pixels), picked(1, &taps))
            })
            .gradient(0, |forward, grad| backward("Dilation2DBackpropInput", forward, grad))
            .gradient(1, |forward, grad| backward("Dilation2DBackpropFilter", forward, grad)),
        backprop("Dilation2DBackpropInput", "(input: T, filter: T, out_backprop: T) -> (in_backprop: T)", 0),
        backprop("Dilation2DBackpropFilter", "(input: T, filter: T, out_backprop: T) -> (filter_backprop: T)", 1),
    ]
}

fn dilation(name: &'static str, signature: &'static str) -> OpDef {
    OpDef::new(name, signature).attrs(SLIDING).attrs("rates: ints")
}

fn backward(name: &str, forward: &Operation, grad: &Tensor) -> Result<Tensor> {
    op(name).inputs(forward.inputs()).input(grad).attrs_of(forward.op()).output()
}

fn backprop(name: &'static str, signature: &'static str, input: usize) -> OpDef {
    dilation(name, signature)
        .shape(move |args| {
            args.input(2).shape().merge_with(&output_dims(args)?.into())?;
            Ok(args.input(input).shape().clone())
        })
        .kernel(move |call| {
            let mut gradient = call.zeros(0)?;
            rows::scatter(Update::ADD, &mut gradient, &winners(call)?[input], call.input(2))?;
            Ok(gradient)
        })
}

fn windows(args: &Args) -> Result<Vec<Window>> {
    let dims = args.ranked::<4>(0)?;
    if args.attr("ksize").is_some() {
        return spatial_windows(args, &dims, &spatial_steps(args, "ksize", 4)?, &[1, 1]);
    }
    let [height, width, channels] = args.ranked(1)?;
    ensure!(dim::agree(channels, dims[3]), "the filter has {channels} channels, and the input {}", dims[3]);
    spatial_windows(args, &dims, &[height, width], &spatial_steps(args, "rates", 4)?)
}

fn output_dims(args: &Args) -> Result<[usize; 4]> {
    let [batch, _, _, channels] = args.ranked(0)?;
    let windows = windows(args)?;
    Ok([batch, windows[0].output, windows[1].output, channels])
}

/// The taps of a window that are not padding, each with the position that it reads.
fn taps(window: Window, place: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    let first = window.pad_before.saturating_sub(place * window.stride).div_ceil(window.dilation);
    (first..window.size).map_while(move |tap| Some((tap, window.source(place, tap)?)))
}

/// For each output, the positions in the input and in any filter whose sum is the first greatest.
fn winners(call: &Call) -> Result<[Vec<usize>; 2]> {
    let dims = output_dims(&call.args())?;
    let [_, height, width, channels] = call.args().ranked(0)?;
    let windows = windows(&call.args())?;
    let input = cast(call.input(0), DType::Float64)?;
    let filter = call.inputs.get(1).map(|filter| cast(filter, DType::Float64)).transpose()?;
    let count = dim::product(&dims);
    let mut found = [rows::with_capacity(count)?, rows::with_capacity(count)?];
    for output in 0..count {
        let pixel = output / channels;
        let image = pixel / dims[2] / dims[1];
        let mut best = (f64::NEG_INFINITY, [NOWHERE; 2]);
        for (tap_y, y) in taps(windows[0], pixel / dims[2] % dims[1]) {
            for (tap_x, x) in taps(windows[1], pixel % dims[2]) {
                let at = ((image * height + y) * width + x) * channels + output % channels;
                let tap = filter.as_ref().map(|_| (tap_y * windows[1].size + tap_x) * channels + output % channels);
                let lift = filter.as_ref().zip(tap).map_or(0.0, |(filter, tap)| filter.data::<f64>()[tap]);
                let value = input.data::<f64>()[at] + lift;
                if value > best.0 || best.1[0] == NOWHERE {
                    best = (value, [at, tap.unwrap_or(NOWHERE)]);
                }
            }
        }
        found.iter_mut().zip(best.1).for_each(|(list, at)| list.push(at));
    }
    Ok(found)
}

fn pool(call: &mut Call) -> Result<[Tensor; 2]> {
    let input = call.input(0);
    let [positions, _] = winners(call)?;
    let values = rows::gather_along(&input.reshaped(&[input.count()]), 0, &positions)?;
    let period = if call.flag("include_batch_in_index") { input.count() } else { dim::product(&input.dims()[1..]) };
    let indices: Vec<_> = positions.iter().map(|at| (at % period.max(1)) as i64).collect();
    let dims = call.output_dims(0);
    Ok([values.reshaped(dims), Tensor::from_indices(indices, call.specs[1].dtype, dims)?])
}

/// Adds each gradient to the place of the input that its index names.
fn unpool(op: &Op, inputs: &[Tensor]) -> Result<Tensor> {
    let sizes = sizes_of(&inputs[0])?;
    let mut positions = tf::cast(&inputs[2], DType::Int64)?;
    if !op.flag("include_batch_in_index") {
        let starts = tf::range(sizes.slice(s![0])?)? * math::reduce_prod(sizes.slice(s![1..]), ());
        positions = (positions + tf::reshape(starts, [-1, 1, 1, 1])).eval()?;
    }
    tf::reshape(math::unsorted_segment_sum(&inputs[1], positions, math::reduce_prod(&sizes, ())), sizes)
}
