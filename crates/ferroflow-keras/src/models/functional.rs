//! A graph of layer calls, found by walking back from symbolic outputs.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tf::internal::{Op, Step, TensorId};

use super::op_layer::OpLayer;
use super::order::layer_order;
use crate::dialect::Quirk;
use crate::engine::symbolic::{LayerCall, outputs_of, ragged_rank};
use crate::engine::{InputLayer, dtype_rule, naming, notes, ragged, ragged_rule};
use crate::layers::MultiHeadAttention;
use crate::prelude::*;
use crate::{AnyLayer, Call, CallContext, Input, Layer};

/// Where a call's tensor comes from.
#[derive(Clone)]
pub(crate) enum Source {
    Constant(Tensor),
    Output { node: usize, index: usize },
}

/// One call of a layer.
pub(crate) struct Node {
    pub action: LayerCall,
    /// The inputs, and then the tensors in the keyword arguments.
    pub sources: Vec<Source>,
    pub outputs: Vec<Tensor>,
    /// When a walk back from the outputs first met it, which breaks ties in Keras's order of layers.
    pub discovered: usize,
    /// The last node that reads it, after which its values can be dropped.
    last_reader: usize,
}

pub(crate) struct Functional {
    pub inputs: Tensors,
    pub outputs: Tensors,
    /// The inputs in order, and then each call after those that it reads.
    pub nodes: Vec<Node>,
    pub results: Vec<Source>,
    /// Each once, with the ops between layers, in Keras's order.
    pub layers: Vec<AnyLayer>,
    /// The layers' names in the order of the file that the model came from, which an older Keras may have sorted otherwise.
    pub saved_order: Vec<String>,
}

impl Node {
    pub(crate) fn layer_address(&self) -> usize {
        self.action.layer.address()
    }
    pub(crate) fn parents(&self) -> impl Iterator<Item = usize> {
        self.sources.iter().filter_map(Source::node)
    }

    /// The nodes whose masks it takes off, as an attention or as a model that hands its input straight to one.
    fn parents_that_lose_masks(&self, context: &CallContext) -> Vec<usize> {
        let layer = &self.action.layer;
        if layer.get::<MultiHeadAttention>().is_some() {
            let strips = context.scope.dialect_of(layer).has(Quirk::AttentionStripsMasks);
            return self.parents().filter(|_| strips).collect();
        }
        let through = |inner: &Functional| {
            let losers = inner.nodes.iter().flat_map(|node| node.parents_that_lose_masks(context));
            let inputs = losers.filter(|&node| node < inner.inputs.len());
            inputs.filter_map(|input| self.sources.get(input)?.node()).collect()
        };
        layer.with_graph(through).unwrap_or_default()
    }
}

impl Source {
    pub(crate) fn node(&self) -> Option<usize> {
        match self {
            Self::Output { node, .. } => Some(*node),
            Self::Constant(_) => None,
        }
    }
}

#[derive(Default)]
struct Walk {
    nodes: Vec<Node>,
    inputs: FxHashMap<TensorId, usize>,
    steps: FxHashMap<*const Step, usize>,
    clock: usize,
}

impl Walk {
    fn source(&self, tensor: &Tensor) -> Option<Source> {
        let Some((step, index)) = Step::of(tensor) else { return Some(Source::Constant(tensor.clone())) };
        let input = self.inputs.get(&tensor.id()).map(|&node| Source::Output { node, index: 0 });
        input.or_else(|| self.steps.get(&Arc::as_ptr(step)).map(|&node| Source::Output { node, index }))
    }

    fn add_input(&mut self, input: &Tensor) -> Result<()> {
        ensure!(Step::of(input).is_some(), "a model's inputs must come from keras::Input, but one is {}", input.spec());
        ensure!(self.inputs.insert(input.id(), self.nodes.len()).is_none(), "{input} is given twice as an input");
        let own_layer = |tensor: &Tensor| {
            let action = Step::of(tensor)?.0.action::<LayerCall>()?;
            action.layer.get::<InputLayer>().map(|_| action.clone())
        };
        // A model may start in the middle of another, and then gets an input layer of its own.
        let stand_in = || Input::of(input.spec().clone(), None).ragged(ragged_rank(input) > 0);
        let action = own_layer(input).or_else(|| own_layer(&stand_in()));
        let action = action.ok_or_else(|| error!(Internal, "an Input has no input layer"))?;
        self.nodes.push(Node {
            action,
            sources: Vec::new(),
            outputs: vec![input.clone()],
            discovered: 0,
            last_reader: 0,
        });
        Ok(())
    }

