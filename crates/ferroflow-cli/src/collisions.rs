//! Refusing, before any work, an output that would replace an input or another output.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use ferroflow_formats::atomic::destination;

use crate::inputs::Inputs;
use crate::inputs::pictures::is_picture;

/// What a model that is a folder consists of.
const MODEL_PARTS: [&str; 9] = [
    "saved_model.pb",
    "keras_metadata.pb",
    "fingerprint.pb",
    "variables",
    "assets",
    "assets.extra",
    "config.json",
    "metadata.json",
    "model.weights.h5",
];

/// The paths that a command uses, with their links followed, each under the words by which the user knows it.
#[derive(Default)]
pub struct Paths(Vec<(&'static str, PathBuf)>);

impl Paths {
    /// What a call of a model reads.
    pub fn of_call(model: &Path, inputs: &Inputs) -> Result<Self> {
        let mut paths = Self::default();
        paths.input("the model", model)?;
        inputs.files().try_for_each(|(_, file)| paths.input("an input", file))?;
        Ok(paths)
    }

    pub fn input(&mut self, role: &'static str, path: &Path) -> Result<()> {
        // A pipe has no path that could be followed, and nothing to lose.
        if path.is_file() || path.is_dir() {
            let path = destination(path)?;
            let folder = path.parent().filter(|_| path.ends_with("saved_model.pb")).map(Path::to_owned);
            self.0.push((role, folder.unwrap_or(path)));
        }
        Ok(())
    }

    /// Fails if it is a path that is known already, or a part of the model or pictures in such a folder.
    pub fn output(&mut self, role: &'static str, path: &Path) -> Result<()> {
        let target = destination(path)?;
        for (other, known) in &self.0 {
            ensure!(target != *known, "{role} {} would replace {other}", path.display());
            ensure!(!is_part_of(&target, known), "{role} {} would replace a part of {other}", path.display());
        }
        self.0.push((role, target));
        Ok(())
    }
}

fn is_part_of(path: &Path, folder: &Path) -> bool {
    let Ok(inner) = path.strip_prefix(folder) else { return false };
    let is_of_model = MODEL_PARTS.iter().any(|part| inner.starts_with(part));
    (path.exists() || !folder.exists()) && (is_of_model || is_picture(inner))
}
