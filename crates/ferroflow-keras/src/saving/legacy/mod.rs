//! What older files write differently, translated to Keras 3's form. What they mean differently is in [`crate::dialect`].

mod calls;
mod first_release;
mod functions;
mod training;
mod weights;

use serde_json::{Map, Value, json};

pub(super) use training::translate_compile;
pub(super) use weights::{convert_cudnn, flip_theano_kernels, freeze_nested};

use super::json::{children, items, walk};
use super::{DIALECT, OWN_MARK};
use crate::config::{registered_class, unwrapped};
use crate::dialect::{Dialect, Quirk};
use crate::prelude::*;

type Options = Map<String, Value>;

/// Built-in layers whose names users give to their own, each with an option that the built-in one always saves.
const TELLTALE_OPTIONS: &[(&str, &str)] = &[
    ("AdditiveAttention", "use_scale"),
    ("Attention", "use_scale"),
    ("BatchNormalization", "center"),
    ("Concatenate", "axis"),
    ("CustomScaleLayer", "scale"),
    ("Dense", "use_bias"),
    ("Dot", "normalize"),
    ("ELU", "alpha"),
    ("Embedding", "mask_zero"),
    ("GroupNormalization", "center"),
    ("GroupedQueryAttention", "num_key_value_heads"),
    ("GroupQueryAttention", "num_key_value_heads"),
    ("LayerNormalization", "center"),
    ("LayerScale", "projection_dim"),
    ("Masking", "mask_value"),
    ("MultiHeadAttention", "attention_axes"),
    ("Normalization", "axis"),
    ("PReLU", "shared_axes"),
    ("RMSNormalization", "axis"),
    ("RandomFlip", "mode"),
    ("ReLU", "max_value"),
    ("Rescaling", "offset"),
    ("Resizing", "interpolation"),
    ("Softmax", "axis"),
    ("SpectralNormalization", "power_iterations"),
    ("StochasticDepth", "drop_path_rate"),
    ("UnitNormalization", "axis"),
];

/// Layers that came with Keras 3, so that in a file of Keras 2 their names are those of someone else's classes.
const KERAS_3_ONLY: &str = "AdaptiveAveragePooling1D AdaptiveAveragePooling2D AdaptiveAveragePooling3D \
    AdaptiveMaxPooling1D AdaptiveMaxPooling2D AdaptiveMaxPooling3D AugMix AutoContrast CutMix Equalization \
    MelSpectrogram MixUp Mosaic Pipeline RandAugment RandomColorDegeneration RandomColorJitter RandomElasticTransform \
    RandomErasing RandomGaussianBlur RandomGrayscale RandomHue RandomInvert RandomPerspective RandomPosterization \
    RandomSaturation RandomSharpness RandomShear ReversibleEmbedding STFTSpectrogram Solarization TernaryDense";

/// The same for activations.
const KERAS_3_ACTIVATIONS: &str = "celu glu hard_shrink hard_silu hard_swish hard_tanh log_sigmoid soft_shrink \
    sparse_plus sparse_sigmoid sparsemax squareplus tanh_shrink";

/// Layers that only ConvNeXt makes, with the ending of the names that it gives them.
const TELLTALE_NAMES: [(&str, &str); 2] = [("LayerScale", "_layer_scale"), ("StochasticDepth", "_stochastic_depth")];

/// The dialect of a whole config. One that was written here notes the dialects of its parts instead.
pub(super) fn dialect_of(version: Option<&str>, model: &mut Value) -> Result<Dialect> {
    match version.or(model["keras_version"].as_str()) {
        _ if model.get(OWN_MARK).is_some() => Ok(Dialect::default()),
        Some(version) => version.parse(),
        None if model.get("module").is_none() => Ok(Dialect::LAST_KERAS_2),
        None => Ok(if records_default_training(model) { Dialect::of((3, 15)) } else { Dialect::CURRENT }),
    }
}

