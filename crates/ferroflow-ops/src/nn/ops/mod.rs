//! The ops of networks that are not dense arithmetic.

mod beam_search;
mod block_cells;
mod ctc_loss;
mod decoding;
mod fractional;
mod patches;
mod sampling;
mod windows;

use crate::prelude::*;

pub(crate) fn ops() -> Vec<OpDef> {
    [block_cells::ops, ctc_loss::ops, decoding::ops, fractional::ops, patches::ops, sampling::ops, windows::ops]
        .into_iter()
        .flat_map(|family| family())
        .collect()
}

/// The logarithm of a probability of zero.
const NEVER: f64 = f64::NEG_INFINITY;

/// The sum of two probabilities, all as logarithms.
pub(crate) fn log_add(a: f64, b: f64) -> f64 {
    if a == b { a + std::f64::consts::LN_2 } else { a.max(b) + (-(a - b).abs()).exp().ln_1p() }
}

/// Checks logits of shape `[steps, batch, classes]` in the first input against the lengths in the last.
fn ctc_dims(args: &Args) -> Result<[usize; 3]> {
    let [steps, batch, classes] = args.ranked(0)?;
    let [lengths] = args.ranked(args.inputs.len() - 1)?;
    ensure!(steps > 0 && classes > 0, "there must be at least one step and one class");
    ensure!(dim::agree(batch, lengths), "there are {lengths} lengths for {batch} sequences");
    Ok([steps, batch, classes])
}

/// For each sequence, the logarithms of the classes' probabilities at each of its steps.
fn sequences<'a>(call: &Call, log_softmax: &'a Tensor) -> Result<Vec<Vec<&'a [f64]>>> {
    let [steps, batch, classes] = ctc_dims(&call.args())?;
    let sequence = |(index, length): (usize, i64)| {
        ensure!((0..=steps as i64).contains(&length), "the length {length} is out of range for {steps} steps");
        Ok(log_softmax.data().chunks(classes).skip(index).step_by(batch).take(length as usize).collect())
    };
    call.input(call.inputs.len() - 1).ints().into_iter().enumerate().map(sequence).collect()
}

fn log_softmax(logits: &Tensor) -> Result<Tensor> {
    tf::nn::log_softmax(tf::cast(logits, DType::Float64), ())
}
