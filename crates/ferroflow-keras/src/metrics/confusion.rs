//! Metrics made of the counts of right and wrong positives.

use super::{Metric, State};
use crate::backend::floatx;
use crate::engine::naming::snake_case;
use crate::layers::Numbers;
use crate::losses::weighting::{as_float, masked, same_rank};
use crate::prelude::*;

/// Which predictions count as positive.
struct Rule<'a> {
    thresholds: &'a Option<Numbers>,
    top_k: Option<usize>,
    class_id: Option<usize>,
}

impl Rule<'_> {
    fn thresholds(&self, dtype: DType) -> Result<Tensor> {
        let default = Numbers::from(if self.top_k.is_some() { -1e10 } else { 0.5 });
        tf::reshape(self.thresholds.as_ref().unwrap_or(&default).tensor(dtype), [-1])
    }

    fn counts<'a>(&self, state: &'a State) -> Result<&'a [Variable; 3]> {
        state.get(self.thresholds(DType::Float32)?.shape().dims()?)
    }

    /// Adds to the true positives, the predicted positives and the real positives of each threshold.
    fn update(&self, state: &State, y_true: &Tensor, y_pred: &Tensor, weights: Option<&Tensor>) -> Result<()> {
        let weights = masked(weights, crate::backend::mask_of(y_pred), DType::Float64)?;
        let (truth, mut scores) = same_rank(&tf::cast(y_true, DType::Bool)?, &as_float(y_pred)?)?;
        let weights =
            weights.map_or_else(|| tf::constant(1.0), |given| crate::layers::geometry::aligned_mask(&given, &scores));
        let weights = tf::broadcast_to(weights, tf::shape(&scores, ()))?;
        if let Some(k) = self.top_k {
            let classes = tf::shape(&scores, ())?.slice(s![-1])?;
            let is_top = tf::reduce_sum(tf::one_hot(math::top_k(&scores, k)?.1, classes, ()), -2)?.greater(0);
            scores = tf::where_(is_top, scores, -1e10)?;
        }
        let column = |x: &Tensor| tf::reshape(self.class_id.map_or(Ok(x.clone()), |id| x.slice(s![..., id])), [-1, 1]);
        let (truth, weights) = (column(&truth)?, column(&weights)?);
        let is_positive = column(&scores)?.greater(self.thresholds(scores.dtype()))?;
        let is_true = tf::broadcast_to(truth, tf::shape(&is_positive, ()))?;
        let flags = [tf::logical_and(&is_true, &is_positive)?, is_positive, is_true];
        let add =
            |(count, flags): (&Variable, Tensor)| count.assign_add(tf::reduce_sum(tf::where_(flags, &weights, 0), 0));
        self.counts(state)?.iter().zip(flags).try_for_each(add)
    }
}

macro_rules! ratios {
    ($($(#[$doc:meta])* $name:ident $whole:literal;)*) => {$(
        configurable! {
            $(#[$doc])*
            $name {
                new()
                options {
                    /// The name that it is logged under.
                    name: String as into = snake_case(stringify!($name)),
                    /// A prediction above this is positive: by default 0.5. Several give a figure each.
                    thresholds: Option<Numbers> as some_into = None,
                    /// Only the so many highest predictions of a sample can be positive.
                    top_k: Option<usize> as some = None,
                    /// Counts this class alone.
                    class_id: Option<usize> as some = None,
                }
                state {
                    counts: State,
                }
            }
        }

        impl $name {
            fn rule(&self) -> Rule<'_> {
                Rule { thresholds: &self.thresholds, top_k: self.top_k, class_id: self.class_id }
            }
        }

        impl Metric for $name {
            configured!();

            fn update_state(&self, y_true: &Tensor, y_pred: &Tensor, sample_weight: Option<&Tensor>) -> Result<()> {
                self.rule().update(&self.counts, y_true, y_pred, sample_weight)
            }

            fn result(&self) -> Result<Tensor> {
                let counts = self.rule().counts(&self.counts)?;
                tf::cast(tf::squeeze(math::divide_no_nan(&counts[0], &counts[$whole]), ()), floatx())
            }
        }
    )*};
}

ratios! {
    /// The share of the predicted positives that are positive.
    Precision 1;
    /// The share of the positives that are predicted.
    Recall 2;
}
