//! Intersection over union, for segmentation.

use super::confusion::element_weights;
use super::{Metric, State};
use crate::backend::floatx;
use crate::engine::dtypes::as_wide_float;
use crate::engine::naming::snake_case;
use crate::prelude::*;

/// Adds class numbers to each class's intersection and union.
fn count(state: &State, classes: usize, ignored: Option<i64>, [truth, predicted, weights]: [Tensor; 3]) -> Result<()> {
    let flat = |x: Tensor| tf::reshape(tf::cast(x, DType::Int64), [-1]);
    let (truth, predicted) = (flat(truth)?, flat(predicted)?);
    // As in Keras, numbers that are no class, such as the 255 of an unlabelled pixel, do not count.
    let is_class = |numbers: &Tensor| tf::logical_and(numbers.greater_equal(0), numbers.less(classes));
    let mut counts = tf::logical_and(is_class(&truth), is_class(&predicted))?;
    if let Some(ignored) = ignored {
        counts = tf::logical_and(counts, truth.not_equal(ignored))?;
    }
    let blank = |x| tf::where_(&counts, x, 0);
    let (truth, predicted, weights) = (blank(truth)?, blank(predicted)?, blank(tf::reshape(weights, [-1])?)?);
    let options = math::ConfusionMatrix::from(classes).weights(weights).dtype(DType::Float64);
    let matrix = math::confusion_matrix(truth, predicted, options)?;
    let (shared, [intersection, union]) = (tf::linalg::diag_part(&matrix, ())?, state.get(&[classes])?);
    intersection.assign_add(&shared)?;
    union.assign_add(tf::reduce_sum(&matrix, 0)? + tf::reduce_sum(&matrix, 1) - shared)
}

/// The mean over those of the target classes that have appeared.
fn mean(state: &State, classes: usize, targets: Option<&[usize]>) -> Result<Tensor> {
    let pick = |sums: &Variable| targets.map_or_else(|| sums.read_value(), |targets| tf::gather(sums, targets, ()));
    let [intersection, union] = state.get(&[classes])?;
    let ratios = math::divide_no_nan(pick(intersection), pick(union));
    let present = tf::cast(pick(union)?.greater(0), DType::Float64);
    tf::cast(math::divide_no_nan(tf::reduce_sum(ratios, ()), tf::reduce_sum(present, ())), floatx())
}

/// The targets in the rank of the scores. Class numbers in their place are refused, since they would have a lone maximum.
fn one_hot_targets(y_true: &Tensor, y_pred: &Tensor) -> Result<Tensor> {
    let (of_true, of_pred) = (y_true.shape(), y_pred.shape());
    if of_true.rank().zip(of_pred.rank()).is_none_or(|(targets, scores)| targets >= scores) {
        return Ok(y_true.clone());
    }
    ensure!(of_pred.get(-1) == Some(1), "targets of shape {of_true} are not one-hot for scores of shape {of_pred}");
    tf::expand_dims(y_true, -1)
}

macro_rules! overlaps {
    ($($(#[$doc:meta])* $name:ident $arguments:tt $takes_numbers:literal |$metric:pat_param| $targets:expr;)*) => {$(
        configurable! {
            $(#[$doc])*
            $name {
                new $arguments
                options {
                    /// Its key in the logs.
                    name: String as into = snake_case(stringify!($name)),
                    /// Targets of this class are left out.
                    ignore_class: i64 as some = None,
                    /// Whether the targets are class numbers rather than one-hot; by default unless the metric's name says one-hot.
                    sparse_y_true: bool = $takes_numbers,
                    /// Whether the predictions are class numbers rather than scores; by default likewise.
                    sparse_y_pred: bool = $takes_numbers,
                    /// The axis of the classes; the last by default.
                    axis: i64 = -1,
                }
                state { sums: State, }
            }
        }

        impl Metric for $name {
            fn class_name(&self) -> String {
                // Keras's one-hot metrics have no such option, and the plain ones do the same with it.
                let class = Self::declared_class();
                if self.sparse_y_true { class.replace("OneHot", "") } else { class }
            }

            fn config(&self) -> Result<Config> {
                let mut config = self.declared_config()?;
                config.0.retain(|key, _| key != "sparse_y_true" || $takes_numbers || self.sparse_y_true);
                Ok(config)
            }

            fn check_options(&self) -> Result<()> {
                self.check_declared()
            }

            fn update_state(&self, y_true: &Tensor, y_pred: &Tensor, sample_weight: Option<&Tensor>) -> Result<()> {
                let are_both_one_hot = !self.sparse_y_true && !self.sparse_y_pred;
                let y_true = &if are_both_one_hot { one_hot_targets(y_true, y_pred)? } else { y_true.clone() };
                let numbers = |x: &Tensor, is_sparse| if is_sparse { Ok(x.clone()) } else { tf::argmax(x, self.axis) };
                let (truth, predicted) = (numbers(y_true, self.sparse_y_true)?, numbers(y_pred, self.sparse_y_pred)?);
                let weights = element_weights(sample_weight, y_pred, &predicted)?;
                count(&self.sums, self.num_classes, self.ignore_class, [truth, predicted, weights])
            }

            fn result(&self) -> Result<Tensor> {
                let $metric = self;
                mean(&self.sums, self.num_classes, $targets)
            }
        }
    )*};
}

overlaps! {
    /// The mean intersection over union of some classes.
    IoU(num_classes: usize, target_class_ids: Vec<usize> as into) true |metric| Some(&metric.target_class_ids);
    /// The mean intersection over union of all classes.
    MeanIoU(num_classes: usize) true |_| None;
    /// [`IoU`] for one-hot targets and scores.
    OneHotIoU(num_classes: usize, target_class_ids: Vec<usize> as into) false |metric| Some(&metric.target_class_ids);
    /// [`MeanIoU`] for one-hot targets and scores.
    OneHotMeanIoU(num_classes: usize) false |_| None;
}

configurable! {
    /// The intersection over union of two classes, from the probability of class 1.
    BinaryIoU {
        new()
        options {
            /// Its key in the logs.
            name: String as into = snake_case("BinaryIoU"),
            /// The classes to average over; both by default.
            target_class_ids: Vec<usize> as into = vec![0, 1],
            /// A prediction of at least this is class 1; 0.5 by default.
            threshold: f64 = 0.5,
        }
        state { sums: State, }
    }
}

impl Metric for BinaryIoU {
    configured!();

    fn update_state(&self, y_true: &Tensor, y_pred: &Tensor, sample_weight: Option<&Tensor>) -> Result<()> {
        let predicted = as_wide_float(y_pred)?.greater_equal(self.threshold)?;
        count(&self.sums, 2, None, [y_true.clone(), predicted, element_weights(sample_weight, y_pred, y_pred)?])
    }

    fn result(&self) -> Result<Tensor> {
        mean(&self.sums, 2, Some(&self.target_class_ids))
    }
}
