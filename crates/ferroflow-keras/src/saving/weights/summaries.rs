//! What a `Discretization` of Keras 2 has learned, which its files hold as a weight in place of the boundaries.

use serde_json::Value;

use super::{Saved, Store};
use crate::layers::Discretization;
use crate::prelude::*;
use crate::saving::json::walk;
use crate::{AnyLayer, Shared};

/// Layers, each with its weight `summary` in a file.
pub(in crate::saving) type Summaries = Vec<(Shared<Discretization>, Saved)>;

/// The layer, if Keras 2 would give it a summary.
pub(super) fn summarizing(layer: &AnyLayer) -> Option<Shared<Discretization>> {
    layer.get::<Discretization>()?.num_bins?;
    layer.downcast().ok()
}

/// The boundaries that a file's summaries stand for. They are all checked before any is assigned.
pub(in crate::saving) struct Boundaries(Vec<(Shared<Discretization>, Option<Vec<f64>>)>);

impl Boundaries {
    pub(in crate::saving) fn read(model: &AnyLayer, store: &dyn Store) -> Result<Self> {
        let derive = |(layer, summary): (Shared<Discretization>, Saved)| {
            let boundaries = summary.read().and_then(|summary| layer.layer().boundaries_from(&summary));
            let boundaries = boundaries.map_err(|error| error.context(format_args!("layer {:?}", layer.name())))?;
            Ok((layer, boundaries))
        };
        store.summaries(model)?.into_iter().map(derive).collect::<Result<_>>().map(Self)
    }

    /// Whether each layer gets the `num_bins` that the layers after it were built for. A summary of few values gives
    /// fewer bins, and rounding may give one more.
    pub(in crate::saving) fn are_as_planned(&self) -> bool {
        let is_as_planned = |(layer, boundaries): &(Shared<Discretization>, Option<Vec<f64>>)| {
            boundaries.as_ref().is_none_or(|boundaries| Some(boundaries.len() + 1) == layer.layer().num_bins)
        };
        self.0.iter().all(is_as_planned)
    }

    /// Puts the boundaries into the entry that `layer` was made from, and into those of the layers inside it.
    pub(in crate::saving) fn write_into(&self, entry: &mut Value, layer: &AnyLayer) {
        let Some(config) = entry.get_mut("config").and_then(Value::as_object_mut) else { return };
        if let Some((_, Some(boundaries))) = self.0.iter().find(|(summarized, _)| **summarized == *layer) {
            config.insert("bin_boundaries".into(), boundaries.clone().into());
        }
        let parts = layer.layers();
        for option in config.values_mut() {
            walk(option, &mut |inner| {
                let Some(part) = parts.iter().find(|part| inner["config"]["name"] == part.name()) else { return true };
                self.write_into(inner, part);
                false
            });
        }
    }

    pub(in crate::saving) fn assign(self) {
        for (layer, boundaries) in self.0 {
            layer.layer_mut().bin_boundaries = boundaries;
        }
    }
}
