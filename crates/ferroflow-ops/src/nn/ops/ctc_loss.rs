//! The loss of connectionist temporal classification, by the forward-backward algorithm. The last class is the blank.

use ferroflow_core::internal::ops::rows;

use super::{NEVER, ctc_dims, log_add, log_softmax, sequences};
use crate::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new(
            "CTCLoss",
            "(inputs: T, labels_indices: int64, labels_values: int32, sequence_length: int32) -> (loss: T, gradient: T)",
        )
        .attrs("T in float32 | float64 = float32; preprocess_collapse_repeated: bool = false")
        .attrs("ctc_merge_repeated: bool = true; ignore_longer_outputs_than_inputs: bool = false")
        .shape(|args| {
            let dims = ctc_dims(args)?;
            let [count] = args.ranked(2)?;
            args.input(1).shape().merge_with(&[count, 2].into())?;
            Ok(vec![[dims[1]].into(), dims.into()])
        })
        .composed(losses)
        .gradients(|forward, grads| {
            ensure!(grads[1].is_none(), "CTCLoss has no second derivative");
            Ok(vec![(forward.output(1) * tf::expand_dims(&grads[0], -1)).eval()?.into()])
        }),
    ]
}

/// The labels of each sequence. As in TensorFlow, a label that is no class ends them.
fn labels(call: &Call, batch: usize, blank: usize) -> Result<Vec<Vec<usize>>> {
    let indices = call.input(1).data::<i64>().as_chunks::<2>().0;
    ensure!(indices.is_sorted_by(|a, b| a < b), "the labels' indices are out of order or repeated");
    let mut labels = vec![Vec::new(); batch];
    for (&[row, _], &label) in indices.iter().zip(call.input(2).data::<i32>()) {
        let (Some(own), Ok(label)) = (labels.get_mut(row as usize), usize::try_from(label)) else {
            bail!("label {label} of sequence {row} is out of range")
        };
        own.push(label);
    }
    for own in &mut labels {
        if call.flag("preprocess_collapse_repeated") {
            own.dedup();
        }
        let count = own.iter().take_while(|&&label| label < blank).count();
        ensure!(own.drain(count..).all(|label| label >= blank), "a label follows a blank, which is class {blank}");
    }
    Ok(labels)
}

fn losses(call: &mut Call) -> Result<[Tensor; 2]> {
    let [_, batch, classes] = ctc_dims(&call.args())?;
    let log_softmax = log_softmax(call.input(0))?;
    let merges = call.flag("ctc_merge_repeated");
    let mut losses = vec![0.0; batch];
    let mut gradient = Tensor::zeros(DType::Float64, call.input(0).dims())?;
    let labels = labels(call, batch, classes - 1)?;
    for (sequence, (mut steps, labels)) in sequences(call, &log_softmax)?.into_iter().zip(labels).enumerate() {
        if steps.is_empty() || labels.len() > steps.len() {
            let is_allowed = steps.is_empty() || call.flag("ignore_longer_outputs_than_inputs");
            ensure!(is_allowed, "sequence {sequence} has {} labels for {} steps", labels.len(), steps.len());
            continue;
        }
        let mut states: Vec<_> = labels.iter().flat_map(|&label| [classes - 1, label]).chain([classes - 1]).collect();
        // The paths that leave a state are those that reach it in the mirrored problem.
        steps.reverse();
        states.reverse();
        let mut leaving = reaching(&steps, &states, merges)?;
        leaving.reverse();
        steps.reverse();
        states.reverse();
        let arriving = reaching(&steps, &states, merges)?;
        let total = (0..states.len().min(2)).map(|state| leaving[state] + steps[0][states[state]]).fold(NEVER, log_add);
        losses[sequence] = -total;
        for (step, logs) in steps.iter().enumerate() {
            let row = &mut gradient.data_mut::<f64>()[(step * batch + sequence) * classes..][..classes];
            row.iter_mut().zip(*logs).for_each(|(slope, log)| *slope = log.exp());
            for (at, &class) in (step * states.len()..).zip(&states).filter(|_| total > NEVER) {
                row[class] -= (arriving[at] + logs[class] + leaving[at] - total).exp();
            }
        }
    }
    let dtype = call.specs[0].dtype;
    Ok([tf::cast(losses.into_tensor(), dtype)?, tf::cast(gradient, dtype)?])
}

/// For each step and state, the log probability of the earlier steps' paths that lead there. Even states are blanks.
fn reaching(steps: &[&[f64]], states: &[usize], merges: bool) -> Result<Vec<f64>> {
    let mut table = rows::with_capacity(dim::mul(steps.len(), states.len()))?;
    table.extend((0..states.len()).map(|state| if state < 2 { 0.0 } else { NEVER }));
    for (step, logs) in steps[..steps.len() - 1].iter().enumerate() {
        for state in 0..states.len() {
            let is_blank = state % 2 == 0;
            let skips_blank = !is_blank && state > 1 && !(merges && states[state] == states[state - 2]);
            let moves = [merges || is_blank, state > 0, skips_blank];
            let sources = (0..3).filter(|&back| moves[back]).map(|back| state - back);
            let sum = sources.map(|from| table[step * states.len() + from] + logs[states[from]]).fold(NEVER, log_add);
            table.push(sum);
        }
    }
    Ok(table)
}
