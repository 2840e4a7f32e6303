//! Saving models and weights.

use std::path::Path;

use ferroflow_formats::archive::{self, Compression};
use serde_json::{Value, json};

use super::load::{Contents, in_file};
use super::metadata::{self, Metadata};
use super::weights::{by_class, by_layer, shards};
use super::{CONFIG_ENTRY, KERAS_VERSION, METADATA_ENTRY, OWN_MARK, WEIGHTS_ENTRY, compile_config, json};
use crate::Model;
use crate::prelude::*;

options! {
    /// The options of [`Model::save_weights_with`].
    SaveWeights {
        /// Spreads the weights over files of at most so many GiB each. The name then ends in `.weights.json`, and is that of
        /// their index.
        max_shard_size: f64 as some = None,
    }
}

impl Model {
    /// Saves the architecture, the weights, what the model was compiled with and its optimizer's state, for
    /// [`load_model`](super::load_model) here or in Keras 3. The name ends in `.keras`, or `.h5` for the older format.
    ///
    /// Keras refuses the file if it would predict otherwise, as it may with masks. If the save fails, an earlier file of that name is still whole.
    ///
    /// # Errors
    /// If the name has another ending, a layer or op has no saved form, or the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_with(path.as_ref(), &Metadata::default())
    }

    /// [`save`](Self::save) with metadata for this one file.
    pub(crate) fn save_with(&self, path: &Path, extra: &Metadata) -> Result<()> {
        in_file(path, tf::internal::on_host(|| self.write_model(path, &self.metadata_with(extra))))
    }

    /// Saves the weights alone. A name that ends in `.weights.h5` gives Keras 3's format, with the optimizer's state,
    /// and any other `.h5` gives the older one.
    ///
    /// # Errors
    /// If the name has another ending or is that of a whole model, or the file cannot be written.
    pub fn save_weights(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_weights_with(path, ())
    }

    /// [`save_weights`](Self::save_weights) with Python's keyword arguments.
    ///
    /// # Errors
    /// As `save_weights`, and if one weight is bigger than a shard.
    pub fn save_weights_with(&self, path: impl AsRef<Path>, options: impl Into<SaveWeights>) -> Result<()> {
        let path = path.as_ref();
        match options.into().max_shard_size {
            Some(max_shard_size) => in_file(path, tf::internal::on_host(|| shards::write(self, path, max_shard_size))),
            None => self.save_weights_and_metadata(path, &Metadata::default()),
        }
    }

    pub(crate) fn save_weights_and_metadata(&self, path: &Path, metadata: &Metadata) -> Result<()> {
        in_file(path, tf::internal::on_host(|| self.write_weights(path, metadata)))
    }

    /// The architecture as JSON, for [`model_from_json`](super::model_from_json) here or in Keras 3.
    ///
    /// # Errors
    /// If a layer or op has no saved form.
    pub fn to_json(&self) -> Result<String> {
        let mut architecture = self.architecture()?;
        self.refuse_unless_keras_agrees(&mut architecture);
        architecture["keras_version"] = KERAS_VERSION.into();
        Ok(json::write(&architecture))
    }

    pub(super) fn architecture(&self) -> Result<Value> {
        let mut entry = self.entry(self.get_config()?)?;
        entry[OWN_MARK] = env!("CARGO_PKG_VERSION").into();
        if let Some(build) = self.build_config()? {
            entry["build_config"] = build;
        }
        Ok(entry)
    }

    fn write_model(&self, path: &Path, metadata: &Metadata) -> Result<()> {
        let name = path.to_string_lossy();
        ensure!(!name.ends_with(".weights.h5"), "a .weights.h5 holds weights alone; use save_weights, or .keras");
        ensure!(
            [".keras", ".h5", ".hdf5"].iter().any(|ending| name.ends_with(ending)),
            "the name must end in .keras or .h5; export writes a SavedModel"
        );
        let mut config = self.architecture()?;
        self.refuse_unless_keras_agrees(&mut config);
        if let Some(cause) = &self.trainer.not_restored {
            log::warn!("{name} lacks what could not be restored from the model's earlier file: {cause}");
        }
        let compile = self.trainer.compiled.as_ref().map(compile_config::write).transpose()?;
        if name.ends_with(".keras") {
            if let Some(compile) = compile {
                config["compile_config"] = compile;
            }
            let weights = by_class::write(self)?.to_pieces()?;
            let metadata = json!({"keras_version": KERAS_VERSION, metadata::KEY: metadata.to_json()}).to_string();
            let mut archive = archive::Writer::create(path)?;
            archive.add(METADATA_ENTRY, metadata.as_bytes(), Compression::Stored)?;
            archive.add(CONFIG_ENTRY, json::write(&config).as_bytes(), Compression::Stored)?;
            archive.add_aligned(WEIGHTS_ENTRY, &weights)?;
            return Ok(archive.finish()?);
        }
        // In this format, Keras builds a sequential model only if one of its layers names no module.
        json::walk(&mut config, &mut |value| {
            if value["class_name"] == "InputLayer" {
                value.as_object_mut().map(|entry| entry.shift_remove("module"));
            }
            true
        });
        let mut root = by_layer::write_model(self)?;
        root.set_attr("model_config", json::write(&config)).set_attr(metadata::KEY, metadata.to_json().to_string());
        if let Some(Value::Object(mut compile)) = compile {
            let optimizer = compile.shift_remove("optimizer").unwrap_or_default();
            compile.insert("optimizer_config".into(), optimizer);
            root.set_attr("training_config", json::write(&compile.into()));
        }
        Ok(root.write(path)?)
    }

    fn write_weights(&self, path: &Path, metadata: &Metadata) -> Result<()> {
        let name = path.to_string_lossy();
        ensure!(
            name.ends_with(".h5") || name.ends_with(".hdf5"),
            "the name must end in .weights.h5, or with max_shard_size in .weights.json"
        );
        let holds_model = path.is_file() && Contents::open(path).is_ok_and(|contents| !contents.model.is_null());
        ensure!(!holds_model, "this file holds a whole model, which weights alone would replace; choose another name");
        let mut root =
            if name.ends_with(".weights.h5") { by_class::write(self) } else { by_layer::write_weights(self) }?;
        root.set_attr(metadata::KEY, metadata.to_json().to_string());
        Ok(root.write(path)?)
    }
}
