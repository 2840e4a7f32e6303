//! Finding all the layers of a config that nothing here stands for.

use serde_json::Value;

use super::json::items;
use crate::Layer;
use crate::config::{describe, is_known, registered_class};
use crate::models::operations::is_operation;
use crate::prelude::*;

/// The options that hold a layer, or a list of layers.
const LAYER_OPTIONS: [&str; 5] = ["layers", "layer", "backward_layer", "cell", "cells"];

pub(crate) const EXPORT_HINT: &str = "model.export() in Python gives a SavedModel, which opens without it";

pub(super) fn refuse_unknown_layers(model: &Value) -> Result<()> {
    let (mut unknown, mut pending) = (Vec::new(), vec![model]);
    while let Some(entry) = pending.pop() {
        let (Some(class), options) = (entry["class_name"].as_str(), &entry["config"]) else { continue };
        let mut without_options = serde_json::json!({"class_name": class});
        for key in ["module", "registered_name"] {
            if let Some(value) = entry.get(key) {
                without_options[key] = value.clone();
            }
        }
        let layer = describe(&without_options)?;
        if registered_class::<dyn Layer>(layer.class).is_some() {
            continue;
        }
        let is_structure = ["InputLayer", "Sequential"].contains(&class) || options.get("input_layers").is_some();
        let name = format!("{:?}", layer.class);
        if !is_structure && !is_operation(entry) && !is_known::<dyn Layer>(&layer) && !unknown.contains(&name) {
            unknown.push(name);
        }
        for option in LAYER_OPTIONS.iter().filter_map(|key| options.get(key)) {
            pending.extend(items(option).iter().rev().chain([option]));
        }
    }
    ensure!(
        unknown.is_empty(),
        "unknown layer {}: a file does not hold the Python code. {EXPORT_HINT}; or write the layer in Rust, and call \
         keras::saving::register_layer",
        unknown.join(", ")
    );
    Ok(())
}
