//! Differentiating a graph that has been built, where no tape saw it being built.

use std::sync::Arc;

use ferroflow_core::internal::Op;
use ferroflow_core::internal::graphs::{backprop, flatten};
use ferroflow_core::{
    self as tf, ConcreteFunction, Gradient, GradientOptions, GradientTape, IntoTensors, Operation, Result, Sources,
    Tensor, Tensors, error, ones_like,
};

use super::get_default_graph;

/// Adds the ops that compute the gradients of the sum of `ys`, for tensors or variables.
///
/// # Errors
/// If there is no default graph, or an op on the way has no gradient. A branch or loop runs again for its gradient, so one
/// that draws random values or assigns a variable needs a [`GradientTape`] that saw it being built.
pub fn gradients<S: Sources>(ys: impl IntoTensors, xs: S) -> Result<S::Gradients> {
    let graph = get_default_graph()?;
    let in_graph = |tensor: &Tensor| graph.edge_for(tensor).map(|edge| graph.tensor(edge));
    let seeds =
        ys.into_tensors()?.iter().map(|y| Ok((in_graph(y)?, Gradient::from(ones_like(y)?)))).collect::<Result<_>>()?;
    let given = flatten(&xs);
    let sources = given.iter().map(in_graph).collect::<Result<Vec<_>>>()?;
    let operations = graph.get_operations().into_iter().map(|operation| differentiable(operation, &given, &sources));
    let gradients = tf::name_scope("gradients", || backprop(operations.collect(), seeds, &sources))?;
    Ok(xs.regroup(&mut gradients.into_iter()))
}

/// A branch or loop with a gradient rule, and with the sources that its functions use as further inputs. `given` are the
/// sources as those functions hold them, and `sources` the same as tensors of the graph.
fn differentiable(operation: Operation, given: &[Tensor], sources: &[Tensor]) -> Operation {
    let plain = operation.op().clone();
    if plain.def.replay.is_none() || plain.functions().next().is_none() {
        return operation;
    }
    let is_used = |source: &Tensor| {
        plain.functions().flat_map(ConcreteFunction::watchable).any(|captured| captured.id() == source.id())
    };
    let (captured, further_inputs): (Vec<_>, Vec<_>) =
        given.iter().cloned().zip(sources.iter().cloned()).filter(|(given, _)| is_used(given)).unzip();
    let mut op = plain.clone();
    op.custom_gradient = Some(Arc::new(move |forward, upstream| run_again(&plain, forward, &captured, upstream)));
    let inputs = operation.inputs().iter().cloned().chain(further_inputs).collect();
    Operation::new(op, inputs, operation.outputs().into(), None)
}

/// The gradients of a branch or loop, from a second run of it under a tape.
fn run_again(op: &Op, forward: &Operation, captured: &[Tensor], upstream: &[Gradient]) -> Result<Vec<Gradient>> {
    let Some(replay) = op.def.replay.as_ref().filter(|_| !has_effect(op)) else {
        return Err(error!(
            Unimplemented,
            "a branch or loop with random values or assignments cannot run twice; build it under a GradientTape"
        ));
    };
    // One value may be two inputs, each of which must get only its own gradient.
    let own_inputs = &forward.inputs()[..forward.inputs().len() - captured.len()];
    let inputs = own_inputs.iter().map(tf::identity).collect::<Result<Vec<_>>>()?;
    let sources = [&inputs[..], captured].concat();
    let tape = GradientTape::new().watch_accessed_variables(false);
    for (index, source) in sources.iter().enumerate() {
        if forward.needs(index) {
            tape.watch(source)?;
        }
    }
    let reached = replay(op, &inputs)?.into_iter().zip(upstream).filter(|(_, gradient)| !gradient.is_none());
    let (targets, seeds): (Tensors, Vec<&Gradient>) = reached.unzip();
    tape.gradient_with(targets, sources, GradientOptions::new().output_gradients(seeds))
}

fn has_effect(op: &Op) -> bool {
    let mut nodes = op.functions().flat_map(|function| &function.program().nodes).peekable();
    match nodes.peek() {
        Some(_) => nodes.any(|node| has_effect(&node.op)),
        None => op.def.has_effect() && op.name() != "Assert",
    }
}
