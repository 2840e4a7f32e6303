//! The layout of a Keras 2 SavedModel: configs in its metadata, and a checkpoint with a graph of tracked objects.

use std::path::Path;
use std::rc::Rc;

use ferroflow_formats::bundle;
use ferroflow_formats::proto::{self, SavedObjectKind, TrackableObject};
use rustc_hash::FxHashMap;
use serde_json::json;

use super::{LoadWeights, Match, Saved, Store, layers_with_weights, trainable_first};
use crate::AnyLayer;
use crate::models::sequential::Stack;
use crate::prelude::*;
use crate::saving::json::parse;
use crate::saving::load::Contents;

/// The root object's metadata, which before TensorFlow 2.5 had no file of its own.
fn root_metadata(folder: &Path) -> Result<Option<String>> {
    let file = folder.join("keras_metadata.pb");
    if file.exists() {
        let objects = proto::read::<proto::SavedMetadata>(file)?.nodes;
        return Ok(objects.into_iter().find(|object| object.node_id == 0).map(|root| root.metadata));
    }
    let graphs = proto::read::<proto::SavedModel>(folder.join("saved_model.pb"))?.meta_graphs;
    Ok(graphs.into_iter().find_map(|graph| match graph.object_graph_def?.nodes.into_iter().next()?.kind? {
        SavedObjectKind::UserObject(root) if root.identifier.starts_with("_tf_keras") => Some(root.metadata),
        _ => None,
    }))
}

pub(in crate::saving) fn open(folder: &Path) -> Result<Contents> {
    let Some(metadata) = root_metadata(folder)?.filter(|metadata| !metadata.is_empty()) else {
        bail!("this SavedModel holds no Keras model; saved_model::load opens it");
    };
    let metadata = parse(&metadata)?;
    let config = metadata.get("config").cloned().unwrap_or_else(|| json!({"name": metadata["name"]}));
    let build = json!({"input_shape": metadata["build_input_shape"]});
    let prefix = folder.join("variables").join("variables");
    let checkpoint = Rc::new(bundle::Reader::open_with(prefix, tf::internal::map_weights)?);
    let graph = tf::internal::from_raw(checkpoint.read(bundle::OBJECT_GRAPH_KEY)?)?.item::<tf::ByteString>()?;
    Ok(Contents {
        version: Some(metadata["keras_version"].as_str().unwrap_or("2.21").to_owned()),
        model: json!({"class_name": metadata["class_name"], "config": config, "build_config": build}),
        compile: metadata["training_config"].clone(),
        metadata: None,
        package: None,
        weights: Box::new(Reader { checkpoint, objects: proto::decode::<proto::TrackableObjectGraph>(&graph)?.nodes }),
    })
}

/// A layer that is not a model, with its weights and their objects.
type Leaf = (AnyLayer, Vec<Variable>, Vec<i32>);

struct Reader {
    checkpoint: Rc<bundle::Reader>,
    objects: Vec<TrackableObject>,
}

impl Reader {
    fn object(&self, id: i32) -> Option<&TrackableObject> {
        self.objects.get(usize::try_from(id).ok()?)
    }

    fn child(&self, id: i32, name: &str) -> Option<i32> {
        Some(self.object(id)?.children.iter().find(|child| child.local_name == name)?.node_id)
    }

    fn list(&self, id: i32, name: &str) -> Option<Vec<i32>> {
        Some(self.object(self.child(id, name)?)?.children.iter().map(|child| child.node_id).collect())
    }

    fn values(&self, ids: &[i32]) -> Result<Vec<Saved>> {
        let value = |&id: &i32| {
            let saved =
                self.object(id).and_then(|object| object.attributes.iter().find(|a| a.name == "VARIABLE_VALUE"));
            let saved = saved.ok_or_else(|| error!(DataLoss, "the checkpoint has no value for object {id}"))?;
            Saved::in_checkpoint(&self.checkpoint, &saved.checkpoint_key)
        };
        ids.iter().map(value).collect()
    }

    fn leaves(&self, layer: &AnyLayer, id: i32) -> Result<Vec<Leaf>> {
        let name = layer.name();
        if layer.with_graph(|_| ()).is_none() && layer.get::<Stack>().is_none() {
            let untraced = || error!(Unimplemented, "layer {name:?} lists no variables, as with save_traces=False");
            // A model that users defined lists its variables layer by layer.
            let weights = if id == 0 { layer.weights() } else { trainable_first(layer) };
            return Ok(vec![(layer.clone(), weights, self.list(id, "variables").ok_or_else(untraced)?)]);
        }
        let saved: Vec<_> = (0..).map_while(|index| self.child(id, &format!("layer_with_weights-{index}"))).collect();
        let layers = layers_with_weights(layer);
        let (needed, given) = (layers.len(), saved.len());
        ensure!(
            needed == given,
            "model {name:?} has {needed} layers with weights, but the checkpoint {given}; if one is an adapted lookup or \
             Discretization, what it learned is in the graph alone, which saved_model::load opens"
        );
        let leaves = layers.iter().zip(saved).map(|(layer, id)| self.leaves(layer, id));
        Ok(leaves.collect::<Result<Vec<_>>>()?.concat())
    }
}

impl Store for Reader {
    fn matches(&self, model: &AnyLayer, options: &LoadWeights) -> Result<Vec<Match>> {
        ensure!(!options.by_name, "a SavedModel does not store weights by layer names, so by_name cannot be used");
        let leaves = self.leaves(model, 0)?.into_iter();
        leaves.map(|(layer, weights, ids)| Ok(Match::of(&layer, weights, self.values(&ids)?))).collect()
    }

    fn optimizer_state(&self, model: &AnyLayer, _: bool) -> Result<Vec<Saved>> {
        let Some(optimizer) = self.child(0, "optimizer") else { return Ok(Vec::new()) };
        if let Some(ids) = self.list(optimizer, "_variables") {
            return self.values(&ids);
        }
        // Before 2.11 an optimizer had slots that point to their weights, and was listed slot by slot.
        let leaves = self.leaves(model, 0)?.into_iter();
        let pairs = leaves.flat_map(|(_, weights, ids)| weights.into_iter().zip(ids));
        let objects: FxHashMap<_, _> = pairs.map(|(weight, id)| (weight.handle().id(), id)).collect();
        let trained: Vec<_> =
            model.trainable_weights().iter().filter_map(|weight| objects.get(&weight.handle().id())).collect();
        let mut slots: Vec<_> = self.object(optimizer).iter().flat_map(|object| &object.slot_variables).collect();
        let kinds: Vec<_> = slots.iter().map(|slot| &slot.slot_name).collect();
        slots.sort_by_cached_key(|slot| {
            let weight = trained.iter().position(|&&id| id == slot.original_variable_node_id);
            (kinds.iter().position(|&kind| *kind == slot.slot_name), weight)
        });
        let slots = slots.into_iter().map(|slot| slot.slot_variable_node_id);
        self.values(&self.child(optimizer, "iter").into_iter().chain(slots).collect::<Vec<_>>())
    }
}
