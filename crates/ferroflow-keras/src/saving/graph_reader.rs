//! Reviving functional and sequential models from configs in Keras 3's form.

use rustc_hash::FxHashMap;
use serde_json::{Map, Value};

use super::OWN_KWARGS;
use super::json::{self, items};
use crate::config::{mismatch, unwrapped};
use crate::engine::naming;
use crate::models::functional::Functional;
use crate::models::operations::{self, KnownSizes};
use crate::models::sequential::Stack;
use crate::prelude::*;
use crate::{AnyLayer, Call, Input};

/// The names that a layer's first argument goes by when it is given as a keyword.
const FIRST_PARAMETERS: [&str; 3] = ["inputs", "sequences", "x"];

pub(super) fn sequential(config: &Config) -> Result<Stack> {
    let (mut stack, entries) = (Stack::default(), config.get::<Vec<Value>>("layers")?);
    if entries.first().is_some_and(|first| !is_input(first))
        && let Some(shape) = config.get::<Option<TensorShape>>("build_input_shape").ok().flatten()
    {
        stack.push(Input::from_batch_shape(shape).into())?;
    }
    for entry in &entries {
        stack.push(if is_input(entry) { input(entry)?.into() } else { AnyLayer::from_json(entry)?.into() })?;
    }
    Ok(stack)
}

/// The graph's layers are left in the order of the config, which is that of the file's weights.
pub(super) fn functional(config: &Config) -> Result<Functional> {
    let entries: Vec<Value> = config.get("layers")?;
    let mut reader = Reader::default();
    let mut pending = Vec::new();
    for entry in &entries {
        let name = entry["name"].as_str().or(entry["config"]["name"].as_str());
        let name = name.ok_or_else(|| mismatch("a layer with a name", entry))?;
        let calls = if is_input(entry) { vec![input(entry)?.into()] } else { Vec::new() };
        ensure!(reader.calls.insert(name, calls).is_none(), "two layers are named {name:?}");
        if !is_input(entry) {
            let layer = (!operations::is_operation(entry)).then(|| AnyLayer::from_json(entry)).transpose()?;
            if layer.as_ref().is_some_and(|layer| layer.get::<Functional>().is_some()) {
                reader.nested.push(name);
            }
            pending.push((name, entry, layer, items(&entry["inbound_nodes"])));
        }
    }
    // A shared layer's later calls may need layers that are listed after it.
    while let Some((stuck, ..)) = pending.iter().find(|(.., nodes)| !nodes.is_empty()) {
        let (stuck, mut has_progressed) = (*stuck, false);
        for (name, entry, layer, nodes) in &mut pending {
            while let Some((node, later)) = nodes.split_first().filter(|(node, _)| reader.is_ready(node)) {
                let outputs = match layer {
                    Some(layer) => reader.call_layer(layer, node),
                    None => reader.call_operation(name, entry, node),
                };
                reader.calls.entry(name).or_default().push(outputs?);
                (*nodes, has_progressed) = (later, true);
            }
        }
        ensure!(has_progressed, "the inputs of layer {stuck:?} are missing from the config, or depend on it");
    }
    let [inputs, outputs] = ["input_layers", "output_layers"].map(|key| reader.ends(&config.get(key)?));
    let mut graph = Functional::new(inputs?, outputs?)?;
    let positions: FxHashMap<_, _> = entries.iter().map(|entry| entry["config"]["name"].as_str()).zip(0..).collect();
    graph.layers.sort_by_key(|layer| positions.get(&Some(layer.name())).copied().unwrap_or(usize::MAX));
    Ok(graph)
}

fn is_input(entry: &Value) -> bool {
    entry["class_name"] == "InputLayer"
}

fn input(entry: &Value) -> Result<Input> {
    let read = || {
        let config = Config::from_json(&entry["config"])?;
        config.refuse_unknown(&["batch_shape", "ragged"], &["trainable"])?;
        let spec = TensorSpec::new(
            config.get_or("batch_shape", TensorShape::unknown)?,
            config.get_or("dtype", || DType::Float32)?,
        );
        let name: Option<String> = config.get("name")?;
        name.as_deref().into_iter().for_each(naming::reserve);
        Result::<_>::Ok(Input::of(spec, name).ragged(config.get::<Option<bool>>("ragged")? == Some(true)))
    };
    read().map_err(|error| error.context(format_args!("input {}", entry["config"]["name"])))
}

/// The layer, call and output that a saved tensor came from.
fn origin(triple: &Value) -> Option<(&str, usize, usize)> {
    let [name, call, output] = items(triple) else { return None };
    Some((name.as_str()?, call.as_u64()? as usize, output.as_u64()? as usize))
}

fn history(value: &Value) -> Option<&Value> {
    (value["class_name"] == "__keras_tensor__").then(|| &value["config"]["keras_history"])
}

/// Whether a value has a tensor of the model, or a saved array, anywhere in it.
fn holds_tensors(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(holds_tensors),
        Value::Object(fields) => {
            matches!(value["class_name"].as_str(), Some("__keras_tensor__" | "__tensor__" | "__numpy__"))
                || fields.values().any(holds_tensors)
        }
        _ => false,
    }
}

