//! Losses between distributions.

use super::weighting::{mean_of, same_rank, sparse_labels};
use super::{Loss, losses};
use crate::backend::{epsilon, with_mask};
use crate::dialect::{Dialect, Quirk};
use crate::engine::notes::logits_of;
use crate::layers::Axes;
use crate::prelude::*;

losses! {
    /// The cross-entropy of each output against a target from 0 to 1.
    BinaryCrossentropy {
        /// Whether the predictions are logits rather than probabilities.
        from_logits: bool = false,
        /// Moves the targets this far towards one half.
        label_smoothing: f64 = 0.0,
        /// The axes to average over; the last by default.
        axis: Axes as some_into = Some((-1).into()),
    } |loss, y_true, y_pred| {
        let (values, ..) = binary_crossentropy(y_true, y_pred, loss.from_logits, loss.label_smoothing)?;
        tf::reduce_mean(values, loss.axis.as_ref().map_or_else(tf::Reduce::new, Axes::dropped))
    };

    /// [`BinaryCrossentropy`] that counts easy samples less. With class balancing it is the sigmoid focal cross-entropy.
    BinaryFocalCrossentropy {
        /// Whether to weigh the classes by `alpha`.
        apply_class_balancing: bool = false,
        /// The weight of class 1, with one minus it for class 0; 0.25 by default.
        alpha: f64 = 0.25,
        /// How strongly easy samples are discounted; 2 by default.
        gamma: f64 = 2.0,
        /// Whether the predictions are logits rather than probabilities.
        from_logits: bool = false,
        /// Moves the targets this far towards one half.
        label_smoothing: f64 = 0.0,
        /// The axes to average over; the last by default.
        axis: Axes as some_into = Some((-1).into()),
    } |loss, y_true, y_pred| {
        let (values, t, p) = binary_crossentropy(y_true, y_pred, loss.from_logits, loss.label_smoothing)?;
        let p = if loss.from_logits { tf::sigmoid(p)? } else { p };
        let focal = values * tf::pow(1.0 - (&t * &p + (1.0 - &t) * (1.0 - &p)), loss.gamma);
        let balance = &t * loss.alpha + (1.0 - &t) * (1.0 - loss.alpha);
        let values = if loss.apply_class_balancing { focal * balance } else { focal };
        tf::reduce_mean(values, loss.axis.as_ref().map_or_else(tf::Reduce::new, Axes::dropped))
    };

    /// The balanced [`BinaryFocalCrossentropy`], summed over the classes, as in TensorFlow Addons. Keras itself cannot
    /// load it.
    SigmoidFocalCrossEntropy {
        /// The weight of class 1, with one minus it for class 0; 0.25 by default.
        alpha: f64 = 0.25,
        /// How strongly easy samples are discounted; 2 by default.
        gamma: f64 = 2.0,
        /// Whether the predictions are logits rather than probabilities.
        from_logits: bool = false,
    } |loss, y_true, y_pred| {
        let focal = BinaryFocalCrossentropy::new().apply_class_balancing(true).alpha(loss.alpha).gamma(loss.gamma);
        let mean = super::Loss::per_sample(&focal.from_logits(loss.from_logits), y_true, y_pred)?;
        tf::multiply(&mean, tf::cast(tf::shape(y_pred, ())?.slice(s![-1]), mean.dtype()))
    };

    /// [`CategoricalCrossentropy`] that discounts the samples that are already easy.
    CategoricalFocalCrossentropy {
        /// The weight of all classes, or of each; 0.25 by default.
        alpha: crate::layers::Numbers as into = 0.25.into(),
        /// How strongly easy samples are discounted; 2 by default.
        gamma: f64 = 2.0,
        /// Whether the predictions are logits rather than probabilities.
        from_logits: bool = false,
        /// Moves the targets this far towards the uniform distribution.
        label_smoothing: f64 = 0.0,
        /// The axis of the classes; the last by default.
        axis: i64 = -1,
    } |loss, y_true, y_pred| {
        let (targets, scores) = (classes_last(y_true, loss.axis)?, classes_last(y_pred, loss.axis)?);
        let classes = tf::cast(tf::shape(&targets, ())?.slice(s![-1]), targets.dtype())?;
        let targets = targets * (1.0 - loss.label_smoothing) + loss.label_smoothing / classes;
        let scores = if loss.from_logits { nn::softmax(scores, ())? } else { scores };
        let p = clipped(&scores / tf::reduce_sum(&scores, tf::Reduce::from(-1).keepdims(true)))?;
        let weights = loss.alpha.tensor(p.dtype())? * tf::pow(1.0 - &p, loss.gamma);
        tf::negative(tf::reduce_sum(weights * targets * math::log(p), -1))
    };

    /// The cross-entropy against one-hot targets, or other distributions.
    CategoricalCrossentropy {
        /// Whether the predictions are logits rather than probabilities.
        from_logits: bool = false,
        /// Moves the targets this far towards the uniform distribution.
        label_smoothing: f64 = 0.0,
        /// The axis of the classes; the last by default.
        axis: i64 = -1,
    } |loss, y_true, y_pred| {
        let (of_true, of_pred) = (y_true.shape(), y_pred.shape());
        ensure!(
            of_true.is_compatible_with(of_pred),
            "targets of shape {of_true} do not fit predictions of shape {of_pred}; class numbers need SparseCategoricalCrossentropy"
        );
        let mut targets = classes_last(y_true, loss.axis)?;
        if loss.label_smoothing > 0.0 {
            let classes = tf::cast(tf::shape(&targets, ())?.slice(s![-1]), targets.dtype())?;
            targets = (targets * (1.0 - loss.label_smoothing) + loss.label_smoothing / classes).eval()?;
        }
        match known_logits(y_pred, loss.from_logits) {
            Some(logits) => nn::softmax_cross_entropy_with_logits(targets, classes_last(logits, loss.axis)),
            None => {
                let probabilities = classes_last(y_pred, loss.axis)?;
                let scaled = &probabilities / tf::reduce_sum(&probabilities, tf::Reduce::from(-1).keepdims(true));
                tf::negative(tf::reduce_sum(targets * math::log(clipped(scaled)), -1))
            }
        }
    };

    /// The cross-entropy against class numbers.
    SparseCategoricalCrossentropy {
        /// Whether the predictions are logits rather than probabilities.
        from_logits: bool = false,
        /// A class whose samples do not count, such as -1.
        ignore_class: i64 as some = None,
        /// The axis of the classes; the last by default.
        axis: i64 = -1,
        /// Moves the targets this far towards the uniform distribution.
        label_smoothing: f64 = 0.0,
    } |loss, y_true, y_pred| {
        let logits = match known_logits(y_pred, loss.from_logits) {
            Some(logits) => classes_last(logits, loss.axis)?,
            None => math::log(clipped(classes_last(y_pred, loss.axis)))?,
        };
        let labels = if y_true.rank() == y_pred.rank() { classes_last(y_true, loss.axis)? } else { y_true.clone() };
        let labels = tf::cast(sparse_labels(&labels, &logits), DType::Int64)?;
        let against = |labels: Tensor| {
            let values = nn::sparse_softmax_cross_entropy_with_logits(labels, &logits)?;
            if loss.label_smoothing <= 0.0 {
                return Ok(values);
            }
            let uniform = against_uniform(&classes_last(y_pred, loss.axis)?, loss.from_logits)?;
            (values * (1.0 - loss.label_smoothing) + uniform * loss.label_smoothing).eval()
        };
        let Some(ignored) = loss.ignore_class else { return against(labels) };
        let counts = labels.not_equal(ignored)?;
        let values = against(tf::where_(&counts, labels, 0)?);
        with_mask(&tf::where_(&counts, values, 0)?, Some(&counts))
    }, {
        fn check_targets(&self, y_true: &Tensor, y_pred: &TensorShape) -> Result<()> {
            check_labels(y_true, y_pred.get(self.axis), self.ignore_class)
        }
    };

    /// [`CategoricalFocalCrossentropy`] against class numbers. One that is out of range gives NaN.
    SparseCategoricalFocalCrossentropy {
        /// The weight of all classes, or of each; 0.25 by default.
        alpha: crate::layers::Numbers as into = 0.25.into(),
        /// How strongly easy samples are discounted; 2 by default.
        gamma: f64 = 2.0,
        /// Whether the predictions are logits rather than probabilities.
        from_logits: bool = false,
        /// A class whose samples do not count, such as -1.
        ignore_class: i64 as some = None,
        /// The axis of the classes; the last by default.
        axis: i64 = -1,
    } |loss, y_true, y_pred| {
        let scores = classes_last(y_pred, loss.axis)?;
        let labels = if y_true.rank() == y_pred.rank() { classes_last(y_true, loss.axis)? } else { y_true.clone() };
        let labels = tf::cast(sparse_labels(&labels, &scores), DType::Int64)?;
        let targets = one_hot_like(&labels, &scores)?;
        let focal = CategoricalFocalCrossentropy::new().alpha(loss.alpha.clone()).gamma(loss.gamma);
        let values = focal.from_logits(loss.from_logits).per_sample(&targets, &scores)?;
        let values = tf::where_(tf::reduce_max(targets, -1)?.greater(0), values, f64::NAN)?;
        let Some(ignored) = loss.ignore_class else { return Ok(values) };
        let counts = labels.not_equal(ignored)?;
        with_mask(&tf::where_(&counts, values, 0)?, Some(&counts))
    }, {
        fn check_targets(&self, y_true: &Tensor, y_pred: &TensorShape) -> Result<()> {
            check_labels(y_true, y_pred.get(self.axis), self.ignore_class)
        }
    };

    /// `(1 - p^q) / q` for the probability `p` of the class that the target numbers. It bears wrong labels well.
    CategoricalGeneralizedCrossEntropy {
        /// Towards 0 this is the cross-entropy, and towards 1 the absolute error; 0.5 by default.
        q: f64 = 0.5,
    } |loss, y_true, y_pred| {
        ensure!(loss.q > 0.0 && loss.q < 1.0, "q must be between 0 and 1, not {}", loss.q);
        let labels = tf::cast(sparse_labels(y_true, y_pred), DType::Int64)?;
        let right = tf::reduce_sum(one_hot_like(&labels, y_pred)? * y_pred, -1)?;
        ((1.0 - tf::pow(right, loss.q)?) / loss.q).eval()
    }, {
        fn check_targets(&self, y_true: &Tensor, y_pred: &TensorShape) -> Result<()> {
            check_labels(y_true, y_pred.get(-1), None)
        }
    };

    /// The sum of `y_true * log(y_true / y_pred)`.
    KLDivergence {} |_, y_true, y_pred| {
        let (y_true, y_pred) = same_rank(y_true, y_pred)?;
        let (t, p) = (tf::clip_by_value(y_true, epsilon(), 1)?, tf::clip_by_value(y_pred, epsilon(), 1)?);
        tf::reduce_sum(&t * math::log(&t / p), -1)
    };

    /// The mean of `y_pred - y_true * log(y_pred)`.
    Poisson {} |_, y_true, y_pred| mean_of(y_true, y_pred, |t, p| &p - t * math::log(&p + epsilon()));
}

