//! Metrics of the curve that a classifier traces as its threshold moves.

use super::confusion::{Counts, Rule, check_thresholds};
use super::{Metric, State};
use crate::backend::{epsilon, floatx, mask_of, with_mask};
use crate::engine::dtypes::as_wide_float;
use crate::engine::naming::snake_case;
use crate::losses::weighting::masked;
use crate::prelude::*;

const MAX_THRESHOLDS: usize = 1 << 20;

/// The points strictly between 0 and 1 of `count` evenly spaced ones.
fn inner_thresholds(count: usize) -> Result<Vec<f64>> {
    ensure!((2..=MAX_THRESHOLDS).contains(&count), "num_thresholds must be from 2 to {MAX_THRESHOLDS}, not {count}");
    Ok((1..count - 1).map(|index| index as f64 / (count - 1) as f64).collect())
}

configurable! {
    /// The area under the ROC or precision-recall curve.
    AUC {
        new()
        options {
            /// Its key in the logs.
            name: String as into = "auc".into(),
            /// How many evenly spaced thresholds approximate the curve; 200 by default.
            num_thresholds: usize = 200,
            /// `"ROC"`, the default, `"PR"`, or `"PRGAIN"` for the gains in precision and recall.
            curve: String as into = "ROC".into(),
            /// `"interpolation"`, the default, `"minoring"` or `"majoring"`.
            summation_method: String as into = "interpolation".into(),
            /// The thresholds, instead of evenly spaced ones.
            thresholds: Vec<f64> as some_into = None,
            /// Whether to average an area for each label, rather than pool the labels.
            multi_label: bool = false,
            /// A weight for each label.
            label_weights: Vec<f64> as some_into = None,
            /// Whether the predictions are logits rather than probabilities.
            from_logits: bool = false,
        }
        state { counts: State, }
        harmless ["num_labels"]
    }
}

impl AUC {
    fn rule(&self) -> Result<Rule> {
        let mut inner = self.thresholds.clone().map_or_else(|| inner_thresholds(self.num_thresholds), Ok)?;
        check_thresholds(&inner)?;
        inner.sort_by(f64::total_cmp);
        let thresholds = [vec![-epsilon()], inner, vec![1.0 + epsilon()]].concat();
        Ok(Rule { thresholds, by_label: self.multi_label, ..Rule::default() })
    }

    /// The area between each two thresholds.
    fn strips(&self, counts: &Counts) -> Result<Tensor> {
        let (x, y) = match self.curve.to_ascii_uppercase().as_str() {
            "ROC" => ((1.0 - counts.specificity()?).eval()?, counts.recall()?),
            "PR" if self.summation_method == "interpolation" => return interpolated_strips(counts),
            "PR" => (counts.recall()?, counts.precision()?),
            "PRGAIN" => gains(counts)?,
            other => bail!("unknown curve {other:?}; it must be one of ROC, PR, PRGAIN"),
        };
        let ((x0, x1), (y0, y1)) = (neighbours(&x)?, neighbours(&y)?);
        let heights = match self.summation_method.as_str() {
            "interpolation" => ((y0 + y1) / 2).eval(),
            "minoring" => tf::minimum(y0, y1),
            "majoring" => tf::maximum(y0, y1),
            other => bail!("unknown summation_method {other:?}; it must be one of interpolation, minoring, majoring"),
        };
        ((x0 - x1) * heights?).eval()
    }
}

/// How far recall and precision exceed those of always saying yes (Flach and Kull, 2015).
fn gains(counts: &Counts) -> Result<(Tensor, Tensor)> {
    let Counts { true_positives, false_positives, true_negatives, false_negatives } = counts;
    let odds = math::divide_no_nan(true_positives + false_negatives, true_negatives + false_positives)?;
    let gain = |mistakes: &Tensor| (1.0 - &odds * math::divide_no_nan(mistakes, true_positives)).eval();
    let recall_gain = tf::where_(true_positives.equal(0), 0, tf::maximum(gain(false_negatives), 0))?;
    Ok((recall_gain, gain(false_positives)?))
}

fn neighbours(values: &Tensor) -> Result<(Tensor, Tensor)> {
    Ok((values.slice(s![..-1])?, values.slice(s![1..])?))
}

