//! Running a subgraph's operators through dispatch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use ferroflow_formats::{Bytes, DataType};
use parking_lot::Mutex;
use tf::Variable;
use tf::internal::Nesting;
use tf::internal::graphs::{FileAccess, Importer};

use crate::operators::variables::Declared;
use crate::prelude::*;
use crate::values::Values;
use crate::{integer, survey};

/// A file, and what its operators keep between calls.
pub(crate) struct Loaded {
    /// Big constants are tensors over these very bytes.
    pub bytes: Bytes,
    /// The states of recurrent operators, by subgraph and tensor.
    pub states: Mutex<BTreeMap<(usize, i32), Variable>>,
    resources: Mutex<BTreeMap<Resource, Tensor>>,
    /// Read when a variable is first met.
    pub declared: OnceLock<Result<Declared>>,
    /// The subgraphs that run only once, and have.
    pub initialized: Mutex<BTreeSet<usize>>,
    /// Runs the operators that are TensorFlow's ops, and keeps their variables and tables.
    pub tensorflow: Importer,
}

/// What a handle stands for.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Resource {
    /// A variable, by its container and name.
    Variable(String, String),
    Table(i32),
    /// How far the random operator at this place has got in its stream.
    Draws(Place),
}

/// The number of a subgraph, and an operator's position in it.
pub(crate) type Place = (usize, usize);

impl Loaded {
    pub(crate) fn new(bytes: Bytes) -> Self {
        Self {
            bytes,
            states: Mutex::default(),
            resources: Mutex::default(),
            declared: OnceLock::new(),
            initialized: Mutex::default(),
            tensorflow: Importer::new(Default::default(), Vec::new(), FileAccess::None),
        }
    }

    /// The handle of a resource, which is made when it is first asked for.
    pub(crate) fn resource(&self, key: Resource, make: impl FnOnce() -> Result<Tensor>) -> Result<Tensor> {
        let mut resources = self.resources.lock();
        if let Some(handle) = resources.get(&key) {
            return Ok(handle.clone());
        }
        Ok(resources.entry(key).or_insert(tf::init_scope(make)?).clone())
    }

    /// Runs the main graph or a signature's, if all that it needs is supported.
    pub(crate) fn call(&self, number: usize, arguments: &[Tensor]) -> Result<Tensors> {
        survey::ensure_supported(self, number)?;
        self.run(number, arguments, &Nesting::default())
    }

    /// The outputs of a subgraph for its inputs, both as the file types them.
    pub(crate) fn run(&self, number: usize, arguments: &[Tensor], nesting: &Nesting) -> Result<Tensors> {
        nesting.count(1)?;
        let model = tflite::Model::parse(&self.bytes)?;
        let subgraph = model.subgraph(number)?;
        let wanted = subgraph.inputs.len();
        ensure!(arguments.len() == wanted, "subgraph {number} takes {wanted} inputs, not {}", arguments.len());

        let mut values = Values::new(&subgraph);
        for (&tensor, argument) in subgraph.inputs.iter().zip(arguments) {
            values.set_argument(tensor, argument)?;
        }
        for (position, operator) in subgraph.operators().enumerate() {
            let (operator, place) = (operator?, (number, position));
            nesting.count(1)?;
            let node =
                Node { loaded: self, subgraph: &subgraph, operator: &operator, values: Vec::new(), place, nesting };
            run_operator(&node, &mut values)
                .map_err(|error| error.context(format_args!("the operator {}", operator.name)))?;
        }
        subgraph.outputs.iter().map(|&tensor| values.output(tensor)).collect()
    }
}

/// Sets an operator's outputs, by an integer kernel if there is one, and else by its rule for real numbers.
fn run_operator(node: &Node, values: &mut Values) -> Result<()> {
    if integer::run(node, values)? {
        return Ok(());
    }
    let is_hybrid = is_hybrid(node.subgraph, node.operator)?;
    // A convolution uses each weight for many pixels, so widening its filter adds little to its time.
    let has_filter = matches!(&*node.operator.name, "CONV_2D" | "DEPTHWISE_CONV_2D" | "TRANSPOSE_CONV");
    let mut inputs = Vec::new();
    for (index, &tensor) in node.operator.inputs.iter().enumerate() {
        let filter = if has_filter && index == 1 { values.widened_in_each_call(tensor, is_hybrid)? } else { None };
        inputs.push(if filter.is_some() { filter } else { values.real(tensor, is_hybrid)? });
    }
    let outputs = node.operator.outputs.iter().zip(node.with_values(inputs).run()?);
    outputs.filter(|(tensor, _)| **tensor >= 0).try_for_each(|(&tensor, output)| values.set(tensor, output))
}

/// Whether it is an operator that computes in floats with weights that may be quantised.
fn is_hybrid(subgraph: &tflite::Subgraph, operator: &tflite::Operator) -> Result<bool> {
    const WEIGHTED: [&str; 6] = ["FULLY_CONNECTED", "CONV_2D", "EMBEDDING_LOOKUP", "SVDF", "LSTM", "RNN"];
    let kind = operator.name.rsplit("_SEQUENCE_").next().unwrap_or_default();
    match operator.outputs.first().filter(|_| WEIGHTED.contains(&kind)) {
        Some(&output) => Ok(subgraph.tensor(output)?.dtype == DataType::Float32),
        None => Ok(false),
    }
}

/// Runs `work` now if it needs only constants, so that the graph holds its result rather than its input.
pub(crate) fn folded(input: &Tensor, work: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    if input.is_symbolic() { work(input) } else { tf::init_scope(|| work(input)) }
}
