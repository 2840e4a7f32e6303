//! Connectionist temporal classification: its loss, and decoding what it trained.

use ferroflow_core::internal::ops::resolve_axis;
use ferroflow_core::raw_ops::op;
use ferroflow_core::{self as tf, DType, IntoTensor, IntoTensors, Result, Tensor, math, options, s};

use crate::SparseTensor;

options! {
    /// The keyword arguments of [`ctc_greedy_decoder`].
    CtcDecode {
        /// Whether a class that is best at neighbouring steps counts once, which is the default.
        merge_repeated: bool = true,
        /// The class that stands for no label; the last by default.
        blank_index: i64 = -1,
    }
}

/// The labels along the best path through logits of shape `[steps, batch, classes]`, and the negative sum of each
/// path's logits.
#[track_caller]
pub fn ctc_greedy_decoder(
    inputs: impl IntoTensor,
    sequence_length: impl IntoTensor,
    options: impl Into<CtcDecode>,
) -> Result<(SparseTensor, Tensor)> {
    let CtcDecode { merge_repeated, blank_index } = options.into();
    let call = op("CTCGreedyDecoder").input(inputs).input(sequence_length).attr("merge_repeated", merge_repeated);
    let [indices, labels, shape, scores] = call.attr("blank_index", blank_index).unpack()?;
    Ok((SparseTensor::new(indices, labels, shape)?, scores))
}

options! {
    /// The keyword arguments of [`ctc_beam_search_decoder`].
    BeamSearch {
        /// How many prefixes are kept at each step; 100 by default.
        beam_width: usize = 100,
        /// How many of the best are returned; one by default.
        top_paths: usize = 1,
    }
}

/// The likeliest labellings of logits of shape `[steps, batch, classes]`, the best first, and their log probabilities
/// as `[batch, top_paths]`. The last class is the blank.
#[track_caller]
pub fn ctc_beam_search_decoder(
    inputs: impl IntoTensor,
    sequence_length: impl IntoTensor,
    options: impl Into<BeamSearch>,
) -> Result<(Vec<SparseTensor>, Tensor)> {
    let BeamSearch { beam_width, top_paths } = options.into();
    let call = op("CTCBeamSearchDecoder").input(inputs).input(sequence_length).attr("merge_repeated", false);
    let outputs = call.attr("beam_width", beam_width).attr("top_paths", top_paths).run()?;
    let path = |at: usize| SparseTensor::new(&outputs[at], &outputs[top_paths + at], &outputs[2 * top_paths + at]);
    Ok(((0..top_paths).map(path).collect::<Result<_>>()?, outputs[3 * top_paths].clone()))
}

options! {
    /// The keyword arguments of [`ctc_loss`].
    CtcLoss {
        /// Whether the logits are `[steps, batch, classes]`, which is the default, and not `[batch, steps, classes]`.
        logits_time_major: bool = true,
        /// The class that stands for no label; 0 by default. A negative one counts from the end.
        blank_index: i64 = 0,
    }
}

/// The negative log probability of each sequence's labels, over all their alignments with the steps.
///
/// `labels` is a padded matrix or a [`SparseTensor`]. Of each row, the first `label_length` count.
#[track_caller]
pub fn ctc_loss(
    labels: impl IntoTensors,
    logits: impl IntoTensor,
    label_length: impl IntoTensor,
    logit_length: impl IntoTensor,
    options: impl Into<CtcLoss>,
) -> Result<Tensor> {
    let CtcLoss { logits_time_major, blank_index } = options.into();
    let logits = if logits_time_major { logits.into_tensor() } else { tf::transpose(logits, [1, 0, 2]) }?;
    let labels = labels.into_tensors()?;
    let labels = if labels.len() == 1 { labels.unpack()? } else { crate::sparse::to_dense(&labels.unpack()?, ())? };
    let positions = tf::range(tf::shape(&labels, ())?.slice(s![1])?)?;
    let indices = tf::where_true(positions.less(tf::expand_dims(tf::cast(label_length, DType::Int32), 1)))?;
    let values = tf::cast(tf::gather_nd(&labels, &indices), DType::Int32)?;

    // The op takes the last class for the blank, so that moves to the end.
    let classes = logits.shape().dim(-1)?;
    let blank = resolve_axis(blank_index, classes)?;
    let order: Vec<_> = (0..classes).filter(|&class| class != blank).chain([blank]).collect();
    let values = &values - tf::cast(math::greater(&values, blank), DType::Int32);
    let call = op("CTCLoss").input(tf::gather(logits, order, 2)).input(indices).input(values);
    call.input(tf::cast(logit_length, DType::Int32)).unpack().map(|[loss, _]| loss)
}
