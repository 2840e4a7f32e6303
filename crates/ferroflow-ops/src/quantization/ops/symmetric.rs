//! The `QuantizeAndDequantize` ops, whose levels are the multiples of one step.

use ferroflow_core::internal::ops::{Stored, region};
use num_traits::Float;

use crate::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    const WITH_BOUNDS: &str = "(input: T, input_min: T, input_max: T) -> (output: T)";
    const BITS: &str = "num_bits: int = 8; range_given: bool = false";
    const AXIS: &str = "narrow_range: bool = false; axis: int = -1";
    const ROUNDING: &str = "round_mode: one of HALF_TO_EVEN HALF_UP = 'HALF_TO_EVEN'";
    let unchanged = |_: &Operation, grad: &Tensor| Ok(grad.clone());
    vec![
        quantizer("QuantizeAndDequantize", "(input: T) -> (output: T)")
            .attrs(BITS)
            .attrs("input_min: float = 0; input_max: float = 0")
            .gradient(0, unchanged),
        quantizer("QuantizeAndDequantizeV2", WITH_BOUNDS)
            .attrs(BITS)
            .attrs(AXIS)
            .attrs(ROUNDING)
            .gradient(0, unchanged),
        quantizer("QuantizeAndDequantizeV3", "(input: T, input_min: T, input_max: T, num_bits: int32) -> (output: T)")
            .attrs("range_given: bool = true")
            .attrs(AXIS)
            .gradient(0, unchanged),
        quantizer("QuantizeAndDequantizeV4", WITH_BOUNDS)
            .attrs(BITS)
            .attrs(AXIS)
            .attrs(ROUNDING)
            .gradient(0, |forward, grad| within_range(forward.op(), grad, forward.inputs())),
        OpDef::new(
            "QuantizeAndDequantizeV4Grad",
            "(gradients: T, input: T, input_min: T, input_max: T)
                -> (input_backprop: T, input_min_backprop: T, input_max_backprop: T)",
        )
        .attrs("T in floats; axis: int = -1")
        .shape(|args| {
            let bounds = args.same_shape(2..4)?.merge_with(&bounds_shape(args, 1)?)?;
            Ok(vec![args.same_shape(0..2)?, bounds.clone(), bounds])
        })
        .composed(|call| Ok([within_range(call.op, call.input(0), &call.inputs[1..])?, call.zeros(1)?, call.zeros(2)?]))
        .gradient(0, |forward, grad| within_range(forward.op(), grad, &forward.inputs()[1..])),
    ]
}

/// The axis along which each slice has its own range.
fn channel_axis(op: &Op) -> Option<usize> {
    op.attr("axis").and_then(|_| op.int("axis").try_into().ok())
}

fn bounds_shape(args: &Args, input: usize) -> Result<TensorShape> {
    ensure!(args.attr("axis").is_none() || args.int("axis") >= -1, "axis must be -1 or more");
    let shape = args.input(input).shape();
    let Some(axis) = channel_axis(args) else { return Ok(TensorShape::scalar()) };
    ensure!(shape.rank().is_none_or(|rank| axis < rank), "axis {axis} is out of range for shape {shape}");
    Ok([shape.get(axis as i64)].into())
}

/// The gradient where the input is between its bounds, and zero elsewhere.
fn within_range(op: &Op, grad: &Tensor, inputs: &[Tensor]) -> Result<Tensor> {
    let aligned = |bound: &Tensor| {
        let Some(axis) = channel_axis(op) else { return Ok(bound.clone()) };
        let later_axes = tf::rank(&inputs[0])? - axis - 1;
        tf::reshape(bound, tf::concat([tf::constant([-1]), tf::fill(tf::reshape(later_axes, [1]), 1)], 0))
    };
    let is_inside = math::logical_and(
        math::greater_equal(&inputs[0], aligned(&inputs[1])),
        math::less_equal(&inputs[0], aligned(&inputs[2])),
    );
    tf::where_(is_inside, grad, 0)
}