/// Precision is not linear between thresholds, but the counts are (Davis and Goadrich, 2006).
fn interpolated_strips(counts: &Counts) -> Result<Tensor> {
    let (hits0, hits1) = neighbours(&counts.true_positives)?;
    let (predicted0, predicted1) = neighbours(&tf::add(&counts.true_positives, &counts.false_positives)?)?;
    let gained = tf::subtract(hits0, &hits1)?;
    let slope = math::divide_no_nan(&gained, &predicted0 - &predicted1)?;
    let ratio = tf::where_(predicted1.greater(0), math::divide_no_nan(&predicted0, &predicted1), 1)?;
    let area = &slope * (gained + (&hits1 - &slope * &predicted1) * math::log(ratio));
    math::divide_no_nan(area, &hits1 + counts.false_negatives.slice(s![1..]))
}

impl Metric for AUC {
    configured!();

    fn update_state(&self, y_true: &Tensor, y_pred: &Tensor, sample_weight: Option<&Tensor>) -> Result<()> {
        let scores = if self.from_logits { tf::sigmoid(as_wide_float(y_pred))? } else { y_pred.clone() };
        let of_labels = self.label_weights.as_ref().filter(|_| !self.multi_label);
        let of_labels = of_labels.map(|weights| Tensor::from_vec(weights.clone(), [1, weights.len()])).transpose()?;
        let weights = masked(sample_weight, of_labels.as_ref(), DType::Float64)?;
        self.rule()?.update(&self.counts, y_true, &with_mask(&scores, mask_of(y_pred))?, weights.as_ref())
    }

    fn result(&self) -> Result<Tensor> {
        let areas = tf::reduce_sum(self.strips(&self.rule()?.counts(&self.counts)?), 0)?;
        let mean = match self.label_weights.as_ref().filter(|_| self.multi_label) {
            Some(weights) => {
                let weights = Tensor::from_vec(weights.clone(), [weights.len()])?;
                math::divide_no_nan(tf::reduce_sum(areas * &weights, ()), tf::reduce_sum(&weights, ()))
            }
            None => tf::reduce_mean(areas, ()),
        };
        tf::cast(mean, floatx())
    }
}

macro_rules! constrained {
    ($($(#[$doc:meta])* $name:ident($least:ident): $best:ident where $bound:ident;)*) => {$(
        configurable! {
            $(#[$doc])*
            $name {
                new($least: f64)
                options {
                    /// Its key in the logs.
                    name: String as into = snake_case(stringify!($name)),
                    /// How many evenly spaced thresholds are tried; 200 by default.
                    num_thresholds: usize = 200,
                    /// Counts this class alone.
                    class_id: usize as some = None,
                }
                state { counts: State, }
            }
        }

        impl $name {
            fn rule(&self) -> Result<Rule> {
                ensure!((0.0..=1.0).contains(&self.$least), "{} must be from 0 to 1", stringify!($least));
                let thresholds = match self.num_thresholds {
                    1 => vec![0.5],
                    count => [vec![0.0], inner_thresholds(count)?, vec![1.0]].concat(),
                };
                Ok(Rule { thresholds, class_id: self.class_id, ..Rule::default() })
            }
        }

        impl Metric for $name {
            configured!();

            fn update_state(&self, y_true: &Tensor, y_pred: &Tensor, sample_weight: Option<&Tensor>) -> Result<()> {
                self.rule()?.update(&self.counts, y_true, y_pred, sample_weight)
            }

            fn result(&self) -> Result<Tensor> {
                let counts = self.rule()?.counts(&self.counts)?;
                let is_allowed = counts.$bound()?.greater_equal(self.$least);
                tf::cast(tf::reduce_max(tf::where_(is_allowed, counts.$best(), 0), ()), floatx())
            }
        }
    )*};
}

constrained! {
    /// The best precision of the thresholds that have at least this recall.
    PrecisionAtRecall(recall): precision where recall;
    /// The best recall of the thresholds that have at least this precision.
    RecallAtPrecision(precision): recall where precision;
    /// The best sensitivity of the thresholds that have at least this specificity.
    SensitivityAtSpecificity(specificity): recall where specificity;
    /// The best specificity of the thresholds that have at least this sensitivity.
    SpecificityAtSensitivity(sensitivity): specificity where recall;
}
