//! Branches and loops, traced again without the results that nothing reads.

use tf::internal::Op;
use tf::internal::graphs::Program;
use tf::{AttrValue, ConcreteFunction};

use super::{Round, lists, live_nodes};
use crate::prelude::*;

/// The program with only the outputs that are marked.
fn narrowed(program: &Program, is_kept: &[bool]) -> Program {
    let outputs = program.outputs.iter().zip(is_kept).filter(|(_, is_kept)| **is_kept).map(|(&edge, _)| edge);
    Program { outputs: outputs.collect(), ..program.clone() }
}

/// `all`, with `values` in the places that are marked.
fn scattered(values: impl IntoIterator<Item = Tensor>, is_kept: &[bool], mut all: Vec<Tensor>) -> Vec<Tensor> {
    let places = all.iter_mut().zip(is_kept).filter(|(_, is_kept)| **is_kept);
    places.zip(values).for_each(|((place, _), value)| *place = value);
    all
}

/// Marks the arguments that a program reads.
fn mark_read_arguments(program: &Program, is_read: &mut [bool]) {
    let live_nodes = program.nodes.iter().zip(live_nodes(program)).filter(|(_, is_live)| *is_live);
    for edge in live_nodes.flat_map(|(node, _)| &node.inputs).chain(&program.outputs) {
        if let Some(argument) = program.inputs.iter().position(|input| input == edge) {
            is_read[argument] = true;
        }
    }
}

impl Round<'_> {
    pub(super) fn branch(&self, op: &Op, inputs: &[Tensor], is_read: &[bool]) -> Result<Vec<Tensor>> {
        let (selector, arguments) = (&inputs[0], &inputs[1..]);
        let run = |branch: &ConcreteFunction| Ok(self.inline(&narrowed(branch.program(), is_read), arguments)?.into());
        let results: Tensors = match op.attr("branches") {
            Some(AttrValue::Funcs(branches)) => choose(selector, 0, branches, &run)?,
            _ => tf::cond(truth(selector), || run(op.function("then_branch")), || run(op.function("else_branch")))?,
        };
        Ok(scattered(results, is_read, vec![selector.clone(); is_read.len()]))
    }

    pub(super) fn repeat(&self, op: &Op, inputs: &[Tensor], is_read: &[bool]) -> Result<Vec<Tensor>> {
        let (condition, whole_body) = (op.function("cond").program(), op.function("body").program());
        let mut is_kept = is_read.to_vec();
        mark_read_arguments(condition, &mut is_kept);
        let body = loop {
            let (before, body) = (is_kept.clone(), narrowed(whole_body, &is_kept));
            mark_read_arguments(&body, &mut is_kept);
            if is_kept == before {
                break body;
            }
        };
        if is_kept.contains(&false) {
            self.has_changed.set(true);
        }

        // A variable of the loop that is passed on as it came is left out of the traced op.
        let step = |state: Tensors| Ok(scattered(self.inline(&body, &state)?, &is_kept, state.to_vec()).into());
        let goes_on = |state: &Tensors| truth(&self.inline(condition, state)?[0]);
        let mut first = Tensors::from(inputs.to_vec());
        let is_list = |index: usize| op.function("body").inputs()[index].dtype() == DType::Variant;
        if self.lowers_lists && (0..inputs.len()).any(is_list) {
            // Only the body knows the shape of the items that it writes.
            let second = ConcreteFunction::trace_like("round", &first, &step)?.outputs();
            for index in (0..inputs.len()).filter(|&index| is_list(index)) {
                first.set(index, lists::shaped_like(&inputs[index], second[index].shape())?)?;
            }
        }
        Ok(tf::while_loop::<Tensors>(goes_on, step, first)?.into())
    }
}

/// A scalar number counts as true unless it is zero, but Lite takes only booleans.
fn truth(condition: &Tensor) -> Result<Tensor> {
    let is_number = condition.dtype().is_integer() || condition.dtype().is_floating();
    if is_number && condition.rank() == Some(0) { tf::not_equal(condition, 0) } else { Ok(condition.clone()) }
}

/// The branches from the `first` on, as nested choices between two. An index that is out of range takes the last.
fn choose(
    index: &Tensor,
    first: usize,
    branches: &[ConcreteFunction],
    run: &dyn Fn(&ConcreteFunction) -> Result<Tensors>,
) -> Result<Tensors> {
    if first + 1 == branches.len() {
        return run(&branches[first]);
    }
    tf::cond(tf::equal(index, first as i32), || run(&branches[first]), || choose(index, first + 1, branches, run))
}
