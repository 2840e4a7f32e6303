//! [`SignatureRunner`].

use std::collections::BTreeSet;
use std::sync::Arc;

use ferroflow_kernels::parallel::with_at_most;

use crate::import::Loaded;
use crate::prelude::*;
use crate::{TensorDetails, survey};

/// A signature of a model, which is prepared anew for each shape of its inputs.
pub struct SignatureRunner {
    loaded: Arc<Loaded>,
    subgraph: usize,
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
        let subgraph = signature.subgraph;
        let shared = loaded.clone();
        let function = tf::function(move |inputs: Tensors| run(&shared, &signature, &inputs));
        let run = Box::new(move |inputs| on_threads(threads, || function.call(inputs)));
        Ok(Self { loaded, subgraph, inputs, outputs, run })
    }

    /// The inputs by their names, in the signature's order.
    pub fn get_input_details(&self) -> &[(String, TensorDetails)] {
        &self.inputs
    }

    /// The outputs by their names, in the signature's order.
    pub fn get_output_details(&self) -> &[(String, TensorDetails)] {
        &self.outputs
    }

    /// The ops and kinds of tensor that this signature needs and that cannot run here.
    ///
    /// # Errors
    /// If the file is damaged.
    pub fn unsupported_ops(&self) -> Result<BTreeSet<String>> {
        survey::unsupported(&self.loaded, vec![self.subgraph])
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
    let results =
        loaded.call(signature.subgraph, &subgraph.inputs.iter().map(argument).collect::<Result<Vec<_>>>()?)?;
    let result =
        |tensor: i32| subgraph.outputs.iter().position(|&own| own == tensor).map(|position| &results[position]);
    Tensors::named(signature.outputs.iter().filter_map(|(name, tensor)| Some((name, result(*tensor)?))))
}

impl std::fmt::Debug for SignatureRunner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SignatureRunner").finish_non_exhaustive()
    }
}
