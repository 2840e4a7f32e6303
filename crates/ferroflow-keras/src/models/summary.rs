//! The table of a model's layers.

use std::fmt;
use std::io::Write;

use super::functional::Functional;
use super::sequential::Stack;
use crate::prelude::*;
use crate::{AnyLayer, Model};

impl Model {
    /// Prints the layers with their output shapes and numbers of parameters. `to_string` gives the same text.
    pub fn summary(&self) {
        // A closed pipe is no reason to fail.
        writeln!(std::io::stdout(), "{self}").ok();
    }
}

/// `1,234,567`.
fn grouped(number: usize) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

fn size_line(label: &str, weights: &[Variable]) -> String {
    let count = |weight: &Variable| weight.shape().num_elements().unwrap_or(0);
    let bytes: usize = weights.iter().map(|weight| count(weight) * weight.dtype().size()).sum();
    let unit = (bytes.max(1).ilog2() as usize / 10).min(3);
    let size = bytes as f64 / f64::from(1 << (10 * unit));
    format!(
        " {label} params: {} ({size:.2} {})",
        grouped(weights.iter().map(count).sum()),
        ["B", "KB", "MB", "GB"][unit]
    )
}

/// A layer's name, output shapes, parameters and parents.
fn row(layer: &AnyLayer, graph: Option<&Functional>) -> [String; 4] {
    let (mut shapes, mut parents) = (Vec::new(), Vec::new());
    if let Some(graph) = graph {
        shapes.extend(
            graph.nodes_of(layer).take(1).flat_map(|node| &node.outputs).map(|output| output.shape().to_string()),
        );
        parents.extend(
            graph.nodes_of(layer).flat_map(|node| node.parents()).map(|parent| graph.nodes[parent].action.layer.name()),
        );
    }
    let shapes = if shapes.is_empty() { "?".to_owned() } else { shapes.join(", ") };
    let count = grouped(layer.count_params()) + if layer.built() { "" } else { " (unbuilt)" };
    [format!("{} ({})", layer.name(), layer.class_name()), shapes, count, parents.join(", ")]
}

/// Prints the [summary](Model::summary).
impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![["Layer (type)", "Output Shape", "Param #", "Connected to"].map(String::from)];
        let is_sequential = self.get::<Stack>().is_some();
        let (listed, is_chain) = self
            .with_graph(|graph| {
                let layers = graph.layers.iter().skip(usize::from(is_sequential));
                let is_chain =
                    graph.nodes.iter().enumerate().skip(1).all(|(index, node)| node.parents().eq([index - 1]));
                (layers.map(|layer| row(layer, Some(graph))).collect(), is_chain)
            })
            .unwrap_or_else(|| (self.layers().iter().map(|layer| row(layer, None)).collect::<Vec<_>>(), true));
        rows.extend(listed);

        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths: Vec<_> = (0..if is_chain { 3 } else { 4 }).map(width).collect();
        let rule = |left: char, middle: &str, right: char| {
            format!(
                "{left}{}{right}",
                widths.iter().map(|width| "─".repeat(width + 2)).collect::<Vec<_>>().join(middle)
            )
        };
        writeln!(f, "Model: {:?}\n{}", self.name(), rule('┌', "┬", '┐'))?;
        for (index, row) in rows.iter().enumerate() {
            for (column, (cell, &width)) in row.iter().zip(&widths).enumerate() {
                if column == 2 { write!(f, "│ {cell:>width$} ")? } else { write!(f, "│ {cell:width$} ")? }
            }
            writeln!(f, "│")?;
            if index == 0 {
                writeln!(f, "{}", rule('├', "┼", '┤'))?;
            }
        }
        writeln!(f, "{}\n{}", rule('└', "┴", '┘'), size_line("Total", &self.weights()))?;
        write!(
            f,
            "{}\n{}",
            size_line("Trainable", &self.trainable_weights()),
            size_line("Non-trainable", &self.non_trainable_weights())
        )
    }
}
