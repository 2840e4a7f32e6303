//! Calls, which are inlined, and branches and loops.

use ferroflow_core::{self as tf, Result, Tensor, Tensors, ensure};

use super::scope::Call;
use super::value::Value;
use crate::module::Operation;

/// The function that a call runs, or that spells a composite in plain operations.
pub(super) fn callee(operation: &Operation) -> Result<&str> {
    operation.attributes.text(if &*operation.name == "composite" { "decomposition" } else { "callee" })
}

pub(super) fn call(call: &Call) -> Result<Vec<Value>> {
    call.scope.run(call.scope.module.function(callee(call.operation)?)?, call.operands.clone())
}

pub(super) fn branch(call: &Call) -> Result<Vec<Tensor>> {
    let run = |block| move || call.scope.run_on_tensors(block, &[]).map(Tensors::from);
    let selector = call.tensor(0)?;
    if &*call.operation.name == "if" {
        return Ok(tf::cond(selector, run(call.region(0)?), run(call.region(1)?))?.into());
    }
    let branches = Vec::from_iter(call.operation.regions.iter().map(run));
    let branches = Vec::from_iter(branches.iter().map(|branch| branch as &dyn Fn() -> Result<Tensors>));
    Ok(tf::switch_case(selector, &branches)?.into())
}

pub(super) fn repeat(call: &Call) -> Result<Vec<Tensor>> {
    let (condition, body) = (call.region(0)?, call.region(1)?);
    let goes_on = |state: &[Tensor]| {
        let mut results = call.scope.run_on_tensors(condition, state)?;
        ensure!(results.len() == 1, "its condition must give one result, not {}", results.len());
        Ok(results.remove(0))
    };
    while_loop(goes_on, |state| call.scope.run_on_tensors(body, state), call.tensors()?)
}

/// [`tf::while_loop`] on a list of tensors.
pub(super) fn while_loop(
    goes_on: impl Fn(&[Tensor]) -> Result<Tensor>,
    step: impl Fn(&[Tensor]) -> Result<Vec<Tensor>>,
    first: Vec<Tensor>,
) -> Result<Vec<Tensor>> {
    let last = tf::while_loop(|state: &Tensors| goes_on(state), |state| step(&state).map(Tensors::from), first)?;
    Ok(last.into())
}