/// Before 3.16, Keras recorded a layer's default `training` with each call. JSON has no other sign of its version.
fn records_default_training(model: &mut Value) -> bool {
    let mut is_found = false;
    walk(model, &mut |entry| {
        let class = entry["class_name"].as_str().unwrap_or_default();
        let has_no_default = ["Functional", "Sequential", "BatchNormalization"].contains(&class);
        let is_default = |call: &Value| call["kwargs"]["training"] == class.starts_with("Random");
        is_found |= !has_no_default && items(&entry["inbound_nodes"]).iter().any(is_default);
        !is_found
    });
    is_found
}

pub(super) fn translate(model: &mut Value, dialect: Dialect) -> Result<()> {
    if dialect.is_built_here() {
        first_release::migrate(model);
        return Ok(());
    }
    walk(model, &mut mark_users_layer);
    if dialect.has(Quirk::WritesKeras2Configs) {
        upgrade(model)?;
    }
    walk(model, &mut |entry| {
        let is_object = entry["class_name"].as_str().is_some_and(|class| !class.starts_with("__"));
        let is_named = entry["config"].get("name").or(entry.get("inbound_nodes")).is_some();
        if is_object && is_named && entry["class_name"] != "DTypePolicy" {
            entry[DIALECT] = dialect.to_string().into();
        }
        true
    });
    Ok(())
}

/// A `.h5` file does not say whose a class is, so only its options and its name can tell.
fn mark_users_layer(entry: &mut Value) -> bool {
    let lacks = |&(class, option): &(&str, &str)| entry["class_name"] == class && entry["config"].get(option).is_none();
    let name = entry["config"]["name"].as_str().unwrap_or_default();
    let is_misnamed = |&(class, ending): &(&str, &str)| entry["class_name"] == class && !name.ends_with(ending);
    let is_told = TELLTALE_OPTIONS.iter().any(lacks) || TELLTALE_NAMES.iter().any(is_misnamed);
    if entry.get("module").is_none() && entry["config"].get("trainable").is_some() && is_told {
        entry["module"] = Value::Null;
    }
    true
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
    if KERAS_3_ONLY.split(' ').any(|later| later == class) {
        value["module"] = Value::Null;
        return Ok(());
    }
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
        let activation = value.as_str().or(value["config"].as_str()).filter(|_| key.ends_with("activation"));
        if activation == Some("hard_sigmoid") {
            *value = "keras2_hard_sigmoid".into();
        } else if let Some(name) = activation.filter(|&name| KERAS_3_ACTIVATIONS.split(' ').any(|later| later == name))
        {
            *value = json!({"module": null, "class_name": "function", "config": name});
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
        // Once it is built, the layer lists its axes as they are after it has split the batch.
        "BatchNormalization" if options.get("virtual_batch_size").is_some_and(Value::is_number) => {
            for axis in options.get_mut("axis").and_then(Value::as_array_mut).into_iter().flatten() {
                if let Some(shifted @ 1..) = axis.as_i64() {
                    *axis = (shifted - 1).into();
                }
            }
        }
        "LeakyReLU" => rename(options, "alpha", "negative_slope"),
        "ThresholdedReLU" => {
            rename(options, "theta", "threshold");
            *class = "ReLU".into();
        }
        "GRU" | "GRUCell" => drop(options.entry("reset_after").or_insert(false.into())),
        // Keras 3's defaults are what cuDNN computes.
        "CuDNNLSTM" | "CuDNNGRU" => *class = class.replace("CuDNN", ""),
        "MultiHeadAttention" | "Softmax" => options.retain(|key, _| !key.ends_with("robust_masking")),
        _ if class.starts_with("Random") => options.retain(|key, _| key != "rng_type"),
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
    let has_one_input = items(&config["input_layers"]).len() <= 1;
    if unwrapped(shape).is_array() && has_one_input {
        let name = format!("{}_input", config["name"].as_str().unwrap_or("sequential"));
        let input = json!({"class_name": "InputLayer", "config": {"name": name, "batch_shape": shape, "dtype": dtype}});
        layers.insert(0, input);
    }
}
