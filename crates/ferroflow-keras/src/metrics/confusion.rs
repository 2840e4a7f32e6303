//! Metrics made of the counts of right and wrong positives and negatives.

use super::{Metric, State};
use crate::backend::{floatx, mask_of};
use crate::engine::dtypes::as_wide_float;
use crate::engine::naming::snake_case;
use crate::layers::Numbers;
use crate::layers::geometry::{aligned_mask, size_of};
use crate::losses::weighting::{masked, same_rank};
use crate::prelude::*;

/// A float64 weight for each element of `like`, from the samples' weights and the predictions' mask.
pub(super) fn element_weights(weights: Option<&Tensor>, y_pred: &Tensor, like: &Tensor) -> Result<Tensor> {
    let weights = masked(weights, mask_of(y_pred), DType::Float64)?;
    let weights = weights.map_or_else(|| tf::ones([1], DType::Float64), |given| aligned_mask(&given, like));
    tf::broadcast_to(weights, tf::shape(like, ()))
}

/// Which predictions count as positive.
#[derive(Default)]
pub(super) struct Rule {
    pub thresholds: Vec<f64>,
    pub top_k: Option<usize>,
    pub class_id: Option<usize>,
    /// Whether each label, along the last axis, has counts of its own.
    pub by_label: bool,
}

/// The weight of each outcome, for each threshold and label.
pub(super) struct Counts {
    pub true_positives: Tensor,
    pub false_positives: Tensor,
    pub true_negatives: Tensor,
    pub false_negatives: Tensor,
}

impl Counts {
    pub(super) fn precision(&self) -> Result<Tensor> {
        math::divide_no_nan(&self.true_positives, &self.true_positives + &self.false_positives)
    }

    pub(super) fn recall(&self) -> Result<Tensor> {
        math::divide_no_nan(&self.true_positives, &self.true_positives + &self.false_negatives)
    }

    pub(super) fn specificity(&self) -> Result<Tensor> {
        math::divide_no_nan(&self.true_negatives, &self.true_negatives + &self.false_positives)
    }
}

impl Rule {
    fn given(thresholds: &Option<Numbers>, top_k: Option<usize>, class_id: Option<usize>) -> Result<Self> {
        let thresholds = match thresholds {
            Some(given) => given.tensor(DType::Float64)?.to_vec()?,
            None => {
                return Ok(Self { thresholds: vec![top_k.map_or(0.5, |_| -1e10)], top_k, class_id, by_label: false });
            }
        };
        check_thresholds(&thresholds)?;
        Ok(Self { thresholds, top_k, class_id, by_label: false })
    }

    pub(super) fn counts(&self, state: &State) -> Result<Counts> {
        let read = |index: usize| match state.made::<4>() {
            Some(counts) => counts[index].read_value(),
            None => tf::zeros([self.thresholds.len(), 1], DType::Float64),
        };
        Ok(Counts {
            true_positives: read(0)?,
            false_positives: read(1)?,
            true_negatives: read(2)?,
            false_negatives: read(3)?,
        })
    }

