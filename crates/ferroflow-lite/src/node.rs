//! What a rule sees of one operator.

use tf::Variable;
use tf::internal::{Nesting, from_data_type};

use crate::import::{Loaded, Place};
use crate::operators;
use crate::prelude::*;
use crate::quantization::Grid;

/// One operator with its inputs' values. Options are named by their fields' numbers in the file's schema.
pub(crate) struct Node<'a> {
    pub loaded: &'a Loaded,
    pub subgraph: &'a tflite::Subgraph<'a>,
    pub operator: &'a tflite::Operator<'a>,
    pub values: Vec<Option<Tensor>>,
    pub place: Place,
    pub nesting: &'a Nesting,
}

impl Node<'_> {
    /// The same operator on other values.
    pub(crate) fn with_values(&self, values: Vec<Option<Tensor>>) -> Self {
        Self { values, ..*self }
    }

    pub(crate) fn run(&self) -> Result<Tensors> {
        operators::find(self.operator).ok_or_else(|| error!(Unimplemented, "it is not supported"))?.run(self)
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

    /// An input of one element, which the file may give any rank.
    pub(crate) fn scalar(&self, index: usize) -> Result<Tensor> {
        tf::reshape(self.input(index)?, [0; 0])
    }

    /// The sizes of an input that must have `N` axes.
    pub(crate) fn sizes<const N: usize>(&self, index: usize) -> Result<[usize; N]> {
        let shape = self.input(index)?.shape();
        shape.dims()?.try_into().map_err(|_| error!(InvalidArgument, "input {index} must have {N} axes, not {shape}"))
    }

    /// The number of an input's tensor, which is negative if it is absent.
    pub(crate) fn input_tensor(&self, index: usize) -> i32 {
        self.operator.inputs.get(index).copied().unwrap_or(-1)
    }

    /// The grid of an input, if it is quantised.
    pub(crate) fn grid(&self, index: usize) -> Result<Option<Grid>> {
        Grid::of(&self.subgraph.tensor(self.input_tensor(index))?)
    }

    /// An input as the file types it.
    pub(crate) fn stored(&self, index: usize) -> Result<Tensor> {
        let real = self.input(index)?;
        Grid::stored(self.grid(index)?, real)
    }

    /// The inputs from `first` on, as the file types them.
    pub(crate) fn stored_from(&self, first: usize) -> Result<Vec<Tensor>> {
        (first..self.values.len()).map(|index| self.stored(index)).collect()
    }

    /// A call of one of TensorFlow's ops on all the inputs.
    pub(crate) fn call(&self, name: &str) -> Result<OpBuilder> {
        Ok(op(name).inputs(self.inputs()?))
    }

    pub(crate) fn int(&self, field: usize) -> Result<i32> {
        Ok(self.operator.options.get(field, 0)?)
    }

    /// An option that is a case of an enum.
    pub(crate) fn case(&self, field: usize) -> Result<i8> {
        Ok(self.operator.options.get(field, 0)?)
    }

    pub(crate) fn float(&self, field: usize) -> Result<f32> {
        Ok(self.operator.options.get(field, 0.)?)
    }

    pub(crate) fn flag(&self, field: usize) -> Result<bool> {
        Ok(self.operator.options.flag(field)?)
    }

    /// What the file says of an output.
    pub(crate) fn output(&self, index: usize) -> Result<tflite::TensorInfo<'_>> {
        Ok(self.subgraph.tensor(self.operator.outputs.get(index).copied().unwrap_or(-1))?)
    }

    pub(crate) fn output_dtype(&self, index: usize) -> Result<DType> {
        from_data_type(self.output(index)?.dtype)
    }

    /// Applies the activation that an option names.
    pub(crate) fn activated(&self, field: usize, x: impl IntoTensor) -> Result<Tensor> {
        activation(self.case(field)?.into(), x)
    }

    /// Runs another subgraph.
    pub(crate) fn call_subgraph(&self, number: i32, arguments: &[Tensor]) -> Result<Tensors> {
        self.loaded.run(number as usize, arguments, &self.nesting.deeper()?)
    }

    /// The state that an input names, which starts as zeros whenever its shape is new.
    pub(crate) fn state(&self, index: usize, shape: &[usize]) -> Result<Variable> {
        let key = (self.place.0, self.input_tensor(index));
        let mut states = self.loaded.states.lock();
        if states.get(&key).is_none_or(|state| state.shape().raw() != shape) {
            let options = tf::VariableOptions::new().trainable(false);
            states.insert(key, tf::init_scope(|| Variable::with_options(tf::zeros(shape.to_vec(), ()), options))?);
        }
        Ok(states[&key].clone())
    }
}

/// Applies the activation that the schema numbers.
pub(crate) fn activation(number: i32, x: impl IntoTensor) -> Result<Tensor> {
    match number {
        0 => x.into_tensor(),
        1 => nn::relu(x),
        2 => tf::clip_by_value(x, -1, 1),
        3 => nn::relu6(x),
        4 => tf::tanh(x),
        // The sign bit.
        5 => tf::cast(tf::less(tf::bitcast(x, DType::Int32), 0), DType::Float32),
        other => Err(error!(Unimplemented, "the fused activation {other} is not supported")),
    }
}
