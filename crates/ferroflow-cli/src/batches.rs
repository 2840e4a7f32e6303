//! Calling a model on a few samples at a time, so that memory does not grow with their number.

use anyhow::{Context, Result, ensure};
use ferroflow::{self as tf, Tensor};
use ferroflow_model::Entry;

use crate::inputs::{Feed, pictures};

/// As in Keras's `predict`.
const DEFAULT_SIZE: usize = 32;

/// The outputs for all the samples. Without a `batch_size`, they are split only where they are known to be independent.
pub fn call(entry: &Entry, feeds: &[Feed], batch_size: Option<usize>) -> Result<Vec<Tensor>> {
    let rows = feeds.first().and_then(Feed::rows).filter(|&rows| feeds.iter().all(|feed| feed.rows() == Some(rows)));
    ensure!(batch_size.is_none() || rows.is_some(), "--batch-size needs inputs that have the same number of rows");
    let size = batch_size.or_else(|| safe_size(entry, feeds));
    if let Some((rows, size)) = rows.zip(size).filter(|(rows, size)| rows > size) {
        let joined = call_in_batches(entry, feeds, rows, size)?;
        if joined.is_some() || batch_size.is_some() {
            return joined.context("--batch-size needs outputs that have a row of one shape for each sample");
        }
    }
    on_device(entry, &arguments(entry, feeds, None)?)
}

/// A tensor for each input: some of the rows, or all of them.
pub fn arguments(entry: &Entry, feeds: &[Feed], rows: Option<std::ops::Range<usize>>) -> Result<Vec<Tensor>> {
    feeds.iter().zip(&entry.inputs).map(|(feed, port)| feed.tensor(rows.clone(), port)).collect()
}

/// In a graph, the first axis need not be one of samples. But each picture is a sample, whatever the model.
fn safe_size(entry: &Entry, feeds: &[Feed]) -> Option<usize> {
    match feeds.iter().zip(&entry.inputs).find(|(feed, _)| matches!(feed, Feed::Pictures(..))) {
        // Alone, a picture keeps its own size.
        Some((_, port)) if pictures::takes_any_size(&port.spec) => Some(1),
        Some((_, port)) => Some(port.spec.shape().get(0).unwrap_or(DEFAULT_SIZE).max(1)),
        None => entry.is_per_sample.then_some(DEFAULT_SIZE),
    }
}

/// `None` if the outputs of the batches cannot be joined.
fn call_in_batches(entry: &Entry, feeds: &[Feed], rows: usize, size: usize) -> Result<Option<Vec<Tensor>>> {
    let mut parts = vec![Vec::<Tensor>::new(); entry.outputs.len()];
    for start in (0..rows).step_by(size) {
        let batch = start..rows.min(start + size);
        let outputs = on_device(entry, &arguments(entry, feeds, Some(batch.clone()))?)?;
        for (parts, output) in parts.iter_mut().zip(outputs) {
            let first_dims = parts.first().unwrap_or(&output).shape().dims()?;
            let dims = output.shape().dims()?;
            if dims.first() != Some(&batch.len()) || dims.get(1..) != first_dims.get(1..) {
                return Ok(None);
            }
            parts.push(output);
        }
    }
    Ok(Some(parts.into_iter().map(|parts| tf::concat(parts, 0)).collect::<tf::Result<_>>()?))
}

/// One call on the chosen device. It has ended only when its outputs are on the host.
pub fn on_device(entry: &Entry, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
    let outputs = crate::device::compute(|| (entry.call)(arguments))?;
    let on_host = |output: Tensor| if output.is_only_on_device() { ferroflow::identity(output) } else { Ok(output) };
    Ok(outputs.into_iter().map(on_host).collect::<ferroflow::Result<_>>()?)
}
