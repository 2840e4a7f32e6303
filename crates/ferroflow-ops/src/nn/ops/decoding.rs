//! Decoding the output of a network trained with connectionist temporal classification.

use super::{beam_search, ctc_dims, log_softmax, sequences};
use crate::prelude::*;
use crate::sparse::ops::{from_rows, part_shapes};

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new(
            "CTCGreedyDecoder",
            "(inputs: T, sequence_length: int32)
                -> (decoded_indices: int64, decoded_values: int64, decoded_shape: int64, log_probability: T)",
        )
        .attrs("T in float32 | float64 = float32; merge_repeated: bool = false; blank_index: int = -1")
        .shape(|args| {
            let [_, batch, _] = ctc_dims(args)?;
            Ok(vec![[dim::UNKNOWN, 2].into(), TensorShape::of_rank(1), [2].into(), [batch, 1].into()])
        })
        .composed(decode)
        .not_differentiable(),
        OpDef::new(
            "CTCBeamSearchDecoder",
            "(inputs: T, sequence_length: int32) -> (decoded_indices: top_paths * int64,
                decoded_values: top_paths * int64, decoded_shape: top_paths * int64, log_probability: T)",
        )
        .attrs("T in float32 | float64 = float32; beam_width: int; merge_repeated: bool = true")
        .shape(|args| {
            let [_, batch, _] = ctc_dims(args)?;
            ensure!(
                (1..=args.int("beam_width")).contains(&args.int("top_paths")),
                "top_paths must be from 1 to beam_width"
            );
            let paths = args.int("top_paths") as usize;
            let mut shapes =
                part_shapes([dim::UNKNOWN, 2]).into_iter().flat_map(|part| vec![part; paths]).collect::<Vec<_>>();
            shapes.push([batch, paths].into());
            Ok(shapes)
        })
        .composed(search)
        .not_differentiable(),
    ]
}

fn search(call: &mut Call) -> Result<Vec<Tensor>> {
    let [width, count] = ["beam_width", "top_paths"].map(|name| call.int(name) as usize);
    let log_softmax = log_softmax(call.input(0))?;
    let mut paths = vec![Vec::new(); count];
    let mut scores = Vec::new();
    for steps in sequences(call, &log_softmax)? {
        for (same_rank, (mut labels, score)) in paths.iter_mut().zip(beam_search::search(&steps, width, count)?) {
            if call.flag("merge_repeated") {
                labels.dedup();
            }
            same_rank.push(labels);
            scores.push(score);
        }
    }
    let sparse =
        |rows: &Vec<Vec<i64>>| from_rows(&Vec::from_iter(rows.iter().map(Vec::len)), rows.concat().into_tensor()?);
    let decoded = paths.iter().map(sparse).collect::<Result<Vec<_>>>()?;
    let mut outputs: Vec<_> = (0..3).flat_map(|part| decoded.iter().map(move |parts| parts[part].clone())).collect();
    outputs.push(tf::cast(Tensor::from_vec(scores, call.output_dims(3 * count)), call.input(0).dtype())?);
    Ok(outputs)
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