    /// Adds the steps behind `output`, depth first and without recursion.
    fn add_ancestors(&mut self, output: &Tensor) -> Result<Source> {
        let mut path: Vec<(&Arc<Step>, std::slice::Iter<Tensor>, usize)> = Vec::new();
        let mut next = Some(output);
        loop {
            self.clock += 1;
            match (next, next.and_then(|tensor| self.source(tensor))) {
                (Some(_), Some(Source::Output { node, .. })) if self.nodes[node].discovered == 0 => {
                    self.nodes[node].discovered = self.clock
                }
                (Some(_), Some(_)) => {}
                (Some(tensor), None) => {
                    path.extend(Step::of(tensor).map(|(step, _)| (step, step.inputs().iter(), self.clock)))
                }
                (None, _) => match path.pop() {
                    Some((step, _, discovered)) => self.add_step(step, discovered)?,
                    None => return self.source(output).ok_or_else(|| error!(Internal, "an output was not reached")),
                },
            }
            next = path.last_mut().and_then(|(_, inputs, _)| inputs.next());
        }
    }

    fn add_step(&mut self, step: &Arc<Step>, discovered: usize) -> Result<()> {
        let action = match (step.action::<LayerCall>(), step.action::<Op>()) {
            (Some(action), _) if action.layer.get::<InputLayer>().is_none() => action.clone(),
            (_, Some(op)) if step.inputs().iter().any(|input| ragged_rank(input) > 0) => {
                bail!("the plain op {} cannot take a ragged tensor; use a layer, or keras::ops", op.name())
            }
            (_, Some(op)) => LayerCall::new(&OpLayer { op: op.clone() }.into(), &step.inputs().into(), &Call::new())?,
            _ => bail!("the outputs depend on the input {:?}, which is not among the model's inputs", step.name()),
        };
        let sources: Vec<_> = step.inputs().iter().filter_map(|input| self.source(input)).collect();
        let node = self.nodes.len();
        sources.iter().filter_map(Source::node).for_each(|parent| self.nodes[parent].last_reader = node);
        self.steps.insert(Arc::as_ptr(step), node);
        self.nodes.push(Node { action, sources, outputs: outputs_of(step)?, discovered, last_reader: 0 });
        Ok(())
    }
}

impl Functional {
    pub(crate) fn new(inputs: Tensors, outputs: Tensors) -> Result<Self> {
        ensure!(!inputs.is_empty() && !outputs.is_empty(), "a model needs an input and an output");
        let mut walk = Walk::default();
        inputs.iter().try_for_each(|input| walk.add_input(input))?;
        let results = outputs.iter().map(|output| walk.add_ancestors(output)).collect::<Result<Vec<_>>>()?;
        let mut nodes = walk.nodes;
        for result in &results {
            let node =
                result.node().ok_or_else(|| error!(InvalidArgument, "a model's outputs must depend on its inputs"))?;
            nodes[node].last_reader = usize::MAX;
        }
        let layers = layer_order(&nodes);
        let mut names = FxHashSet::default();
        if let Some(twin) = layers.iter().find(|layer| !names.insert(layer.name())) {
            bail!("two layers of the model are named {:?}; names must be unique", twin.name());
        }
        Ok(Self { inputs, outputs, nodes, results, layers, saved_order: Vec::new() })
    }

    /// Brings `layers` back to Keras's order.
    pub(crate) fn sort_layers(&mut self) {
        self.saved_order = self.layers.iter().map(|layer| layer.name().to_owned()).collect();
        self.layers = layer_order(&self.nodes);
    }

