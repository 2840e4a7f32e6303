//! Tracing a function again in ops that TensorFlow has.

use crate::dispatch::{Op, context};
use crate::graph::Rewrite;
use crate::value::tensors::Structure;
use crate::{ConcreteFunction, Gather, Result, Tensor, Tensors, Variable, ensure, error, init_scope};

/// What becomes of the variables.
#[derive(Clone, Copy, PartialEq)]
pub enum Variables {
    /// They stay variables.
    Kept,
    /// Each becomes a constant of its present value.
    Frozen,
}

/// The function with its fused ops expanded, and its parameters named as `parameters` says.
pub fn portable(function: &ConcreteFunction, parameters: &Structure, variables: Variables) -> Result<ConcreteFunction> {
    ensure!(function.captures().is_empty(), "{function} uses tensors of the function around it");
    let rewrite: Rewrite = match variables {
        Variables::Kept => in_tensorflow_ops,
        Variables::Frozen => |op, inputs| in_tensorflow_ops(op, inputs).or_else(|| with_constant_variable(op, inputs)),
    };
    // The ops that an expansion makes may need respelling in their turn.
    let expanded = rewritten(function, parameters, rewrite)?;
    rewritten(&expanded, parameters, in_tensorflow_ops)
}

/// The function traced again, with `rewrite` applied to each of its ops but not to those that this makes.
fn rewritten(function: &ConcreteFunction, parameters: &Structure, rewrite: Rewrite) -> Result<ConcreteFunction> {
    let specs: Vec<_> = function.inputs().iter().map(|input| input.spec().clone()).collect();
    let body = |arguments: Tensors| {
        if let Some(graph) = context::graph() {
            graph.set_rewrite(rewrite);
        }
        function.outputs().repack(function.replay(&arguments)?)
    };
    init_scope(|| ConcreteFunction::trace("exported", parameters, &specs, &body))
}

/// What stands for an op in a file, if that is not the op itself.
fn in_tensorflow_ops(op: &Op, inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
    if let Some(output) = super::for_lite::respelled(op, inputs) {
        return Some(output.map(|output| vec![output]));
    }
    if let Some(expansion) = &op.def.expansion {
        return Some(expansion(op, inputs));
    }
    (op.name() == "ConfinedPath").then(|| Ok(inputs.to_vec()))
}

/// What stands for an op that uses a variable, once that is a constant.
fn with_constant_variable(op: &Op, inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
    let variable = Variable::from_handle(inputs.first()?)?;
    let output = init_scope(|| variable.read_stored()).and_then(|value| match op.name() {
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
