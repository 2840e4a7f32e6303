//! Keras 2's record of a layer's calls: `[layer, call, output, kwargs]` for each tensor of the first argument.

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::{Options, functions, layer_name};
use crate::config::unwrapped;
use crate::prelude::*;
use crate::saving::json::{children, items, walk};

const CONSTANT: &str = "_CONSTANT_VALUE";

pub(super) fn upgrade_graph(graph: &mut Options) -> Result<()> {
    let mut layers = graph.get_mut("layers").map(Value::take).unwrap_or_default();
    for entry in children(&mut layers).into_iter().filter(|entry| entry.is_object()) {
        let name = layer_name(entry["name"].as_str().or(entry["config"]["name"].as_str()).unwrap_or_default());
        let nodes = items(&entry["inbound_nodes"]).iter().map(|node| call(entry, node)).collect();
        (entry["name"], entry["inbound_nodes"]) = (name.as_str().into(), nodes);
        if let Some(options) = entry.get_mut("config").and_then(Value::as_object_mut) {
            options.retain(|key, _| key != "causal");
        }
        functions::upgrade(entry).map_err(|error| error.context(format_args!("layer {name:?}")))?;
    }
    let mut ends = json!([graph.get("input_layers"), graph.get("output_layers")]);
    renumber(&mut layers, &mut ends);
    graph.insert("layers".into(), layers);
    graph.insert("input_layers".into(), ends[0].take());
    graph.insert("output_layers".into(), ends[1].take());
    Ok(())
}

fn is_reference(value: &Value) -> bool {
    matches!(items(value), [name, call, output, ..] if name.is_string() && call.is_i64() && (output.is_i64() || name == CONSTANT))
}

/// Replaces references by Keras 3's tensors, and gathers the keyword arguments that they carry.
fn with_tensors(value: &Value, kwargs: &mut Options) -> Value {
    let mut value = value.clone();
    walk(&mut value, &mut |value| {
        if !is_reference(value) {
            return true;
        }
        let reference = items(value);
        kwargs.extend(reference.get(3).and_then(Value::as_object).cloned().unwrap_or_default());
        *value = match reference[0].as_str().unwrap_or_default() {
            CONSTANT => reference[2].clone(),
            name => {
                let history = json!([layer_name(name), reference[1], reference[2]]);
                json!({"class_name": "__keras_tensor__", "config": {"keras_history": history}})
            }
        };
        false
    });
    value
}

fn call(entry: &Value, node: &Value) -> Value {
    let (class, mut given) = (entry["class_name"].as_str().unwrap_or_default(), Options::new());
    let mut first = with_tensors(node, &mut given);
    // Layers have even a lone tensor in a list, and functions have their argument as it was.
    if !class.ends_with("OpLambda") && !is_reference(node) && items(&first).len() == 1 {
        first = unwrapped(&first)[0].clone();
    }
    let mut saved = json!({"args": [first], "kwargs": with_tensors(&given.into(), &mut Options::new())});
    if entry["config"]["causal"] == true {
        saved["kwargs"]["use_causal_mask"] = true.into();
    }
    saved
}

/// The `[layer, call, output]` of every tensor in `value`.
fn each_reference(value: &mut Value, visit: &mut dyn FnMut(&str, &mut Value)) {
    walk(value, &mut |value| match value.as_array_mut().map(Vec::as_mut_slice) {
        Some([Value::String(name), call @ Value::Number(_), Value::Number(_)]) => {
            *name = layer_name(name);
            visit(name, call);
            false
        }
        _ => true,
    });
}

/// Keras 2 counts the making of some nested models as their first call. Every call is used, so the highest tells.
fn renumber(layers: &mut Value, ends: &mut Value) {
    let calls_of = |layers: &mut Value, visit: &mut dyn FnMut(&str, &mut Value)| {
        let nodes = children(layers).into_iter().filter_map(|entry| entry.get_mut("inbound_nodes"));
        nodes.for_each(|nodes| each_reference(nodes, visit));
    };
    let mut highest = FxHashMap::<String, u64>::default();
    let mut note = |name: &str, call: &mut Value| {
        let highest = highest.entry(name.to_owned()).or_default();
        *highest = call.as_u64().unwrap_or(0).max(*highest);
    };
    calls_of(layers, &mut note);
    each_reference(ends, &mut note);

    let mut shifts = FxHashMap::default();
    for entry in items(layers).iter().filter(|entry| entry["config"].get("layers").is_some()) {
        let (name, count) = (entry["name"].as_str().unwrap_or_default(), items(&entry["inbound_nodes"]).len() as u64);
        let is_shifted = highest.get(name).is_some_and(|&highest| highest >= count);
        shifts.insert(name.to_owned(), (is_shifted, entry["config"].get("input_layers").is_some()));
    }
    let shift = |name: &str, call: &mut Value, is_end: bool| {
        if let Some((&(is_shifted, is_functional), number)) = shifts.get(name).zip(call.as_u64()) {
            *call = number.saturating_sub(is_shifted.into()).saturating_add((is_end && is_functional).into()).into();
        }
    };
    calls_of(layers, &mut |name, call| shift(name, call, false));
    each_reference(ends, &mut |name, call| shift(name, call, true));
}