fn check_labels(y_true: &Tensor, classes: Option<usize>, ignored: Option<i64>) -> Result<()> {
    let Some(classes) = classes else { return Ok(()) };
    let labels = tf::cast(y_true, DType::Int64)?;
    let is_wrong = |label: &&i64| !(0..classes as i64).contains(label) && Some(**label) != ignored;
    match labels.as_slice()?.iter().find(is_wrong) {
        Some(label) => bail!("the label {label} is out of range for {classes} classes"),
        None => Ok(()),
    }
}

/// Class numbers as targets in the shape and dtype of `scores`.
fn one_hot_like(labels: &Tensor, scores: &Tensor) -> Result<Tensor> {
    let targets = tf::one_hot(labels, crate::layers::geometry::size_of(scores, -1), scores.dtype())?;
    let (of_true, of_pred) = (labels.shape(), scores.shape());
    ensure!(
        targets.shape().is_compatible_with(of_pred),
        "class numbers of shape {of_true} do not fit predictions of shape {of_pred}"
    );
    Ok(targets)
}

fn clipped(probabilities: impl IntoTensor) -> Result<Tensor> {
    tf::clip_by_value(probabilities, epsilon(), 1.0 - epsilon())
}

fn known_logits(y_pred: &Tensor, from_logits: bool) -> Option<&Tensor> {
    logits_of(y_pred).or(from_logits.then_some(y_pred))
}

