//! The coefficient of determination.

use super::confusion::{check_same_shape, element_weights};
use super::{Metric, State};
use crate::backend::floatx;
use crate::dialect::{Dialect, Quirk};
use crate::losses::weighting::same_rank;
use crate::prelude::*;

named_enum! {
    /// How the scores of several outputs become one.
    ClassAggregation "class_aggregation" {
        /// The mean.
        UniformAverage = "uniform_average",
        /// The mean, weighted by each output's variance.
        VarianceWeightedAverage = "variance_weighted_average",
    }
}

configurable! {
    /// The share of the targets' variance that the predictions explain.
    R2Score {
        new()
        options {
            /// Its key in the logs.
            name: String as into = "r2_score".into(),
            /// How the outputs' scores become one; by default their mean. `None` keeps them all.
            class_aggregation: Option<ClassAggregation> = Some(ClassAggregation::UniformAverage),
            /// The number of independent variables, for the adjusted score.
            num_regressors: usize = 0,
        }
        state { sums: State, }
    }
}

impl Metric for R2Score {
    configured!();

    fn update_state(&self, y_true: &Tensor, y_pred: &Tensor, sample_weight: Option<&Tensor>) -> Result<()> {
        let (truth, predicted) = same_rank(&tf::cast(y_true, DType::Float64)?, &tf::cast(y_pred, DType::Float64)?)?;
        check_same_shape(&truth, &predicted)?;
        let outputs = if predicted.rank() == Some(1) { 1 } else { predicted.shape().dim(-1)? };
        let weights = element_weights(sample_weight, y_pred, &predicted)?;
        let terms = [
            Ok(weights.clone()),
            tf::multiply(&truth, &weights),
            tf::multiply(tf::square(&truth), &weights),
            tf::multiply(math::squared_difference(&truth, &predicted), &weights),
            tf::cast(weights.not_equal(0), DType::Float64),
        ];
        let add =
            |(sum, term): (&Variable, _)| sum.assign_add(tf::reduce_sum(tf::reshape(term, [-1, outputs as i64]), 0));
        self.sums.get::<5>(&[outputs])?.iter().zip(terms).try_for_each(add)
    }

    fn result(&self) -> Result<Tensor> {
        self.result_in(Dialect::default())
    }

    fn result_in(&self, dialect: Dialect) -> Result<Tensor> {
        self.check_declared()?;
        let Some([weight, sum, squares, errors, samples]) = self.sums.made() else { return tf::cast(0, floatx()) };
        let spread = tf::subtract(squares, math::divide_no_nan(tf::square(sum), weight))?;
        let of_constant = tf::cast(tf::equal(errors, 0), DType::Float64);
        let scores = tf::where_(spread.greater(0), 1.0 - math::divide_no_nan(errors, &spread)?, of_constant)?;
        let mut score = match self.class_aggregation {
            Some(ClassAggregation::UniformAverage) => tf::reduce_mean(scores, ())?,
            Some(_) => math::divide_no_nan(tf::reduce_sum(scores * &spread, ()), tf::reduce_sum(&spread, ()))?,
            None => scores,
        };
        if self.num_regressors > 0 {
            let counts_values = dialect.has(Quirk::R2CountsValues);
            let count = if counts_values { tf::reduce_sum(samples, ())? } else { tf::reduce_max(samples, ())? };
            let freedom = (count - 1).eval()?;
            let left = (&freedom - self.num_regressors as f64).eval()?;
            score = tf::where_(left.greater(0), 1.0 - (1.0 - &score) * freedom / &left, &score)?;
        }
        tf::cast(score, floatx())
    }
}
