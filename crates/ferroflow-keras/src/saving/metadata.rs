//! Text that travels with a model in its files, where Keras passes over it.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::load::Contents;
use crate::Model;
use crate::prelude::*;

/// The key in `metadata.json`, and the attribute of an HDF5 file's root.
pub(super) const KEY: &str = "ferroflow_metadata";

#[derive(Clone, Default)]
pub(crate) struct Metadata(BTreeMap<String, String>);

impl Metadata {
    /// What the key starts with under which a checkpoint notes its figure.
    pub(crate) const BEST: &str = "ferroflow_best_";

    /// `None` if Keras or release 0.1.0 wrote the file.
    pub(crate) fn of_file(path: &Path) -> Result<Option<Self>> {
        Ok(Contents::open(path)?.metadata)
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub(crate) fn with(mut self, key: &str, text: String) -> Self {
        self.0.insert(key.to_owned(), text);
        self
    }

    pub(super) fn from_json(value: &Value) -> Option<Self> {
        let entry = |(key, text): (&String, &Value)| Some((key.clone(), text.as_str()?.to_owned()));
        Some(Self(value.as_object()?.iter().filter_map(entry).collect()))
    }

    pub(crate) fn to_json(&self) -> Value {
        self.0.clone().into_iter().collect()
    }
}

impl Model {
    /// Keeps `text` with the model under `key`, such as the names of its classes. `.keras` and `.h5` files hold it, in a
    /// place that Keras ignores.
    ///
    /// ```
    /// use ferroflow::keras::{self, layers::*};
    ///
    /// let folder = tempfile::tempdir()?;
    /// let path = folder.path().join("pets.keras");
    /// let model = keras::sequential![keras::Input::new([4]), Dense::new(2)]?;
    /// model.set_metadata("classes", r#"["cat", "dog"]"#);
    /// model.save(&path)?;
    /// assert_eq!(keras::models::load_model(&path, ())?.metadata("classes").unwrap(), r#"["cat", "dog"]"#);
    /// # ferroflow::Result::<()>::Ok(())
    /// ```
    pub fn set_metadata(&self, key: &str, text: &str) {
        self.metadata.lock().0.insert(key.to_owned(), text.to_owned());
    }

    /// What [`set_metadata`](Self::set_metadata) kept under `key`.
    pub fn metadata(&self, key: &str) -> Option<String> {
        self.metadata.lock().get(key).map(str::to_owned)
    }

    /// The model's metadata, with what one file notes besides.
    pub(super) fn metadata_with(&self, extra: &Metadata) -> Metadata {
        Metadata(self.metadata.lock().0.clone().into_iter().chain(extra.0.clone()).collect())
    }

    /// Takes over a file's metadata, but for a checkpoint's note of its figure, which holds for those weights alone.
    pub(super) fn adopt_metadata(&self, mut metadata: Metadata) {
        metadata.0.retain(|key, _| !key.starts_with(Metadata::BEST));
        *self.metadata.lock() = metadata;
    }
}
