//! The layout of `.keras` and `.weights.h5`: a path of fields and classes to each layer, as in `layers/dense_1/vars/0`.

use ferroflow_formats::hdf5::{Group, Tree};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{LoadWeights, Match, Saved, Store, Summaries, own_weights, summarizing, unrecorded};
use crate::engine::naming::{numbered, snake_case};
use crate::layers::lora::adapted;
use crate::prelude::*;
use crate::saving::vocabularies;
use crate::{AnyLayer, Model};

/// Links can make a small file a tree without end.
const MAX_GROUPS: usize = 1 << 20;

/// With mixed precision, Keras wraps the optimizer in one that scales the loss.
const INNER_OPTIMIZER: &str = "optimizer/inner_optimizer";

/// Every layer with its path, which is empty or ends in a slash. A shared layer has the first path that leads to it.
pub(in crate::saving) fn paths(model: &AnyLayer) -> Vec<(String, AnyLayer)> {
    let (mut found, mut pending, mut seen) = (Vec::new(), vec![(String::new(), model.clone())], FxHashSet::default());
    while let Some((path, layer)) = pending.pop() {
        if !seen.insert(layer.address()) {
            continue;
        }
        let mut children = layer.parts().layers;
        children.retain(|(_, child)| !child.is_operation());
        let (mut counts, mut listed) = (FxHashMap::<String, usize>::default(), FxHashSet::default());
        // A layer that a list has twice is counted once.
        children.retain(|(_, child)| listed.insert(child.address()));
        for (field, child) in &mut children {
            // The items of a list go by their classes.
            if let Some((list, _)) = field.rsplit_once('/').filter(|(_, item)| item.parse::<usize>().is_ok()) {
                let base = format!("{list}/{}", snake_case(&child.class_name()));
                let count = counts.entry(base.clone()).or_default();
                *field = numbered(&base, *count);
                *count += 1;
            }
        }
        children.sort_by(|a, b| a.0.split('/').next().cmp(&b.0.split('/').next()));
        pending.extend(children.into_iter().rev().map(|(field, child)| (format!("{path}{field}/"), child)));
        found.push((path, layer));
    }
    found
}

/// The weights that this layout stores for a layer. LoRA's factors are not among them.
fn stored_weights(layer: &AnyLayer) -> Vec<Variable> {
    let mut weights = own_weights(layer);
    if let Some(adapter) = layer.read().adapter() {
        weights.retain(|weight| !adapter.factors().contains(&weight));
    }
    // Codes stand where the kernel would.
    if let Some(quantized) = layer.read().quantized_weight() {
        weights.sort_by_key(|weight| weight != quantized.codes());
    }
    weights
}

/// Their values, with what LoRA has learned merged into the kernel. A quantised kernel is rounded anew for that.
fn own_values(layer: &AnyLayer) -> Result<Vec<Tensor>> {
    let (weights, layer) = (stored_weights(layer), layer.read());
    let merged = match (layer.adapter(), layer.quantized_weight(), weights.first()) {
        (Some(adapter), Some(quantized), _) => quantized.changed_by(&adapter.change()?)?,
        (Some(adapter), None, Some(kernel)) => vec![(kernel.clone(), adapted(kernel, Some(adapter))?)],
        _ => Vec::new(),
    };
    let value = |weight: &Variable| match merged.iter().find(|(changed, _)| changed == weight) {
        Some((_, value)) => Ok(value.clone()),
        None => weight.read_value(),
    };
    weights.iter().map(value).collect()
}

/// A layer's weights with the file's values. LoRA starts afresh from the merged kernel.
fn own_match(layer: &AnyLayer, mut values: Vec<Saved>) -> Result<Match> {
    let mut weights = stored_weights(layer);
    if let Some(adapter) = layer.read().adapter() {
        weights.extend(adapter.factors().map(Variable::clone));
        values.extend(adapter.fresh_factors()?.map(Saved::from));
    }
    Ok(Match::of(layer, weights, values))
}

/// One `vars` group: the arrays of a layer or an optimizer.
pub(in crate::saving) struct Vars {
    pub path: String,
    pub owner: Option<String>,
    pub arrays: Vec<(String, Tensor)>,
}

impl Vars {
    fn numbered(path: &str, owner: &str, values: Vec<Tensor>) -> Self {
        let arrays = values.into_iter().enumerate().map(|(index, value)| (index.to_string(), value)).collect();
        Self { path: format!("{path}vars"), owner: Some(owner.to_owned()), arrays }
    }

    /// This group in a file, which gets it if need be.
    pub(super) fn within<'a>(&self, root: &'a mut Tree) -> &'a mut Tree {
        self.owner.iter().fold(root.group(&self.path), |group, owner| group.set_attr("name", owner.as_str()))
    }
}

/// All that a file holds of a model.
pub(super) fn groups(model: &Model) -> Result<Vec<Vars>> {
    let mut groups = Vec::new();
    for (path, layer) in paths(model) {
        groups.push(Vars::numbered(&path, layer.name(), own_values(&layer)?));
    }
    if let Ok(optimizer) = model.optimizer() {
        for (path, name, state) in optimizer.saved_lists(&model.trainable_weights())? {
            groups.push(Vars::numbered(&path, &name, state.iter().map(Variable::read_value).collect::<Result<_>>()?));
        }
    }
    groups.extend(vocabularies::groups(model)?);
    Ok(groups)
}

