//! The configs of functional and sequential models, as Keras 3 writes them.

use rustc_hash::FxHashMap;
use serde_json::{Map, Value, json};

use super::json::from_tensor;
use super::{OWN_KWARGS, note_dialect};
use crate::dialect::Quirk;
use crate::engine::Argument;
use crate::layers::Bidirectional;
use crate::models::functional::{Functional, Node, Source};
use crate::models::operations;
use crate::models::sequential::Stack;
use crate::prelude::*;

pub(crate) fn sequential_config(stack: &Stack) -> Result<Config> {
    let input = stack.graph().and_then(|graph| graph.nodes.first()).map(|node| &node.action.layer);
    Config::new().with("layers", input.into_iter().chain(&stack.layers).cloned().collect::<Vec<_>>())
}

pub(crate) fn functional_config(graph: &Functional) -> Result<Config> {
    let mut calls = FxHashMap::<usize, Vec<&Node>>::default();
    let mut number = |node| {
        let own = calls.entry(Node::layer_address(node)).or_default();
        own.push(node);
        own.len() - 1
    };
    let writer = Writer { graph, call_numbers: graph.nodes.iter().map(&mut number).collect() };
    let layers = graph.layers.iter().map(|layer| {
        let nodes = &calls[&layer.address()];
        let mut entry = if layer.is_operation() {
            let saved = operations::saved(layer, writer.operands(nodes[0])?);
            let mut entry = saved.map_err(|error| error.context(format_args!("operation {:?}", layer.name())))?;
            note_dialect(&mut entry, layer.dialect());
            entry
        } else {
            let called = nodes.iter().filter(|node| !node.sources.is_empty());
            let mut entry = layer.to_json()?;
            entry["inbound_nodes"] = called.map(|node| writer.call(node)).collect::<Result<_>>()?;
            entry
        };
        entry["name"] = layer.name().into();
        Ok(entry)
    });
    let inputs = (0..graph.inputs.len()).map(|node| writer.end(&Source::Output { node, index: 0 }));
    Config::new()
        .with("layers", layers.collect::<Result<Vec<_>>>()?)?
        .with("input_layers", structured(&graph.inputs, &mut inputs.into_iter()))?
        .with("output_layers", structured(&graph.outputs, &mut graph.results.iter().map(|end| writer.end(end))))
}

/// Values in the structure of `like`.
fn structured(like: &Tensors, flat: &mut dyn Iterator<Item = Value>) -> Value {
    match like.names() {
        names if !names.is_empty() => {
            names.into_iter().zip(like.items()).map(|(name, item)| (name, structured(&item, flat))).collect()
        }
        _ if like.len() == 1 => flat.next().unwrap_or_default(),
        _ => like.items().iter().map(|item| structured(item, flat)).collect(),
    }
}

struct Writer<'a> {
    graph: &'a Functional,
    /// For each node, which call of its layer it is.
    call_numbers: Vec<usize>,
}

impl Writer<'_> {
    fn end(&self, source: &Source) -> Value {
        let &Source::Output { node, index } = source else { return Value::Null };
        let layer = &self.graph.nodes[node].action.layer;
        // Here alone, Keras counts the making of a functional model as its first call.
        json!([layer.name(), self.call_numbers[node] + usize::from(layer.get::<Functional>().is_some()), index])
    }

    fn operands(&self, node: &Node) -> Result<Vec<Value>> {
        let operand = |source: &Source| match *source {
            Source::Constant(ref tensor) => from_tensor(tensor),
            Source::Output { node, index } => {
                let (from, call) = (&self.graph.nodes[node], self.call_numbers[node]);
                let (tensor, history) = (&from.outputs[index], json!([from.action.layer.name(), call, index]));
                let (shape, dtype) = (tensor.shape().to_json()?, tensor.dtype().name());
                let config = json!({"shape": shape, "dtype": dtype, "keras_history": history});
                Ok(json!({"class_name": "__keras_tensor__", "config": config}))
            }
        };
        node.sources.iter().map(operand).collect()
    }

    fn call(&self, node: &Node) -> Result<Value> {
        let (action, mut flat) = (&node.action, self.operands(node)?.into_iter());
        let mut kwargs = Map::new();
        let is_recurrent = action.layer.get::<Bidirectional>().is_some()
            || action.layer.read().config().is_ok_and(|config| config.contains("go_backwards"));
        let count = action.inputs.len();
        let args = if !action.layer.read().parameters().is_empty() {
            flat.by_ref().take(count).collect()
        } else if is_recurrent && count > 1 {
            let sequences = flat.next();
            kwargs.insert("initial_state".into(), flat.by_ref().take(count - 1).collect());
            json!([sequences])
        } else {
            json!([structured(&action.inputs, &mut flat)])
        };
        for (name, argument) in &action.call.arguments {
            let value = match argument {
                Argument::Value(value) => value.clone(),
                Argument::Tensors(masks) if name == "mask" && !masks.names().is_empty() && action.inputs.is_list() => {
                    let masks = structured(masks, &mut flat);
                    (0..count).map(|position| masks[position.to_string()].clone()).collect()
                }
                Argument::Tensors(tensors) => structured(tensors, &mut flat),
            };
            kwargs.insert(name.clone(), value);
        }
        let mut saved = json!({"args": args, "kwargs": kwargs});
        if let Some(training) = action.call.training {
            // The current Keras would keep to a value that the model is meant to override.
            let is_overridden = action.layer.dialect().has(Quirk::ModelOverridesTraining);
            saved[if is_overridden { OWN_KWARGS } else { "kwargs" }]["training"] = training.into();
        }
        Ok(saved)
    }
}
