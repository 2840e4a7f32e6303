//! A loss as a metric, and the metrics that files hold as functions or losses.

use serde_json::Value;

use super::{AnyMetric, Mean, Metric};
use crate::config::{Described, Origin, describe, is_known, revive};
use crate::dialect::Dialect;
use crate::losses::{self, AnyLoss, Loss};
use crate::prelude::*;

/// The mean over the batches of what a loss gives for each.
///
/// ```
/// use ferroflow::keras::{losses::Huber, metrics::*};
/// use ferroflow as tf;
///
/// let huber = MeanMetricWrapper::new(Huber::new());
/// huber.update_state(&tf::constant([[0f32]])?, &tf::constant([[3f32]])?, None)?;
/// assert_eq!((huber.log_name(), huber.result()?.item::<f32>()?), ("huber".into(), 2.5));
/// # tf::Result::<()>::Ok(())
/// ```
#[derive(Debug, Module)]
#[must_use]
pub struct MeanMetricWrapper {
    loss: AnyLoss,
    name: String,
    mean: Mean,
}

impl MeanMetricWrapper {
    /// Makes a metric of a loss, or of Keras's name for one.
    pub fn new(loss: impl Into<AnyLoss>) -> Self {
        let loss: AnyLoss = loss.into();
        let class = || crate::engine::naming::snake_case(&loss.get().map(Loss::class_name).unwrap_or_default());
        Self { name: loss.name.clone().unwrap_or_else(class), loss, mean: Mean::new() }
    }

    setter! {
        /// Its key in the logs; by default the loss's name.
        name: String as into
    }
}

impl Metric for MeanMetricWrapper {
    fn update_state(&self, y_true: &Tensor, y_pred: &Tensor, sample_weight: Option<&Tensor>) -> Result<()> {
        let loss = self.loss.get()?;
        let compute =
            |y_true: &Tensor, y_pred: &Tensor| losses::compute(loss, y_true, y_pred, None, Dialect::default());
        self.mean.update_with(y_true, y_pred, sample_weight, compute)
    }

    fn result(&self) -> Result<Tensor> {
        self.mean.result()
    }

    fn config(&self) -> Result<Config> {
        Config::new().with("name", self.name.clone())?.with("fn", self.loss.clone())
    }

    fn check_options(&self) -> Result<()> {
        self.loss.check()
    }
}

/// Reads an entry of a file's `metrics`, which may also be a function or a loss, with or without a wrapper.
pub(crate) fn from_saved(saved: &Value) -> Result<AnyMetric> {
    let mut described = describe(saved)?;
    if described.class == "MeanMetricWrapper" && described.origin == Origin::Keras {
        let function = described.config.0.shift_remove("fn").unwrap_or_default();
        let inner = describe(&function)?;
        if function.is_string() || inner.is_function {
            return of_function(Described { config: described.config, ..inner });
        }
        return of_loss(&function, described.config.get("name")?);
    }
    let is_loss = described.config.contains("reduction") && is_known::<dyn Loss>(&described);
    let names_only_a_loss =
        saved.is_string() && !is_known::<dyn Metric>(&described) && is_known::<dyn Loss>(&described);
    match described.is_function || names_only_a_loss {
        true => of_function(described),
        false if is_loss => of_loss(saved, described.config.get("name")?),
        false => AnyMetric::from_json(saved),
    }
}

fn of_loss(loss: &Value, name: Option<String>) -> Result<AnyMetric> {
    let wrapper = MeanMetricWrapper::new(AnyLoss::from_json(loss)?);
    Ok(name.into_iter().fold(wrapper, MeanMetricWrapper::name).into())
}

/// Keras's only functions for metrics are the accuracies, correlations and losses. `recall`, say, is one of the user's own.
fn of_function(mut function: Described) -> Result<AnyMetric> {
    let name = function.config.get::<Option<String>>("name")?.unwrap_or_else(|| function.class.to_owned());
    function.config.put("name", &name)?;
    function.is_function = true;
    let is_loss = is_known::<dyn Loss>(&function);
    // The metric of this name has the other sign.
    let has_metric = is_known::<dyn Metric>(&function) && function.class != "cosine_similarity";
    if is_loss && !has_metric {
        function.config.put("reduction", &losses::Reduction::None)?;
        return Ok(MeanMetricWrapper::new(AnyLoss::of(revive(&function)?)).name(name).into());
    }
    if !is_loss && !["accuracy", "correlation"].iter().any(|kind| function.class.ends_with(kind)) {
        function.origin = Origin::User;
    }
    revive(&function).map(AnyMetric::of)
}
