//! Decoding the output of a network trained with connectionist temporal classification.

use crate::prelude::*;
use crate::sparse::ops::from_rows;

pub(crate) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new(
            "CTCGreedyDecoder",
            "(inputs: T, sequence_length: int32)
                -> (decoded_indices: int64, decoded_values: int64, decoded_shape: int64, log_probability: T)",
        )
        .attrs("T in float32 | float64 = float32; merge_repeated: bool = false; blank_index: int = -1")
        .shape(|args| {
            let ([steps, batch, classes], [lengths]) = (args.ranked(0)?, args.ranked(1)?);
            ensure!(steps > 0 && classes > 0, "there must be at least one step and one class");
            ensure!(dim::agree(batch, lengths), "there are {lengths} lengths for {batch} sequences");
            Ok(vec![[dim::UNKNOWN, 2].into(), TensorShape::of_rank(1), [2].into(), [batch, 1].into()])
        })
        .composed(decode)
        .not_differentiable(),
    ]
}

fn decode(call: &mut Call) -> Result<[Tensor; 4]> {
    let logits = call.input(0);
    let limits = call.input(1);
    let [steps, batch, classes] = call.args().ranked(0)?;
    let blank = resolve_axis(call.int("blank_index"), classes)
        .map_err(|_| error!(InvalidArgument, "blank_index is not one of the {classes} classes"))?;
    let best = math::argmax(logits, 2)?;
    let mut labels = Vec::new();
    let mut lengths = Vec::new();
    for (sequence, limit) in limits.ints().into_iter().enumerate() {
        ensure!((0..=steps as i64).contains(&limit), "the length {limit} is out of range for {steps} steps");
        let mut path: Vec<i64> = (0..limit as usize).map(|step| best.data()[step * batch + sequence]).collect();
        if call.flag("merge_repeated") {
            path.dedup();
        }
        path.retain(|&label| label != blank as i64);
        lengths.push(path.len());
        labels.extend(path);
    }
    let is_counted = tf::expand_dims(tf::range((0, steps.into_tensor_like(DType::Int32))), 1)?.less(limits);
    let scores = math::reduce_sum(tf::where_(is_counted, math::reduce_max(logits, 2), 0), 0)?;
    let [indices, values, shape] = from_rows(&lengths, labels.into_tensor()?)?;
    Ok([indices, values, shape, tf::expand_dims(-scores, 1)?])
}
