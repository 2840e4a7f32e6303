//! The order of ops in graph mode. Eagerly and in a traced function, every effect happens in its turn without these.

use crate::dispatch::{Op, context};
use crate::graph::Folding;
use crate::{GraphElement, Operation, Result};

/// Runs `work` so that in a session its ops wait for `control_inputs`, which are tensors or operations.
///
/// # Errors
/// If one of them is not the graph's, or `work` fails.
pub fn control_dependencies<R>(
    control_inputs: impl IntoIterator<Item = impl Into<GraphElement>>,
    work: impl FnOnce() -> Result<R>,
) -> Result<R> {
    let Some(graph) = context::graph().filter(|graph| graph.folding() == Folding::Nothing) else { return work() };
    let nodes = control_inputs.into_iter().filter_map(|input| input.into().node(&graph).transpose());
    context::with_controls(&nodes.collect::<Result<Vec<_>>>()?, work)
}

/// An operation that does nothing.
///
/// # Errors
/// None in practice.
pub fn no_op() -> Result<Operation> {
    match context::graph() {
        Some(graph) => graph.add_no_op("NoOp"),
        None => Ok(Operation::new(Op::new("NoOp")?, Default::default(), Default::default(), None)),
    }
}

/// An operation that is done when all of `inputs` are.
///
/// # Errors
/// If one of them is not the graph's.
pub fn group(inputs: impl IntoIterator<Item = impl Into<GraphElement>>) -> Result<Operation> {
    control_dependencies(inputs, no_op)
}
