//! The `FakeQuant` ops, whose range is shifted so that zero is exactly one of the levels.

use crate::prelude::*;

const LEVELS: &str = "num_bits: int = 8; narrow_range: bool = false";
const RANGE: &str = "min: float = -6; max: float = 6";

pub(super) fn ops() -> Vec<OpDef> {
    const WITH_BOUNDS: &str = "(inputs: float32, min: float32, max: float32) -> (outputs: float32)";
    const BACKWARD: &str = "(gradients: float32, inputs: float32, min: float32, max: float32)
        -> (backprops_wrt_input: float32, backprop_wrt_min: float32, backprop_wrt_max: float32)";
    vec![
        forward("FakeQuantWithMinMaxArgs", "(inputs: float32) -> (outputs: float32)").attrs(RANGE),
        forward("FakeQuantWithMinMaxVars", WITH_BOUNDS),
        forward("FakeQuantWithMinMaxVarsPerChannel", WITH_BOUNDS),
        backward("FakeQuantWithMinMaxArgsGradient", "(gradients: float32, inputs: float32) -> (backprops: float32)")
            .attrs(RANGE),
        backward("FakeQuantWithMinMaxVarsGradient", BACKWARD),
        backward("FakeQuantWithMinMaxVarsPerChannelGradient", BACKWARD),
    ]
}

fn forward(name: &'static str, signature: &'static str) -> OpDef {
    OpDef::new(name, signature)
        .attrs(LEVELS)
        .shape(|args| {
            check(args, 0)?;
            Ok(args.input(0).shape().clone())
        })
        .kernel(|call| {
            let grids = grids(call, 0);
            let mut output = call.allocate(0)?;
            let values = call.input(0).data::<f32>().iter().zip(grids.iter().cycle());
            for (rounded, (&value, grid)) in output.data_mut::<f32>().iter_mut().zip(values) {
                *rounded = grid.as_ref().map_or(0.0, |grid| grid.round(value));
            }
            Ok(output)
        })
        .gradients(move |forward, grads| {
            let call = op(&format!("{name}Gradient")).input(&grads[0]).inputs(forward.inputs());
            Ok(call.attrs_of(forward.op()).run()?.into_iter().map(Gradient::from).collect())
        })
}

/// A value outside the range passes its gradient to the bound that it is clamped to.
fn backward(name: &'static str, signature: &'static str) -> OpDef {
    OpDef::new(name, signature)
        .attrs(LEVELS)
        .shape(|args| {
            check(args, 1)?;
            let bounds = args.inputs[2..].iter().map(|bound| bound.shape().clone());
            Ok(std::iter::once(args.same_shape(0..2)?).chain(bounds).collect::<Vec<_>>())
        })
        .kernel(|call| {
            let grids = grids(call, 1);
            let mut inside = call.input(0).data::<f32>().to_vec();
            let mut below = vec![0f32; grids.len()];
            let mut above = below.clone();
            for ((gradient, &value), channel) in
                inside.iter_mut().zip(call.input(1).data::<f32>()).zip((0..grids.len()).cycle())
            {
                match &grids[channel] {
                    Some(grid) if value < grid.min => below[channel] += std::mem::take(gradient),
                    Some(grid) if value > grid.max => above[channel] += std::mem::take(gradient),
                    _ => {}
                }
            }
            let outputs = [inside, below, above].into_iter().zip(call.specs);
            outputs.map(|(values, spec)| Tensor::from_vec(values, &spec.shape)).collect::<Result<Vec<_>>>()
        })
        .not_differentiable()
}

/// The bounds follow input `values`, unless they are attributes.
fn check(args: &Args, values: usize) -> Result<()> {
    let bits = args.int("num_bits");
    ensure!((2..=16).contains(&bits), "num_bits must be from 2 to 16, not {bits}");
    if args.attr("min").is_some() {
        ensure!(args.float("min") < args.float("max"), "min must be below max");
        return Ok(());
    }
    let input = args.input(values);
    let is_per_channel = args.name().contains("PerChannel");
    ensure!(!is_per_channel || input.rank() != Some(0), "a scalar has no channels");
    let expected = if is_per_channel { [input.shape().get(-1)].into() } else { TensorShape::scalar() };
    args.same_shape(values + 1..values + 3)?.merge_with(&expected).map(drop)
}

/// The levels of one channel.
struct Grid {
    min: f32,
    max: f32,
    step: f32,
    per_unit: f32,
}

/// A channel whose bounds are both zero has no levels, and becomes zeros.
fn grids(call: &Call, values: usize) -> Vec<Option<Grid>> {
    let first = f32::from(u8::from(call.flag("narrow_range")));
    let last = ((1 << call.int("num_bits")) - 1) as f32;
    let grid = |(&min, &max): (&f32, &f32)| {
        let step = (max - min) / (last - first);
        let zero = (first - min / step).max(first).min(last).round();
        let per_unit = (last - first) / (max - min);
        (min != 0.0 || max != 0.0).then_some(Grid {
            min: (first - zero) * step,
            max: (last - zero) * step,
            step,
            per_unit,
        })
    };
    match &call.inputs[values + 1..] {
        [min, max] => min.data().iter().zip(max.data()).map(grid).collect(),
        _ => vec![grid((&call.float("min"), &call.float("max")))],
    }
}

impl Grid {
    fn round(&self, value: f32) -> f32 {
        let clamped = if value.is_nan() { value } else { value.min(self.max).max(self.min) };
        let zero = (0.5 - self.min * self.per_unit).floor();
        ((clamped - self.min) * self.per_unit - zero + 0.5).floor() * self.step
    }
}
