//! `tf.nn`: the functions that neural networks are made of.
//!
//! Convolutions and poolings take their `strides`, `dilations` and `ksize` as one number, as one for each spatial axis,
//! or as one for each axis. Their `padding` is `"SAME"` or `"VALID"`; over one or two spatial axes, a convolution or max
//! pooling also takes a `[before, after]` pair for each axis.

pub(crate) mod ops;

#[doc(inline)]
pub use ferroflow_core::nn::*;
use ferroflow_core::raw_ops::op;
use ferroflow_core::{IntoTensor, Result, Tensor, options};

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
