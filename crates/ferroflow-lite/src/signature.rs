//! [`SignatureRunner`].

use std::sync::Arc;

use ferroflow_kernels::parallel::with_at_most;
use tf::internal::Nesting;

use crate::TensorDetails;
use crate::import::Loaded;
use crate::prelude::*;

/// A signature of a model, which is prepared anew for each shape of its inputs.
pub struct SignatureRunner {
    inputs: Vec<(String, TensorDetails)>,
    outputs: Vec<(String, TensorDetails)>,
    run: Box<dyn Fn(Tensors) -> Result<Tensors> + Send + Sync>,
}

impl SignatureRunner {
    pub(crate) fn new(loaded: Arc<Loaded>, signature: tflite::Signature, threads: Option<usize>) -> Result<Self> {
        let model = tflite::Model::parse(&loaded.bytes)?;
        let subgraph = model.subgraph(signature.subgraph)?;
        let details = |side: &[(String, i32)]| -> Result<Vec<_>> {
            side.iter().map(|(name, tensor)| Ok((name.clone(), TensorDetails::of(&subgraph, *tensor)?))).collect()
        };
        let (inputs, outputs) = (details(&signature.inputs)?, details(&signature.outputs)?);
        let function = tf::function(move |inputs: Tensors| run(&loaded, &signature, &inputs));
        Ok(Self { inputs, outputs, run: Box::new(move |inputs| on_threads(threads, || function.call(inputs))) })
    }

    /// The inputs by their names, in the signature's order.
    pub fn get_input_details(&self) -> &[(String, TensorDetails)] {
        &self.inputs
    }

    /// The outputs by their names, in the signature's order.
    pub fn get_output_details(&self) -> &[(String, TensorDetails)] {
        &self.outputs
    }

    /// Runs it on named inputs, or on a lone one, and returns named outputs.
    ///
    /// # Errors
    /// If an input is missing or does not fit, or an op fails.
    pub fn call(&self, inputs: impl IntoTensors) -> Result<Tensors> {
        (self.run)(inputs.into_tensors()?)
    }
}

/// Runs `work` on so many threads, if an interpreter has a number of its own.
pub(crate) fn on_threads<R>(threads: Option<usize>, work: impl FnOnce() -> R) -> R {
    match threads {
        Some(threads) => with_at_most(threads, work),
        None => work(),
    }
}

fn run(loaded: &Loaded, signature: &tflite::Signature, inputs: &Tensors) -> Result<Tensors> {
    let model = tflite::Model::parse(&loaded.bytes)?;
    let subgraph = model.subgraph(signature.subgraph)?;
    let argument = |&tensor: &i32| {
        let name = signature.inputs.iter().find(|(_, own)| *own == tensor).map_or("", |(name, _)| name);
        let value = if inputs.names().is_empty() && subgraph.inputs.len() == 1 {
            inputs.into_tensor()
        } else {
            inputs.field(name).into_tensor()
        }?;
        let details = TensorDetails::of(&subgraph, tensor)?;
        ensure!(value.dtype() == details.dtype(), "input {name:?} is {}, not {}", details.dtype(), value.dtype());
        Ok(value)
    };
    let results = loaded.run(
        signature.subgraph,
        &subgraph.inputs.iter().map(argument).collect::<Result<Vec<_>>>()?,
        &Nesting::default(),
    )?;
    let result =
        |tensor: i32| subgraph.outputs.iter().position(|&own| own == tensor).map(|position| &results[position]);
    Tensors::named(signature.outputs.iter().filter_map(|(name, tensor)| Some((name, result(*tensor)?))))
}

impl std::fmt::Debug for SignatureRunner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SignatureRunner").finish_non_exhaustive()
    }
}
