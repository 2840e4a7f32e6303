//! A model's outputs, as files and as text for people.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use ferroflow::{self as tf, ByteString, DType, Tensor, np};
use serde_json::Value;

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
            (Self::Npz, _) => np::savez(path, outputs.iter().cloned())?,
            (Self::Npy, [(_, output)]) => np::save(path, output)?,
            (Self::Npy, _) => bail!("{}: a .npy holds one array, not {}; use .npz", path.display(), outputs.len()),
            (Self::Json, _) => {
                let named = outputs.iter().map(|(name, output)| Ok((*name, as_json(output)?)));
                let text = format!("{}\n", named.collect::<Result<Value>>()?);
                ferroflow_formats::atomic::write(path, text.as_bytes())?;
            }
        }
        Ok(())
    }
}

fn as_json(tensor: &Tensor) -> Result<Value> {
    fn cells<T: tf::Element, V: Into<Value>>(tensor: &Tensor, cell: impl Fn(T) -> V) -> Result<Vec<Value>> {
        Ok(tensor.to_vec()?.into_iter().map(|element| cell(element).into()).collect())
    }
    fn nested(dims: &[usize], cells: &mut dyn Iterator<Item = Value>) -> Value {
        match dims.split_first() {
            Some((&count, inner)) => (0..count).map(|_| nested(inner, cells)).collect(),
            None => cells.next().unwrap_or_default(),
        }
    }
    let cells = match tensor.dtype() {
        DType::Bool => cells(tensor, |flag: bool| flag)?,
        DType::String => cells(tensor, |text: ByteString| String::from_utf8_lossy(&text).into_owned())?,
        DType::UInt64 => cells(tensor, |number: u64| number)?,
        DType::Float64 => cells(tensor, |number: f64| number)?,
        dtype if dtype.is_integer() => cells(&tf::cast(tensor, DType::Int64)?, |number: i64| number)?,
        // Through text, 0.1 stays 0.1 and does not become 0.10000000149.
        dtype if dtype.is_floating() => {
            cells(&tf::cast(tensor, DType::Float32)?, |number: f32| number.to_string().parse::<f64>().ok())?
        }
        dtype => bail!("JSON has no {dtype}; save the outputs as .npz"),
    };
    Ok(nested(tensor.shape().dims()?, &mut cells.into_iter()))
}

/// How to show outputs that score classes.
pub struct Ranking<'a> {
    /// How many classes to show, or 0 to show the values as they are.
    pub top: usize,
    pub labels: Option<Vec<&'a str>>,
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
                let label = self.labels.as_ref().map_or(format!("class {class}"), |labels| labels[class].to_owned());
                writeln!(text, "  {:8.4}  {label}", scores[class])?;
            }
        }
        Ok(())
    }
}
