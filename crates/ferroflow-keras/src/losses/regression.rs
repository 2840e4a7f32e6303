//! Losses on distances and margins.

use std::f64::consts::LN_2;

use super::losses;
use super::weighting::{mean_of, same_rank};
use crate::backend::epsilon;
use crate::layers::Axes;
use crate::layers::normalization::unit_vectors;
use crate::prelude::*;

losses! {
    /// The mean of `(y_true - y_pred)²`.
    MeanSquaredError {} |_, y_true, y_pred| mean_of(y_true, y_pred, |t, p| math::squared_difference(p, t));

    /// The mean of `|y_true - y_pred|`.
    MeanAbsoluteError {} |_, y_true, y_pred| mean_of(y_true, y_pred, |t, p| tf::abs(t - p));

    /// The mean of `100 * |(y_true - y_pred) / y_true|`.
    MeanAbsolutePercentageError {} |_, y_true, y_pred| {
        mean_of(y_true, y_pred, |t, p| tf::abs((&t - p) * 100 / tf::maximum(tf::abs(&t), epsilon())))
    };

    /// The mean of `(log(y_true + 1) - log(y_pred + 1))²`.
    MeanSquaredLogarithmicError {} |_, y_true, y_pred| {
        let log = |x| math::log1p(tf::maximum(x, epsilon()));
        mean_of(y_true, y_pred, |t, p| math::squared_difference(log(p), log(t)))
    };

    /// Minus the cosine of the angle between targets and predictions.
    CosineSimilarity {
        /// The axis along which the vectors lie; the last by default.
        axis: Axes as some_into = Some((-1).into()),
    } |loss, y_true, y_pred| {
        let (t, p) = same_rank(y_true, y_pred)?;
        let axes = Axes::or_all(loss.axis.as_ref(), p.shape())?;
        let unit = |x| unit_vectors(x, &axes, epsilon());
        tf::negative(tf::reduce_sum(unit(&t)? * unit(&p), axes.dropped()))
    };

    /// Half the squared error up to `delta`, and linear beyond.
    Huber {
        /// Where the loss turns linear; 1 by default.
        delta: f64 = 1.0,
    } |loss, y_true, y_pred| {
        mean_of(y_true, y_pred, |t, p| {
            let (error, delta) = (tf::abs(p - t)?, loss.delta);
            tf::where_(error.less_equal(delta), 0.5 * tf::square(&error)?, delta * &error - 0.5 * delta * delta)
        })
    };

    /// The mean of `log(cosh(y_pred - y_true))`.
    LogCosh {} |_, y_true, y_pred| {
        mean_of(y_true, y_pred, |t, p| {
            let error = (p - t).eval()?;
            (&error + math::softplus(&error * -2) - LN_2).eval()
        })
    };

    /// The mean of `max(1 - y_true * y_pred, 0)`. Targets that are all 0 or 1 are taken as -1 and 1.
    Hinge {} |_, y_true, y_pred| mean_of(y_true, y_pred, hinge);

    /// The mean of the squares of what [`Hinge`] averages.
    SquaredHinge {} |_, y_true, y_pred| mean_of(y_true, y_pred, |t, p| tf::square(hinge(t, p)));

    /// The margin between the right class and the best wrong one, for one-hot targets.
    CategoricalHinge {} |_, y_true, y_pred| {
        let (y_true, y_pred) = &same_rank(y_true, y_pred)?;
        let (right, wrong) = (tf::reduce_sum(y_true * y_pred, -1)?, tf::reduce_max((1.0 - y_true) * y_pred, -1)?);
        tf::maximum(wrong - right + 1, 0)
    };

    /// One minus the overlap of two masks: `1 - 2 * sum(y_true * y_pred) / (sum(y_true) + sum(y_pred))`.
    Dice {
        /// The axes to sum over; all by default.
        axis: Axes as some_into = None,
    } |loss, y_true, y_pred| {
        let (y_true, y_pred) = &same_rank(y_true, y_pred)?;
        let sum = |x: tf::Expr| tf::reduce_sum(x, loss.axis.as_ref().map_or_else(tf::Reduce::new, Axes::dropped));
        (1.0 - 2.0 * sum(y_true * y_pred)? / (sum(y_true + y_pred)? + epsilon())).eval()
    };

    /// [`Dice`] with a weight for each kind of mistake.
    Tversky {
        /// The weight of false positives; 0.5 by default.
        alpha: f64 = 0.5,
        /// The weight of false negatives; 0.5 by default.
        beta: f64 = 0.5,
        /// The axes to sum over; all by default.
        axis: Axes as some_into = None,
    } |loss, y_true, y_pred| {
        let (y_true, y_pred) = &same_rank(y_true, y_pred)?;
        let sum = |x: tf::Expr| tf::reduce_sum(x, loss.axis.as_ref().map_or_else(tf::Reduce::new, Axes::dropped));
        let mistakes = sum((1.0 - y_true) * y_pred)? * loss.alpha + sum(y_true * (1.0 - y_pred))? * loss.beta;
        let shared = sum(y_true * y_pred)?;
        (1.0 - &shared / (mistakes + &shared + epsilon())).eval()
    };
}

fn hinge(y_true: Tensor, y_pred: Tensor) -> Result<Tensor> {
    let are_binary = tf::reduce_all(y_true.equal(0)? | y_true.equal(1), ());
    tf::maximum(1.0 - tf::where_(are_binary, &y_true * 2 - 1, &y_true) * y_pred, 0)
}
