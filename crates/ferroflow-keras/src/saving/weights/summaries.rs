//! What a `Discretization` of Keras 2 has learned, which its files hold as a weight in place of the boundaries.

use super::{Saved, Store};
use crate::layers::Discretization;
use crate::prelude::*;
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

    pub(in crate::saving) fn assign(self) {
        for (layer, boundaries) in self.0 {
            layer.layer_mut().bin_boundaries = boundaries;
        }
    }
}
