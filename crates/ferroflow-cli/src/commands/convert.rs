//! `ferroflow convert`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use ferroflow::keras;

/// Save a Keras model in another format
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ferroflow convert old.h5 new.keras\n  ferroflow convert model.keras serving/1")]
pub struct Convert {
    /// A .keras or .h5 file, or a SavedModel that Keras 2 wrote
    #[arg(value_name = "IN")]
    source: PathBuf,

    /// A name that ends in .keras, .h5 or .weights.h5, or without an extension a folder for a SavedModel
    #[arg(value_name = "OUT")]
    target: PathBuf,
}

type Save = fn(&keras::Model, &Path) -> ferroflow::Result<()>;

/// How to write the format that a name asks for.
pub fn saver(path: &Path) -> Result<Save> {
    Ok(match path.extension().map(|extension| extension.to_string_lossy()).as_deref() {
        None => |model, path| model.export(path),
        Some("h5") if path.to_string_lossy().ends_with(".weights.h5") => |model, path| model.save_weights(path),
        Some("keras" | "h5" | "hdf5") => |model, path| model.save(path),
        Some(other) => bail!(
            "{}: .{other} cannot be written; use .keras, .h5, .weights.h5, or no extension for a SavedModel",
            path.display()
        ),
    })
}

impl Convert {
    pub fn execute(self) -> Result<()> {
        let save = saver(&self.target)?;
        Ok(save(&keras::models::load_model(&self.source, ())?, &self.target)?)
    }
}
