//! Losses over very many classes, which look only at the true ones and at a sample of the others.

use ferroflow_core::linalg::MatMul;
use ferroflow_core::{self as tf, DType, IntoTensor, Result, Tensor, math, nn, options, s};

use crate::random;

options! {
    /// The keyword arguments of [`nce_loss`] and [`sampled_softmax_loss`].
    Sampled {
        /// The number of true classes of each example; one by default.
        num_true: usize = 1,
        /// The three outputs of a candidate sampler. By default distinct classes are drawn, with the low ones likelier.
        sampled_values: [Tensor; 3] as some = None,
        /// Whether a sampled class that is a true one is left out. By default it is in the softmax alone.
        remove_accidental_hits: bool as some = None,
    }
}

/// The loss of noise-contrastive estimation for each example.
///
/// `weights` is `[num_classes, features]`, `labels` is `[batch, num_true]`, and `inputs` is `[batch, features]`.
#[track_caller]
pub fn nce_loss(
    weights: impl IntoTensor,
    biases: impl IntoTensor,
    labels: impl IntoTensor,
    inputs: impl IntoTensor,
    num_sampled: usize,
    num_classes: usize,
    options: impl Into<Sampled>,
) -> Result<Tensor> {
    let operands = [weights.into_tensor()?, biases.into_tensor()?, labels.into_tensor()?, inputs.into_tensor()?];
    let [targets, logits] = sampled_logits(&operands, [num_sampled, num_classes], options.into(), false)?;
    math::reduce_sum(nn::sigmoid_cross_entropy_with_logits(targets, logits), 1)
}

/// An estimate of the softmax cross-entropy for each example. The arguments are those of [`nce_loss`].
#[track_caller]
pub fn sampled_softmax_loss(
    weights: impl IntoTensor,
    biases: impl IntoTensor,
    labels: impl IntoTensor,
    inputs: impl IntoTensor,
    num_sampled: usize,
    num_classes: usize,
    options: impl Into<Sampled>,
) -> Result<Tensor> {
    let operands = [weights.into_tensor()?, biases.into_tensor()?, labels.into_tensor()?, inputs.into_tensor()?];
    let [targets, logits] = sampled_logits(&operands, [num_sampled, num_classes], options.into(), true)?;
    math::negative(math::reduce_sum(targets * nn::log_softmax(logits, ()), 1))
}

/// The targets and logits of the true classes and then the sampled ones, corrected for how likely each is drawn.
fn sampled_logits(
    [weights, biases, labels, inputs]: &[Tensor; 4],
    [num_sampled, num_classes]: [usize; 2],
    Sampled { num_true, sampled_values, remove_accidental_hits }: Sampled,
    removes_hits_by_default: bool,
) -> Result<[Tensor; 2]> {
    let labels = tf::cast(labels, DType::Int64)?;
    let draw = || random::log_uniform_candidate_sampler(&labels, num_true, num_sampled, true, num_classes);
    let [sampled, true_counts, sampled_counts] = sampled_values.map_or_else(draw, Ok)?;
    let offset = |classes: &Tensor, counts| {
        tf::gather(biases, classes, 0)
            .and_then(|biases| (biases - math::log(tf::cast(tf::stop_gradient(counts), inputs.dtype()))).eval())
    };
    let products = tf::gather(weights, &labels, 0)? * tf::expand_dims(inputs, 1);
    let true_logits = (math::reduce_sum(products, 2)? + offset(&labels, true_counts)).eval()?;
    let products = tf::matmul(inputs, tf::gather(weights, &sampled, 0), MatMul::new().transpose_b(true))?;
    let mut logits = (products + offset(&sampled, sampled_counts)).eval()?;
    if remove_accidental_hits.unwrap_or(removes_hits_by_default) {
        let is_hit = math::reduce_any(labels.slice(s![.., .., NewAxis])?.equal(&sampled), 1);
        logits = tf::where_(is_hit, tf::cast(f32::MIN, inputs.dtype()), logits)?;
    }
    let targets = [(tf::ones_like(&true_logits)? / num_true).eval(), tf::zeros_like(&logits)];
    Ok([tf::concat(targets, 1)?, tf::concat([true_logits, logits], 1)?])
}
