//! Keras 2's layers around TensorFlow functions, as the Keras 3 operations of the same meaning.

use serde_json::{Value, json};

use super::{Options, rename};
use crate::models::operations::{self, RAW_OP};
use crate::prelude::*;
use crate::saving::json::{children, walk};

/// The namespaces under which one function has been exported.
const NAMESPACES: [&str; 7] = ["compat.v1.", "compat.v2.", "keras.", "backend.", "math.", "nn.", "linalg."];

/// The functions whose operation is not simply their name in camel case, or that need more than [`RENAMED`]. Each has
/// its operation, then `old>new` for an argument with another name and `name=value` for a default that differs.
const FUNCTIONS: &[(&str, &str, &str)] = &[
    ("__operators__.add", "Add", ""),
    ("__operators__.eq", "Equal", "other>x2"),
    ("__operators__.ne", "NotEqual", "other>x2"),
    ("__operators__.getitem", "GetItem", "slice_spec>key"),
    ("abs", "Absolute", ""),
    ("acos", "Arccos", ""),
    ("acosh", "Arccosh", ""),
    ("asin", "Arcsin", ""),
    ("asinh", "Arcsinh", ""),
    ("atan", "Arctan", ""),
    ("atanh", "Arctanh", ""),
    ("atan2", "Arctan2", "x>x2"),
    ("argmax", "Argmax", "dimension>axis axis=0 output_type=\"int64\""),
    ("argmin", "Argmin", "dimension>axis axis=0 output_type=\"int64\""),
    ("clip_by_value", "Clip", "clip_value_min>x_min clip_value_max>x_max"),
    ("concat", "Concatenate", ""),
    ("convert_to_tensor", "ConvertToTensor", ""),
    ("cumprod", "Cumprod", "axis=0"),
    ("cumsum", "Cumsum", "axis=0"),
    ("div", "DivV1", ""),
    ("realdiv", "Divide", ""),
    ("truediv", "Divide", ""),
    ("expand_dims", "ExpandDims", "dim>axis"),
    ("floor_div", "FloorDivide", ""),
    ("floordiv", "FloorDivide", ""),
    ("floormod", "Mod", ""),
    ("gather", "Take", "axis=0"),
    ("gelu", "Gelu", "approximate=false"),
    ("identity", "Copy", ""),
    ("image.resize", "Resize", "method>interpolation"),
    ("is_finite", "Isfinite", ""),
    ("is_inf", "Isinf", ""),
    ("is_nan", "Isnan", ""),
    ("l2_normalize", "Normalize", "dim>axis epsilon>squared_epsilon"),
    ("leaky_relu", "LeakyRelu", "alpha>negative_slope"),
    ("bias_add", "Add", "bias>x2"),
    ("one_hot", "OneHot", "depth>num_classes"),
    ("pad", "Pad", "paddings>pad_width"),
    ("pow", "Power", ""),
    ("reduce_all", "All", ""),
    ("reduce_any", "Any", ""),
    ("reduce_logsumexp", "Logsumexp", ""),
    ("reduce_max", "Max", ""),
    ("reduce_mean", "Mean", ""),
    ("reduce_min", "Min", ""),
    ("reduce_prod", "Prod", ""),
    ("reduce_std", "Std", ""),
    ("reduce_sum", "Sum", ""),
    ("reduce_variance", "Var", ""),
    ("reshape", "Reshape", "shape>newshape"),
    ("reverse", "Flip", ""),
    ("slice", "Slice", "begin>start_indices size>shape"),
    ("split", "Split", "num_or_size_splits>indices_or_sections"),
    ("squeeze", "Squeeze", "squeeze_dims>axis"),
    ("swish", "Silu", ""),
    ("tensordot", "Tensordot", ""),
    ("tile", "Tile", "multiples>repeats"),
    ("top_k", "TopK", "k=1"),
    ("transpose", "Transpose", "perm>axes"),
    ("where", "Where", "x>x1"),
];

/// Arguments that have another name in every operation.
const RENAMED: [(&str, &str); 4] = [("y", "x2"), ("b", "x2"), ("keep_dims", "keepdims"), ("reduction_indices", "axis")];

