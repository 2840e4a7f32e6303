//! A loop that runs an LSTM or a GRU over a sequence becomes one op, however many steps there are.
//!
//! The loop must count its rounds from zero, read the step's input and mask by that count, and carry the
//! states. Whatever else is read of it must be its outputs: the last one, or a list of them.

use std::sync::LazyLock;

use ferroflow_ir::Size;
use ferroflow_ir::recurrence::Cell;

use super::Specializer;
use super::body::Body;
use super::cells::FoundCell;
use crate::compile::analysis::Analysis;
use crate::compile::elementwise::broadcasts_to;
use crate::compile::facts::Facts;
use crate::compile::pattern::{Pattern, any, call};
use crate::compile::report::{Attempt, require};
use crate::compile::{deduplicate, simplify};
use crate::dispatch::{Op, Outputs};
use crate::graph::{Edge, Program};
use crate::ops::lists::List;
use crate::{DType, Result, Tensor, math, op, s};

const NO_CELL: &str = "its body is not the step of an LSTM or a GRU with the usual activations";
const ODD_STATE: &str = "it carries something besides the cell's states and outputs";
const ODD_ROUNDS: &str = "it does not run once for each step of its input";

/// `new` where the step's mask holds, and else `otherwise`.
static MASKED: LazyLock<Pattern> = LazyLock::new(|| {
    let row = any("mask");
    let repeats_columns = |body: &Analysis, multiples: Edge| {
        body.ints(multiples).is_some_and(|counts| matches!(counts[..], [1, copies] if copies > 0))
    };
    let mask = call("Tile", [&row, &any("multiples").when(repeats_columns)]) | row;
    let choices = [&mask, &any("new"), &any("otherwise")];
    call("SelectV2", choices) | call("Select", choices)
});

fn simplified(program: &Program) -> Program {
    let mut program = program.clone();
    simplify::bypass_no_ops(&mut program, &Facts::default());
    deduplicate::merge_equal_nodes(&mut program);
    program
}

/// A value after a step, which a mask may have chosen.
#[derive(Clone, Copy, PartialEq)]
struct Masked {
    new: Edge,
    /// The step's row of the mask, and the value where that is false.
    mask: Option<(Edge, Edge)>,
}

impl Body<'_> {
    fn masked(&self, edge: Edge) -> Masked {
        match self.find(&MASKED, edge) {
            Some(found) => Masked { new: found["new"], mask: Some((found["mask"], found["otherwise"])) },
            None => Masked { new: edge, mask: None },
        }
    }
}

/// The fused op's results, and what is needed to tell the loop's own from them.
struct Fused {
    cell: FoundCell,
    /// The step's row of the mask, and all of it as `[steps, batch, 1]`.
    mask: Option<(Edge, Tensor)>,
    steps: Tensor,
    state_sizes: Vec<Size>,
    /// The output state after each step.
    sequence: Tensor,
    last_states: Vec<Tensor>,
}

