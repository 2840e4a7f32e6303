//! Running a subgraph's operators through dispatch. Inside, a quantised tensor is the real numbers that it stands for.

use std::collections::{BTreeMap, BTreeSet};

use ferroflow_formats::{Bytes, DataType};
use parking_lot::Mutex;
use tf::Variable;
use tf::internal::{Nesting, from_data_type, from_raw};

use crate::builtins;
use crate::prelude::*;
use crate::quantization::Grid;

/// A file, and what its operators keep between calls.
pub(crate) struct Loaded {
    /// Big constants are tensors over these very bytes.
    pub bytes: Bytes,
    /// The states of recurrent operators, by subgraph and tensor.
    pub states: Mutex<BTreeMap<(usize, i32), Variable>>,
    /// The resource variables by name, once they have been assigned.
    pub variables: Mutex<BTreeMap<String, Variable>>,
    pub initialized: Mutex<BTreeSet<usize>>,
}

/// One operator with its inputs' values.
pub(crate) struct Node<'a> {
    pub loaded: &'a Loaded,
    pub subgraph: &'a tflite::Subgraph<'a>,
    pub operator: &'a tflite::Operator<'a>,
    values: Vec<Option<Tensor>>,
    number: usize,
    nesting: &'a Nesting,
}

impl Loaded {
    pub(crate) fn new(bytes: Bytes) -> Self {
        Self { bytes, states: Mutex::default(), variables: Mutex::default(), initialized: Mutex::default() }
    }

    /// The operators of the file that cannot run.
    pub(crate) fn unsupported_ops(&self) -> Result<BTreeSet<String>> {
        let (model, mut names) = (tflite::Model::parse(&self.bytes)?, BTreeSet::new());
        for number in 0..model.subgraph_count() {
            for operator in model.subgraph(number)?.operators() {
                names.extend(Some(operator?.name).filter(|name| builtins::find(name).is_none()));
            }
        }
        Ok(names)
    }

    /// The outputs of a subgraph for its inputs, both as the file types them.
    pub(crate) fn run(&self, number: usize, arguments: &[Tensor], nesting: &Nesting) -> Result<Tensors> {
        nesting.count(1)?;
        let model = tflite::Model::parse(&self.bytes)?;
        let (subgraph, mut values) = (model.subgraph(number)?, BTreeMap::new());
        ensure!(
            arguments.len() == subgraph.inputs.len(),
            "subgraph {number} takes {} inputs, not {}",
            subgraph.inputs.len(),
            arguments.len()
        );
        let grid = |tensor: i32| Grid::of(&subgraph.tensor(tensor)?);
        for (&tensor, argument) in subgraph.inputs.iter().zip(arguments) {
            values.insert(tensor, grid(tensor)?.map_or(Ok(argument.clone()), |grid| grid.real(argument))?);
        }
        for operator in subgraph.operators() {
            let operator = operator?;
            nesting.count(1)?;
            let is_hybrid = is_hybrid(&subgraph, &operator)?;
            let inputs = operator.inputs.iter().map(|&tensor| value(&subgraph, &mut values, tensor, is_hybrid));
            let inputs = inputs.collect::<Result<_>>()?;
            let node = Node { loaded: self, subgraph: &subgraph, operator: &operator, values: inputs, number, nesting };
            let outputs = node.run().map_err(|error| error.context(format_args!("the operator {}", operator.name)))?;
            for (&tensor, output) in operator.outputs.iter().zip(outputs) {
                let real = match grid(tensor)? {
                    Some(grid) if output.dtype().is_floating() => grid.rounded(&output)?,
                    // A cast, branch or loop gives the integers themselves. Wider ones are indices, whatever their grid.
                    Some(grid) if output.dtype().size() <= 2 => grid.real(&output)?,
                    _ => output,
                };
                values.insert(tensor, real);
            }
        }
        let output = |&tensor: &i32| {
            let real = value(&subgraph, &mut values, tensor, false)?
                .ok_or_else(|| error!(DataLoss, "nothing computes the output tensor {tensor}"))?;
            grid(tensor)?.filter(|_| real.dtype().is_floating()).map_or(Ok(real.clone()), |grid| grid.integers(&real))
        };
        subgraph.outputs.iter().map(output).collect()
    }
}

/// Whether it is an operator that computes in floats with weights that may be quantised.
fn is_hybrid(subgraph: &tflite::Subgraph, operator: &tflite::Operator) -> Result<bool> {
    const WEIGHTED: [&str; 5] = [
        "FULLY_CONNECTED",
        "CONV_2D",
        "EMBEDDING_LOOKUP",
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        "UNIDIRECTIONAL_SEQUENCE_RNN",
    ];
    match operator.outputs.first().filter(|_| WEIGHTED.contains(&&*operator.name)) {
        Some(&output) => Ok(subgraph.tensor(output)?.dtype == DataType::Float32),
        None => Ok(false),
    }
}