#[derive(Default)]
struct Reader<'a> {
    /// The outputs of each layer's calls so far.
    calls: FxHashMap<&'a str, Vec<Tensors>>,
    /// The layers that are functional models.
    nested: Vec<&'a str>,
    sizes: KnownSizes,
}

impl Reader<'_> {
    fn find(&self, (name, call, output): (&str, usize, usize)) -> Result<Tensor> {
        let found = self.calls.get(name).and_then(|calls| calls.get(call)?.get(output)).cloned();
        found.ok_or_else(|| error!(InvalidArgument, "the config needs output {output} of call {call} of {name:?}"))
    }

    fn symbolic(&self, value: &Value) -> Option<Result<Tensor>> {
        let triple = history(value)?;
        Some(origin(triple).ok_or_else(|| mismatch("a tensor's origin", triple)).and_then(|origin| self.find(origin)))
    }

    fn is_ready(&self, value: &Value) -> bool {
        match (history(value).and_then(origin), value) {
            (Some((name, call, _)), _) => self.calls.get(name).is_some_and(|calls| call < calls.len()),
            (None, Value::Array(items)) => items.iter().all(|item| self.is_ready(item)),
            (None, Value::Object(fields)) => fields.values().all(|field| self.is_ready(field)),
            _ => true,
        }
    }

    fn tensors(&self, value: &Value) -> Result<Tensors> {
        if let Some(tensor) = self.symbolic(value) {
            return tensor.into_tensors();
        }
        let is_constant =
            !holds_tensors(value) || matches!(value["class_name"].as_str(), Some("__tensor__" | "__numpy__"));
        match unwrapped(value) {
            Value::Array(items) if !is_constant => items.iter().map(|item| self.tensors(item)).collect(),
            Value::Object(fields) if !is_constant => {
                Tensors::named(fields.iter().map(|(name, field)| (name, self.tensors(field))))
            }
            _ => json::to_tensor(value).into_tensors(),
        }
    }

    /// A list of masks with gaps becomes masks named by their positions.
    fn masks(&self, value: &Value) -> Result<Tensors> {
        if !items(value).contains(&Value::Null) {
            return self.tensors(value);
        }
        let given = items(value).iter().enumerate().filter(|(_, mask)| !mask.is_null());
        Tensors::named(given.map(|(position, mask)| (position.to_string(), self.tensors(mask))))
    }

    fn call_layer(&self, layer: &AnyLayer, node: &Value) -> Result<Tensors> {
        let in_layer = |error: tf::Error| error.context(format_args!("layer {:?}", layer.name()));
        let (inputs, call) = self.arguments(node).map_err(in_layer)?;
        layer.apply_with(inputs, call)
    }

    fn arguments(&self, node: &Value) -> Result<(Tensors, Call)> {
        let mut kwargs: Map<_, _> = node["kwargs"].as_object().cloned().unwrap_or_default();
        kwargs.extend(node[OWN_KWARGS].as_object().cloned().unwrap_or_default());
        let mut args: Vec<_> = items(&node["args"]).iter().filter(|arg| !arg.is_null()).cloned().collect();
        if args.is_empty() {
            args.extend(FIRST_PARAMETERS.iter().find_map(|name| kwargs.shift_remove(*name)));
        }
        let mut call = Call::new();
        for (name, value) in &kwargs {
            call = match name.as_str() {
                _ if value.is_null() => call,
                "training" => call.training(bool::from_json(value)?),
                "mask" if !holds_tensors(value) => call,
                "mask" => call.mask(self.masks(value)),
                _ if holds_tensors(value) => call.tensors(name, self.tensors(value)),
                _ => call.value(name, value.clone()),
            };
        }
        let inputs = match &args[..] {
            [only] => self.tensors(only),
            several => several.iter().map(|arg| self.tensors(arg)).collect(),
        };
        Ok((inputs?, call))
    }

    fn call_operation(&mut self, name: &str, entry: &Value, node: &Value) -> Result<Tensors> {
        let name = naming::numbered(name, self.calls.get(name).map_or(0, Vec::len));
        naming::reserve(&name);
        let mut sizes = std::mem::take(&mut self.sizes);
        let outputs = operations::revive(&name, entry, node, &|value| self.symbolic(value), &mut sizes);
        self.sizes = sizes;
        outputs.map_err(|error| error.context(format_args!("operation {name:?}")))
    }

    /// A model's inputs or outputs.
    fn ends(&self, value: &Value) -> Result<Tensors> {
        match (origin(value), unwrapped(value)) {
            // Here alone, Keras counts the making of a functional model as its first call.
            (Some((name, call, output)), _) => {
                let call = call.saturating_sub(self.nested.contains(&name).into());
                self.find((name, call, output)).into_tensors()
            }
            (None, Value::Array(items)) if items.len() == 1 => self.ends(&items[0]),
            (None, Value::Array(items)) => items.iter().map(|item| self.ends(item)).collect(),
            (None, Value::Object(fields)) => Tensors::named(fields.iter().map(|(name, end)| (name, self.ends(end)))),
            _ => Err(mismatch("a model's inputs or outputs", value)),
        }
    }
}
