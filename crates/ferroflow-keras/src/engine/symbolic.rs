//! Applying a layer to tensors that stand for a functional model's values.

use tf::ConcreteFunction;
use tf::internal::Step;

use crate::prelude::*;
use crate::{AnyLayer, Call, CallContext};

/// What a layer's step does. It holds only the structure of its tensors, which stay in the step, so that a long chain
/// of steps can be dropped without recursion.
#[derive(Clone)]
pub(crate) struct LayerCall {
    pub layer: AnyLayer,
    pub inputs: Tensors,
    pub call: Call,
}

impl LayerCall {
    pub(crate) fn new(layer: &AnyLayer, inputs: &Tensors, call: &Call) -> Result<Self> {
        let blank = tf::constant(false)?;
        let (inputs, call) =
            (inputs.map(|_| Ok(blank.clone()))?, call.refilled(&mut std::iter::repeat(blank.clone()))?);
        Ok(Self { layer: layer.clone(), inputs, call })
    }

    /// The inputs and arguments, from a flat list of the former's tensors followed by the latter's.
    pub(crate) fn filled(&self, flat: impl IntoIterator<Item = Tensor>) -> Result<(Tensors, Call)> {
        let mut flat = flat.into_iter();
        Ok((self.inputs.repack(flat.by_ref().take(self.inputs.len()))?, self.call.refilled(&mut flat)?))
    }

    pub(crate) fn run(&self, flat: impl IntoIterator<Item = Tensor>, context: &CallContext) -> Result<Tensors> {
        let (inputs, call) = self.filled(flat)?;
        self.layer.invoke(inputs, context, call)
    }
}

/// Traces the call once, which builds the layer and finds its outputs' shapes, and records it as a step.
pub(super) fn record(layer: &AnyLayer, inputs: &Tensors, call: &Call) -> Result<Tensors> {
    let action = LayerCall::new(layer, inputs, call)?;
    let flat: Tensors = inputs.iter().chain(call.flat()).collect();
    let body = |placeholders: Tensors| {
        let known =
            |(given, placeholder): (&Tensor, Tensor)| if given.is_symbolic() { placeholder } else { given.clone() };
        action.run(flat.iter().zip(placeholders).map(known), &CallContext::default())
    };
    let outputs = tf::init_scope(|| ConcreteFunction::trace_like(layer.name(), &flat, &body))?.outputs();
    let specs = outputs.iter().map(|output| output.spec().clone()).collect();
    outputs.repack(Step::record(layer.name().to_owned(), action, flat.into(), specs))
}
