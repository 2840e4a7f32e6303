//! Keras 2's compile settings.

use serde_json::{Value, json};

use super::rename;
use crate::optimizers::StateLayout;
use crate::saving::json::{items, walk};

/// Rewrites the settings, and tells how the file orders the optimizer's state.
pub(in crate::saving) fn upgrade_compile(settings: &mut Value, output_count: usize) -> StateLayout {
    let Some(settings) = settings.as_object_mut() else { return StateLayout::Keras2 };
    for metrics in settings.iter_mut().filter(|(key, _)| key.ends_with("metrics")).map(|(_, metrics)| metrics) {
        walk(metrics, &mut unwrap_metric);
        // A flat list used to be for every output.
        if output_count > 1 && items(metrics).first().is_some_and(|first| !first.is_array()) {
            *metrics = vec![metrics.take(); output_count].into();
        }
    }
    rename(settings, "optimizer_config", "optimizer");
    let optimizer = settings.get_mut("optimizer").and_then(|optimizer| optimizer.get_mut("config"));
    let Some(options) = optimizer.and_then(Value::as_object_mut) else { return StateLayout::Keras2 };

    let layout = if options.contains_key("jit_compile") { StateLayout::Keras2 } else { StateLayout::SlotBySlot };
    rename(options, "lr", "learning_rate");
    if let Some(rate) = options.get("learning_rate").and_then(Value::as_f64)
        && let Some(decay) = options.shift_remove("decay").and_then(|decay| decay.as_f64()).filter(|&decay| decay > 0.0)
    {
        // Nadam has a `decay` of another meaning, which Keras 3 has fixed.
        if !options.get("name").is_some_and(|name| name == "Nadam") {
            let config = json!({"initial_learning_rate": rate, "decay_steps": 1, "decay_rate": decay});
            options["learning_rate"] = json!({"class_name": "InverseTimeDecay", "config": config});
        }
    }
    // The rest says how Python ran the optimizer, and not what it computed.
    options.retain(|key, value| {
        let is_off = key == "decay" && value.as_f64() == Some(0.0);
        !is_off && !["jit_compile", "is_legacy_optimizer", "schedule_decay"].contains(&key.as_str())
    });
    layout
}

/// A metric that was given by name or as a function was saved in a wrapper.
fn unwrap_metric(metric: &mut Value) -> bool {
    if metric["class_name"] == "MeanMetricWrapper" {
        let (name, function) = (&metric["config"]["name"], &metric["config"]["fn"]);
        let function = function.get("config").unwrap_or(function);
        *metric = json!({"class_name": function, "config": {"name": name}});
    }
    metric.get("class_name").is_none_or(|class| class == "__tuple__")
}
