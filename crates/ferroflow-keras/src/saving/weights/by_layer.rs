//! The layout of `.h5`: a group for each layer under its name, and attributes that list groups and arrays in order.

use ferroflow_formats::hdf5::{Attr, Group, Tree};
use rustc_hash::FxHashSet;

use super::{
    LoadWeights, Match, Saved, Store, Summaries, by_class, layers_with_weights, optimizer_variables, own_weights,
    stored, summarizing, trainable_first,
};
use crate::prelude::*;
use crate::saving::{KERAS_VERSION, legacy};
use crate::{AnyLayer, Model};

const MODEL_WEIGHTS: &str = "model_weights";
const OPTIMIZER_WEIGHTS: &str = "optimizer_weights";
const TOP_LEVEL_WEIGHTS: &str = "top_level_model_weights";

fn stamped() -> Tree {
    let mut tree = Tree::new();
    tree.set_attr("keras_version", KERAS_VERSION).set_attr("backend", "tensorflow");
    tree
}

fn fill(group: &mut Tree, variables: &[Variable]) -> Result<()> {
    let (mut names, mut taken) = (Vec::new(), FxHashSet::default());
    for (index, variable) in variables.iter().enumerate() {
        let name = format!("{}:{}", variable.name(), if taken.insert(variable.name()) { 0 } else { index });
        group.set_dataset(&name, stored(variable)?);
        names.push(name);
    }
    group.set_attr("weight_names", names);
    Ok(())
}

pub(in crate::saving) fn write_weights(model: &Model) -> Result<Tree> {
    let (mut root, layers) = (stamped(), layers_with_weights(model));
    root.set_attr("layer_names", layers.iter().map(|layer| layer.name().to_owned()).collect::<Vec<_>>());
    layers.iter().try_for_each(|layer| fill(root.group(layer.name()), &trainable_first(layer)))?;
    fill(root.group(TOP_LEVEL_WEIGHTS), &top_level_weights(model))?;
    Ok(root)
}

pub(in crate::saving) fn write_model(model: &Model) -> Result<Tree> {
    refuse_unrecorded_lora(model)?;
    let mut root = stamped();
    *root.group(MODEL_WEIGHTS) = write_weights(model)?;
    if model.optimizer().is_ok() {
        fill(root.group(OPTIMIZER_WEIGHTS), &optimizer_variables(model)?)?;
    }
    Ok(root)
}

/// The file would hold factors that the config of an attention does not mention, so that it could not be opened.
fn refuse_unrecorded_lora(model: &AnyLayer) -> Result<()> {
    for (_, layer) in by_class::paths(model) {
        let is_unrecorded = layer.is_attention() && layer.layers().iter().any(|inner| inner.read().adapter().is_some());
        ensure!(!is_unrecorded, "a .h5 file cannot hold LoRA inside {:?}; save a .keras file", layer.name());
    }
    Ok(())
}

fn top_level_weights(model: &AnyLayer) -> Vec<Variable> {
    let mut weights = own_weights(model);
    weights.sort_by_key(|weight| !weight.trainable());
    weights
}

/// A list of names. One that was too long for an attribute is split over `name0`, `name1` and so on.
fn names(group: &Group, name: &str) -> Result<Option<Vec<String>>> {
    let attrs = group.attrs()?;
    let numbered = (0..).map_while(|part| attrs.get(&format!("{name}{part}")));
    let parts: Vec<_> = attrs.get(name).into_iter().chain(numbered).collect();
    let strings: Option<Vec<_>> = parts.iter().map(|part| part.as_strings()).collect();
    let strings = strings.ok_or_else(|| error!(DataLoss, "the attribute {name} is not a list of names"))?;
    Ok((!parts.is_empty()).then(|| strings.concat()))
}

fn optional(parent: &Group, child: &str) -> Result<Option<Group>> {
    match parent.group(child) {
        Err(error) if error.kind() == ferroflow_formats::ErrorKind::NotFound => Ok(None),
        found => Ok(Some(found?)),
    }
}

/// The arrays of a child group, if it is there.
fn values(parent: &Group, child: &str) -> Result<Vec<Saved>> {
    let Some(group) = optional(parent, child)? else { return Ok(Vec::new()) };
    let names = names(&group, "weight_names")?.unwrap_or_default();
    names.iter().map(|name| Saved::in_hdf5(&group, name)).collect()
}

pub(in crate::saving) struct Reader {
    root: Group,
    weights: Group,
    layer_names: Vec<String>,
    is_of_theano: bool,
}

