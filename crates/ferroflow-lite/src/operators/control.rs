//! The operators that run other subgraphs.

use crate::prelude::*;

/// The numbers of the subgraphs that an operator runs.
pub(crate) fn callees(operator: &tflite::Operator) -> Result<Vec<i32>> {
    let fields = match &*operator.name {
        _ if operator.is_custom => 0..0,
        "STABLEHLO_CASE" => return Ok(operator.options.vector(0)?),
        "IF" | "WHILE" => 0..2,
        "CALL_ONCE" => 0..1,
        "STABLEHLO_COMPOSITE" => 1..2,
        _ => 0..0,
    };
    fields.map(|field| Ok(operator.options.get(field, 0)?)).collect()
}

pub(super) fn branch(node: &Node) -> Result<Tensors> {
    let arguments = node.stored_from(1)?;
    let run = |field| node.call_subgraph(node.int(field)?, &arguments);
    tf::cond(node.scalar(0), || run(0), || run(1))
}

/// An index that is out of range takes the last branch.
pub(super) fn case(node: &Node) -> Result<Tensors> {
    let arguments = &node.stored_from(1)?;
    let run = |number| move || node.call_subgraph(number, arguments);
    let branches = Vec::from_iter(callees(node.operator)?.into_iter().map(run));
    let branches = Vec::from_iter(branches.iter().map(|branch| branch as &dyn Fn() -> Result<Tensors>));
    tf::switch_case(node.scalar(0), &branches)
}

pub(super) fn repeat(node: &Node) -> Result<Tensors> {
    let goes_on = |state: &Tensors| tf::reshape(node.call_subgraph(node.int(0)?, state), [0; 0]);
    tf::while_loop(goes_on, |state| node.call_subgraph(node.int(1)?, &state), node.stored_from(0)?)
}

/// Fills the tables and variables now, so that it is no part of the graph.
pub(super) fn call_once(node: &Node) -> Result<Tensors> {
    let number = node.int(0)?;
    let is_first = node.loaded.initialized.lock().insert(number as usize);
    if !is_first {
        return Ok(Tensors::new());
    }
    tf::init_scope(|| node.call_subgraph(number, &[])).inspect_err(|_| {
        node.loaded.initialized.lock().remove(&(number as usize));
    })
}

/// A composite, such as `odml.rms_norm`, comes with a subgraph that spells it in plain operators.
pub(super) fn composite(node: &Node) -> Result<Tensors> {
    node.call_subgraph(node.int(1)?, &node.stored_from(0)?)
}
