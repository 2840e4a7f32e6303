//! Older compile settings.

use serde_json::{Value, json};

use super::{Options, rename};
use crate::dialect::{Dialect, Quirk};
use crate::prelude::*;
use crate::saving::DIALECT;
use crate::saving::json::{children, items, walk};

/// What came with Keras 3, so that in a file of Keras 2 its name is that of someone else's class.
const KERAS_3_CLASSES: [&str; 8] = [
    "CTC",
    "Circle",
    "ConcordanceCorrelation",
    "Lamb",
    "MultiOptimizer",
    "Muon",
    "PearsonCorrelation",
    "SparseCategoricalFocalCrossentropy",
];

/// Keras 2 had no functions of these names, and later users still write their own more often than not.
const LATER_FUNCTIONS: [&str; 7] = [
    "circle",
    "concordance_correlation",
    "ctc",
    "dice",
    "pearson_correlation",
    "sparse_categorical_focal_crossentropy",
    "tversky",
];

/// Rewrites the settings, and notes their dialect beside the optimizer. `outputs` are the names of the model's.
pub(in crate::saving) fn translate_compile(
    settings: &mut Value,
    mut dialect: Dialect,
    outputs: &[String],
) -> Result<()> {
    let Some(settings) = settings.as_object_mut() else { return Ok(()) };
    rename(settings, "optimizer_config", "optimizer");
    let mut optimizer = settings.shift_remove("optimizer").unwrap_or_default();
    let mut scaling = None;
    if dialect.has(Quirk::WritesKeras2Configs) && optimizer["config"].get("inner_optimizer").is_some() {
        let mut options = optimizer["config"].take();
        optimizer = options["inner_optimizer"].take();
        scaling = Some(options);
    }
    if dialect.has(Quirk::FunctionsLackModules) {
        let mut mark_function = |value: &mut Value| value["class_name"] != "function" || mark_users_loss(value);
        settings.values_mut().for_each(|objectives| walk(objectives, &mut mark_function));
    }
    let is_named = optimizer.is_string();
    if is_named {
        optimizer = json!({"class_name": optimizer, "config": null});
    }
    if dialect.has(Quirk::WritesKeras2Configs) {
        upgrade_objectives(settings, dialect, outputs);
        if is_named {
            dialect = dialect.of_keras2_optimizer(false);
        }
        let class = optimizer["class_name"].as_str().unwrap_or_default().trim_start_matches("Custom>").to_owned();
        if let Some(options) = optimizer.get_mut("config").and_then(Value::as_object_mut) {
            let is_legacy = !options.contains_key("jit_compile");
            dialect = dialect.of_keras2_optimizer(is_legacy);
            upgrade_optimizer(&class, options, dialect)?;
            if KERAS_3_CLASSES.contains(&class.as_str()) {
                optimizer["module"] = Value::Null;
            } else if !is_legacy {
                // Keras 2.11 and later register their own optimizers as users do.
                (optimizer["class_name"], optimizer["registered_name"]) = (class.into(), Value::Null);
            }
        }
    }
    if let Some(scaling) = scaling {
        optimizer = with_loss_scaling(optimizer, &scaling);
    }
    if optimizer.is_object() && !dialect.is_built_here() {
        optimizer[DIALECT] = dialect.to_string().into();
    }
    settings.insert("optimizer".into(), optimizer);
    Ok(())
}

/// Keras 3's form of an optimizer inside Keras 2's `LossScaleOptimizer`, which had the options `scaling`.
fn with_loss_scaling(mut optimizer: Value, scaling: &Value) -> Value {
    if scaling["dynamic"] == false {
        if let Some(options) = optimizer.get_mut("config").and_then(Value::as_object_mut) {
            options.insert("loss_scale_factor".into(), scaling["initial_scale"].clone());
        }
        return optimizer;
    }
    let mut config = json!({"inner_optimizer": optimizer});
    for key in ["initial_scale", "dynamic_growth_steps"].into_iter().filter(|key| scaling[key].is_number()) {
        config[key] = scaling[key].clone();
    }
    json!({"class_name": "LossScaleOptimizer", "config": config})
}

