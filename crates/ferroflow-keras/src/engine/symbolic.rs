//! Applying a layer to tensors that stand for a functional model's values.

use std::cell::RefCell;
use std::sync::Arc;

use tf::ConcreteFunction;
use tf::internal::Step;

use super::notes::{self, mask_of, with_mask};
use super::{Scope, dtype_rule};
use crate::dialect::Quirk;
use crate::prelude::*;
use crate::{AnyLayer, Call, CallContext, Layer};

/// What a layer's step does. It holds only the structure of its tensors, which stay in the step, so that a long chain
/// of steps can be dropped without recursion.
#[derive(Clone)]
pub(crate) struct LayerCall {
    pub layer: AnyLayer,
    pub inputs: Tensors,
    pub call: Call,
    /// For each output, what mask it has.
    masks: Vec<Option<TensorSpec>>,
}

impl LayerCall {
    pub(crate) fn new(layer: &AnyLayer, inputs: &Tensors, call: &Call) -> Result<Self> {
        let blank = tf::constant(false)?;
        let inputs = inputs.map(|_| Ok(blank.clone()))?;
        let call = call.refilled(&mut std::iter::repeat(blank))?;
        Ok(Self { layer: layer.clone(), inputs, call, masks: Vec::new() })
    }

    pub(super) fn of_input(layer: AnyLayer) -> Self {
        Self { layer, inputs: Tensors::new(), call: Call::new(), masks: Vec::new() }
    }

    /// The inputs and arguments, from a flat list of the former's tensors followed by the latter's.
    fn filled(&self, flat: impl IntoIterator<Item = Tensor>) -> Result<(Tensors, Call)> {
        let mut flat = flat.into_iter();
        Ok((self.inputs.repack(flat.by_ref().take(self.inputs.len()))?, self.call.refilled(&mut flat)?))
    }

    pub(crate) fn run(&self, flat: impl IntoIterator<Item = Tensor>, scope: &Scope) -> Result<Tensors> {
        let (inputs, mut call) = self.filled(flat)?;
        if scope.training.is_some() && self.layer.dialect().has(Quirk::ModelOverridesTraining) {
            call.training = None;
        }
        self.layer.invoke(inputs, scope, call)
    }
}

/// The step that reads a tensor's mask, for those who ask a symbolic tensor for it.
#[derive(Module)]
struct MaskOf;

impl Layer for MaskOf {
    dtype_rule!(Untouched);

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let mask = mask_of(inputs.single()?).ok_or_else(|| error!(InvalidArgument, "the input has no mask"))?;
        Ok(mask.clone().into())
    }

    fn is_operation(&self) -> bool {
        true
    }
}

fn mask_spec(tensor: &Tensor) -> Option<&TensorSpec> {
    let (step, index) = Step::of(tensor)?;
    step.action::<LayerCall>()?.masks.get(index)?.as_ref()
}

/// A step's outputs, each with its symbolic mask if it has one.
pub(crate) fn outputs_of(step: &Arc<Step>) -> Result<Vec<Tensor>> {
    let masked = |(index, output): (usize, Tensor)| {
        let Some(spec) = mask_spec(&output).cloned() else { return Ok(output) };
        let reader = LayerCall::new(&MaskOf.into(), &output.clone().into(), &Call::new())?;
        let mask = Step::record(reader.layer.name().to_owned(), reader, vec![output], vec![spec]).remove(0);
        Ok(notes::masked_output(step, index, mask))
    };
    step.tensors().into_iter().enumerate().map(masked).collect()
}

/// The same tensor without its note, whose mask would keep the steps behind it from being dropped one by one.
fn bare(tensor: &Tensor) -> Tensor {
    match Step::of(tensor).filter(|_| mask_of(tensor).is_some()) {
        Some((step, index)) => step.tensors().swap_remove(index),
        None => tensor.clone(),
    }
}

/// Traces the call once, which builds the layer and finds its outputs' shapes and masks, and records it as a step.
pub(super) fn record(layer: &AnyLayer, inputs: &Tensors, call: &Call) -> Result<Tensors> {
    let mut action = LayerCall::new(layer, inputs, call)?;
    let flat: Vec<Tensor> = inputs.iter().chain(call.flat()).map(bare).collect();
    let specs: Vec<_> = flat.iter().map(Tensor::spec).chain(flat.iter().filter_map(mask_spec)).cloned().collect();
    let output_masks = RefCell::new(Vec::new());
    let body = |placeholders: Tensors| {
        let (values, masks) = placeholders.split_at(flat.len());
        let mut masks = masks.iter();
        let argument = |(given, value): (&Tensor, &Tensor)| match mask_spec(given) {
            _ if !given.is_symbolic() => Ok(given.clone()),
            Some(_) => with_mask(value, masks.next()),
            None => Ok(value.clone()),
        };
        let (inputs, call) = action.filled(flat.iter().zip(values).map(argument).collect::<Result<Vec<_>>>()?)?;
        let (outputs, _) = layer.call_outermost(inputs, Scope::default(), call)?;
        output_masks.replace(outputs.iter().map(|output| mask_of(output).map(Tensor::spec).cloned()).collect());
        Ok(outputs)
    };
    let was_built = layer.built();
    let structure = Tensors::from(vec![tf::constant(false)?; specs.len()]);
    let outputs = tf::init_scope(|| ConcreteFunction::trace_for(layer.name(), &structure, &specs, &body))?.outputs();
    if !was_built {
        layer.report_built();
    }
    action.masks = output_masks.take();
    let specs = outputs.iter().map(|output| output.spec().clone()).collect();
    let plain = Step::record(layer.name().to_owned(), action, flat, specs);
    match plain.first().and_then(Step::of) {
        Some((step, _)) => outputs.repack(outputs_of(step)?),
        None => Ok(outputs),
    }
}
