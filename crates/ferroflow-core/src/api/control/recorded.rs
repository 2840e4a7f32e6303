//! The gradient of a traced branch or loop.
//!
//! Which ops run is known only at run time, so the forward op runs them under a tape of its own and gives that tape as a
//! last output, which the backward op plays. Random ops and variable updates therefore run once.

use super::trail::Trail;
use crate::dispatch::{Call, OpDef};
use crate::{
    AttrValue, ConcreteFunction, DType, Gradient, Operation, Result, Tensor, TensorShape, Tensors, Variable, error, op,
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
                let (mut outputs, trail) = Trail::of(call.inputs, |inputs| call.function("f").replay(inputs))?;
                outputs.push(Tensor::from_object(DType::Variant, std::sync::Arc::new(trail)));
                Ok(outputs)
            })
            .gradients(backward)
            .writes_state()
            .internal(),
        OpDef::new("RecordedGradient", "(trail: variant, upstream: Tin) -> (output: Tout)")
            .attrs("Tin: types; Tout: types; outputs: ints; inputs: ints")
            .composed(play)
            .internal(),
    ]
}

fn backward(forward: &Operation, upstream: &[Gradient]) -> Result<Vec<Gradient>> {
    let (outputs, trail) = forward.outputs().split_at(forward.outputs().len() - 1);
    let seeded: Vec<_> = (0..outputs.len()).filter(|&output| !upstream[output].is_none()).collect();
    let wanted: Vec<_> = (0..forward.inputs().len()).filter(|&input| forward.needs(input)).collect();
    let spec = |input: usize| {
        let variable = forward.input(input).hint().and_then(Variable::from_handle);
        variable.map_or(forward.input(input).spec().clone(), |variable| {
            crate::TensorSpec::new(variable.shape(), variable.dtype())
        })
    };
    let call = op("RecordedGradient").input(&trail[0]).inputs(seeded.iter().map(|&output| &upstream[output]));
    let dtypes: Vec<_> = wanted.iter().map(|&input| spec(input).dtype).collect();
    let played = call
        .attr("Tout", AttrValue::Types(dtypes))
        .attr("outputs", seeded.clone())
        .attr("inputs", wanted.clone())
        .run()?;
    let mut gradients = vec![Gradient::NONE; forward.inputs().len()];
    for (&input, gradient) in wanted.iter().zip(played) {
        gradients[input] = crate::ensure_shape(gradient, spec(input).shape)?.into();
    }
    Ok(gradients)
}

fn play(call: &mut Call) -> Result<Vec<Tensor>> {
    let trail: &Trail =
        call.input(0).object().ok_or_else(|| error!(InvalidArgument, "the first input is not a recording"))?;
    trail.gradients(call.int_list("outputs").iter().copied().zip(&call.inputs[1..]), call.int_list("inputs"))
}
