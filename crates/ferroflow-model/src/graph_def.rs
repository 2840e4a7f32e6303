//! Frozen graphs, in which any tensor can be fed or fetched.

use std::collections::HashSet;
use std::path::Path;

use ferroflow_core::{self as tf, ErrorKind, Result, Tensor, ensure};

use crate::{Description, Entry, Model, Port, Selection, Signature};

pub(crate) struct Frozen {
    session: tf::Session,
    /// The nodes that nothing reads.
    ends: Vec<String>,
    unsupported: Vec<String>,
}

impl Frozen {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let graph = tf::GraphDef::read(path)
            .map_err(|error| error.of("this is no Keras file, and not a whole frozen graph"))?;
        let ends = graph.output_nodes().map(str::to_owned).collect();
        let unsupported = graph.unsupported_ops();
        let graph = tf::Graph::from_graph_def(graph).map_err(|error| error.of(&path.display().to_string()))?;
        Ok(Self { session: tf::Session::new(&graph), ends, unsupported: Vec::from_iter(unsupported) })
    }

    /// A node's name stands for its first output.
    fn tensor(&self, name: &str) -> Result<Tensor> {
        self.session.graph().get_tensor_by_name(&if name.contains(':') { name.to_owned() } else { format!("{name}:0") })
    }

    /// The tensors that nothing reads. A node that could not be imported is an error if that leaves none, or a limit did it.
    fn default_outputs(&self) -> Result<Vec<(String, Tensor)>> {
        let (mut outputs, mut failures) = (Vec::new(), Vec::new());
        for node in &self.ends {
            match self.session.graph().get_operation_by_name(node) {
                Ok(op) => outputs.extend(op.outputs().first().map(|output| (format!("{node}:0"), output.clone()))),
                Err(error) if error.kind() == ErrorKind::ResourceExhausted => return Err(error),
                Err(error) => failures.push((node, error)),
            }
        }
        if outputs.is_empty() && !failures.is_empty() {
            return Err(failures.swap_remove(0).1);
        }
        for (node, error) in failures {
            log::warn!("the node {node} is left out of the outputs: {}", error.message());
        }
        Ok(outputs)
    }

    /// The tensors among `given`, then the placeholders that `outputs` still need.
    fn inputs(&self, outputs: &[(String, Tensor)], given: &[&str]) -> Vec<(String, Tensor)> {
        let mut inputs: Vec<_> =
            given.iter().filter_map(|&name| Some((name.to_owned(), self.tensor(name).ok()?))).collect();
        let mut seen: HashSet<_> = inputs.iter().map(|(_, tensor)| tensor.name()).collect();
        let mut pending: Vec<_> = outputs.iter().map(|(_, tensor)| tensor.clone()).collect();
        while let Some(tensor) = pending.pop() {
            match tensor.op().filter(|_| seen.insert(tensor.name())) {
                Some(op) if op.op_type() == "Placeholder" => inputs.push((op.name(), tensor)),
                Some(op) => pending.extend(op.inputs().iter().rev().cloned()),
                None => {}
            }
        }
        inputs
    }
}

fn ports(tensors: &[(String, Tensor)]) -> Vec<Port> {
    tensors.iter().map(|(name, tensor)| Port::new(name.clone(), tensor.spec().clone())).collect()
}

impl Model for Frozen {
    fn entry(&self, selection: &Selection, given: &[&str]) -> Result<Entry<'_>> {
        selection.refuse_signature()?;
        let fetched = match &selection.fetch[..] {
            [] => self.default_outputs()?,
            names => names.iter().map(|name| Ok((name.clone(), self.tensor(name)?))).collect::<Result<_>>()?,
        };
        ensure!(!fetched.is_empty(), "the graph has no evident output, so --fetch must name one");
        let fed = self.inputs(&fetched, given);
        let (inputs, outputs) = (ports(&fed), ports(&fetched));
        let call = move |arguments: &[Tensor]| {
            let feeds: Vec<_> = fed.iter().map(|(_, tensor)| tensor).zip(arguments).collect();
            self.session.run(fetched.iter().map(|(_, tensor)| tensor), feeds)
        };
        Ok(Entry { inputs, outputs, call: Box::new(call), is_per_sample: false })
    }

    fn describe(&self) -> Result<Description> {
        let outputs = match self.default_outputs() {
            Err(error) if error.kind() == ErrorKind::Unimplemented && !self.unsupported.is_empty() => Vec::new(),
            outputs => outputs?,
        };
        let inputs = ports(&self.inputs(&outputs, &[]));
        let operations = self.session.graph().get_operations();
        let constants = operations.iter().filter(|op| op.op_type() == "Const").flat_map(|op| op.outputs());
        let weights = constants.filter(|constant| constant.dtype().is_floating() && constant.rank() > Some(0));
        let signature =
            Signature { key: None, inputs, outputs: ports(&outputs), unsupported: self.unsupported.clone() };
        Ok(Description {
            format: "GraphDef",
            parameters: weights.filter_map(|weight| weight.shape().num_elements()).sum(),
            signatures: vec![signature],
            ..Description::default()
        })
    }
}
