//! Metrics of one-hot or multi-hot predictions: F-scores and the Hamming loss.

use super::confusion::{check_same_shape, element_weights};
use super::{Metric, State, mean_metrics};
use crate::backend::{epsilon, floatx};
use crate::engine::dtypes::as_wide_float;
use crate::prelude::*;

named_enum! {
    /// How the scores of the classes become one.
    Average "average" {
        /// The score of all classes' counts together.
        Micro = "micro",
        /// The mean.
        Macro = "macro",
        /// The mean, weighted by how common each class is.
        Weighted = "weighted",
    }
}

/// Whether each prediction is above the threshold or, without one, the highest of its sample.
fn chosen(y_pred: &Tensor, threshold: Option<f64>) -> Result<Tensor> {
    let Some(threshold) = threshold else {
        let highest = tf::reduce_max(y_pred, tf::Reduce::from(-1).keepdims(true));
        return tf::logical_and(y_pred.greater_equal(highest), tf::abs(y_pred)?.greater(1e-9));
    };
    ensure!(threshold > 0.0 && threshold <= 1.0, "threshold must be above 0 and at most 1, not {threshold}");
    y_pred.greater(threshold)
}

fn count(
    state: &State,
    threshold: Option<f64>,
    y_true: &Tensor,
    y_pred: &Tensor,
    weights: Option<&Tensor>,
) -> Result<()> {
    ensure!(
        y_pred.rank() == Some(2),
        "an F-score needs predictions of shape (samples, classes), not {}",
        y_pred.shape()
    );
    check_same_shape(y_true, y_pred)?;
    let (weights, truth) = (element_weights(weights, y_pred, y_pred)?, tf::cast(y_true, DType::Float64)?);
    let predicted = tf::where_(chosen(&as_wide_float(y_pred)?, threshold), &weights, 0)?;
    let sums = [tf::multiply(&predicted, &truth)?, predicted, tf::multiply(truth, weights)?];
    let counts = state.get::<3>(&[y_pred.shape().dim(-1)?])?;
    counts.iter().zip(sums).try_for_each(|(count, each)| count.assign_add(tf::reduce_sum(each, 0)))
}

fn score(state: &State, beta: f64, average: &Option<Average>) -> Result<Tensor> {
    ensure!(beta > 0.0, "beta must be positive, not {beta}");
    average.check()?;
    let Some([hits, predicted, real]) = state.made() else { return tf::cast(0, floatx()) };
    let read = |count: &Variable| {
        if *average == Some(Average::Micro) { tf::reduce_sum(count, ()) } else { count.read_value() }
    };
    let (precision, recall) =
        ((read(hits)? / (read(predicted)? + epsilon())).eval()?, (read(hits)? / (read(real)? + epsilon())).eval()?);
    let scores =
        ((1.0 + beta * beta) * (&precision * &recall) / (beta * beta * &precision + &recall + epsilon())).eval()?;
    let combined = match average {
        None => Ok(scores),
        Some(Average::Weighted) => tf::reduce_sum(scores * real / (tf::reduce_sum(real, ())? + epsilon()), ()),
        Some(_) => tf::reduce_mean(scores, ()),
    };
    tf::cast(combined, floatx())
}

macro_rules! f_scores {
    ($($(#[$doc:meta])* $name:ident $key:literal { $($options:tt)* } |$metric:pat_param| $beta:expr;)*) => {$(
        configurable! {
            $(#[$doc])*
            $name {
                new()
                options {
                    /// Its key in the logs.
                    name: String as into = $key.into(),
                    /// `"micro"`, `"macro"` or `"weighted"`. By default each class has a score.
                    average: Average as some_into = None,
                    /// A prediction above this is positive. By default a sample's highest is.
                    threshold: f64 as some = None,
                    $($options)*
                }
                state { counts: State, }
            }
        }

        impl Metric for $name {
            configured!();

            fn update_state(&self, y_true: &Tensor, y_pred: &Tensor, sample_weight: Option<&Tensor>) -> Result<()> {
                count(&self.counts, self.threshold, y_true, y_pred, sample_weight)
            }

            fn result(&self) -> Result<Tensor> {
                let $metric = self;
                score(&self.counts, $beta, &self.average)
            }
        }
    )*};
}

f_scores! {
    /// The harmonic mean of precision and recall.
    F1Score "f1_score" {} |_| 1.0;
    /// The weighted harmonic mean of precision and recall.
    FBetaScore "fbeta_score" {
        /// How many times as much recall matters as precision; 1 by default.
        beta: f64 = 1.0,
    } |metric| metric.beta;
}

mean_metrics! {
    /// The share of labels that are wrong, as in TensorFlow Addons. Keras itself cannot load it.
    HammingLoss {
        /// `"multilabel"`, the default, or `"multiclass"`, where a sample is right or wrong as a whole.
        mode: String as into = "multilabel".into(),
        /// A prediction above this is positive. By default a sample's highest is.
        threshold: f64 as some = None,
    } |metric, y_true, y_pred| {
        check_same_shape(y_true, y_pred)?;
        let predicted = tf::cast(chosen(y_pred, metric.threshold), y_true.dtype())?;
        match metric.mode.as_str() {
            "multilabel" => tf::reduce_mean(tf::abs(y_true - predicted), -1),
            "multiclass" => (1.0 - tf::reduce_sum(y_true * predicted, -1)?).eval(),
            other => bail!("unknown mode {other:?}; it must be one of multilabel, multiclass"),
        }
    };
}