impl Specializer<'_> {
    pub(super) fn fuse_recurrence(
        &mut self,
        op: &Op,
        initial: &[Tensor],
        is_read: &dyn Fn(usize) -> bool,
    ) -> Attempt<Outputs> {
        let (program, no_facts) = (simplified(op.function("body").program()), Facts::default());
        let analysis = Analysis::new(&program, &no_facts, self.symbols);
        let body = Body::new(&analysis, initial);
        let has_effect = program.nodes.iter().any(|node| node.op.def.has_effect());
        require(!has_effect && op.function("cond").is_pure(), NO_CELL)?;

        let cell = program.outputs.iter().find_map(|&next| body.cell(body.masked(next).new)).ok_or(NO_CELL)??;
        let fused = self.run_cell(&body, cell)?;
        let limits = round_limits(&body, &simplified(op.function("cond").program())).ok_or(ODD_ROUNDS)?;
        let rounds = limits.into_iter().map(Ok).reduce(math::minimum).ok_or(ODD_ROUNDS)?;
        require(self.holds(math::equal(rounds, &fused.steps)), ODD_ROUNDS)?;

        let last_value = |variable: usize| match is_read(variable) && !body.is_unchanged(variable) {
            true => self.last_value(&body, &fused, variable),
            false => Ok(initial[variable].clone()),
        };
        (0..initial.len()).map(last_value).collect()
    }

    /// The tensor of which a step reads its own row.
    fn sequence(&mut self, body: &Body, row: Edge) -> Attempt<(Tensor, Vec<Size>)> {
        let source = body.hoisted(body.source_of_row(row).ok_or(ODD_ROUNDS)?)?;
        let rows = if source.dtype() == DType::Variant { self.listed_tensor(&source) } else { Some(source) };
        let rows = rows.ok_or("its input is not the rows of one tensor")?;
        let sizes = self.sizes(&rows).ok_or("its shapes depend on values")?;
        Ok((rows, sizes))
    }

    fn run_cell(&mut self, body: &Body, cell: FoundCell) -> Attempt<Fused> {
        let (x, sizes) = self.sequence(body, cell.x)?;
        let &[steps, batch, _] = &sizes[..] else { return Err(NO_CELL.into()) };
        require(!sizes.contains(&Size::Fixed(0)), "its input is empty")?;
        let state_sizes = vec![batch, Size::Fixed(cell.recurrent.shape().dim(0)?)];

        let (mut first_states, mut mask_rows) = (Vec::new(), Vec::new());
        for &(before, after) in &cell.states {
            let variable = body.variable(before).ok_or(ODD_STATE)?;
            let next = body.masked(body.next(variable));
            require(next.new == after && next.mask.is_none_or(|(_, otherwise)| otherwise == before), ODD_STATE)?;
            require(self.sizes(&body.initial[variable]).as_ref() == Some(&state_sizes), ODD_STATE)?;
            first_states.push(body.initial[variable].clone());
            mask_rows.push(next.mask.map(|(row, _)| row));
        }
        require(mask_rows.iter().all(|&row| row == mask_rows[0]), ODD_STATE)?;
        let mask =
            mask_rows[0].map(|row| self.sequence(body, row).map(|(mask, sizes)| (row, mask, sizes))).transpose()?;
        require(
            mask.as_ref().is_none_or(|(.., sizes)| *sizes == [steps, batch, Size::ONE]),
            "its mask has another shape",
        )?;
        let mask = mask.map(|(row, mask, _)| (row, mask));

        let mut results = call_fused(&cell, &x, mask.as_ref().map(|(_, mask)| mask), first_states)?.into_iter();
        let sequence = results.next().ok_or(NO_CELL)?;
        let steps = self.settled(crate::shape(&x, ())?.slice(s![0])?)?;
        Ok(Fused { cell, mask, steps, state_sizes, sequence, last_states: results.collect() })
    }

    /// What a variable is after the loop.
    fn last_value(&mut self, body: &Body, fused: &Fused, variable: usize) -> Attempt<Tensor> {
        let (own, next) = (body.analysis.program.inputs[variable], body.next(variable));
        if body.is_counter(variable) {
            return Ok(fused.steps.clone());
        }
        if let Some(state) = fused.cell.states.iter().position(|&(before, _)| before == own) {
            return Ok(fused.last_states[state].clone());
        }
        if let Some(item) = body.spliced_item(variable) {
            require(self.sizes(&body.initial[variable]) == self.sizes(&fused.sequence), ODD_STATE)?;
            return self.outputs(body, fused, item);
        }
        let write = body.node(next);
        if write.op.name() == "Reshape" {
            let last = self.outputs(body, fused, write.inputs[0])?.slice(s![-1]);
            return Ok(crate::reshape(last, body.hoisted(write.inputs[1])?)?);
        }
        if write.op.name() != "TensorListSetItem" || write.inputs[0] != own {
            return Ok(self.outputs(body, fused, next)?.slice(s![-1])?);
        }
        let (list, outputs) = (&body.initial[variable], self.outputs(body, fused, write.inputs[2])?);
        if !body.is_count(write.inputs[1]) {
            return Ok(write
                .op
                .apply(&[list.clone(), body.hoisted(write.inputs[1])?, outputs.slice(s![-1])?])?
                .remove(0));
        }
        let len = match self.maker(list, "TensorListReserve") {
            Some(reserve) => self.tensor(reserve.inputs[1]),
            None => Tensor::from_ints(&[List::of(list)?.len as i64], &[]),
        };
        require(self.holds(math::equal(len, &fused.steps)), ODD_STATE)?;
        Ok(op("TensorListFromTensor").input(outputs).input(-1).output()?)
    }

    /// The values that an edge has at all the steps, if it is the cell's output.
    fn outputs(&mut self, body: &Body, fused: &Fused, edge: Edge) -> Attempt<Tensor> {
        let (output, (state, new_state)) = (body.masked(edge), fused.cell.states[0]);
        require(output.new == new_state, ODD_STATE)?;
        let (otherwise, mask) = match (output.mask, &fused.mask) {
            (None, None) => return Ok(fused.sequence.clone()),
            (Some((row, otherwise)), Some((own_row, mask))) if row == *own_row => (otherwise, mask),
            _ => return Err(ODD_STATE.into()),
        };
        if otherwise == state {
            return Ok(fused.sequence.clone());
        }
        // A masked step repeats the last output, which is the state once any step has run.
        let repeats = body.variable(otherwise).filter(|&variable| body.next(variable) == edge);
        let (chooses_state, fallback) = match repeats {
            Some(variable) => {
                (math::greater(math::cumsum(crate::cast(mask, DType::Int32), ()), 0)?, body.initial[variable].clone())
            }
            None => (mask.clone(), body.hoisted(otherwise)?),
        };
        require(self.sizes(&fallback).is_some_and(|sizes| broadcasts_to(&sizes, &fused.state_sizes)), ODD_STATE)?;
        Ok(crate::where_(chooses_state, &fused.sequence, fallback)?)
    }
}

