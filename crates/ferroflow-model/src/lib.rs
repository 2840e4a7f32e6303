//! One interface over a loaded model of any format. Each format is a file that implements [`Model`].
//!
//! It serves Ferroflow's own programs, and may change in any release.

mod description;
mod entry;
mod graph_def;
mod keras;
mod lite;
mod saved_model;

use std::path::Path;

pub use description::{Description, Layer, Signature};
pub use entry::{Entry, Port, Selection};
use ferroflow_core::{Result, bail};
use ferroflow_formats::{FileKind, sniff};
use ferroflow_lite::Interpreter;
pub use keras::{missing_for_training, named_inputs};

/// A model that has been loaded.
pub trait Model {
    /// The function that `selection` picks. `given` are the names under which the caller has arrays.
    ///
    /// # Errors
    /// If the model has no such part, or that needs an op that is not supported.
    fn entry(&self, selection: &Selection, given: &[&str]) -> Result<Entry<'_>>;

    /// Its format, size, signatures and layers.
    ///
    /// # Errors
    /// If the file is damaged where loading did not look.
    fn describe(&self) -> Result<Description>;

    /// What was stored under `key` with Keras's `set_metadata`, in the formats that keep it.
    ///
    /// # Errors
    /// If the metadata is damaged.
    fn metadata(&self, _key: &str) -> Result<Option<String>> {
        Ok(None)
    }
}

/// Loads a model of the format that the content of `path` shows.
///
/// # Errors
/// If it is no model, or a damaged one.
pub fn open(path: &Path) -> Result<Box<dyn Model>> {
    Ok(match sniff(path)? {
        FileKind::SavedModel => Box::new(ferroflow_saved::saved_model::load(path, ())?),
        FileKind::Other if path.ends_with("saved_model.pb") => Box::new(ferroflow_saved::saved_model::load(path, ())?),
        FileKind::Other => Box::new(graph_def::Frozen::open(path)?),
        FileKind::Keras | FileKind::Hdf5 => Box::new(keras::open(path)?),
        FileKind::Folder if path.join("config.json").is_file() => Box::new(keras::open(path)?),
        FileKind::TfLite => Box::new(lite::Lite(Interpreter::new(path, ())?.into())),
        kind @ (FileKind::Onnx | FileKind::PyTorch | FileKind::Safetensors) => {
            bail!("{} is {kind}, and Ferroflow runs only the formats of TensorFlow and Keras", path.display())
        }
        kind => bail!("{} is {kind}, not a model that can be run", path.display()),
    })
}
