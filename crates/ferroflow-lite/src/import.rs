//! Running a subgraph's operators through dispatch. Inside, a quantised tensor is the real numbers that it stands for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use ferroflow_formats::{Bytes, DataType};
use parking_lot::Mutex;
use tf::Variable;
use tf::internal::graphs::{FileAccess, Importer};
use tf::internal::{Nesting, UNPACKED_BYTES, from_raw};

use crate::operators::variables::Declared;
use crate::prelude::*;
use crate::quantization::{Grid, dequantize_blocks};
use crate::survey;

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

        let mut values = Values { subgraph: &subgraph, known: BTreeMap::new() };
        for (&tensor, argument) in subgraph.inputs.iter().zip(arguments) {
            let real = values.grid(tensor)?.map_or(Ok(argument.clone()), |grid| grid.real(argument))?;
            values.known.insert(tensor, real);
        }
        for (position, operator) in subgraph.operators().enumerate() {
            let operator = operator?;
            nesting.count(1)?;
            let is_hybrid = is_hybrid(&subgraph, &operator)?;
            let inputs = operator.inputs.iter().map(|&tensor| values.get(tensor, is_hybrid)).collect::<Result<_>>()?;
            let place = (number, position);
            let node = Node { loaded: self, subgraph: &subgraph, operator: &operator, values: inputs, place, nesting };
            let outputs = node.run().map_err(|error| error.context(format_args!("the operator {}", operator.name)))?;
            for (&tensor, output) in operator.outputs.iter().zip(outputs).filter(|(tensor, _)| **tensor >= 0) {
                values.set(tensor, output)?;
            }
        }
        subgraph.outputs.iter().map(|&tensor| values.output(tensor)).collect()
    }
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

/// The tensors of one run of a subgraph.
struct Values<'a> {
    subgraph: &'a tflite::Subgraph<'a>,
    known: BTreeMap<i32, Tensor>,
}

impl Values<'_> {
    fn grid(&self, tensor: i32) -> Result<Option<Grid>> {
        Grid::of(&self.subgraph.tensor(tensor)?)
    }

    /// A tensor that has been computed, or a constant. One that is absent or a state has no value.
    fn get(&mut self, tensor: i32, is_hybrid: bool) -> Result<Option<Tensor>> {
        if tensor >= 0 && !self.known.contains_key(&tensor) {
            let info = self.subgraph.tensor(tensor)?;
            if info.is_constant() && !info.is_variable {
                self.known.insert(tensor, tf::init_scope(|| self.constant(&info, is_hybrid))?);
            }
        }
        Ok(self.known.get(&tensor).cloned())
    }

    fn constant(&self, info: &tflite::TensorInfo, is_hybrid: bool) -> Result<Tensor> {
        let mut raw = info.value(UNPACKED_BYTES.get())?;
        // The converters of TensorFlow 1 declared such an operator's signed weights as uint8.
        if is_hybrid && raw.dtype == DataType::UInt8 {
            raw.dtype = DataType::Int8;
        }
        let stored = from_raw(raw)?;
        if let Some(blocks) = &info.blocks {
            let other = |tensor| from_raw(self.subgraph.tensor(tensor)?.value(UNPACKED_BYTES.get())?);
            let zero_points = blocks.zero_points.map(other).transpose()?;
            return dequantize_blocks(&stored, &blocks.shape, &other(blocks.scales)?, zero_points.as_ref());
        }
        Grid::of(info)?.map_or(Ok(stored.clone()), |grid| grid.real(&stored))
    }

    fn set(&mut self, tensor: i32, output: Tensor) -> Result<()> {
        let real = match self.grid(tensor)? {
            Some(grid) if output.dtype().is_floating() => grid.rounded(&output)?,
            // A cast, branch or loop gives the integers themselves. Wider ones are indices, whatever their grid.
            Some(grid) if output.dtype().is_integer() && output.dtype().size() <= 2 => grid.real(&output)?,
            _ => output,
        };
        self.known.insert(tensor, real);
        Ok(())
    }

    fn output(&mut self, tensor: i32) -> Result<Tensor> {
        let real = self.get(tensor, false)?;
        let real = real.ok_or_else(|| error!(DataLoss, "nothing computes the output tensor {tensor}"))?;
        Grid::stored(self.grid(tensor)?, &real)
    }
}

/// Runs `work` now if it needs only constants, so that the graph holds its result rather than its input.
pub(crate) fn folded(input: &Tensor, work: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    if input.is_symbolic() { work(input) } else { tf::init_scope(|| work(input)) }
}
