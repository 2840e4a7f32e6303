//! Losses: what training minimises.

mod probabilistic;
mod regression;
mod structured;
pub(crate) mod weighting;

pub use probabilistic::*;
pub use regression::*;
pub use structured::*;

use crate::backend::mask_of;
use crate::config::{described, family};
use crate::dialect::{Dialect, Quirk};
use crate::engine::dtypes::as_wide_float;
use crate::prelude::*;

/// Compares predictions with their targets.
///
/// ```
/// use ferroflow::keras::losses::Loss;
/// use ferroflow::{self as tf, Tensor};
///
/// struct Undershoot;
///
/// impl Loss for Undershoot {
///     fn per_sample(&self, y_true: &Tensor, y_pred: &Tensor) -> tf::Result<Tensor> {
///         tf::reduce_mean(tf::nn::relu(y_true - y_pred), -1)
///     }
/// }
///
/// assert_eq!(Undershoot.call([[3f32], [1.]], [[1f32], [5.]])?.item::<f32>()?, 1.0);
/// # tf::Result::<()>::Ok(())
/// ```
pub trait Loss: Send + Sync + 'static {
    /// The loss of each sample, or of each step of each sample. The targets have the predictions' dtype.
    ///
    /// # Errors
    /// If the shapes do not fit.
    fn per_sample(&self, y_true: &Tensor, y_pred: &Tensor) -> Result<Tensor>;

    /// How the samples' losses become one; by default their mean.
    fn reduction_kind(&self) -> Reduction {
        Reduction::SumOverBatchSize
    }

    /// Looks at all targets before training starts, given the shape of the predictions.
    ///
    /// # Errors
    /// If one cannot be right, such as a class that the model does not have.
    fn check_targets(&self, y_true: &Tensor, y_pred: &TensorShape) -> Result<()> {
        let _ = (y_true, y_pred);
        Ok(())
    }

    described!();

    /// Python's `loss(y_true, y_pred)`. Steps that the predictions' mask leaves out do not count.
    ///
    /// # Errors
    /// If the shapes do not fit.
    fn call(&self, y_true: impl IntoTensor, y_pred: impl IntoTensor) -> Result<Tensor>
    where
        Self: Sized,
    {
        compute(self, &y_true.into_tensor()?, &y_pred.into_tensor()?, None, Dialect::default())
    }

    /// [`call`](Self::call) with a weight for each sample.
    ///
    /// # Errors
    /// If the shapes do not fit.
    fn call_weighted(
        &self,
        y_true: impl IntoTensor,
        y_pred: impl IntoTensor,
        sample_weight: impl IntoTensor,
    ) -> Result<Tensor>
    where
        Self: Sized,
    {
        compute(
            self,
            &y_true.into_tensor()?,
            &y_pred.into_tensor()?,
            Some(&sample_weight.into_tensor()?),
            Dialect::default(),
        )
    }
}

/// Any loss, or Keras's name for one.
pub type AnyLoss = Choice<dyn Loss>;

family! {
    chosen Loss "loss" in "keras.losses":
    BinaryCrossentropy, BinaryFocalCrossentropy, CategoricalCrossentropy, CategoricalHinge, CosineSimilarity, Dice, Hinge,
    Huber, KLDivergence, LogCosh, MeanAbsoluteError, MeanAbsolutePercentageError, MeanSquaredError,
    MeanSquaredLogarithmicError, Poisson, SparseCategoricalCrossentropy, SquaredHinge, CategoricalFocalCrossentropy,
    SigmoidFocalCrossEntropy, Tversky, CTC, CategoricalGeneralizedCrossEntropy, Circle, SparseCategoricalFocalCrossentropy;
    "bce" = BinaryCrossentropy, "kld" = KLDivergence, "kullback_leibler_divergence" = KLDivergence,
    "mae" = MeanAbsoluteError, "mape" = MeanAbsolutePercentageError, "mse" = MeanSquaredError,
    "msle" = MeanSquaredLogarithmicError, "huber_loss" = Huber, "cosine_proximity" = CosineSimilarity,
}

