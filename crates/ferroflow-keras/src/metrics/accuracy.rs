//! How often predictions are right.

use super::{Mean, Metric, mean_metrics};
use crate::losses::weighting::{same_rank, sparse_labels};
use crate::prelude::*;

mean_metrics! {
    /// How often predictions equal their targets.
    Accuracy {} |_, y_true, y_pred| same_rank(y_true, y_pred).and_then(|(t, p)| t.equal(p));

    /// How often a prediction is on its target's side of a threshold.
    BinaryAccuracy {
        /// Predictions above it count as 1; 0.5 by default.
        threshold: f64 = 0.5,
    } |metric, y_true, y_pred| binary_matches(y_true, y_pred, metric.threshold);

    /// How often the most likely class is that of a one-hot target.
    CategoricalAccuracy {} |_, y_true, y_pred| sparse_matches(&tf::argmax(y_true, -1)?, y_pred);

    /// How often the most likely class is the one that the target numbers.
    SparseCategoricalAccuracy {} |_, y_true, y_pred| sparse_matches(y_true, y_pred);

    /// How often the class of a one-hot target is among the `k` most likely.
    TopKCategoricalAccuracy {
        /// 5 by default.
        k: usize = 5,
    } |metric, y_true, y_pred| top_k_matches(&tf::argmax(y_true, -1)?, y_pred, metric.k);

    /// How often the class that the target numbers is among the `k` most likely.
    SparseTopKCategoricalAccuracy {
        /// 5 by default.
        k: usize = 5,
        /// Whether the predictions are class numbers with the most likely first, rather than scores.
        from_sorted_ids: bool = false,
    } |metric, y_true, y_pred| {
        if !metric.from_sorted_ids {
            return top_k_matches(y_true, y_pred, metric.k);
        }
        let labels = tf::expand_dims(sparse_labels(y_true, y_pred), -1)?;
        tf::reduce_any(y_pred.slice(s![..., ..metric.k])?.equal(labels), -1)
    };
}

fn binary_matches(y_true: &Tensor, y_pred: &Tensor, threshold: f64) -> Result<Tensor> {
    let (t, p) = same_rank(y_true, y_pred)?;
    t.equal(tf::cast(p.greater(threshold), t.dtype()))
}

fn sparse_matches(y_true: &Tensor, y_pred: &Tensor) -> Result<Tensor> {
    tf::equal(tf::cast(sparse_labels(y_true, y_pred), DType::Int64), tf::argmax(y_pred, -1))
}

fn top_k_matches(y_true: &Tensor, y_pred: &Tensor, k: usize) -> Result<Tensor> {
    let labels = tf::cast(sparse_labels(y_true, y_pred), DType::Int64)?;
    let rows = tf::reshape(tf::cast(y_pred, DType::Float32), (-1, tf::shape(y_pred, ())?.slice(s![-1])));
    tf::reshape(math::in_top_k(tf::reshape(&labels, -1), rows, k), tf::shape(&labels, ()))
}

/// What `"accuracy"` means in `compile`: binary, sparse or categorical, going by the shapes.
#[derive(Default, Module)]
pub(crate) struct FittingAccuracy {
    mean: Mean,
}

impl Metric for FittingAccuracy {
    fn update_state(&self, y_true: &Tensor, y_pred: &Tensor, sample_weight: Option<&Tensor>) -> Result<()> {
        self.mean.update_with(y_true, y_pred, sample_weight, |y_true, y_pred| {
            if y_pred.shape().get(-1) == Some(1) || y_pred.rank() == Some(1) {
                binary_matches(y_true, y_pred, 0.5)
            } else if y_true.rank() < y_pred.rank() || y_true.shape().get(-1) == Some(1) {
                sparse_matches(y_true, y_pred)
            } else {
                sparse_matches(&tf::argmax(y_true, -1)?, y_pred)
            }
        })
    }

    fn result(&self) -> Result<Tensor> {
        self.mean.result()
    }
}
