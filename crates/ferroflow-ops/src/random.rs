//! `tf.random`: random tensors, and the samplers of classes for losses such as [`nce_loss`](crate::nn::nce_loss).

#[doc(inline)]
pub use ferroflow_core::random::*;
use ferroflow_core::raw_ops::{OpBuilder, op};
use ferroflow_core::{self as tf, DType, IntoTensor, Result, Tensor};

/// Draws `num_sampled` classes evenly from `0..range_max`, and all different if `unique` is set.
///
/// It returns them, and how often each of `true_classes` and each of them is expected in such a sample.
/// `true_classes` is `[batch, num_true]`.
#[track_caller]
pub fn uniform_candidate_sampler(
    true_classes: impl IntoTensor,
    num_true: usize,
    num_sampled: usize,
    unique: bool,
    range_max: usize,
) -> Result<[Tensor; 3]> {
    sample(op("UniformCandidateSampler"), true_classes, [num_true, num_sampled, range_max], unique)
}

/// As [`uniform_candidate_sampler`] by Zipf's law, which suits classes that are sorted by falling frequency.
#[track_caller]
pub fn log_uniform_candidate_sampler(
    true_classes: impl IntoTensor,
    num_true: usize,
    num_sampled: usize,
    unique: bool,
    range_max: usize,
) -> Result<[Tensor; 3]> {
    sample(op("LogUniformCandidateSampler"), true_classes, [num_true, num_sampled, range_max], unique)
}

/// As [`uniform_candidate_sampler`], with each class as likely as its count in `unigrams` raised to `distortion`.
#[track_caller]
pub fn fixed_unigram_candidate_sampler(
    true_classes: impl IntoTensor,
    num_true: usize,
    num_sampled: usize,
    unique: bool,
    unigrams: &[f32],
    distortion: f32,
) -> Result<[Tensor; 3]> {
    let call = op("FixedUnigramCandidateSampler").attr("unigrams", unigrams.to_vec()).attr("distortion", distortion);
    sample(call, true_classes, [num_true, num_sampled, unigrams.len()], unique)
}

#[track_caller]
fn sample(
    call: OpBuilder,
    true_classes: impl IntoTensor,
    [num_true, num_sampled, range_max]: [usize; 3],
    unique: bool,
) -> Result<[Tensor; 3]> {
    let call = call.input(tf::cast(true_classes, DType::Int64)).attr("num_true", num_true).attr("unique", unique);
    call.attr("num_sampled", num_sampled).attr("range_max", range_max).unpack()
}