named_enum! {
    /// How the losses of a batch become one.
    Reduction "reduction" {
        /// Their weighted sum, divided by their number.
        SumOverBatchSize = "sum_over_batch_size" | "mean" | "auto",
        /// Their weighted sum, divided by the sum of the weights.
        MeanWithSampleWeight = "mean_with_sample_weight",
        /// Their weighted sum.
        Sum = "sum",
        /// Not at all.
        None = "none",
    }
}

pub(crate) fn compute(
    loss: &dyn Loss,
    y_true: &Tensor,
    y_pred: &Tensor,
    sample_weight: Option<&Tensor>,
    dialect: Dialect,
) -> Result<Tensor> {
    loss.check_options()?;
    let is_ragged = crate::engine::ragged::is_ragged(y_pred);
    let y_pred = as_wide_float(y_pred)?;
    let scores = probabilistic::scores_for(loss, &y_pred, dialect)?;
    let values = loss.per_sample(&tf::cast(y_true, y_pred.dtype())?, &scores)?;
    let mask = match (mask_of(&y_pred), mask_of(&values)) {
        (Some(given), Some(own)) => Some((given & own).eval()?),
        (given, own) => given.or(own).cloned(),
    };
    let reduction = loss.reduction_kind();
    let mut weights = weighting::masked(sample_weight, mask.as_ref(), values.dtype())?;
    if let (Some(weights), Reduction::SumOverBatchSize) = (&mut weights, &reduction) {
        // The mean is over the steps that count.
        let nonzero =
            sample_weight.filter(|_| dialect.has(Quirk::ZeroWeightsDoNotDiluteLoss)).map(|given| given.not_equal(0));
        let unmasked = mask.filter(|_| !dialect.has(Quirk::MaskedStepsDiluteLoss)).map(Ok);
        for counts in unmasked.into_iter().chain(nonzero) {
            *weights = math::divide_no_nan(&*weights, tf::reduce_mean(tf::cast(counts, values.dtype()), ()))?;
        }
    }
    let values = weights.iter().try_fold(values, |values, weights| weighting::weighted(&values, weights))?;
    match (reduction, weights) {
        (Reduction::None, _) => Ok(values),
        (Reduction::Sum, _) => tf::reduce_sum(values, ()),
        (Reduction::MeanWithSampleWeight, Some(weights)) => {
            math::divide_no_nan(tf::reduce_sum(values, ()), tf::reduce_sum(weights, ()))
        }
        // A batch of ragged rows may hold no step at all.
        _ if is_ragged => {
            math::divide_no_nan(tf::reduce_sum(&values, ()), tf::cast(tf::size(&values, ()), values.dtype()))
        }
        _ => tf::reduce_mean(values, ()),
    }
}

/// Declares losses: their options, and a body that sees the loss, the targets and the predictions.
macro_rules! losses {
    ($(
        $(#[$doc:meta])*
        $name:ident { $($options:tt)* } |$loss:pat_param, $y_true:ident, $y_pred:ident| $body:expr $(, { $($more:tt)* })?;
    )*) => {$(
        configurable! {
            $(#[$doc])*
            $name {
                new()
                options {
                    /// How the samples' losses become one; by default their mean.
                    reduction: super::Reduction as into = super::Reduction::SumOverBatchSize,
                    $($options)*
                }
                harmless ["fn", "label_smoothing=0.0"]
            }
        }

        impl super::Loss for $name {
            fn class_name(&self) -> String {
                Self::declared_class()
            }

            /// Before 3.16, Keras refuses `label_smoothing` for class numbers, even if it is 0.
            fn config(&self) -> Result<Config> {
                let mut config = self.declared_config()?;
                config.0.retain(|key, value| key != "label_smoothing" || *value != 0.0);
                Ok(config)
            }

            fn check_options(&self) -> Result<()> {
                self.check_declared()
            }

            fn per_sample(&self, $y_true: &Tensor, $y_pred: &Tensor) -> Result<Tensor> {
                let $loss = self;
                $body
            }

            fn reduction_kind(&self) -> super::Reduction {
                self.reduction.clone()
            }

            $($($more)*)?
        }
    )*};
}

use losses;
