//! The vocabularies that Keras learns with `adapt`, which its files keep beside the config.

use super::package::Package;
use super::weights::by_class::{Vars, paths};
use crate::AnyLayer;
use crate::layers::TextVectorization;
use crate::prelude::*;

/// The dataset in a layer's `vars` that is no variable.
pub(super) const IDF_WEIGHTS: &str = "idf_weights";

/// The config has the whole vocabulary, but Keras looks for the weights of `"tf_idf"` here all the same.
pub(super) fn groups(model: &AnyLayer) -> Result<Vec<Vars>> {
    let mut groups = Vec::new();
    for (path, layer) in paths(model) {
        let Some(weights) = layer.idf_weights()? else { continue };
        let inner = layer.get::<TextVectorization>().map(|_| "_lookup_layer/");
        for owner in [""].into_iter().chain(inner) {
            let arrays = vec![(IDF_WEIGHTS.to_owned(), weights.clone())];
            groups.push(Vars { path: format!("{path}{owner}vars"), owner: None, arrays });
        }
    }
    Ok(groups)
}

pub(super) fn read(model: &AnyLayer, package: &mut Package) -> Result<()> {
    for (path, layer) in paths(model) {
        let Some(bytes) = package.asset(&format!("assets/{path}vocabulary.txt"))? else { continue };
        let lines = str::from_utf8(&bytes)
            .map_err(|_| error!(DataLoss, "the vocabulary of {:?} is not UTF-8", layer.name()))?;
        let group = format!("{path}vars").split('/').try_fold(package.weights()?, |group, name| group.group(name));
        let stored = group.and_then(|group| group.dataset(IDF_WEIGHTS)).ok();
        let idf_weights =
            stored.map(|raw| tf::cast(tf::internal::from_raw(raw), DType::Float64)?.to_vec()).transpose()?;
        layer
            .restore_vocabulary(lines, idf_weights)
            .map_err(|error| error.context(format_args!("layer {:?}", layer.name())))?;
    }
    Ok(())
}
