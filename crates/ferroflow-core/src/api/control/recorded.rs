//! The gradient of a traced branch or loop.
//!
//! Which ops run is known only at run time, so the forward op runs them under a tape of its own and gives that tape as a
//! last output, which the backward op plays. Random ops and variable updates therefore run once.
//!
//! If a tape wants the gradient of the backward op, that op goes on recording as it plays, and gives the longer tape in
//! turn. So any order of derivative takes the same two ops.

use super::trail::Trail;
use crate::dispatch::{Call, Op, OpDef, context};
use crate::{
    AttrValue, ConcreteFunction, DType, Gradient, Operation, Result, Tensor, TensorShape, Tensors, Variable, autodiff,
    error, op,
};

pub(super) fn record(body: &dyn Fn(&[Tensor]) -> Result<Vec<Tensor>>, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let hinted = |(placeholder, input): (Tensor, &Tensor)| match input.hint() {
        Some(handle) if input.dtype() == DType::Resource => handle.clone(),
        _ => placeholder.hinted(crate::ops::lists::description(input)),
    };
    let traced =
        |placeholders: Tensors| Ok(body(&placeholders.into_iter().zip(inputs).map(hinted).collect::<Vec<_>>())?.into());
    let function = ConcreteFunction::trace_like("recorded", &inputs.into(), &traced)?;
    let dtypes: Vec<_> = function.outputs().iter().map(Tensor::dtype).collect();
    let mut outputs = op("RecordedCall").inputs(inputs).attr("f", function).attr("Tout", dtypes).run()?.into_vec();
    outputs.pop();
    Ok(outputs)
}

pub(crate) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new("RecordedCall", "(args: Tin) -> (output: Tout, trail: variant)")
            .attrs("Tin: types; Tout: types; f: func")
            .shape(|args| {
                let outputs = args.function("f").outputs();
                Ok(outputs
                    .iter()
                    .map(|output| output.shape().clone())
                    .chain([TensorShape::scalar()])
                    .collect::<Vec<_>>())
            })
            .composed(|call| {
                let (outputs, trail) = Trail::of(call.inputs, |inputs| call.function("f").replay(inputs))?;
                Ok(followed_by(outputs, trail))
            })
            .gradients(backward)
            .writes_state()
            .internal(),
        // `args` are the inputs of the recording, and then the gradients of its `outputs`. It needs only the latter, but
        // depends on both. It gives the gradients of its `inputs`.
        OpDef::new("RecordedGradient", "(args: Tin, trail: variant) -> (output: Tout, longer_trail: variant)")
            .attrs("Tin: types; Tout: types; outputs: ints; inputs: ints; records: bool = false")
            .composed(play)
            .replays(emit_gradient)
            .gradients(backward)
            .internal(),
    ]
}

/// Dispatches a `RecordedGradient`, which records only if a tape will want its gradient.
fn emit_gradient(op: &Op, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let is_watched = context::with(|context| autodiff::watch_any(&context.tapes, inputs.iter()));
    let mut op = op.clone();
    // A recording that a later op of the same graph plays must go on being made.
    op.set("records", (is_watched || op.flag("records")).into())?;
    op.apply(inputs)
}

fn backward(forward: &Operation, upstream: &[Gradient]) -> Result<Vec<Gradient>> {
    let (outputs, trail) = forward.outputs().split_at(forward.outputs().len() - 1);
    let takes_trail = forward.op_type() == "RecordedGradient";
    let inputs = &forward.inputs()[..forward.inputs().len() - usize::from(takes_trail)];
    let seeded: Vec<_> = (0..outputs.len()).filter(|&output| !upstream[output].is_none()).collect();
    let wanted: Vec<_> = (0..inputs.len()).filter(|&input| forward.needs(input)).collect();
    let spec = |input: usize| {
        let variable = inputs[input].hint().and_then(Variable::from_handle);
        variable
            .map_or(inputs[input].spec().clone(), |variable| crate::TensorSpec::new(variable.shape(), variable.dtype()))
    };
    let mut op = Op::new("RecordedGradient")?;
    op.set("Tout", AttrValue::Types(wanted.iter().map(|&input| spec(input).dtype).collect()))?;
    op.set("outputs", seeded.clone().into())?;
    op.set("inputs", wanted.clone().into())?;
    let seeds = seeded.iter().map(|&output| upstream[output].to_tensor()).collect::<Result<Vec<_>>>()?;
    let played = emit_gradient(&op, &[inputs, &seeds, trail].concat())?;

    let mut gradients = vec![Gradient::NONE; forward.inputs().len()];
    for (&input, gradient) in wanted.iter().zip(played) {
        gradients[input] = crate::ensure_shape(gradient, spec(input).shape)?.into();
    }
    Ok(gradients)
}

fn play(call: &mut Call) -> Result<Vec<Tensor>> {
    let (outputs, inputs) = (call.int_list("outputs"), call.int_list("inputs"));
    let (trail, arguments) = call.inputs.split_last().expect("the schema ends in a trail");
    let trail: &Trail = trail.object().ok_or_else(|| error!(InvalidArgument, "the last input is not a recording"))?;
    let seeds = &arguments[arguments.len().saturating_sub(outputs.len())..];
    let differentiate = |seeds: &[Tensor]| trail.gradients(outputs.iter().copied().zip(seeds), inputs);
    let (gradients, longer) = match call.flag("records") {
        true => trail.extended(seeds, differentiate)?,
        false => (differentiate(seeds)?, Trail::default()),
    };
    Ok(followed_by(gradients, longer))
}

fn followed_by(mut outputs: Vec<Tensor>, trail: Trail) -> Vec<Tensor> {
    outputs.push(Tensor::from_object(DType::Variant, std::sync::Arc::new(trail)));
    outputs
}
