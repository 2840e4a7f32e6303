//! A recurrence and its gradient in TensorFlow's ops.

use ferroflow_ir::recurrence::{Cell, Recurrence};

use super::{DOUTPUTS, DROPOUT, FIRST_DSTATE, FIRST_STATE, GATES, MASK, RECURRENT, RECURRENT_BIAS, settings};
use crate::control::sweep;
use crate::dispatch::Op;
use crate::ops::fused::{given, gradients_of_expansion};
use crate::ops::prelude::*;

/// What one step computes.
struct Step {
    states: Vec<Tensor>,
    /// The step's part of the reserve, but for the state before it.
    reserved: Vec<Tensor>,
}

/// `h` is the output state after dropout.
fn lstm_step(shares: &Tensor, h: &Tensor, c_before: &Tensor, recurrent: &Tensor) -> Result<Step> {
    let [input, forget, candidate, output]: [Tensor; 4] = tf::split(shares + h.matmul(recurrent), 4, 1)?.unpack()?;
    let [input, forget, output] = [tf::sigmoid(input)?, tf::sigmoid(forget)?, tf::sigmoid(output)?];
    let candidate = tf::tanh(candidate)?;
    let c = (&forget * c_before + &input * &candidate).eval()?;
    let states = vec![tf::multiply(&output, tf::tanh(&c))?, c];
    Ok(Step { states, reserved: vec![input, forget, candidate, output, c_before.clone()] })
}

/// `dropped` is the state after dropout.
fn gru_step(shares: &Tensor, before: &Tensor, dropped: &Tensor, weights: &[Tensor], reset_after: bool) -> Result<Step> {
    let kernels = tf::split(&weights[0], 3, 1)?;
    let biases = given(&weights[1]).map(|bias| tf::split(bias, 3, 0)).transpose()?;
    let recall = |state: &Tensor, gate: usize| {
        let product = state.matmul(&kernels[gate]);
        biases.iter().fold(product, |product, biases| tf::add(product, &biases[gate]))
    };
    let shares = tf::split(shares, 3, 1)?;
    let update = tf::sigmoid(&shares[0] + recall(dropped, 0))?;
    let reset = tf::sigmoid(&shares[1] + recall(dropped, 1))?;
    let (kept, recalled) = if reset_after {
        let product = recall(dropped, 2)?;
        (product.clone(), tf::multiply(&reset, product)?)
    } else {
        let scaled = tf::multiply(&reset, dropped)?;
        (scaled.clone(), recall(&scaled, 2)?)
    };
    let candidate = tf::tanh(&shares[2] + recalled)?;
    let h = (&update * before + (1 - &update) * &candidate).eval()?;
    Ok(Step { states: vec![h], reserved: vec![update, reset, candidate, kept] })
}

/// `live` where a row of the mask holds, and else `skipped`.
fn masked(mask: Option<&Tensor>, live: &Tensor, skipped: impl IntoTensor) -> Result<Tensor> {
    match mask {
        Some(mask) => tf::where_(tf::expand_dims(mask, 1), live, skipped),
        None => Ok(live.clone()),
    }
}

/// A call of the op, or the part of its gradient's call that repeats it.
struct Run<'a> {
    settings: Recurrence,
    inputs: &'a [Tensor],
}

impl Run<'_> {
    /// The recurrent kernel, and a GRU's bias.
    fn weights(&self) -> Vec<Tensor> {
        let bias = (self.settings.cell != Cell::Lstm).then_some(RECURRENT_BIAS);
        [RECURRENT].into_iter().chain(bias).map(|index| self.inputs[index].clone()).collect()
    }

    fn first_states(&self) -> Vec<Tensor> {
        self.inputs[FIRST_STATE..][..self.settings.cell.states()].to_vec()
    }

    /// Swaps the steps and the samples of a sequence of this rank, unless the steps come first.
    fn swapped(&self, sequence: &Tensor, rank: usize) -> Result<Tensor> {
        if self.settings.time_major { Ok(sequence.clone()) } else { tf::transpose(sequence, &[1, 0, 2, 3][..rank]) }
    }

    /// The gates' shares and any mask, with the steps first, and from the last step if `reversed`.
    fn sequences(&self, reversed: bool) -> Result<Vec<Tensor>> {
        let all = [(&self.inputs[GATES], 3)].into_iter().chain(given(&self.inputs[MASK]).map(|mask| (mask, 2)));
        all.map(|(sequence, rank)| reversed_if(reversed, &self.swapped(sequence, rank)?)).collect()
    }

    /// The step's output, and what it computes, from a row of each of the [sequences](Self::sequences).
    fn step(&self, weights: &[Tensor], before: &[Tensor], rows: &[Tensor]) -> Result<(Tensor, Step)> {
        let (shares, mask) = (&rows[0], rows.get(1));
        let dropped = given(&self.inputs[DROPOUT]).into_iter().try_fold(before[0].clone(), tf::multiply)?;
        let mut step = match self.settings.cell {
            Cell::Lstm => lstm_step(shares, &dropped, &before[1], &weights[0])?,
            Cell::Gru { reset_after } => gru_step(shares, &before[0], &dropped, weights, reset_after)?,
        };
        for (new, old) in step.states.iter_mut().zip(before) {
            *new = masked(mask, new, old)?;
        }
        Ok((masked(mask.filter(|_| self.settings.zeroes_masked), &step.states[0], 0)?, step))
    }
}

