//! Keras's files: `.keras`, `.h5`, weights alone, and the SavedModels of Keras 2.
//!
//! Whatever wrote a file, its config is first brought to Keras 3's form, and one reader revives that.

mod agreement;
mod compile_config;
mod graph_reader;
mod graph_writer;
pub(crate) mod json;
mod layer_config;
mod legacy;
mod load;
mod metadata;
mod missing;
mod package;
mod registration;
mod save;
mod vocabularies;
mod weights;

use serde_json::Value;

use crate::dialect::Dialect;
use crate::prelude::Result;

pub use load::{LoadModel, LoadWeights, clone_model, load_model, missing_objects, model_from_json};
pub use missing::MissingObject;
pub use registration::*;
pub use save::SaveWeights;

pub(crate) use graph_writer::{functional_config, sequential_config};
pub(crate) use metadata::Metadata;

/// The version that files written here claim, which tells readers whose conventions they follow.
const KERAS_VERSION: &str = "3.16.0";
const CONFIG_ENTRY: &str = "config.json";
const METADATA_ENTRY: &str = "metadata.json";
const WEIGHTS_ENTRY: &str = "model.weights.h5";

/// The entry of a saved call that holds arguments which Keras 3 has no word for. Keras passes over it.
const OWN_KWARGS: &str = "ferroflow_kwargs";
/// Likewise, the key beside the config of a layer or optimizer that says which Keras it follows.
const DIALECT: &str = "ferroflow_keras_version";
/// Likewise, the key that marks a config as written here, and so as needing no translation.
const OWN_MARK: &str = "ferroflow_version";

/// Notes beside a saved config which Keras its object follows.
pub(crate) fn note_dialect(entry: &mut Value, dialect: Dialect) {
    if !dialect.is_built_here() {
        entry[DIALECT] = dialect.to_string().into();
    }
}

pub(crate) fn noted_dialect(entry: &Value) -> Result<Dialect> {
    entry[DIALECT].as_str().map_or(Ok(Dialect::default()), str::parse)
}
