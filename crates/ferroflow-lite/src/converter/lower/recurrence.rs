//! An LSTM or a GRU as a loop over its steps.
//!
//! Lite's own LSTM operator keeps its state from one call to the next, needs a fixed batch size and knows no masks, so
//! a loop is what computes the same as the layer.

use tf::internal::Op;

use super::lists::with_rows;
use super::size_of;
use crate::prelude::*;

/// The positions of the fused ops' inputs.
const GATES: usize = 0;
const MASK: usize = 2;
const FIRST_STATE: usize = 4;

fn time_axis(op: &Op) -> usize {
    usize::from(!op.flag("time_major"))
}

/// Whether it may take more than one step. A single step is left to the op's own expansion.
pub(super) fn is_long(op: &Op, inputs: &[Tensor]) -> bool {
    inputs[GATES].shape().get(time_axis(op) as i64) != Some(1)
}

/// The loop's body is the same op on a sequence of one step.
pub(super) fn as_loop(op: &Op, inputs: &[Tensor], is_read: &[bool]) -> Result<Vec<Tensor>> {
    let (gates, axis) = (&inputs[GATES], time_axis(op));
    let state_count = if op.name() == "FusedLSTM" { 2 } else { 1 };
    let states = FIRST_STATE..FIRST_STATE + state_count;
    let steps = size_of(gates, axis)?;
    let has_mask = inputs[MASK].rank() == Some(2);

    // The loop's variables are the count of rounds, the outputs and the states.
    let round = |variables: Tensors| {
        let (count, outputs) = (&variables[0], &variables[1]);
        let step = if op.flag("reverse") { tf::subtract(&steps - 1, count)? } else { count.clone() };
        let at_step = |sequence: &Tensor| tf::gather(sequence, tf::expand_dims(&step, 0), axis as i64);
        let mut operands = inputs.to_vec();
        operands[GATES] = at_step(gates)?;
        if has_mask {
            operands[MASK] = at_step(&inputs[MASK])?;
        }
        operands[states.clone()].clone_from_slice(&variables[2..]);
        let mut forward = op.clone();
        forward.set("reverse", false.into())?;
        forward.set("is_training", false.into())?;
        let results = forward.apply(&operands)?;
        let outputs = if is_read[0] { with_rows(outputs, &results[0], axis, &step)? } else { outputs.clone() };
        Ok([&[tf::add(count, 1)?, outputs], &results[1..=state_count]].concat().into())
    };

    let output_sizes = [size_of(gates, 0), size_of(gates, 1), size_of(&inputs[FIRST_STATE], 1)];
    let outputs = tf::zeros(tf::stack(output_sizes, 0), gates.dtype())?;
    let first = Tensors::from([&[tf::constant(0)?, outputs], &inputs[states.clone()]].concat());
    let last = tf::while_loop::<Tensors>(|variables| variables[0].less(&steps), round, first)?;
    // The last output is what a gradient would need.
    ensure!(!is_read[state_count + 1], "the gradient of a recurrent layer cannot be converted");
    Ok([&last[1..], &last[..1]].concat())
}