pub(in crate::saving) fn write(model: &Model) -> Result<Tree> {
    let mut root = Tree::new();
    for vars in groups(model)? {
        let group = vars.within(&mut root);
        for (name, value) in &vars.arrays {
            group.set_dataset(name, tf::internal::to_raw(value)?);
        }
    }
    Ok(root)
}

/// The `vars` groups of a file by their [`plain`] paths. In shards, a group may have a part in each.
pub(in crate::saving) struct Reader(FxHashMap<String, Vec<Group>>);

/// A path without what differs between versions of Keras and between systems.
fn plain(path: &str) -> String {
    let part = |part: &'_ str| match part.trim_start_matches('_') {
        "layer_checkpoint_dependencies" => "layers/".to_owned(),
        part => format!("{part}/"),
    };
    path.split(['/', '\\']).filter(|part| !part.is_empty()).map(part).collect()
}

impl Reader {
    pub(in crate::saving) fn new(roots: &[Group]) -> Result<Self> {
        let mut pending = Vec::from_iter(roots.iter().map(|root| (String::new(), root.clone())));
        let (mut found, mut count) = (FxHashMap::<_, Vec<_>>::default(), 0);
        while let Some((path, group)) = pending.pop() {
            for name in group.groups()? {
                count += 1;
                ensure!(count <= MAX_GROUPS, "the file has more than {MAX_GROUPS} groups");
                let child = group.group(&name)?;
                if name != "vars" {
                    pending.push((format!("{path}/{name}"), child));
                } else if !child.datasets()?.is_empty() {
                    found.entry(plain(&path)).or_default().push(child);
                }
            }
        }
        Ok(Self(found))
    }

    fn optimizer_path(&self) -> &'static str {
        if self.has_loss_scaling() { INNER_OPTIMIZER } else { "optimizer" }
    }

    fn values(&self, path: &str) -> Result<Vec<Saved>> {
        let mut holders = FxHashMap::default();
        for group in self.0.get(&plain(path)).into_iter().flatten() {
            for name in group.datasets()?.into_iter().filter(|name| name != vocabularies::IDF_WEIGHTS) {
                ensure!(holders.insert(name, group).is_none(), "the file has an array of {path} twice");
            }
        }
        let value = |index: usize| {
            let name = index.to_string();
            let group = holders.get(&name).ok_or_else(|| error!(DataLoss, "the file lacks array {index} of {path}"))?;
            Saved::in_hdf5(group, &name)
        };
        (0..holders.len()).map(value).collect()
    }
}

impl Store for Reader {
    fn matches(&self, model: &AnyLayer, options: &LoadWeights) -> Result<Vec<Match>> {
        ensure!(!options.by_name, "this file does not store weights by layer names, so by_name cannot be used");
        let paths = paths(model);
        if !options.skip_mismatch {
            let known: FxHashSet<_> = paths.iter().map(|(path, _)| plain(path)).collect();
            let is_layer = |path: &&String| path.starts_with("layers/") && path.matches('/').count() == 2;
            if let Some(extra) = self.0.keys().filter(is_layer).filter(|path| !known.contains(*path)).min() {
                bail!("the file has weights for {extra}, and the model has no such layer");
            }
        }
        let with_weights = paths.iter().filter(|(_, layer)| summarizing(layer).is_none());
        with_weights.map(|(path, layer)| own_match(layer, self.values(path)?)).collect()
    }

    fn quantize_as_stored(&self, model: &AnyLayer) -> Result<()> {
        let (paths, mut is_hidden) = (paths(model), FxHashSet::default());
        for (path, layer) in &paths {
            if !layer.is_model() {
                is_hidden.extend(layer.layers().iter().map(AnyLayer::address));
            }
            if is_hidden.contains(&layer.address()) && layer.is_float_and_quantizable() {
                let config = unrecorded::quantization(&stored_weights(layer), &self.values(path)?)?;
                config.iter().try_for_each(|config| layer.quantize_when_built(config))?;
            }
        }
        Ok(())
    }

    fn summaries(&self, model: &AnyLayer) -> Result<Summaries> {
        let mut found = Vec::new();
        for (path, layer) in paths(model) {
            let Some(layer) = summarizing(&layer) else { continue };
            found.extend(self.values(&path)?.pop().map(|summary| (layer, summary)));
        }
        Ok(found)
    }

    fn optimizer_state(&self, _: &AnyLayer, with_scaling: bool) -> Result<Vec<Saved>> {
        self.values(if with_scaling { "optimizer" } else { self.optimizer_path() })
    }

    fn has_loss_scaling(&self) -> bool {
        self.0.contains_key(&plain(INNER_OPTIMIZER))
    }

    fn optimizer_name(&self) -> Result<Option<String>> {
        let groups = self.0.get(&plain(self.optimizer_path())).into_iter().flatten();
        let attrs = groups.map(Group::attrs).collect::<ferroflow_formats::Result<Vec<_>>>()?;
        Ok(attrs.iter().find_map(|attrs| Some(attrs.get("name")?.as_str()?.to_owned())))
    }
}