/// The numbers that the count of rounds must be below for the loop to go on, if its condition is only that.
fn round_limits(body: &Body, condition: &Program) -> Option<Vec<Tensor>> {
    let variable = |edge: Edge| condition.inputs.iter().position(|&input| input == edge);
    let (mut limits, mut terms) = (Vec::new(), vec![*condition.outputs.first()?]);
    while let Some(term) = terms.pop() {
        let node = &condition.nodes[term.node];
        match (node.op.name(), &node.inputs[..]) {
            ("LogicalAnd", both) if limits.len() + terms.len() < 4 => terms.extend(both),
            ("Reshape", &[flag, _]) => terms.push(flag),
            ("Less", &[count, limit]) if variable(count).is_some_and(|count| body.is_counter(count)) => {
                let given = variable(limit).filter(|&limit| body.is_unchanged(limit)).map(|limit| &body.initial[limit]);
                limits.push(given.or(condition.nodes[limit.node].constant())?.clone());
            }
            _ => return None,
        }
    }
    Some(limits)
}

/// The output state after each step, and then the last states.
fn call_fused(cell: &FoundCell, x: &Tensor, mask: Option<&Tensor>, first_states: Vec<Tensor>) -> Result<Outputs> {
    let none = |dtype: DType| crate::zeros([0], dtype);
    let gates = math::add(crate::matmul(x, &cell.kernel, ()), &cell.bias);
    let mask = mask.map_or_else(|| none(DType::Bool), |mask| crate::squeeze(mask, [2]));
    let call = |name| {
        op(name).input(gates).input(&cell.recurrent).input(mask).input(none(DType::Float32)).inputs(first_states)
    };
    match cell.cell {
        Cell::Lstm => call("FusedLSTM").run(),
        Cell::Gru { reset_after } => {
            let bias = cell.recurrent_bias.clone().map_or_else(|| none(DType::Float32), Ok);
            call("FusedGRU").input(bias).attr("reset_after", reset_after).run()
        }
    }
}