/// Rewrites an entry whose calls are in Keras 3's form already, if it is of such a layer.
pub(super) fn upgrade(entry: &mut Value) -> Result<()> {
    let class = match entry["class_name"].as_str() {
        Some("TFOpLambda" | "SlicingOpLambda") => {
            let function = String::from_json(&entry["config"]["function"])?;
            let (class, changes) = operation_for(&function);
            let calls = children(&mut entry["inbound_nodes"]).into_iter();
            calls.filter_map(|call| call["kwargs"].as_object_mut()).for_each(|kwargs| adapt(&class, changes, kwargs));
            entry["config"] = json!({"name": entry["name"]});
            class
        }
        Some("TensorFlowOpLayer") => {
            let (node, constants) = (&entry["config"]["node_def"], &entry["config"]["constants"]);
            entry["config"] =
                json!({"name": entry["name"], "op": node["op"], "attrs": node["attr"], "constants": constants});
            RAW_OP.to_owned()
        }
        _ => return Ok(()),
    };
    (entry["module"], entry["class_name"]) = ("keras.src.ops".into(), class.into());
    Ok(())
}

/// A function without an operation keeps its own name, under which the loader lists it among all else that is missing.
fn operation_for(function: &str) -> (String, &'static str) {
    if function == "compat.v1.where" {
        return ("WhereV1".to_owned(), "x>x1");
    }
    let bare = NAMESPACES.iter().fold(function, |name, namespace| name.strip_prefix(namespace).unwrap_or(name));
    if let Some(&(_, class, changes)) = FUNCTIONS.iter().find(|(name, ..)| *name == bare) {
        return (class.to_owned(), changes);
    }
    let capitalized =
        |word: &str| word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect();
    let class = bare.split('_').map(capitalized).collect::<Vec<String>>().concat();
    // Keras 2 saved an einsum without its operands, and its own functions are not all Keras 3's.
    if !operations::exists(&class) || class == "Einsum" || function.starts_with("keras.") {
        return (format!("tf.{function}"), "");
    }
    (class, "")
}

fn adapt(class: &str, changes: &str, kwargs: &mut Options) {
    // These are hints for TensorFlow, or defaults, which it writes out.
    let is_idle = |key: &str, value: &Value| match key {
        "name" | "validate_indices" | "optimize" | "dtype_hint" | "num" | "var" => true,
        "batch_dims" | "constant_values" => value.as_f64() == Some(0.0),
        "beta" => value.as_f64() == Some(1.0),
        "data_format" => value == "NHWC",
        "ord" => value == "euclidean",
        _ => value.is_null(),
    };
    kwargs.retain(|key, value| !is_idle(key, value));
    RENAMED.iter().for_each(|(old, new)| rename(kwargs, old, new));
    for change in changes.split_whitespace() {
        if let Some((old, new)) = change.split_once('>') {
            rename(kwargs, old, new);
        } else if let Some((name, default)) = change.split_once('=') {
            kwargs.entry(name).or_insert(default.parse().unwrap_or_default());
        }
    }
    match class {
        "GetItem" => walk(kwargs.entry("key").or_insert(Value::Null), &mut |item| {
            let is_slice = item.get("start").is_some() && item.get("stop").is_some();
            if is_slice {
                *item = json!({"class_name": "__slice__", "config": item.take()});
            }
            !is_slice
        }),
        "Normalize" => {
            // TensorFlow bounds the squared norm, and by default takes it over all axes.
            let squared = kwargs.shift_remove("squared_epsilon").and_then(|bound| bound.as_f64()).unwrap_or(1e-12);
            kwargs.insert("epsilon".into(), squared.sqrt().into());
            kwargs.entry("axis").or_insert(Value::Null);
        }
        "Pad" => {
            kwargs.get_mut("mode").into_iter().for_each(|mode| *mode = mode.as_str().map(str::to_lowercase).into())
        }
        "Split" if !kwargs.get("indices_or_sections").is_some_and(Value::is_number) => {
            match kwargs.get("indices_or_sections").and_then(|sizes| Vec::<usize>::from_json(sizes).ok()) {
                Some(sizes) => {
                    let ends =
                        (1..sizes.len()).map(|count| sizes[..count].iter().copied().fold(0, usize::saturating_add));
                    kwargs["indices_or_sections"] = ends.collect();
                }
                None => rename(kwargs, "indices_or_sections", "sizes"),
            }
        }
        _ => {}
    }
}