/// A tensor that has been computed, or a constant. One that is absent or a state has no value.
fn value(
    subgraph: &tflite::Subgraph,
    values: &mut BTreeMap<i32, Tensor>,
    tensor: i32,
    is_hybrid: bool,
) -> Result<Option<Tensor>> {
    if tensor >= 0 && !values.contains_key(&tensor) {
        let info = subgraph.tensor(tensor)?;
        if info.is_constant() && !info.is_variable {
            let mut raw = info.value(ferroflow_formats::DEFAULT_MAX_BYTES)?;
            // The converters of TensorFlow 1 declared such an operator's signed weights as uint8.
            if is_hybrid && raw.dtype == DataType::UInt8 {
                raw.dtype = DataType::Int8;
            }
            let stored = from_raw(raw)?;
            values.insert(
                tensor,
                tf::init_scope(|| Grid::of(&info)?.map_or(Ok(stored.clone()), |grid| grid.real(&stored)))?,
            );
        }
    }
    Ok(values.get(&tensor).cloned())
}

/// Runs `work` now if it needs only constants, so that the graph holds its result rather than its input.
pub(crate) fn folded(input: &Tensor, work: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    if input.is_symbolic() { work(input) } else { tf::init_scope(|| work(input)) }
}

impl Node<'_> {
    fn run(&self) -> Result<Tensors> {
        let unsupported = || {
            let names = Vec::from_iter(self.loaded.unsupported_ops().unwrap_or_default());
            error!(Unimplemented, "these TensorFlow Lite ops are not supported: {}", names.join(", "))
        };
        builtins::find(&self.operator.name).ok_or_else(unsupported)?.run(self)
    }

    pub(crate) fn optional(&self, index: usize) -> Option<&Tensor> {
        self.values.get(index)?.as_ref()
    }

    pub(crate) fn input(&self, index: usize) -> Result<&Tensor> {
        self.optional(index).ok_or_else(|| error!(DataLoss, "input {index} has no value"))
    }

    pub(crate) fn inputs(&self) -> Result<Vec<Tensor>> {
        (0..self.values.len()).map(|index| self.input(index).cloned()).collect()
    }

    /// An input as the file types it.
    pub(crate) fn stored(&self, index: usize) -> Result<Tensor> {
        let value = self.input(index)?;
        Grid::of(&self.subgraph.tensor(self.operator.inputs[index])?)?
            .map_or(Ok(value.clone()), |grid| grid.integers(value))
    }

    /// A call of one of TensorFlow's ops on all the inputs.
    pub(crate) fn call(&self, name: &str) -> Result<OpBuilder> {
        Ok(op(name).inputs(self.inputs()?))
    }

    pub(crate) fn int(&self, field: usize) -> Result<i32> {
        Ok(self.operator.options.get(field, 0)?)
    }

    pub(crate) fn float(&self, field: usize) -> Result<f32> {
        Ok(self.operator.options.get(field, 0.)?)
    }

    pub(crate) fn flag(&self, field: usize) -> Result<bool> {
        Ok(self.operator.options.flag(field)?)
    }

    pub(crate) fn output_dtype(&self, index: usize) -> Result<DType> {
        from_data_type(self.subgraph.tensor(self.operator.outputs.get(index).copied().unwrap_or(-1))?.dtype)
    }

    /// Applies the activation that an option names.
    pub(crate) fn activated(&self, field: usize, x: impl IntoTensor) -> Result<Tensor> {
        match self.operator.options.get(field, 0i8)? {
            0 => x.into_tensor(),
            1 => nn::relu(x),
            2 => tf::clip_by_value(x, -1, 1),
            3 => nn::relu6(x),
            4 => tf::tanh(x),
            other => Err(error!(Unimplemented, "the fused activation {other} is not supported")),
        }
    }

    /// Runs the subgraph that an option numbers.
    pub(crate) fn subgraph(&self, field: usize, arguments: &[Tensor]) -> Result<Tensors> {
        self.loaded.run(self.int(field)? as usize, arguments, &self.nesting.deeper()?)
    }

    /// The state that an input names, which starts as zeros whenever its shape is new.
    pub(crate) fn state(&self, index: usize, shape: [usize; 2]) -> Result<Variable> {
        let (key, mut states) =
            ((self.number, self.operator.inputs.get(index).copied().unwrap_or(-1)), self.loaded.states.lock());
        if states.get(&key).is_none_or(|state| state.shape() != shape) {
            let options = tf::VariableOptions::new().trainable(false);
            states.insert(key, tf::init_scope(|| Variable::with_options(tf::zeros(shape, ()), options))?);
        }
        Ok(states[&key].clone())
    }
}
