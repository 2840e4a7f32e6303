//! Resource variables.

use std::sync::{Arc, OnceLock};

use tf::Variable;

use crate::import::Resource;
use crate::prelude::*;

/// What a handle holds. The file gives no dtype or shape with it, so the variable is made by its first assignment.
struct Slot {
    name: String,
    variable: OnceLock<Variable>,
}

pub(super) fn handle(node: &Node) -> Result<Tensor> {
    let container = node.operator.options.text(0)?;
    let name = node.operator.options.text(1)?;
    let slot = Slot { name: name.clone(), variable: OnceLock::new() };
    let make = || Ok(Tensor::from_object(DType::Resource, Arc::new(slot)));
    node.loaded.resource(Resource::Variable(container, name), make)
}

fn slot(handle: &Tensor) -> Option<&Slot> {
    handle.hint()?.object()
}

/// The variable behind a handle, which may also come from a Flex op.
fn variable(handle: &Tensor) -> Result<Variable> {
    let Some(Slot { name, variable }) = slot(handle) else {
        let known = handle.hint().and_then(Variable::from_handle);
        return known.ok_or_else(|| error!(InvalidArgument, "its input is not the handle of a known variable"));
    };
    variable.get().cloned().ok_or_else(|| error!(FailedPrecondition, "variable {name:?} is read before it is assigned"))
}

/// An input as TensorFlow's ops take it.
pub(super) fn for_tensorflow(input: Tensor) -> Result<Tensor> {
    if slot(&input).is_some() { Ok(variable(&input)?.handle().clone()) } else { Ok(input) }
}

pub(super) fn read(node: &Node) -> Result<Tensor> {
    variable(node.input(0)?)?.read_value()
}

pub(super) fn assign(node: &Node) -> Result<Tensors> {
    let (handle, value) = (node.input(0)?, node.input(1)?);
    if let Some(Slot { name, variable }) = slot(handle) {
        variable.get_or_init(|| Variable::uninitialized(name, value.spec().clone()));
    }
    variable(handle)?.assign(value)?;
    Ok(Tensors::new())
}
