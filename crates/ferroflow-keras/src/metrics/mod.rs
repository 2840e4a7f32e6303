//! Metrics: what is reported about training, accumulated over batches.

mod accuracy;
mod classes;
mod confusion;
mod correlation;
mod curves;
mod losses;
mod mean;
mod overlap;
mod r2;
mod state;
mod wrapper;

pub use accuracy::*;
pub use classes::*;
pub use confusion::{FalseNegatives, FalsePositives, Precision, Recall, TrueNegatives, TruePositives};
pub use correlation::*;
pub use curves::*;
pub use losses::*;
pub use mean::{Mean, MeanTensor, Sum};
pub use overlap::*;
pub use r2::*;
pub(crate) use state::State;
pub use wrapper::MeanMetricWrapper;
pub(crate) use wrapper::from_saved;

use crate::config::{described, family};
use crate::dialect::Dialect;
use crate::engine::naming::snake_case;
use crate::prelude::*;

/// A figure that is accumulated over batches, in variables.
///
/// ```
/// use ferroflow::keras::metrics::{Metric, SparseCategoricalAccuracy};
/// use ferroflow as tf;
///
/// let accuracy = SparseCategoricalAccuracy::new();
/// accuracy.update_state(&tf::constant([1, 1])?, &tf::constant([[0.2f32, 0.8], [0.9, 0.1]])?, None)?;
/// assert_eq!(accuracy.result()?.item::<f32>()?, 0.5);
/// # tf::Result::<()>::Ok(())
/// ```
pub trait Metric: Module + 'static {
    /// Takes a batch into account. It may be traced.
    ///
    /// # Errors
    /// If the shapes do not fit.
    fn update_state(&self, y_true: &Tensor, y_pred: &Tensor, sample_weight: Option<&Tensor>) -> Result<()>;

    /// The figure for all batches so far.
    ///
    /// # Errors
    /// What an op returns.
    fn result(&self) -> Result<Tensor>;

    /// The figure as a version of Keras computes it.
    #[doc(hidden)]
    fn result_in(&self, _: Dialect) -> Result<Tensor> {
        self.result()
    }

    /// Forgets all batches; by default by setting every variable to zero.
    ///
    /// # Errors
    /// What an op returns.
    fn reset_state(&self) -> Result<()> {
        self.variables().iter().try_for_each(|variable| variable.assign(tf::zeros_like(variable)))
    }

    /// Its key in the logs; by default the class's name in snake case.
    fn log_name(&self) -> String {
        let given = self.config().and_then(|config| config.get("name"));
        given.unwrap_or_else(|_| snake_case(&self.class_name()))
    }

    described!();
}

/// Any metric, or Keras's name for one. `"accuracy"` picks the kind of accuracy that suits the shapes.
pub type AnyMetric = Choice<dyn Metric>;

family! {
    chosen Metric "metric" in "keras.metrics":
    Accuracy, BinaryAccuracy, CategoricalAccuracy, SparseCategoricalAccuracy, SparseTopKCategoricalAccuracy,
    TopKCategoricalAccuracy, BinaryCrossentropy, CategoricalCrossentropy, CategoricalHinge, CosineSimilarity, Hinge,
    KLDivergence, LogCoshError, MeanAbsoluteError, MeanAbsolutePercentageError, MeanSquaredError,
    MeanSquaredLogarithmicError, Poisson, Precision, Recall, RootMeanSquaredError, SparseCategoricalCrossentropy,
    SquaredHinge, AUC, BinaryIoU, F1Score, FBetaScore, FalseNegatives, FalsePositives, HammingLoss, IoU, MeanIoU,
    PrecisionAtRecall, R2Score, RecallAtPrecision, SensitivityAtSpecificity, SpecificityAtSensitivity, TrueNegatives,
    TruePositives, ConcordanceCorrelation, PearsonCorrelation, OneHotIoU, OneHotMeanIoU, MeanRelativeError;
    "acc" = Accuracy, "bce" = BinaryCrossentropy, "kld" = KLDivergence, "logcosh" = LogCoshError,
    "mae" = MeanAbsoluteError, "mape" = MeanAbsolutePercentageError, "mse" = MeanSquaredError,
    "msle" = MeanSquaredLogarithmicError,
}

/// Declares metrics that are the weighted mean of a value for each sample, perhaps with a last step after `then`.
macro_rules! mean_metrics {
    ($(
        $(#[$doc:meta])*
        $name:ident { $($options:tt)* } |$metric:pat_param, $y_true:ident, $y_pred:ident| $body:expr $(, then $finish:path)?;
    )*) => {$(
        configurable! {
            $(#[$doc])*
            $name {
                new()
                options {
                    /// Its key in the logs.
                    name: String as into = $crate::engine::naming::snake_case(stringify!($name)),
                    $($options)*
                }
                state { mean: super::Mean, }
                harmless ["fn"]
            }
        }

        impl super::Metric for $name {
            configured!();

            fn update_state(&self, y_true: &Tensor, y_pred: &Tensor, sample_weight: Option<&Tensor>) -> Result<()> {
                self.mean.update_with(y_true, y_pred, sample_weight, |$y_true, $y_pred| {
                    let $metric = self;
                    $body
                })
            }

            fn result(&self) -> Result<Tensor> {
                self.mean.result()$(.and_then($finish))?
            }
        }
    )*};
}

use mean_metrics;