fn reversed_if(reversed: bool, sequence: &Tensor) -> Result<Tensor> {
    if reversed { tf::reverse(sequence, [0]) } else { Ok(sequence.clone()) }
}

pub(super) fn forward(op: &Op, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let run = Run { settings: settings(op), inputs };
    let (weights, reverse) = (run.weights(), run.settings.reverse);
    let advance = |before: &[Tensor], rows: &[Tensor]| {
        let (output, Step { states, reserved }) = run.step(&weights, before, rows)?;
        let mut results = vec![output];
        if op.flag("is_training") {
            let reserved = reserved.iter().map(|value| masked(rows.get(1), value, 0));
            results.push(tf::stack([Ok(before[0].clone())].into_iter().chain(reserved), 1)?);
        }
        Ok((states, results))
    };
    let (states, results) = sweep(&advance, run.first_states(), &run.sequences(reverse)?)?;

    let outputs = run.swapped(&reversed_if(reverse, &results[0])?, 3)?;
    let reserve = match results.get(1) {
        Some(by_step) => tf::transpose(run.swapped(&reversed_if(reverse, by_step)?, 4)?, [2, 0, 1, 3])?,
        None => tf::expand_dims(&outputs, 0)?.slice(s![..0])?,
    };
    Ok([vec![outputs], states, vec![tf::stop_gradient(reserve)?]].concat())
}

/// Differentiates one step at a time, in a loop of its own. The tape's gradient of a traced loop could be neither exported
/// nor differentiated again.
pub(super) fn backward(op: &Op, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let run = Run { settings: settings(op), inputs };
    let (weights, reverse, states) = (run.weights(), run.settings.reverse, run.settings.cell.states());
    let remember =
        |before: &[Tensor], rows: &[Tensor]| Ok((run.step(&weights, before, rows)?.1.states, before.to_vec()));
    let (_, histories) = sweep(&remember, run.first_states(), &run.sequences(reverse)?)?;

    let doutputs = match given(&inputs[DOUTPUTS]) {
        Some(doutputs) => reversed_if(!reverse, &run.swapped(doutputs, 3)?)?,
        None => tf::zeros_like(&histories[0])?,
    };
    let histories = histories.iter().map(|history| tf::reverse(history, [0])).collect::<Result<Vec<_>>>()?;
    let sequences = [vec![doutputs], histories, run.sequences(!reverse)?].concat();

    // The gradients of the states are carried along, and after them the weights' sums.
    let step_back = |carried: &[Tensor], rows: &[Tensor]| {
        let (dstates, sums) = carried.split_at(states);
        let operands = [&weights, &rows[1..]].concat();
        let step = |operands: &[Tensor]| {
            let (weights, rest) = operands.split_at(weights.len());
            let (output, step) = run.step(weights, &rest[..states], &rest[states..])?;
            // Without a mask the output is the first state itself, and each needs its own gradient.
            Ok([vec![tf::identity(output)?], step.states].concat())
        };
        let upstream = [&rows[0]].into_iter().chain(dstates).map(Some);
        let wanted = Vec::from_iter(0..=weights.len() + states);
        let mut dweights = gradients_of_expansion(step, &operands, upstream, &wanted)?;
        let mut dbefore = dweights.split_off(weights.len());
        let dshares = dbefore.split_off(states);
        for (sum, term) in sums.iter().zip(dweights) {
            dbefore.push(tf::add(sum, term)?);
        }
        Ok((dbefore, dshares))
    };
    let zeros = weights.iter().map(tf::zeros_like).collect::<Result<Vec<_>>>()?;
    let (mut carried, dshares) = sweep(&step_back, [&inputs[FIRST_DSTATE..], &zeros].concat(), &sequences)?;

    let dgates = run.swapped(&reversed_if(!reverse, &dshares[0])?, 3)?;
    let drecurrent = carried.remove(states);
    Ok([vec![dgates, drecurrent], carried].concat())
}
