//! Typical inputs of a model, from which a conversion learns and on which it is measured.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use ferroflow::{TensorSpec, Tensors};
use ferroflow_model::Port;

use super::reading::Reading;
use super::{Feed, Inputs, names, pictures};
use crate::schema::Schema;

/// The rows of one call, where the model takes any number. Pictures are decoded, and activations held, for so many.
const BATCH_SIZE: usize = 16;

#[derive(clap::Args)]
pub struct Samples {
    /// Typical inputs, in any file that `run` takes. int8 needs them; they also measure how far the outputs move
    #[arg(long, value_name = "[NAME=]FILE", num_args = 1..)]
    samples: Vec<PathBuf>,

    #[command(flatten)]
    reading: Reading,
}

impl Samples {
    pub fn are_given(&self) -> bool {
        !self.samples.is_empty()
    }

    pub fn as_inputs(&self) -> Inputs {
        Inputs { inputs: self.samples.clone(), reading: self.reading.clone(), option: "--samples" }
    }

    /// The arguments of each call. Inputs that all have as many rows are cut into batches.
    pub fn calls(&self, ports: &[Port], schema: &Schema) -> Result<Vec<Tensors>> {
        let inputs = self.as_inputs();
        let mut given = inputs.read()?;
        // The data for `fit` has targets too.
        let is_target = |name: &str| {
            name.trim_end_matches(|letter: char| letter.is_ascii_digit()) == "y"
                && !ports.iter().any(|port| names::is_same(&port.name, name))
        };
        if given.items.list.len() > ports.len() {
            given.items.list.retain(|item| !item.name.as_deref().is_some_and(is_target));
        }

        let first_size = |port: &Port| port.spec.shape().as_list().ok()?.first().copied();
        let fixed_size =
            ports.first().and_then(first_size).filter(|&size| ports.iter().all(|port| first_size(port) == Some(size)));
        let open_ports = Vec::from_iter(ports.iter().map(with_any_batch));
        let feeds = given.into_feeds(if fixed_size.is_some() { &open_ports } else { ports }, schema)?;
        let call = |rows: Option<std::ops::Range<usize>>| -> Result<Tensors> {
            feeds.iter().zip(ports).map(|(feed, port)| feed.tensor(rows.clone(), port)).collect()
        };
        let rows =
            feeds.first().and_then(Feed::rows).filter(|&rows| feeds.iter().all(|feed| feed.rows() == Some(rows)));
        let (Some(rows), Some(fixed_size)) = (rows, fixed_size) else { return Ok(vec![call(None)?]) };

        let sizes_differ =
            |(feed, port): (&Feed, &Port)| matches!(feed, Feed::Pictures(..)) && pictures::takes_any_size(&port.spec);
        let free_size = if feeds.iter().zip(ports).any(sizes_differ) { 1 } else { BATCH_SIZE.min(rows) };
        let size = fixed_size.unwrap_or(free_size).max(1);
        ensure!(rows >= size, "the samples have {rows} rows, and one call takes {size}");
        let batch = |start: usize| match fixed_size {
            // The last batch overlaps the one before it, rather than be short.
            Some(_) => start.min(rows - size)..rows.min(start + size),
            None => start..rows.min(start + size),
        };
        (0..rows).step_by(size).map(|start| call(Some(batch(start)))).collect()
    }
}

fn with_any_batch(port: &Port) -> Port {
    let mut sizes = port.spec.shape().as_list().unwrap_or_default();
    sizes.iter_mut().take(1).for_each(|batch| *batch = None);
    Port { spec: TensorSpec::new(sizes, port.spec.dtype()), ..port.clone() }
}
