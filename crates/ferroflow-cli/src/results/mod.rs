//! A model's outputs, as files and as text for people.

mod json;

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ferroflow::{self as tf, DType, Tensor, np};
use ferroflow_formats::atomic;

use crate::inputs::names::listed;

/// The kinds of file that outputs can be saved as.
pub enum Format {
    Npz,
    Npy,
    Json,
}

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        Ok(match path.extension().and_then(|extension| extension.to_str()) {
            Some("npz") => Self::Npz,
            Some("npy") => Self::Npy,
            Some("json") => Self::Json,
            _ => bail!("{}: outputs are saved as .npz, .npy or .json", path.display()),
        })
    }

    pub fn write(self, path: &Path, outputs: &[(&str, Tensor)]) -> Result<()> {
        match (self, outputs) {
            (Self::Npz, _) => np::savez(path, outputs.iter().map(|(name, output)| (*name, for_numpy(output))))?,
            (Self::Npy, [(_, output)]) => np::save(path, for_numpy(output))?,
            (Self::Npy, _) => bail!("{}: a .npy holds one array, not {}; use .npz", path.display(), outputs.len()),
            (Self::Json, _) => {
                let mut file = atomic::File::create(path)?;
                json::write(&mut file, outputs).with_context(|| path.display().to_string())?;
                file.commit()?;
            }
        }
        Ok(())
    }
}

/// NumPy has no bfloat16, every value of which float32 holds.
fn for_numpy(output: &Tensor) -> tf::Result<Tensor> {
    if output.dtype() == DType::BFloat16 { tf::cast(output, DType::Float32) } else { Ok(output.clone()) }
}

/// How to show outputs that score classes.
pub struct Ranking<'a> {
    /// How many classes to show, or 0 to show the values as they are.
    pub top: usize,
    pub labels: Option<Vec<&'a str>>,
    /// The names that the first classes have if there are no `labels`.
    pub trained_classes: &'a [String],
    /// What to call the rows, if they have names.
    pub rows: Vec<String>,
}

pub fn readable(outputs: &[(&str, Tensor)], ranking: &Ranking) -> Result<String> {
    let classes_of = |output: &Tensor| {
        let is_scores = ranking.top > 0 && output.dtype().is_floating() && output.rank() == Some(2);
        let is_labelled = |classes: usize| ranking.labels.as_ref().is_none_or(|labels| labels.len() == classes);
        output.shape().get(1).filter(|&classes| is_scores && classes > 1 && is_labelled(classes))
    };
    if let Some(labels) = ranking.labels.as_ref().filter(|_| ranking.top > 0) {
        let shapes: Vec<_> = outputs.iter().map(|(_, output)| output.shape().to_string()).collect();
        let fits = outputs.iter().any(|(_, output)| classes_of(output).is_some());
        ensure!(fits, "there are {} labels, but the outputs have the shapes {}", labels.len(), shapes.join(", "));
    }
    let mut text = String::new();
    let is_ranked = outputs.iter().any(|(_, output)| classes_of(output).is_some());
    if !is_ranked && !ranking.trained_classes.is_empty() {
        writeln!(text, "classes: {}", listed(ranking.trained_classes))?;
    }
    for (name, output) in outputs {
        writeln!(text, "{name}: {} {}", output.dtype(), output.shape())?;
        match classes_of(output) {
            Some(classes) => ranking.write(&mut text, &tf::cast(output, DType::Float32)?.to_vec()?, classes)?,
            None => writeln!(text, "{}", output.numpy()?)?,
        }
    }
    Ok(text)
}

impl Ranking<'_> {
    fn write(&self, text: &mut String, scores: &[f32], classes: usize) -> std::fmt::Result {
        for (row, scores) in scores.chunks(classes).enumerate() {
            writeln!(text, "{}", self.rows.get(row).cloned().unwrap_or_else(|| format!("row {row}")))?;
            let mut order: Vec<_> = (0..classes).collect();
            order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
            for class in order.into_iter().take(self.top) {
                let given = self.labels.as_ref().map(|labels| labels[class].to_owned());
                let label =
                    given.or_else(|| self.trained_classes.get(class).cloned()).unwrap_or(format!("class {class}"));
                writeln!(text, "  {:8.4}  {label}", scores[class])?;
            }
        }
        Ok(())
    }
}
