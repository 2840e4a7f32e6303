//! Summaries in a graph, as in TensorFlow 1: string tensors, whose values a [`FileWriter`] writes.

use std::path::Path;

use ferroflow_formats::events::{self, Event};
use ferroflow_formats::proto;

use super::{HISTOGRAM, Kind, SCALAR, SummaryWriter};
use crate::prelude::*;

/// The name scope by which [`merge_all`] finds summaries.
const SCOPE: &str = "collected_summary";

fn encoded(Kind(plugin, convert): Kind, name: &str, data: &Tensor) -> Result<Tensor> {
    // All tensors of one shape and dtype encode to the same length, so all else is a constant.
    let sample = tf::init_scope(|| crate::io::serialize_tensor(convert(&tf::constant(1)?)))?;
    let prefix = events::summary_prefix(name, plugin, sample.item::<tf::ByteString>()?.len());
    let parts = [tf::constant(tf::ByteString::from(prefix))?, crate::io::serialize_tensor(convert(data))?];
    tf::name_scope(SCOPE, || crate::strings::join(parts, ""))
}

/// A summary of one number.
///
/// # Errors
/// If the tensor is not one number.
pub fn scalar(name: &str, tensor: impl IntoTensor) -> Result<Tensor> {
    encoded(SCALAR, name, &tensor.into_tensor()?)
}

/// A summary with a histogram of the values.
///
/// # Errors
/// If they are not numbers.
pub fn histogram(name: &str, values: impl IntoTensor) -> Result<Tensor> {
    encoded(HISTOGRAM, name, &values.into_tensor()?)
}

/// One summary with the values of several.
///
/// # Errors
/// If there are none, or they are not strings.
pub fn merge(inputs: impl IntoIterator<Item = impl IntoTensor>) -> Result<Tensor> {
    crate::strings::join(inputs, "")
}

/// The [`merge`] of all summaries in a graph, if it has any.
///
/// # Errors
/// If nothing can be added to the graph.
pub fn merge_all(graph: &tf::Graph) -> Result<Option<Tensor>> {
    let mut operations = graph.get_operations();
    operations.retain(|operation| operation.op_type() == "StringJoin" && operation.name().contains(SCOPE));
    let summaries = operations.iter().flat_map(tf::Operation::outputs);
    (!operations.is_empty()).then(|| graph.as_default(|| merge(summaries))).transpose()
}

/// Writes the values of summaries, and graphs, to an event file.
#[derive(Clone, Debug)]
pub struct FileWriter(SummaryWriter);

impl FileWriter {
    /// Starts an event file in the folder `logdir`.
    ///
    /// # Errors
    /// If the folder or the file cannot be made.
    pub fn new(logdir: impl AsRef<Path>) -> Result<Self> {
        super::create_file_writer(logdir).map(Self)
    }

    /// Writes what a session computed for a summary.
    ///
    /// # Errors
    /// If it is no summary, or the file cannot be written.
    pub fn add_summary(&self, summary: impl IntoTensor, global_step: i64) -> Result<()> {
        self.0.write_encoded(&summary.into_tensor()?.item::<tf::ByteString>()?, global_step)
    }

    /// Writes a graph for TensorBoard to draw.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn add_graph(&self, graph: &tf::Graph) -> Result<()> {
        let node = |operation: &tf::Operation| proto::NodeDef {
            name: operation.name(),
            op: operation.op_type().to_owned(),
            input: operation.inputs().iter().filter_map(Tensor::name).collect(),
            ..Default::default()
        };
        let drawn = proto::GraphDef { node: graph.get_operations().iter().map(node).collect(), ..Default::default() };
        Ok(self.0.0.lock().write(Event { graph_def: Some(proto::encode(&drawn)), ..Event::default() })?)
    }
}