impl Reader {
    /// Gives `None` for a file of another layout.
    pub(in crate::saving) fn new(root: &Group) -> Result<Option<Self>> {
        let weights = optional(root, MODEL_WEIGHTS)?.unwrap_or_else(|| root.clone());
        let is_of_theano = weights.attrs()?.get("backend").and_then(Attr::as_str) == Some("theano");
        let layer_names = names(&weights, "layer_names")?;
        Ok(layer_names.map(|layer_names| Self { root: root.clone(), weights, layer_names, is_of_theano }))
    }

    /// The arrays of one of the file's layers: its weights, and apart from them the summaries of the layers in it.
    fn arrays(&self, name: &str, layers: &[AnyLayer]) -> Result<(Vec<Saved>, Summaries)> {
        let Some(group) = optional(&self.weights, name)? else { return Ok(Default::default()) };
        let own_name = legacy::layer_name(name);
        let namesake = layers.iter().find(|layer| layer.name() == own_name);
        let inside = namesake.map(AnyLayer::flattened).unwrap_or_default();
        let mut waiting = inside.iter().filter_map(summarizing);
        let (mut weights, mut summaries) = (Vec::new(), Vec::new());
        for name in names(&group, "weight_names")?.unwrap_or_default() {
            let array = Saved::in_hdf5(&group, &name)?;
            match name.ends_with("summary:0").then(|| waiting.next()).flatten() {
                Some(layer) => summaries.push((layer, array)),
                None => weights.push(array),
            }
        }
        Ok((weights, summaries))
    }
}

impl Store for Reader {
    fn matches(&self, model: &AnyLayer, options: &LoadWeights) -> Result<Vec<Match>> {
        let all = model.layers();
        let saved = self.layer_names.iter().map(|name| Ok((legacy::layer_name(name), self.arrays(name, &all)?.0)));
        let mut saved = saved.collect::<Result<Vec<_>>>()?;
        saved.retain(|(_, values)| !values.is_empty());
        let layers = layers_with_weights(model);
        let (needed, given) = (layers.len(), saved.len());
        ensure!(options.by_name || needed == given, "the model has {needed} layers with weights, but the file {given}");

        let namesake = |layer: &AnyLayer| saved.iter().find(|(name, _)| *name == legacy::layer_name(layer.name()));
        // A model that came from a file keeps that file's order for weights that were saved beside it.
        let mut saved_order = model.with_graph(|graph| graph.saved_order.clone()).unwrap_or_default();
        saved_order.retain(|name| layers.iter().any(|layer| layer.name() == name));
        let by_name = options.by_name || saved_order.iter().eq(saved.iter().map(|(name, _)| name));
        let mut found = Vec::new();
        for (position, layer) in layers.iter().enumerate() {
            let Some((_, values)) = (if by_name { namesake(layer) } else { saved.get(position) }) else { continue };
            let (weights, mut values) = (trainable_first(layer), values.clone());
            if self.is_of_theano {
                legacy::flip_theano_kernels(layer, &weights, &mut values);
            }
            found.push(Match::of(layer, weights, values));
        }
        let own = Match::of(model, top_level_weights(model), values(&self.weights, TOP_LEVEL_WEIGHTS)?);
        Ok(found.into_iter().chain((!options.by_name).then_some(own)).collect())
    }

    fn summaries(&self, model: &AnyLayer) -> Result<Summaries> {
        let mut layers = model.layers();
        layers.retain(|layer| layer.flattened().iter().any(|inner| summarizing(inner).is_some()));
        let is_wanted = |name: &&String| layers.iter().any(|layer| layer.name() == legacy::layer_name(name));
        let each = self.layer_names.iter().filter(is_wanted).map(|name| Ok(self.arrays(name, &layers)?.1));
        Ok(each.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn optimizer_state(&self, _: &AnyLayer, with_scaling: bool) -> Result<Vec<Saved>> {
        let Some(group) = optional(&self.root, OPTIMIZER_WEIGHTS)? else { return Ok(Vec::new()) };
        let mut names = names(&group, "weight_names")?.unwrap_or_default();
        // Alone among the optimizers before 2.11, Ftrl did not list one slot of all weights after another.
        if names.iter().any(|name| name.ends_with("/accumulator:0")) {
            names.sort_by_key(|name| name.ends_with("/linear:0"));
        }
        // With mixed precision, the optimizer that scales the loss lists its own variables first.
        let scaling = names.iter().position(|name| name.contains("dynamic_scale")).map_or(0, |last| last + 1);
        names.drain(if with_scaling { 0 } else { scaling }..).map(|name| Saved::in_hdf5(&group, &name)).collect()
    }
}