fn upgrade_objectives(settings: &mut Options, dialect: Dialect, outputs: &[String]) {
    let mut loss = settings.get("loss").cloned().unwrap_or_default();
    let has_binary_accuracy = dialect.has(Quirk::AccuracyFollowsLoss) && loss == "binary_crossentropy";
    walk(&mut loss, &mut mark_users_loss);
    settings.insert("loss".into(), loss);
    for metrics in settings.iter_mut().filter(|(key, _)| key.ends_with("metrics")).map(|(_, metrics)| metrics) {
        walk(metrics, &mut |metric| upgrade_metric(metric, has_binary_accuracy));
        let lists = items(metrics);
        if outputs.len() > 1 && !lists.is_empty() && !lists.iter().any(|item| item.is_array() || item.is_null()) {
            // A flat list used to be for every output.
            *metrics = vec![metrics.take(); outputs.len()].into();
        } else if outputs.len() > 1 {
            walk(metrics, &mut |metric| without_output_prefix(metric, outputs));
        }
    }
}

fn mark_users_loss(loss: &mut Value) -> bool {
    let function = loss.as_str().or(loss["config"].as_str());
    if let Some(name) = function.filter(|name| LATER_FUNCTIONS.contains(name)) {
        *loss = json!({"module": null, "class_name": "function", "config": name});
    } else if loss["class_name"].as_str().is_some_and(|class| KERAS_3_CLASSES.contains(&class)) {
        loss["module"] = Value::Null;
    }
    loss.get("class_name").is_none_or(|class| class == "__tuple__")
}

fn upgrade_metric(metric: &mut Value, has_binary_accuracy: bool) -> bool {
    match metric.as_str() {
        Some(name @ ("accuracy" | "acc")) if has_binary_accuracy => {
            *metric = json!({"class_name": "BinaryAccuracy", "config": {"name": name}});
        }
        Some("accuracy" | "acc" | "crossentropy" | "ce" | "cosine_similarity") => {}
        // In Keras 2 a name in lower case is a function's, and never a class's.
        Some(name) if !name.contains(char::is_uppercase) => *metric = json!({"class_name": "function", "config": name}),
        _ => {}
    }
    if metric["class_name"] == "AUC" && metric["config"]["curve"] == "PR_GAIN" {
        metric["config"]["curve"] = "PRGAIN".into();
    }
    if metric["class_name"] == "MeanMetricWrapper" {
        // Keras 2 saves its own metric and the loss of this name alike, and reads both as the metric.
        if metric["config"]["fn"] == "cosine_similarity" {
            *metric = json!({"class_name": "CosineSimilarity", "config": {"name": metric["config"]["name"]}});
        } else if let Some(function) = metric.pointer_mut("/config/fn") {
            mark_users_loss(function);
        }
    }
    mark_users_loss(metric)
}

/// A `.h5` file has the names of metrics as they were logged.
fn without_output_prefix(metric: &mut Value, outputs: &[String]) -> bool {
    let Some(Value::String(name)) = metric.pointer_mut("/config/name") else { return !children(metric).is_empty() };
    let bare =
        outputs.iter().filter_map(|output| name.strip_prefix(output)?.strip_prefix('_')).min_by_key(|bare| bare.len());
    if let Some(bare) = bare {
        *name = bare.to_owned();
    }
    false
}

fn upgrade_optimizer(class: &str, options: &mut Options, dialect: Dialect) -> Result<()> {
    rename(options, "lr", "learning_rate");
    let decay = ["decay", "schedule_decay"].iter().filter_map(|key| options.shift_remove(*key)?.as_f64()).last();
    match (decay, options.get("learning_rate").and_then(Value::as_f64)) {
        // Nadam's decay is that of its momentum.
        (Some(decay), _) if class == "Nadam" => {
            if (decay - 0.004).abs() > 1e-6 {
                return Err(error!(Unimplemented, "Nadam's schedule_decay = {decay} is not supported"));
            }
        }
        (None | Some(0.0), _) => {}
        (Some(decay), Some(rate)) => {
            let config = json!({"initial_learning_rate": rate, "decay_steps": 1, "decay_rate": decay});
            options["learning_rate"] = json!({"class_name": "InverseTimeDecay", "config": config});
        }
        (Some(decay), None) => return Err(error!(Unimplemented, "decay = {decay} beside a schedule is not supported")),
    }
    if dialect.has(Quirk::StandaloneOptimizers) {
        rename(options, "clipnorm", "global_clipnorm");
        if class == "Adagrad" {
            options.entry("initial_accumulator_value").or_insert(0.into());
        }
    }
    // These say how Python ran the optimizer, and not what it computed.
    options.retain(|key, _| !["jit_compile", "is_legacy_optimizer"].contains(&key.as_str()));
    Ok(())
}
