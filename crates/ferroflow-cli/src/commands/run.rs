//! `ferroflow run`.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::collisions::Paths;
use crate::inputs::{self, Feed, Inputs};
use crate::schema::Schema;
use crate::selection::SelectionArgs;
use crate::{batches, results};

/// Run a model on some inputs, and print or save its outputs
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ferroflow run model.keras --inputs rows.csv
  ferroflow run classifier/ --inputs cat.jpg dog.png --top 3 --labels names.txt
  ferroflow run frozen.pb --inputs in.npz --fetch logits:0 --outputs out.npz")]
pub struct Run {
    /// A SavedModel folder, or a .keras, .h5, .tflite or frozen .pb file
    model: PathBuf,

    #[command(flatten)]
    inputs: Inputs,

    #[command(flatten)]
    selection: SelectionArgs,

    /// Save the outputs as .npz, .json or (a lone one) .npy, and print nothing
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["top", "labels"])]
    outputs: Option<PathBuf>,

    /// Print each row's K best classes, or with 0 the values [default: 5 for pictures and with --labels]
    #[arg(long, value_name = "K")]
    top: Option<usize>,

    /// The names of the classes, one to a line [default: as in training]
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,

    /// The samples in one call [default: 32 for Keras models and for pictures, and otherwise all]
    #[arg(long, value_name = "N")]
    batch_size: Option<NonZeroUsize>,
}

impl Run {
    pub fn execute(self) -> Result<()> {
        let format = self.outputs.as_deref().map(results::Format::of).transpose()?;
        self.check_paths()?;
        let labels = self.labels.as_deref().map(inputs::read_text).transpose()?;
        let model = ferroflow_model::open(&self.model)?;
        let (schema, given) = (Schema::of(&*model)?, self.inputs.read()?);
        let entry = model.entry(&self.selection.or_signature(given.signature()), &given.names())?;
        let feeds = given.into_feeds(&entry.inputs, &schema)?;
        let outputs = batches::call(&entry, &feeds, self.batch_size.map(NonZeroUsize::get));
        let outputs = outputs.with_context(|| self.model.display().to_string())?;
        let outputs: Vec<_> = entry.outputs.iter().map(|port| port.name.as_str()).zip(outputs).collect();

        if let Some((path, format)) = self.outputs.as_deref().zip(format) {
            return format.write(path, &outputs);
        }
        let pictures = feeds.iter().find_map(|feed| match feed {
            Feed::Pictures(files, _) => Some(files),
            Feed::Tensor(_) => None,
        });
        let ranking = results::Ranking {
            top: self.top.unwrap_or(if labels.is_some() || pictures.is_some() { 5 } else { 0 }),
            labels: labels
                .as_deref()
                .map(|text| ferroflow_formats::text::lines(text.trim_end()).map(str::trim).collect()),
            trained_classes: &schema.classes,
            rows: pictures.into_iter().flatten().map(|file| file.display().to_string()).collect(),
        };
        Ok(std::io::stdout().write_all(results::readable(&outputs, &ranking)?.as_bytes())?)
    }

    fn check_paths(&self) -> Result<()> {
        let Some(outputs) = &self.outputs else { return Ok(()) };
        Paths::of_call(&self.model, &self.inputs)?.output("--outputs", outputs)?;
        Ok(ferroflow_formats::atomic::check(outputs)?)
    }
}