    pub(crate) fn nodes_of(&self, layer: &AnyLayer) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(move |node| node.action.layer == *layer)
    }

    /// The names by which inputs can be given: their keys if they are named, and otherwise their layers'.
    pub(crate) fn input_names(&self) -> Vec<String> {
        let of_layers = self.nodes[..self.inputs.len()].iter().map(|node| node.action.layer.name());
        names_or(&self.inputs, of_layers.collect())
    }

    /// The same for the outputs. A layer that gives several has them numbered.
    pub(crate) fn output_names(&self) -> Vec<String> {
        let of_layers = self.results.iter().filter_map(Source::node).map(|node| self.nodes[node].action.layer.name());
        names_or(&self.outputs, of_layers.collect())
    }

    /// The given inputs in this model's order, dtypes and ranks.
    pub(crate) fn standardized(&self, given: &Tensors) -> Result<Vec<Tensor>> {
        let names = self.input_names();
        let ordered = in_order_of(&names, given, "inputs")?;
        let standardize = |((given, wanted), name): ((Tensor, &Tensor), &String)| {
            let mut tensor =
                notes::cast(&given, wanted.dtype()).map_err(|error| error.context(format_args!("input {name:?}")))?;
            let (spec, rows) = (ragged::whole_spec(&given), notes::rows_of(&given).cloned());
            let (shape, given) = (wanted.shape(), spec.shape());
            let exceeds =
                |a: &TensorShape, b: &TensorShape| a.get(-1) == Some(1) && a.rank() == b.rank().map(|rank| rank + 1);
            if exceeds(given, shape) {
                tensor = notes::with_rows(&tf::squeeze(tensor, -1)?, rows)?;
            } else if exceeds(shape, given) {
                tensor = notes::with_rows(&tf::expand_dims(tensor, -1)?, rows)?;
            }
            let sample = |shape: &TensorShape| {
                shape.as_list().map_or(TensorShape::unknown(), |sizes| sizes.into_iter().skip(1).collect())
            };
            ensure!(
                sample(shape).is_compatible_with(&sample(ragged::whole_spec(&tensor).shape())),
                "input {name:?} must have shape {shape}, not {given}"
            );
            Ok(tensor)
        };
        ordered.into_iter().zip(&self.inputs).zip(&names).map(standardize).collect()
    }
}

fn names_or(tensors: &Tensors, fallback: Vec<&str>) -> Vec<String> {
    let names = if tensors.names().len() == tensors.len() { tensors.names() } else { fallback };
    let earlier = |index: usize| names[..index].iter().filter(|name| **name == names[index]).count();
    (0..names.len()).map(|index| naming::numbered(names[index], earlier(index))).collect()
}

/// One tensor for each name: by name if they are named, and otherwise by position.
pub(crate) fn in_order_of(names: &[String], given: &Tensors, what: &str) -> Result<Vec<Tensor>> {
    if !given.names().is_empty() {
        let field = |name: &String| given.field(name).into_tensor().map_err(|error| error.context(what));
        return names.iter().map(field).collect();
    }
    ensure!(
        given.len() == names.len(),
        "expected {} {what} ({}), but got {}",
        names.len(),
        names.join(", "),
        given.len()
    );
    Ok(given.to_vec())
}

impl Module for Functional {
    fn visit(&self, visitor: &mut dyn FnMut(&str, &dyn Module)) {
        visitor("layers", &self.layers);
    }
}

impl Layer for Functional {
    dtype_rule!(Untouched);
    ragged_rule!(Packed);

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let mut values: Vec<Tensors> = self.standardized(inputs)?.into_iter().map(Tensors::from).collect();
        let fetch = |values: &[Tensors], source: &Source| match source {
            Source::Constant(tensor) => Ok(tensor.clone()),
            Source::Output { node, index } => values[*node].get(*index).cloned().ok_or_else(|| {
                error!(
                    InvalidArgument,
                    "layer {:?} returned fewer outputs than before",
                    self.nodes[*node].action.layer.name()
                )
            }),
        };
        for (position, node) in self.nodes.iter().enumerate().skip(values.len()) {
            let flat = node.sources.iter().map(|source| fetch(&values, source)).collect::<Result<Vec<_>>>()?;
            node.parents()
                .filter(|&parent| self.nodes[parent].last_reader == position)
                .for_each(|parent| values[parent] = Tensors::new());
            values.push(node.action.run(flat, &context.scope)?);
            for parent in node.parents_that_lose_masks(context) {
                values[parent] = values[parent].map(|value| notes::with_mask(value, None))?;
            }
        }
        self.outputs.repack(self.results.iter().map(|source| fetch(&values, source)).collect::<Result<Vec<_>>>()?)
    }

    fn config(&self) -> Result<Config> {
        crate::saving::functional_config(self)
    }
}
