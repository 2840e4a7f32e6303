//! `ferroflow convert`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use ferroflow::keras::{self, saving::SaveWeights};
use ferroflow_formats::{FileKind, hdf5, sniff};

use super::convert_to_lite::ToLite;
use crate::collisions::Paths;

/// Save a Keras model in another format, or convert a model to TensorFlow Lite
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ferroflow convert old.h5 new.keras
  ferroflow convert model.keras serving/1
  ferroflow convert model.keras small.tflite --quantize int8 --samples inputs.npz")]
pub struct Convert {
    /// A .keras or .h5 file, or a SavedModel that Keras 2 wrote; for a .tflite file, any SavedModel
    #[arg(value_name = "IN")]
    source: PathBuf,

    /// A name that ends in .keras, .h5, .weights.h5 or .tflite, or without an extension a folder for a SavedModel
    #[arg(value_name = "OUT")]
    target: PathBuf,

    /// Spread the weights over files of at most this size; OUT then ends in .weights.json
    #[arg(long, value_name = "GIB")]
    max_shard_size: Option<f64>,

    #[command(flatten, next_help_heading = "For a .tflite file")]
    lite: ToLite,
}

/// What is written of a model.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Whole,
    Weights,
    SavedModel,
}

impl Format {
    /// The format that a name asks for.
    pub fn of(path: &Path) -> Result<Self> {
        Ok(match path.extension().map(|extension| extension.to_string_lossy()).as_deref() {
            None => Self::SavedModel,
            Some("h5") if path.to_string_lossy().ends_with(".weights.h5") => Self::Weights,
            Some("keras" | "h5" | "hdf5") => Self::Whole,
            Some(other) => bail!(
                "{}: .{other} cannot be written; use .keras, .h5, .weights.h5, or no extension for a SavedModel",
                path.display()
            ),
        })
    }

    pub fn save(self, model: &keras::Model, path: &Path) -> Result<()> {
        Ok(match self {
            Self::Whole => model.save(path),
            Self::Weights => model.save_weights(path),
            Self::SavedModel => model.export(path),
        }?)
    }

    /// Fails if weights alone would take the place of a whole model. [`save`](Self::save) would say so only at the end.
    pub fn check_replaces_its_kind(self, path: &Path) -> Result<()> {
        let has_config = || {
            hdf5::Group::open(path, 0)
                .and_then(|root| root.attrs())
                .is_ok_and(|attrs| attrs.contains_key("model_config"))
        };
        let holds_model = || matches!(sniff(path), Ok(FileKind::Keras)) || has_config();
        ensure!(
            self != Self::Weights || !holds_model(),
            "{} holds a whole model, which weights alone would replace",
            path.display()
        );
        Ok(())
    }
}

impl Convert {
    pub fn execute(self) -> Result<()> {
        let mut paths = Paths::default();
        paths.input("the model that is converted", &self.source)?;
        self.lite.samples.as_inputs().files().try_for_each(|(_, file)| paths.input("the samples", file))?;
        paths.output("writing", &self.target)?;
        if self.target.extension().is_some_and(|extension| extension == "tflite") {
            ensure!(self.max_shard_size.is_none(), "a .tflite file has no shards, so --max-shard-size is not for it");
            return self.lite.execute(&self.source, &self.target);
        }
        ensure!(!self.lite.is_asked_for(), "these options are for a .tflite file, and OUT is not one");
        let load = || keras::models::load_model(&self.source, ());
        match self.max_shard_size {
            Some(size) => Ok(load()?.save_weights_with(&self.target, SaveWeights::new().max_shard_size(size))?),
            None => Format::of(&self.target)?.save(&load()?, &self.target),
        }
    }
}
