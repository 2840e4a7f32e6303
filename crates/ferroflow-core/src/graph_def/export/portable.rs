//! Tracing a function again in ops that TensorFlow has.

use std::cell::Cell;

use crate::dispatch::{Op, context};
use crate::value::tensors::Structure;
use crate::{ConcreteFunction, Gather, Result, Tensor, Tensors, Variable, ensure, error, init_scope};

/// What becomes of the variables.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::graph_def) enum Variables {
    Kept,
    Frozen,
}

thread_local! {
    /// Set while a function is made portable, so that the functions inside its branches and loops are too.
    static MODE: Cell<Option<Variables>> = const { Cell::new(None) };
}

/// The function with its fused ops expanded, and its parameters named as `parameters` says.
pub(in crate::graph_def) fn portable(
    function: &ConcreteFunction,
    parameters: &Structure,
    variables: Variables,
) -> Result<ConcreteFunction> {
    ensure!(function.captures().is_empty(), "{function} uses tensors of the function around it");
    let specs: Vec<_> = function.inputs().iter().map(|input| input.spec().clone()).collect();
    let body = |arguments: Tensors| function.outputs().repack(function.replay(&arguments)?);
    let outer = MODE.replace(Some(variables));
    context::restoring(
        |_| MODE.set(outer),
        || init_scope(|| ConcreteFunction::trace("exported", parameters, &specs, &body)),
    )
}

/// What stands for an op in a portable function, if one is being made and that is not the op itself.
pub(crate) fn rewritten(op: &Op, inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
    let variables = MODE.get()?;
    if let Some(output) = super::for_lite::respelled(op, inputs) {
        return Some(output.map(|output| vec![output]));
    }
    if let Some(expansion) = &op.def.expansion {
        return Some(expansion(op, inputs));
    }
    if op.name() == "ConfinedPath" {
        return Some(Ok(inputs.to_vec()));
    }
    let variable = Variable::from_handle(inputs.first()?).filter(|_| variables == Variables::Frozen)?;
    let output = init_scope(|| variable.read_value()).and_then(|value| match op.name() {
        "ReadVariableOp" => Ok(value),
        "ResourceGather" => crate::gather(value, &inputs[1], Gather::new().batch_dims(op.int("batch_dims"))),
        "ResourceGatherNd" => crate::gather_nd(value, &inputs[1]),
        "VariableShape" => crate::shape(value, op.dtype("out_type")),
        name => Err(error!(
            InvalidArgument,
            "variable {:?} cannot become a constant, because {name} uses it",
            variable.name()
        )),
    });
    Some(output.map(|output| vec![output]))
}
