//! An LSTM or a GRU over a whole sequence whose steps come first.
//!
//! ```text
//! FusedLSTM(gates, recurrent, mask, dropout, h0, c0)             -> (outputs, h, c, reserve)
//! FusedGRU (gates, recurrent, mask, dropout, h0, recurrent_bias) -> (outputs, h, reserve)
//! ```
//!
//! Each is a [`Recurrence`], with the attributes `reverse` and `zeroes_masked`, and for the GRU `reset_after`.
//!
//! | Tensor | Shape | Meaning |
//! |---|---|---|
//! | `gates` | `[steps, batch, gates * units]` | the inputs' share of the gates, with its bias |
//! | `recurrent` | `[units, gates * units]` | the recurrent kernel |
//! | `mask` | `[steps, batch]` or `[0]` | false where a sample keeps its states |
//! | `dropout` | `[batch, units]` or `[0]` | what `h` is multiplied by on its way into the recurrent product |
//! | `h0`, `c0`; `h`, `c` | `[batch, units]` | the states before the first step that runs, and after the last |
//! | `recurrent_bias` | `[3 * units]` or `[0]` | what is added to the recurrent product |
//! | `outputs` | `[steps, batch, units]` | `h` after each step |
//! | `reserve` | `[reserved, steps, batch, units]` | what the gradient's kernel needs: see [`Cell::reserved`] |
//!
//! The reserve is empty unless the attribute `is_training` is set. Without it the gradient runs the sequence again.

use ferroflow_ir::recurrence::{Cell, Recurrence};

use super::{given, run_expansion, through_expansion};
use crate::control::sweep;
use crate::dispatch::Op;
use crate::ops::prelude::*;

const ATTRS: &str = "T in floats; reverse: bool = false; zeroes_masked: bool = false; is_training: bool = false";
const RESET_AFTER: &str = "reset_after: bool = true";

const GATES: usize = 0;
const RECURRENT: usize = 1;
const MASK: usize = 2;
const DROPOUT: usize = 3;
const FIRST_STATE: usize = 4;
const RECURRENT_BIAS: usize = 5;

pub(super) fn ops() -> Vec<OpDef> {
    let forward = |name, signature| {
        OpDef::new(name, signature)
            .attrs(ATTRS)
            .shape(output_shapes)
            .kernel(run_expansion)
            .gradients(through_expansion)
            .expands_to(expanded)
    };
    vec![
        forward(
            "FusedLSTM",
            "(gates: T, recurrent: T, mask: bool, dropout: T, h0: T, c0: T) -> (outputs: T, h: T, c: T, reserve: T)",
        ),
        forward(
            "FusedGRU",
            "(gates: T, recurrent: T, mask: bool, dropout: T, h0: T, recurrent_bias: T) -> (outputs: T, h: T, reserve: T)",
        )
        .attrs(RESET_AFTER),
    ]
}

fn settings(op: &Op) -> Recurrence {
    let is_gru = op.attr("reset_after").is_some();
    Recurrence {
        cell: if is_gru { Cell::Gru { reset_after: op.flag("reset_after") } } else { Cell::Lstm },
        reverse: op.flag("reverse"),
        zeroes_masked: op.flag("zeroes_masked"),
    }
}

/// The steps, samples and units that the first six inputs agree on.
fn sizes(args: &Args) -> Result<[usize; 3]> {
    let cell = settings(args).cell;
    let [steps, batch, width] = args.ranked(GATES)?;
    let [units, columns] = args.ranked(RECURRENT)?;
    let state = args.same_shape(FIRST_STATE..FIRST_STATE + cell.states())?.merge_with(&[batch, units].into())?;
    let (batch, units) = (state.raw()[0], state.raw()[1]);
    let wanted_width = dim::mul(units, cell.gates());
    ensure!(
        dim::agree(width, wanted_width) && dim::agree(columns, wanted_width),
        "there must be {} gates to each of {units} units",
        cell.gates()
    );
    check_optional(args, MASK, &[steps, batch])?;
    check_optional(args, DROPOUT, &[batch, units])?;
    if cell != Cell::Lstm {
        check_optional(args, RECURRENT_BIAS, &[wanted_width])?;
    }
    Ok([steps, batch, units])
}

fn check_optional(args: &Args, index: usize, wanted: &[usize]) -> Result<()> {
    let shape = args.input(index).shape();
    ensure!(
        shape == [0] || shape.is_compatible_with(&wanted.into()),
        "{} must have shape {} or be empty, not have shape {shape}",
        args.input_name(index),
        Show(wanted)
    );
    Ok(())
}

fn output_shapes(args: &Args) -> Inferred<Shapes> {
    let (cell, [steps, batch, units]) = (settings(args).cell, sizes(args)?);
    let reserved = if args.flag("is_training") { cell.reserved() } else { 0 };
    let mut shapes = Shapes::from_elem([batch, units].into(), cell.states());
    shapes.insert(0, [steps, batch, units].into());
    shapes.push([reserved, steps, batch, units].into());
    Ok(shapes)
}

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
fn gru_step(shares: &Tensor, before: &Tensor, dropped: &Tensor, inputs: &[Tensor], reset_after: bool) -> Result<Step> {
    let kernels = tf::split(&inputs[RECURRENT], 3, 1)?;
    let biases = given(&inputs[RECURRENT_BIAS]).map(|bias| tf::split(bias, 3, 0)).transpose()?;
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

fn expanded(op: &Op, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let Recurrence { cell, reverse, zeroes_masked } = settings(op);
    let is_training = op.flag("is_training");
    let advance = |before: &[Tensor], rows: &[Tensor]| {
        let (shares, mask) = (&rows[0], rows.get(1));
        let dropped = given(&inputs[DROPOUT]).into_iter().try_fold(before[0].clone(), tf::multiply)?;
        let step = match cell {
            Cell::Lstm => lstm_step(shares, &dropped, &before[1], &inputs[RECURRENT])?,
            Cell::Gru { reset_after } => gru_step(shares, &before[0], &dropped, inputs, reset_after)?,
        };
        let states = step.states.iter().zip(before).map(|(new, old)| masked(mask, new, old));
        let states = states.collect::<Result<Vec<_>>>()?;
        let mut results = vec![if zeroes_masked { masked(mask, &states[0], 0)? } else { states[0].clone() }];
        if is_training {
            let reserved = step.reserved.iter().map(|value| masked(mask, value, 0));
            results.push(tf::stack([Ok(before[0].clone())].into_iter().chain(reserved), 0)?);
        }
        Ok((states, results))
    };

    let in_order = |sequence: &Tensor| if reverse { tf::reverse(sequence, [0]) } else { Ok(sequence.clone()) };
    let sequences = [&inputs[GATES]].into_iter().chain(given(&inputs[MASK])).map(in_order);
    let first_states = inputs[FIRST_STATE..][..cell.states()].to_vec();
    let (states, results) = sweep(&advance, first_states, &sequences.collect::<Result<Vec<_>>>()?)?;
    let outputs = in_order(&results[0])?;
    let reserve = match results.get(1) {
        Some(by_step) => tf::transpose(in_order(by_step)?, [1, 0, 2, 3])?,
        None => tf::expand_dims(&outputs, 0)?.slice(s![..0])?,
    };
    Ok([vec![outputs], states, vec![tf::stop_gradient(reserve)?]].concat())
}
