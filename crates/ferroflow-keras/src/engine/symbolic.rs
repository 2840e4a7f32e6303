//! Applying a layer to tensors that stand for a functional model's values.

use std::cell::RefCell;
use std::sync::Arc;

use tf::ConcreteFunction;
use tf::internal::Step;

use super::notes::{self, mask_of, rows_of, with_mask, with_rows};
use super::ragged::{self, Rows};
use super::{Scope, dtype_rule, ragged_rule};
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
    /// For each output, how many ragged axes it has.
    ragged_ranks: Vec<usize>,
}

impl LayerCall {
    pub(crate) fn new(layer: &AnyLayer, inputs: &Tensors, call: &Call) -> Result<Self> {
        let blank = tf::constant(false)?;
        let inputs = inputs.map(|_| Ok(blank.clone()))?;
        let call = call.refilled(&mut std::iter::repeat(blank))?;
        Ok(Self { layer: layer.clone(), inputs, call, masks: Vec::new(), ragged_ranks: Vec::new() })
    }

    pub(super) fn of_input(layer: AnyLayer, ragged_rank: usize) -> Self {
        Self { layer, inputs: Tensors::new(), call: Call::new(), masks: Vec::new(), ragged_ranks: vec![ragged_rank] }
    }

    /// The inputs and arguments, from a flat list of the former's tensors followed by the latter's.
    fn filled(&self, flat: impl IntoIterator<Item = Tensor>) -> Result<(Tensors, Call)> {
        let mut flat = flat.into_iter();
        Ok((self.inputs.repack(flat.by_ref().take(self.inputs.len()))?, self.call.refilled(&mut flat)?))
    }

    /// Ragged tensors go in and come out packed.
    pub(crate) fn run(&self, flat: impl IntoIterator<Item = Tensor>, scope: &Scope) -> Result<Tensors> {
        let (inputs, mut call) = self.filled(flat)?;
        if scope.training.is_some() && self.layer.dialect().has(Quirk::ModelOverridesTraining) {
            call.training = None;
        }
        ragged::pack(self.layer.invoke(inputs, scope, call)?)
    }
}

/// The step that reads a tensor's mask, for those who ask a symbolic tensor for it.
#[derive(Module)]
struct MaskOf;

impl Layer for MaskOf {
    dtype_rule!(Untouched);
    ragged_rule!(Packed);

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let mask = mask_of(inputs.single()?).ok_or_else(|| error!(InvalidArgument, "the input has no mask"))?;
        with_rows(mask, rows_of(&inputs[0]).cloned()).into_tensors()
    }

    fn is_operation(&self) -> bool {
        true
    }
}

fn mask_spec(tensor: &Tensor) -> Option<&TensorSpec> {
    let (step, index) = Step::of(tensor)?;
    step.action::<LayerCall>()?.masks.get(index)?.as_ref()
}

/// How many ragged axes a tensor between the layers of a functional model has.
pub(crate) fn ragged_rank(tensor: &Tensor) -> usize {
    let noted = |(step, index): (&Arc<Step>, usize)| step.action::<LayerCall>()?.ragged_ranks.get(index).copied();
    Step::of(tensor).and_then(noted).unwrap_or(0)
}

/// The specs of the placeholders that stand for a tensor: its values, any splits, and any mask.
fn placeholder_specs(tensor: &Tensor) -> Result<Vec<TensorSpec>> {
    let mut specs = ragged::part_specs(tensor.spec(), ragged_rank(tensor))?;
    if let Some(mask) = mask_spec(tensor) {
        specs.push(ragged::part_specs(mask, ragged_rank(tensor))?.remove(0));
    }
    Ok(specs)
}

/// The spec of a packed tensor's mask, with the tensor's ragged axes.
fn whole_mask_spec(tensor: &Tensor) -> Option<TensorSpec> {
    let flat = mask_of(tensor)?.spec();
    Some(rows_of(tensor).map_or_else(|| flat.clone(), |rows| rows.spec_around(flat)))
}

/// A step's outputs, each with its symbolic mask if it has one.
pub(crate) fn outputs_of(step: &Arc<Step>) -> Result<Vec<Tensor>> {
    let masked = |(index, output): (usize, Tensor)| {
        let Some(spec) = mask_spec(&output).cloned() else { return Ok(output) };
        let mut reader = LayerCall::new(&MaskOf.into(), &output.clone().into(), &Call::new())?;
        reader.ragged_ranks = vec![ragged_rank(&output)];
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
    let specs = flat.iter().map(placeholder_specs).collect::<Result<Vec<_>>>()?.concat();
    let packed_outputs = RefCell::new(Tensors::new());
    let body = |placeholders: Tensors| {
        let mut placeholders = placeholders.into_iter();
        let argument = |given: &Tensor| {
            let parts = Vec::from_iter(placeholders.by_ref().take(1 + ragged_rank(given)));
            let mask = mask_spec(given).and_then(|_| placeholders.next());
            if !given.is_symbolic() {
                return Ok(given.clone());
            }
            with_rows(&with_mask(&parts[0], mask.as_ref())?, Rows::new(&parts[1..]))
        };
        let (inputs, call) = action.filled(flat.iter().map(argument).collect::<Result<Vec<_>>>()?)?;
        let outputs = ragged::pack(layer.call_outermost(inputs, Scope::connecting(), call)?.0)?;
        packed_outputs.replace(outputs.clone());
        Ok(outputs)
    };
    let was_built = layer.built();
    let structure = Tensors::from(vec![tf::constant(false)?; specs.len()]);
    let outputs = tf::init_scope(|| ConcreteFunction::trace_for(layer.name(), &structure, &specs, &body))?.outputs();
    if !was_built {
        layer.report_built();
    }
    let packed_outputs = packed_outputs.take();
    action.masks = packed_outputs.iter().map(whole_mask_spec).collect();
    action.ragged_ranks = packed_outputs.iter().map(ragged::ragged_rank).collect();
    let specs = packed_outputs.iter().map(ragged::whole_spec).collect();
    let plain = Step::record(layer.name().to_owned(), action, flat, specs);
    match plain.first().and_then(Step::of) {
        Some((step, _)) => outputs.repack(outputs_of(step)?),
        None => Ok(outputs),
    }
}
