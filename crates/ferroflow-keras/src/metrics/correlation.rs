//! How closely predictions rise and fall with their targets.

use super::mean_metrics;
use crate::backend::epsilon;
use crate::layers::Axes;
use crate::losses::weighting::same_rank;
use crate::prelude::*;

mean_metrics! {
    /// The mean of each sample's linear correlation between targets and predictions.
    PearsonCorrelation {
        /// The axis along which the values lie; the last by default.
        axis: Axes as some_into = Some((-1).into()),
    } |metric, y_true, y_pred| {
        let moments = Moments::of(y_true, y_pred, metric.axis.as_ref())?;
        tf::divide(moments.covariance, tf::sqrt(moments.true_variance)? * tf::sqrt(moments.predicted_variance))
    };

    /// [`PearsonCorrelation`] that also counts a shift or a scaling against the predictions.
    ConcordanceCorrelation {
        /// The axis along which the values lie; the last by default.
        axis: Axes as some_into = Some((-1).into()),
    } |metric, y_true, y_pred| {
        let moments = Moments::of(y_true, y_pred, metric.axis.as_ref())?;
        let spread = moments.true_variance + moments.predicted_variance + tf::square(moments.shift);
        tf::divide(moments.covariance * 2, spread + epsilon())
    };
}

struct Moments {
    /// The difference of the means.
    shift: Tensor,
    true_variance: Tensor,
    predicted_variance: Tensor,
    covariance: Tensor,
}

impl Moments {
    fn of(y_true: &Tensor, y_pred: &Tensor, axes: Option<&Axes>) -> Result<Self> {
        let (truth, predicted) = same_rank(y_true, y_pred)?;
        let axes = Axes::or_all(axes, predicted.shape())?;
        let mean = |x: tf::Expr| tf::reduce_mean(x, axes.dropped());
        let centered = |x: &Tensor| tf::subtract(x, tf::reduce_mean(x, axes.dropped().keepdims(true)));
        let (true_offsets, predicted_offsets) = (centered(&truth)?, centered(&predicted)?);
        Ok(Self {
            shift: mean(truth - predicted)?,
            true_variance: mean(&true_offsets * &true_offsets)?,
            predicted_variance: mean(&predicted_offsets * &predicted_offsets)?,
            covariance: mean(true_offsets * predicted_offsets)?,
        })
    }
}
