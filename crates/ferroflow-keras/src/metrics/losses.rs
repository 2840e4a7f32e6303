//! Losses, reported as metrics.

use super::mean_metrics;
use crate::losses::weighting::same_rank;
use crate::losses::{self, Loss};
use crate::prelude::*;

macro_rules! of_losses {
    ($($name:ident = $loss:ident { $($(#[$doc:meta])* $option:ident: $type:ty $(as $how:ident)? = $default:expr,)* };)*) => {
        mean_metrics! {$(
            #[doc = concat!("The mean of [`losses::", stringify!($loss), "`].")]
            $name { $($(#[$doc])* $option: $type $(as $how)? = $default,)* } |_metric, y_true, y_pred| {
                losses::$loss { $($option: _metric.$option,)* ..losses::$loss::new() }.per_sample(y_true, y_pred)
            };
        )*}
    };
}

of_losses! {
    BinaryCrossentropy = BinaryCrossentropy {
        /// Whether the predictions are logits rather than probabilities.
        from_logits: bool = false,
        /// Moves the targets this far towards one half.
        label_smoothing: f64 = 0.0,
    };
    CategoricalCrossentropy = CategoricalCrossentropy {
        /// Whether the predictions are logits rather than probabilities.
        from_logits: bool = false,
        /// Moves the targets this far towards the uniform distribution.
        label_smoothing: f64 = 0.0,
        /// The axis of the classes; the last by default.
        axis: i64 = -1,
    };
    SparseCategoricalCrossentropy = SparseCategoricalCrossentropy {
        /// Whether the predictions are logits rather than probabilities.
        from_logits: bool = false,
        /// A class whose samples do not count.
        ignore_class: i64 as some = None,
        /// The axis of the classes; the last by default.
        axis: i64 = -1,
    };
    CategoricalHinge = CategoricalHinge {};
    Hinge = Hinge {};
    KLDivergence = KLDivergence {};
    LogCoshError = LogCosh {};
    MeanAbsoluteError = MeanAbsoluteError {};
    MeanAbsolutePercentageError = MeanAbsolutePercentageError {};
    MeanSquaredError = MeanSquaredError {};
    MeanSquaredLogarithmicError = MeanSquaredLogarithmicError {};
    Poisson = Poisson {};
    SquaredHinge = SquaredHinge {};
}

mean_metrics! {
    /// The mean cosine of the angle between targets and predictions.
    CosineSimilarity {
        /// The axis along which the vectors lie; the last by default.
        axis: crate::layers::Axes as some_into = Some((-1).into()),
    } |metric, y_true, y_pred| {
        let loss = losses::CosineSimilarity { axis: metric.axis.clone(), ..losses::CosineSimilarity::new() };
        tf::negative(loss.per_sample(y_true, y_pred))
    };

    /// The square root of the mean squared error.
    RootMeanSquaredError {} |_, y_true, y_pred| {
        same_rank(y_true, y_pred).and_then(|(t, p)| math::squared_difference(t, p))
    }, then tf::sqrt;
}

configurable! {
    /// The mean of `|y_true - y_pred| / normalizer`, as in Keras 2. Keras 3 cannot load it.
    MeanRelativeError {
        new(normalizer: crate::layers::Numbers as into)
        options {
            /// Its key in the logs.
            name: String as into = "mean_relative_error".into(),
        }
        state { mean: super::Mean, }
    }
}

impl super::Metric for MeanRelativeError {
    configured!();

    fn update_state(&self, y_true: &Tensor, y_pred: &Tensor, sample_weight: Option<&Tensor>) -> Result<()> {
        self.mean.update_with(y_true, y_pred, sample_weight, |y_true, y_pred| {
            let (truth, predicted) = same_rank(y_true, y_pred)?;
            let (errors, normalizer) =
                same_rank(&tf::abs(truth - predicted)?, &self.normalizer.tensor(y_pred.dtype())?)?;
            math::divide_no_nan(errors, normalizer)
        })
    }

    fn result(&self) -> Result<Tensor> {
        self.mean.result()
    }
}
