//! What `compile` was given, in files.

use serde_json::{Value, json};

use super::json::items;
use crate::config::unwrapped;
use crate::losses::AnyLoss;
use crate::metrics::{AnyMetric, from_saved};
use crate::optimizers::{AnyOptimizer, Optimizer};
use crate::prelude::*;
use crate::training::compile::{Compiled, Objectives};
use crate::training::per_output::PerOutput;
use crate::{Compile, LossWeights, Losses, Metrics};

pub(super) fn write(Compiled { optimizer, objectives, .. }: &Compiled) -> Result<Value> {
    // A metric that was chosen by name is logged under that name, and "accuracy" stands for whichever fits.
    let metric = |metric: &AnyMetric| metric.name.as_ref().map_or_else(|| metric.to_json(), String::to_json);
    let metrics = |metrics: &Metrics| metrics.0.to_json(|list| list.iter().map(metric).collect());
    Ok(json!({
        "optimizer": optimizer.to_json()?,
        "loss": objectives.loss.0.to_json(AnyLoss::to_json)?,
        "loss_weights": objectives.loss_weights.0.to_json(f64::to_json)?,
        "metrics": metrics(&objectives.metrics)?,
        "weighted_metrics": metrics(&objectives.weighted_metrics)?,
        "run_eagerly": objectives.run_eagerly,
    }))
}

pub(super) fn read(config: &Value) -> Result<Compile> {
    let objectives = Objectives {
        loss: Losses(PerOutput::from_json(&config["loss"], AnyLoss::from_json)?),
        loss_weights: LossWeights(PerOutput::from_json(&config["loss_weights"], f64::from_json)?),
        metrics: metrics(&config["metrics"])?,
        weighted_metrics: metrics(&config["weighted_metrics"])?,
        run_eagerly: config["run_eagerly"] == true,
    };
    let optimizer = AnyOptimizer(Ok(Optimizer::from_json(&config["optimizer"])?));
    // If the loss was scaled, the optimizer that did it is the one in the file.
    Ok(Compile { optimizer, objectives, auto_scale_loss: false })
}

fn metrics(value: &Value) -> Result<Metrics> {
    let is_one_metric = |item: &Value| !item.is_null() && !unwrapped(item).is_array();
    Ok(Metrics(match items(value) {
        [] if unwrapped(value).is_array() => PerOutput::Nothing,
        flat @ [_, ..] if flat.iter().all(is_one_metric) => PerOutput::All(metric_list(value)?),
        _ => PerOutput::from_json(value, metric_list)?,
    }))
}

/// Keras 2 lists a null for an output without metrics.
fn metric_list(value: &Value) -> Result<Vec<AnyMetric>> {
    Vec::<Value>::from_json(value)?.iter().filter(|metric| !metric.is_null()).map(from_saved).collect()
}
