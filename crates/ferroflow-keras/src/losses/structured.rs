//! Losses over whole sequences, and over the pairs of samples in a batch.

use super::losses;
use crate::backend::with_mask;
use crate::layers::geometry::size_of;
use crate::prelude::*;

/// Stands for minus infinity in a sum of exponentials, whose gradient it keeps finite.
const EXCLUDED: f64 = -1e30;

losses! {
    /// Connectionist temporal classification: how unlikely a sequence of labels is over all its alignments.
    ///
    /// The targets are `[batch, labels]`, filled up with 0, which is also the blank. The predictions are logits of the shape
    /// `[batch, steps, classes]`.
    #[allow(clippy::upper_case_acronyms, reason = "the name is Keras's")]
    CTC {} |_, y_true, y_pred| {
        let (of_true, of_pred) = (y_true.shape(), y_pred.shape());
        ensure!(
            y_true.rank() == Some(2) && y_pred.rank() == Some(3),
            "CTC needs targets of shape (batch, labels) and predictions of shape (batch, steps, classes), not {of_true} and {of_pred}"
        );
        let labels = tf::cast(y_true, DType::Int32)?;
        let label_counts = tf::reduce_sum(tf::cast(labels.not_equal(0), DType::Int32), -1)?;
        let step_counts = tf::ones_like(&label_counts)? * tf::cast(size_of(y_pred, 1), DType::Int32);
        let options = ferroflow_ops::nn::CtcLoss::new().logits_time_major(false).blank_index(0);
        let logits = tf::cast(y_pred, DType::Float32)?;
        tf::cast(ferroflow_ops::nn::ctc_loss(labels, logits, label_counts, step_counts, options), y_pred.dtype())
    };

    /// Draws embeddings of one class together, and pushes those of other classes apart.
    ///
    /// The targets are class numbers, and the predictions are rows of length 1. A sample counts only if the batch has both
    /// another of its class and one of another.
    Circle {
        /// Scales the distances; 80 by default.
        gamma: f64 = 80.0,
        /// The cosine distance within a class that is good enough; 0.4 by default.
        margin: f64 = 0.4,
        /// Whether a sample is left unpaired with itself, as by default.
        remove_diagonal: bool = true,
    } |loss, y_true, y_pred| {
        ensure!(y_pred.rank() == Some(2), "Circle needs embeddings of shape (samples, size), not {}", y_pred.shape());
        let labels = tf::reshape(tf::cast(y_true, DType::Int32), [-1, 1])?;
        let is_same_class = labels.equal(tf::transpose(&labels, ()))?;
        let mut is_positive = is_same_class.clone();
        if loss.remove_diagonal {
            let positions = tf::cumsum(tf::ones_like(&labels), 0)?;
            is_positive = tf::logical_and(is_positive, positions.not_equal(tf::transpose(&positions, ())))?;
        }
        let distances = tf::maximum(1.0 - y_pred.matmul(tf::transpose(y_pred, ()))?, 0)?;
        let (gamma, margin) = (loss.gamma, loss.margin);
        let pulls = tf::maximum(&distances + margin, 0)? * (&distances - margin) * gamma;
        let pushes = tf::maximum(1.0 + margin - &distances, 0)? * (1.0 - margin - &distances) * gamma;
        let pull = math::reduce_logsumexp(tf::where_(is_positive, pulls, EXCLUDED), 1)?;
        let push = math::reduce_logsumexp(tf::where_(is_same_class, EXCLUDED, pushes), 1)?;
        let values = math::softplus(pull + push)?;
        with_mask(&values, Some(&values.greater(0)?))
    };
}