fn quantizer(name: &'static str, signature: &'static str) -> OpDef {
    OpDef::new(name, signature)
        .attrs("T in floats; signed_input: bool = true")
        .shape(|args| {
            let bounds = bounds_shape(args, 0)?;
            if args.inputs.len() > 1 && args.flag("range_given") {
                args.same_shape(1..3)?.merge_with(&bounds)?;
            }
            if args.inputs.len() > 3 {
                let [] = args.ranked(3)?;
            }
            Ok(args.input(0).shape().clone())
        })
        .composed(|call| with_type!(call.input(0).dtype(), floats, T => quantize::<T>(call)))
}

/// The lowest and the highest level, in steps.
fn extreme_levels(call: &Call) -> Result<[i64; 2]> {
    let bits = call.inputs.get(3).map_or_else(|| call.int("num_bits"), |bits| bits.ints()[0]);
    let is_signed = call.flag("signed_input");
    let most_bits = if is_signed { 61 } else { 62 };
    ensure!((1..=most_bits).contains(&bits), "num_bits must be from 1 to {most_bits}, not {bits}");
    let is_narrow = call.attr("narrow_range").is_some() && call.flag("narrow_range");
    let half = 1i64 << (bits - 1);
    Ok(if is_signed { [i64::from(is_narrow) - half, half - 1] } else { [0, 2 * half - 1] })
}

/// The least and the greatest value of each channel: as given, or as found in the input.
fn ranges(call: &Call, sizes: [usize; 3]) -> Result<[Tensor; 2]> {
    let input = call.input(0);
    if !call.flag("range_given") {
        let channels = input.reshaped(&sizes);
        return Ok([math::reduce_min(&channels, [0, 2])?, math::reduce_max(&channels, [0, 2])?]);
    }
    let bound = |index: usize, name| {
        call.inputs.get(index).cloned().map_or_else(|| tf::cast(call.float(name), input.dtype()), Ok)
    };
    let [min, max] = [bound(1, "input_min")?, bound(2, "input_max")?];
    ensure!(math::reduce_all(math::less_equal(&min, &max), ())?.item::<bool>()?, "input_min must not exceed input_max");
    Ok([min, max])
}

fn quantize<T: Float + Stored>(call: &Call) -> Result<Tensor> {
    let input = call.input(0);
    let sizes = channel_axis(call).map_or([1, 1, input.count()], |axis| region::around(input.dims(), axis));
    let number = |value: f64| T::from(value).unwrap_or_else(T::nan);
    let [lowest, highest] = extreme_levels(call)?.map(|level| number(level as f64));
    let [mins, maxes] = ranges(call, sizes)?;
    let half = number(0.5);
    let rounds_up = call.attr("round_mode").is_some() && call.text("round_mode") == "HALF_UP";
    let round = |value: T| {
        let up = (value + half).floor();
        let is_odd_tie = up - value == half && (up * half).fract() != T::zero();
        if is_odd_tie && !rounds_up { up - T::one() } else { up }
    };
    let is_clamped = call.flag("range_given");
    let mut output = call.allocate(0)?;
    let runs = output.data_mut::<T>().chunks_mut(sizes[2]).zip(input.data::<T>().chunks(sizes[2]));
    for ((rounded, values), (&min, &max)) in runs.zip(mins.data::<T>().iter().zip(maxes.data::<T>()).cycle()) {
        // The side that needs the longer steps decides, and the other side's bound moves out to its last level.
        let levels_per_unit =
            |level: T, bound: T| if level * bound > T::zero() { level / bound } else { T::max_value() };
        let [from_min, from_max] = [levels_per_unit(lowest, min), levels_per_unit(highest, max)];
        let step = if from_min < from_max { min / lowest } else { max / highest };
        let [min, max] = if from_min < from_max { [min, highest * step] } else { [lowest * step, max] };
        for (rounded, &value) in rounded.iter_mut().zip(values) {
            let value = if is_clamped && !value.is_nan() { value.min(max).max(min) } else { value };
            *rounded = round(value * from_min.min(from_max)) * step;
        }
    }
    Ok(output)
}