    pub(super) fn update(
        &self,
        state: &State,
        y_true: &Tensor,
        y_pred: &Tensor,
        weights: Option<&Tensor>,
    ) -> Result<()> {
        let (truth, mut scores) = same_rank(&tf::cast(y_true, DType::Bool)?, &as_wide_float(y_pred)?)?;
        check_same_shape(&truth, &scores)?;
        let weights = element_weights(weights, y_pred, &scores)?;
        if let Some(k) = self.top_k {
            let is_top = tf::reduce_sum(tf::one_hot(math::top_k(&scores, k)?.1, size_of(&scores, -1), ()), -2)?;
            scores = tf::where_(is_top.greater(0), scores, -1e10)?;
        }
        let labels = if self.by_label { scores.shape().dim(-1)? } else { 1 };
        let rows = |x: &Tensor| {
            tf::reshape(self.class_id.map_or(Ok(x.clone()), |id| x.slice(s![..., id])), [-1, 1, labels as i64])
        };
        let (truth, weights) = (rows(&truth)?, rows(&weights)?);
        let thresholds = Tensor::from_vec(self.thresholds.clone(), [self.thresholds.len(), 1])?;
        let is_positive = rows(&scores)?.greater(tf::cast(thresholds, scores.dtype()))?;
        let (of_true, of_false) = (tf::where_(&truth, &weights, 0)?, tf::where_(&truth, 0, &weights)?);
        let outcomes = [
            tf::where_(&is_positive, &of_true, 0),
            tf::where_(&is_positive, &of_false, 0),
            tf::where_(&is_positive, 0, &of_false),
            tf::where_(&is_positive, 0, &of_true),
        ];
        let counts = state.get::<4>(&[self.thresholds.len(), labels])?;
        counts.iter().zip(outcomes).try_for_each(|(count, outcome)| count.assign_add(tf::reduce_sum(outcome, 0)))
    }
}

pub(super) fn check_thresholds(thresholds: &[f64]) -> Result<()> {
    ensure!(thresholds.iter().all(|each| (0.0..=1.0).contains(each)), "thresholds must be from 0 to 1: {thresholds:?}");
    Ok(())
}

pub(super) fn check_same_shape(y_true: &Tensor, y_pred: &Tensor) -> Result<()> {
    let (of_true, of_pred) = (y_true.shape(), y_pred.shape());
    ensure!(
        of_true.is_compatible_with(of_pred),
        "targets of shape {of_true} do not fit predictions of shape {of_pred}"
    );
    Ok(())
}

macro_rules! thresholded {
    ($($(#[$doc:meta])* $name:ident { $($options:tt)* } |$metric:ident| $choice:expr, $figure:expr;)*) => {$(
        configurable! {
            $(#[$doc])*
            $name {
                new()
                options {
                    /// Its key in the logs.
                    name: String as into = snake_case(stringify!($name)),
                    /// A prediction above this is positive: by default 0.5. Several give a figure each.
                    thresholds: Numbers as some_into = None,
                    $($options)*
                }
                state { counts: State, }
            }
        }

        impl $name {
            fn rule(&self) -> Result<Rule> {
                let $metric = self;
                let (top_k, class_id) = $choice;
                Rule::given(&$metric.thresholds, top_k, class_id)
            }
        }

        impl Metric for $name {
            configured!();

            fn update_state(&self, y_true: &Tensor, y_pred: &Tensor, sample_weight: Option<&Tensor>) -> Result<()> {
                self.rule()?.update(&self.counts, y_true, y_pred, sample_weight)
            }

            fn result(&self) -> Result<Tensor> {
                tf::cast(tf::squeeze(self.rule()?.counts(&self.counts).and_then($figure), ()), floatx())
            }
        }
    )*};
}

thresholded! {
    /// The share of the predicted positives that are positive.
    Precision {
        /// Only the so many highest predictions of a sample can be positive.
        top_k: usize as some = None,
        /// Counts this class alone.
        class_id: usize as some = None,
    } |metric| (metric.top_k, metric.class_id), |counts| counts.precision();
    /// The share of the positives that are predicted.
    Recall {
        /// Only the so many highest predictions of a sample can be positive.
        top_k: usize as some = None,
        /// Counts this class alone.
        class_id: usize as some = None,
    } |metric| (metric.top_k, metric.class_id), |counts| counts.recall();
    /// The count of positives that are predicted.
    TruePositives {} |metric| (None, None), |counts| Ok(counts.true_positives);
    /// The count of negatives that are taken for positives.
    FalsePositives {} |metric| (None, None), |counts| Ok(counts.false_positives);
    /// The count of negatives that are predicted.
    TrueNegatives {} |metric| (None, None), |counts| Ok(counts.true_negatives);
    /// The count of positives that are missed.
    FalseNegatives {} |metric| (None, None), |counts| Ok(counts.false_negatives);
}