fn classes_last(x: &Tensor, axis: i64) -> Result<Tensor> {
    if axis == -1 { Ok(x.clone()) } else { crate::layers::geometry::move_axis(x, axis, -1) }
}

/// Each element's cross-entropy, with the smoothed targets and the predictions at the same rank.
pub(crate) fn binary_crossentropy(
    y_true: &Tensor,
    y_pred: &Tensor,
    from_logits: bool,
    smoothing: f64,
) -> Result<(Tensor, Tensor, Tensor)> {
    let (mut t, p) = same_rank(y_true, y_pred)?;
    ensure!(
        t.shape().is_compatible_with(p.shape()),
        "targets of shape {} do not fit predictions of shape {}",
        t.shape(),
        p.shape()
    );
    if smoothing > 0.0 {
        t = (t * (1.0 - smoothing) + 0.5 * smoothing).eval()?;
    }
    let values = match known_logits(y_pred, from_logits) {
        Some(logits) => nn::sigmoid_cross_entropy_with_logits(&t, same_rank(y_true, logits)?.1)?,
        None => {
            let p = clipped(&p)?;
            (-(&t * math::log(&p) + (1.0 - &t) * math::log(1.0 - &p))).eval()?
        }
    };
    Ok((values, t, p))
}

/// What a loss reads as the predictions.
pub(super) fn scores_for(loss: &dyn Loss, y_pred: &Tensor, dialect: Dialect) -> Result<Tensor> {
    let finds_logits = dialect.has(Quirk::FocalLossFindsLogits) && loss.class_name() == "CategoricalFocalCrossentropy";
    match logits_of(y_pred).filter(|_| finds_logits) {
        Some(logits) if loss.config()?.get("from_logits")? => Ok(logits.clone()),
        Some(logits) => nn::softmax(logits, loss.config()?.get::<i64>("axis")?),
        None => Ok(y_pred.clone()),
    }
}

/// The cross-entropy against the uniform distribution over the last axis.
fn against_uniform(scores: &Tensor, are_logits: bool) -> Result<Tensor> {
    let log_probabilities = if are_logits {
        nn::log_softmax(scores, ())
    } else {
        math::log(clipped(scores / tf::reduce_sum(scores, tf::Reduce::from(-1).keepdims(true))))
    };
    tf::negative(tf::reduce_mean(log_probabilities, -1))
}
