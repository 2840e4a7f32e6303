//! Everything that versions of Keras wrote or meant differently, translated to one form, which is Keras 3's.

mod calls;
mod functions;
mod training;
mod weights;

use serde_json::{Map, Value, json};

pub(super) use training::upgrade_compile;
pub(super) use weights::{convert_cudnn, freeze_nested};

use super::json::{children, walk};
use super::{DROPS_MASKS, OWN_KWARGS, OWN_MARK};
use crate::config::{registered_class, unwrapped};
use crate::prelude::*;

type Options = Map<String, Value>;

/// What wrote a config.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Writer {
    Keras2,
    Keras3 { minor: u32 },
    Ferroflow,
}

impl Writer {
    /// A config without a version goes by its form.
    pub(super) fn of(version: Option<&str>, model: &Value) -> Result<Self> {
        let by_form = if model.get("module").is_some() { "3" } else { "2" };
        let version = version.or(model["keras_version"].as_str()).unwrap_or(by_form);
        let mut numbers = version.split('.').map(|number| number.parse().ok());
        Ok(match numbers.next().flatten() {
            _ if model.get(OWN_MARK).is_some() => Self::Ferroflow,
            Some(2) => Self::Keras2,
            Some(3) => Self::Keras3 { minor: numbers.next().flatten().unwrap_or(0) },
            _ => return Err(error!(Unimplemented, "files of Keras {version} are not supported")),
        })
    }
}

pub(super) fn translate(model: &mut Value, writer: Writer) -> Result<()> {
    match writer {
        Writer::Keras2 => upgrade(model)?,
        Writer::Keras3 { minor } => mark_dropped_masks(model, minor),
        Writer::Ferroflow => {}
    }
    Ok(())
}

/// Keras 3's attention takes the masks off the tensors that it is given, and from 3.16 on no mask passes a layer
/// that goes through steps. The weights were trained that way.
fn mark_dropped_masks(model: &mut Value, minor: u32) {
    walk(model, &mut |entry| {
        match entry["class_name"].as_str().filter(|_| entry["config"].is_object()) {
            Some("MultiHeadAttention") => entry[DROPS_MASKS] = "inputs".into(),
            Some("RNN" | "SimpleRNN" | "LSTM" | "GRU" | "Bidirectional" | "TimeDistributed") => {
                if minor >= 16 {
                    entry[DROPS_MASKS] = "outputs".into();
                }
                entry.get_mut("inbound_nodes").map(children).into_iter().flatten().for_each(mark_ignored_mask);
            }
            _ => {}
        }
        true
    });
}

/// Keras 3 hands a layer its input's mask only if that input is the call's one tensor.
fn mark_ignored_mask(call: &mut Value) {
    let has_states = !call["kwargs"]["initial_state"].is_null() || !unwrapped(&call["args"])[1].is_null();
    if has_states && call["kwargs"]["mask"].is_null() {
        call[OWN_KWARGS] = json!({crate::layers::IGNORES_MASK: true});
    }
}

/// Keras 3 allows no slash in a name.
pub(super) fn layer_name(old: &str) -> String {
    old.replace('/', "_")
}

/// Rewrites Keras 2's entry for a model or a layer, and all entries inside it.
fn upgrade(value: &mut Value) -> Result<()> {
    // Keras 2.1 saved some numbers as NumPy arrays.
    if value["type"] == "ndarray" && value.get("value").is_some() {
        *value = value["value"].take();
    }
    if value["class_name"] == "Sequential" && value["config"].is_array() {
        value["config"] = json!({"layers": value["config"].take()});
    }
    children(value).into_iter().try_for_each(upgrade)?;

    let Some(mut class) = value["class_name"].as_str().map(str::to_owned) else { return Ok(()) };
    let Some(options) = value.get_mut("config").and_then(Value::as_object_mut) else { return Ok(()) };
    upgrade_common(&class, options);
    if registered_class::<dyn crate::Layer>(&class).is_none() {
        if options.contains_key("input_layers") {
            calls::upgrade_graph(options)?;
        }
        upgrade_layer(&mut class, options);
        value["class_name"] = class.into();
    }
    Ok(())
}

fn rename(options: &mut Options, old: &str, new: &str) {
    if let Some(value) = options.shift_remove(old) {
        options.insert(new.to_owned(), value);
    }
}

fn upgrade_common(class: &str, options: &mut Options) {
    for (key, value) in options.iter_mut() {
        if key.ends_with("activation") && (*value == "hard_sigmoid" || value["config"] == "hard_sigmoid") {
            *value = "keras2_hard_sigmoid".into();
        } else if let ("name", Value::String(name)) = (key.as_str(), value) {
            *name = layer_name(name);
        }
    }
    // A first layer's dtype used to be that of the model's input, and not that of its weights.
    let is_whole = |dtype: &Value| dtype.as_str().is_some_and(|name| name.contains("int"));
    if class == "Embedding" && options.get("dtype").is_some_and(is_whole) {
        rename(options, "dtype", "input_dtype");
    }
}

fn upgrade_layer(class: &mut String, options: &mut Options) {
    match class.as_str() {
        "InputLayer" => rename(options, "batch_input_shape", "batch_shape"),
        "Sequential" => start_with_input(options),
        "LeakyReLU" => rename(options, "alpha", "negative_slope"),
        "ThresholdedReLU" => {
            rename(options, "theta", "threshold");
            *class = "ReLU".into();
        }
        "GRU" | "GRUCell" => drop(options.entry("reset_after").or_insert(false.into())),
        // Keras 3's defaults are what cuDNN computes.
        "CuDNNLSTM" | "CuDNNGRU" => *class = class.replace("CuDNN", ""),
        "MultiHeadAttention" | "Softmax" => options.retain(|key, _| !key.ends_with("robust_masking")),
        _ => {}
    }
}

/// A sequential model's input used to be described by its first layer.
fn start_with_input(options: &mut Options) {
    let Some(layers) = options.get_mut("layers").and_then(Value::as_array_mut) else { return };
    let Some(first) = layers.first().filter(|first| first["class_name"] != "InputLayer") else { return };
    let (config, inner) = (&first["config"], &first["config"]["layers"][0]);
    let (shape, dtype) = match inner["class_name"].as_str() {
        Some("InputLayer") => (&inner["config"]["batch_shape"], &inner["config"]["dtype"]),
        _ => (&config["batch_input_shape"], config.get("input_dtype").unwrap_or(&config["dtype"])),
    };
    let has_one_input = super::json::items(&config["input_layers"]).len() <= 1;
    if unwrapped(shape).is_array() && has_one_input {
        let name = format!("{}_input", config["name"].as_str().unwrap_or("sequential"));
        let input = json!({"class_name": "InputLayer", "config": {"name": name, "batch_shape": shape, "dtype": dtype}});
        layers.insert(0, input);
    }
}
