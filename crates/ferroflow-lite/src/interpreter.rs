//! [`Interpreter`].

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use ferroflow_formats::{Bytes, ErrorKind};
use tf::internal::map_weights;
use tf::{ConcreteFunction, TensorShape, TensorSpec};

use crate::import::Loaded;
use crate::prelude::*;
use crate::signature::on_threads;
use crate::{SignatureRunner, TensorDetails, survey};

tf::options! {
    /// The keyword arguments of [`Interpreter::new`].
    InterpreterOptions {
        /// How many threads share each op of [`Interpreter::invoke`] and of its signatures; by default as many as the
        /// process uses.
        num_threads: usize as some = None,
    }
}

/// A loaded `.tflite` model, with a value for each input and output.
pub struct Interpreter {
    loaded: Arc<Loaded>,
    inputs: Vec<TensorDetails>,
    outputs: Vec<TensorDetails>,
    /// The main graph for the inputs' present shapes.
    function: Option<ConcreteFunction>,
    given: Vec<Option<Tensor>>,
    results: Tensors,
    threads: Option<usize>,
}

fn position(details: &[TensorDetails], index: usize) -> Option<usize> {
    details.iter().position(|details| details.index() == index)
}

/// A file's bytes, mapped if the user has asked for that.
fn contents(path: &Path) -> Result<Bytes> {
    let mut file = File::open(path)?;
    if let Some(mapped) = map_weights(&file) {
        return Ok(mapped);
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(bytes.into())
}

impl Interpreter {
    /// Loads a model from a file.
    ///
    /// # Errors
    /// If it cannot be read, or is not a whole `.tflite` model.
    pub fn new(model_path: impl AsRef<Path>, options: impl Into<InterpreterOptions>) -> Result<Self> {
        let load = || Self::over(contents(model_path.as_ref())?, options.into());
        load().map_err(|error| error.context(model_path.as_ref().display()))
    }

    /// Loads a model from a file's bytes: Python's `model_content`.
    ///
    /// # Errors
    /// If they are not a whole `.tflite` model.
    pub fn from_bytes(model_content: impl Into<Vec<u8>>, options: impl Into<InterpreterOptions>) -> Result<Self> {
        Self::over(model_content.into().into(), options.into())
    }

    fn over(file: Bytes, options: InterpreterOptions) -> Result<Self> {
        let loaded = Arc::new(Loaded::new(file));
        let model = tflite::Model::parse(&loaded.bytes)?;
        let main = model.subgraph(0)?;
        let details = |tensors: &[i32]| {
            tensors.iter().map(|&tensor| TensorDetails::of(&main, tensor)).collect::<Result<Vec<_>>>()
        };
        let (inputs, outputs) = (details(&main.inputs)?, details(&main.outputs)?);
        Ok(Self {
            loaded: loaded.clone(),
            given: vec![None; inputs.len()],
            inputs,
            outputs,
            function: None,
            results: Tensors::new(),
            threads: options.num_threads,
        })
    }

    /// The inputs, in order.
    pub fn get_input_details(&self) -> &[TensorDetails] {
        &self.inputs
    }

    /// The outputs, in order.
    pub fn get_output_details(&self) -> &[TensorDetails] {
        &self.outputs
    }

    /// The ops and kinds of tensor that cannot run here, of all that the main graph and the signatures need.
    ///
    /// # Errors
    /// If the file is damaged.
    pub fn unsupported_ops(&self) -> Result<BTreeSet<String>> {
        let signatures = tflite::Model::parse(&self.loaded.bytes)?.signatures()?;
        survey::unsupported(&self.loaded, signatures.iter().map(|signature| signature.subgraph).chain([0]).collect())
    }

    /// The count of the numbers in the main graph's constants, other than shapes and indices.
    ///
    /// # Errors
    /// If the file is damaged.
    pub fn count_params(&self) -> Result<usize> {
        let model = tflite::Model::parse(&self.loaded.bytes)?;
        let main = model.subgraph(0)?;
        (0..main.tensor_count() as i32).try_fold(0usize, |count, number| {
            let info = match main.tensor(number) {
                Err(error) if error.kind() == ErrorKind::Unsupported => return Ok(count),
                info => info?,
            };
            let is_quantized = !info.scales.is_empty() || info.blocks.is_some();
            let is_weight =
                info.is_constant() && (is_quantized || tf::internal::from_data_type(info.dtype)?.is_floating());
            Ok(count.saturating_add(TensorShape::from(info.shape).num_elements().filter(|_| is_weight).unwrap_or(0)))
        })
    }

    fn input(&self, index: usize) -> Result<usize> {
        let known = || Vec::from_iter(self.inputs.iter().map(TensorDetails::index));
        position(&self.inputs, index)
            .ok_or_else(|| error!(InvalidArgument, "tensor {index} is not an input; those are {:?}", known()))
    }

    /// Gives an input another shape, and forgets its value if that is new.
    ///
    /// # Errors
    /// If `input_index` is not an input's, or the shape is not fully known.
    pub fn resize_tensor_input(&mut self, input_index: usize, tensor_size: impl Into<TensorShape>) -> Result<()> {
        let (input, shape) = (self.input(input_index)?, tensor_size.into());
        if shape.dims()? != self.inputs[input].shape().dims()? {
            self.inputs[input].spec = TensorSpec::new(shape, self.inputs[input].dtype());
            (self.function, self.given[input]) = (None, None);
        }
        Ok(())
    }

    /// Prepares the model for the inputs' shapes, and works out the outputs'. [`invoke`](Self::invoke) does so if need be.
    ///
    /// # Errors
    /// If the model has an op that is not supported, or cannot take these shapes.
    pub fn allocate_tensors(&mut self) -> Result<()> {
        self.function().map(drop)
    }

    /// The main graph as a function of inputs of the present shapes. Several threads can call it at once.
    ///
    /// # Errors
    /// As for [`allocate_tensors`](Self::allocate_tensors).
    pub fn function(&mut self) -> Result<ConcreteFunction> {
        if let Some(function) = &self.function {
            return Ok(function.clone());
        }
        let main = tf::function(|inputs: Tensors| self.loaded.call(0, &inputs));
        let function =
            tf::init_scope(|| main.get_concrete_function(self.inputs.iter().map(|input| input.spec.clone())))?;
        for (details, output) in
            self.outputs.iter_mut().zip(&function.outputs()).filter(|(_, output)| output.shape().is_fully_defined())
        {
            details.spec = output.spec().clone();
        }
        Ok(self.function.insert(function).clone())
    }

    /// Sets an input.
    ///
    /// # Errors
    /// If `tensor_index` is not an input's, or the value has another dtype or shape.
    pub fn set_tensor(&mut self, tensor_index: usize, value: impl IntoTensor) -> Result<()> {
        let input = self.input(tensor_index)?;
        let (details, value) = (&self.inputs[input], value.into_tensor_like(self.inputs[input].dtype())?);
        ensure!(
            details.spec.is_compatible_with(&value),
            "input {:?} is {}, not {}",
            details.name(),
            details.spec,
            value.spec()
        );
        self.given[input] = Some(value);
        Ok(())
    }

    /// Runs the model on the inputs that are set.
    ///
    /// # Errors
    /// If one is not, or an op fails.
    pub fn invoke(&mut self) -> Result<()> {
        let given = |(value, details): (&Option<Tensor>, &TensorDetails)| {
            value.clone().ok_or_else(|| error!(FailedPrecondition, "input {:?} has not been set", details.name()))
        };
        let arguments = self.given.iter().zip(&self.inputs).map(given).collect::<Result<Tensors>>()?;
        self.results = on_threads(self.threads, || self.function()?.call(arguments))?;
        Ok(())
    }

    /// The value of an output after [`invoke`](Self::invoke), or of an input. Other tensors are not kept.
    ///
    /// # Errors
    /// If it has none.
    pub fn get_tensor(&self, tensor_index: usize) -> Result<tf::NDArray> {
        let output = position(&self.outputs, tensor_index).and_then(|output| self.results.get(output));
        let value = output.or_else(|| self.given[position(&self.inputs, tensor_index)?].as_ref());
        value
            .ok_or_else(|| {
                error!(FailedPrecondition, "tensor {tensor_index} is neither a set input nor a computed output")
            })?
            .numpy()
    }

    /// Zeroes the states that recurrent ops keep between calls.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn reset_all_variables(&self) -> Result<()> {
        self.loaded.states.lock().values().try_for_each(|state| state.assign(tf::zeros_like(state)))
    }

    /// The names of the signatures, which old models lack.
    ///
    /// # Errors
    /// If the file is damaged.
    pub fn get_signature_list(&self) -> Result<Vec<String>> {
        Ok(tflite::Model::parse(&self.loaded.bytes)?.signatures()?.into_iter().map(|signature| signature.key).collect())
    }

    /// A signature by its name, such as `"serving_default"`.
    ///
    /// # Errors
    /// If there is none of that name.
    pub fn get_signature_runner(&self, signature_key: &str) -> Result<SignatureRunner> {
        let (loaded, known) = (self.loaded.clone(), self.get_signature_list()?);
        let found = tflite::Model::parse(&loaded.bytes)?
            .signatures()?
            .into_iter()
            .find(|signature| signature.key == signature_key);
        let signature = found.ok_or_else(|| {
            error!(NotFound, "the model has no signature {signature_key:?}; its signatures are {known:?}")
        })?;
        SignatureRunner::new(loaded, signature, self.threads)
    }
}

impl std::fmt::Debug for Interpreter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Interpreter")
            .field("inputs", &self.inputs)
            .field("outputs", &self.outputs)
            .finish_non_exhaustive()
    }
}
