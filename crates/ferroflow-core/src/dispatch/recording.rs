//! What a tape remembers, and how dispatch adds to it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashSet;

use crate::dispatch::route::Inputs;
use crate::dispatch::{Derivative, Op, Outputs, context};
use crate::value::tensor::TensorId;
use crate::{DType, Operation, Result, Tensor, Variable, error};

#[derive(Default)]
pub struct Recording {
    /// Each is kept alive by `watched` or by the operation that made it, so no other tensor can take its id.
    pub(crate) tracked: FxHashSet<TensorId>,
    pub(crate) watched: Vec<Tensor>,
    /// In the order in which they ran, so every operation comes after those that feed it.
    pub(crate) operations: Vec<Operation>,
    pub(crate) ignores_variables: bool,
    pub(crate) is_paused: bool,
}

impl Recording {
    pub(crate) fn watch(&mut self, tensor: &Tensor) {
        if self.tracked.insert(tensor.id()) {
            self.watched.push(tensor.clone());
        }
    }

    fn is_interested_in(&self, input: &Tensor) -> bool {
        let is_accessed_variable = || !self.ignores_variables && is_trainable_variable(input);
        !self.is_paused && (self.tracked.contains(&input.id()) || is_accessed_variable())
    }
}

/// The note on a traced function's parameter whose argument is a trainable variable.
pub(crate) struct VariableParameter;

fn is_trainable_variable(tensor: &Tensor) -> bool {
    match tensor.dtype() {
        DType::Resource => Variable::from_handle(tensor).is_some_and(|variable| variable.trainable()),
        _ => tensor.note::<VariableParameter>().is_some(),
    }
}

/// Whether a tape of this thread would record an op on the tensor.
pub(crate) fn is_watched_now(tensor: &Tensor) -> bool {
    context::with(|context| watch_any(&context.tapes, std::iter::once(tensor)))
}

/// Whether any tape will want the record of this call.
#[inline]
pub(crate) fn is_watched(tapes: &[Rc<RefCell<Recording>>], op: &Op, inputs: &[Tensor]) -> bool {
    let stops_gradients = || matches!(op.def.derivative, Derivative::None) && op.custom_gradient.is_none();
    watch_any(tapes, inputs.iter()) && !stops_gradients()
}

#[inline]
pub(crate) fn watch_any<'a>(
    tapes: &[Rc<RefCell<Recording>>],
    tensors: impl Iterator<Item = &'a Tensor> + Clone,
) -> bool {
    tapes.iter().any(|tape| tensors.clone().any(|tensor| tape.borrow().is_interested_in(tensor)))
}

pub(crate) fn record(op: Op, inputs: Inputs, outputs: &Outputs) {
    let carriers = || outputs.iter().filter(|output| output.dtype().carries_gradients());
    let Some(first) = carriers().next() else { return };
    let node = first.edge().map(|(graph, edge)| (graph.clone(), edge.node));
    let operation = Operation::new(op, inputs, outputs.clone(), node);
    context::with(|context| {
        for mut tape in context.tapes.iter().map(|tape| tape.borrow_mut()) {
            let mut is_relevant = false;
            for input in operation.inputs() {
                if tape.is_interested_in(input) {
                    tape.watch(input);
                    is_relevant = true;
                }
            }
            if is_relevant {
                tape.tracked.extend(carriers().map(Tensor::id));
                tape.operations.push(operation.clone());
            }
        }
    });
}

thread_local! {
    /// How often this thread has read a trainable variable, so that [`custom_gradient`](crate::custom_gradient) can
    /// tell whether its function did.
    pub(crate) static TRAINABLE_READS: Cell<u64> = const { Cell::new(0) };
}

/// Counts a read of the variable, unless the read would put its present value into a trace for good.
pub(crate) fn note_variable_access(variable: &Variable) -> Result<()> {
    if context::with(|context| context.refuses_variables) {
        return Err(error!(
            FailedPrecondition,
            "np would fix the variable {:?} at its present value in the traced function; use the tf function",
            variable.name()
        ));
    }
    TRAINABLE_READS.set(TRAINABLE_READS.get() + u64::from(variable.trainable()));
    Ok(())
}
