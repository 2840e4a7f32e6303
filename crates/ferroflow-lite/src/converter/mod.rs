//! From traced functions to a `.tflite` file. Users reach this through `lite::Converter`, which also knows Keras.
//!
//! | Stage | What it does |
//! |---|---|
//! | `lower` | Freezes variables, works out constants, and says the ops that Lite lacks in ops that it has |
//! | `translate` | Turns each op into a builtin, in a graph of plain data |
//! | `rewrite` | Folds and fuses what LiteRT would otherwise run operator by operator |
//! | `quantize` | Makes the weights float16 or int8, or all values int8 |
//! | `file` | Writes the bytes |

mod drift;
mod file;
mod graph;
mod lower;
mod quantize;
mod rewrite;
mod signature;
mod translate;

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

pub use drift::Drift;
use graph::Graph;
pub use signature::Signature;

use crate::Interpreter;
use crate::prelude::*;

/// How a converted model is made smaller. Python says these with `optimizations`, `target_spec.supported_types` and
/// whether there is a `representative_dataset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Optimize {
    /// Weights are stored as float16, at half the size. The model computes in float32.
    Float16,
    /// Big weights are int8, at a quarter of the size, and the products quantise their inputs as they come.
    DynamicRange,
    /// Weights and activations are int8. It takes samples, to learn the range of each activation.
    Int8,
}

/// What to convert, and how.
#[derive(Clone, Debug)]
pub struct Conversion {
    /// The first becomes the main graph.
    pub signatures: Vec<Signature>,
    /// By default the model stays float32.
    pub optimize: Option<Optimize>,
    /// What the float inputs become.
    pub input_type: DType,
    /// What the float outputs become.
    pub output_type: DType,
}

/// A `.tflite` model that has been converted, and how well it did on the samples. Printing it gives both in words.
#[derive(Clone)]
pub struct Converted {
    bytes: Vec<u8>,
    drift: Vec<Drift>,
}

impl Conversion {
    /// Runs all the stages.
    ///
    /// # Errors
    /// `Unimplemented` with all the ops that cannot be converted, and `InvalidArgument` for settings or samples that do
    /// not fit.
    pub fn run(&self) -> Result<Converted> {
        tf::init_scope(|| {
            let samples = self.checked_samples()?;
            let mut variables = lower::Variables::default();
            self.signatures.iter().for_each(|signature| variables.survey(signature.function.program()));
            let mut graphs = self.float_graphs(&variables)?;
            // Calling the original would change the user's variables, so such a model is compared with its floats.
            let stand_in = variables.are_written().then(|| self.encode(&graphs)).transpose()?;
            self.quantize(&mut graphs, &samples)?;
            let bytes = self.encode(&graphs)?;
            drop(graphs);
            Ok(Converted { drift: self.drift(&bytes, stand_in, &samples)?, bytes })
        })
    }

    /// Checks the settings too, and gives the samples of each signature.
    fn checked_samples(&self) -> Result<Vec<Vec<Tensors>>> {
        let keys = BTreeSet::from_iter(self.signatures.iter().map(|signature| &signature.key));
        ensure!(!keys.is_empty(), "there is no signature to convert");
        ensure!(keys.len() == self.signatures.len(), "two signatures have the same key");
        let is_int8 = self.optimize == Some(Optimize::Int8);
        for (option, dtype) in [("inference_input_type", self.input_type), ("inference_output_type", self.output_type)]
        {
            let is_quantized = matches!(dtype, DType::Int8 | DType::UInt8);
            ensure!(is_quantized || dtype == DType::Float32, "{option} must be float32, int8 or uint8, not {dtype}");
            ensure!(!is_quantized || is_int8, "{option} can be {dtype} only with int8 quantisation");
        }
        let of_signature = |signature: &Signature| {
            signature.check()?;
            let samples = signature.checked_samples()?;
            let has_values = |sample: &Tensors| sample.is_empty() || sample.iter().any(|input| input.count() > 0);
            let has_enough = !is_int8 || samples.iter().any(has_values);
            ensure!(has_enough, "int8 quantisation needs samples of the inputs, to learn each activation's range");
            Ok(samples)
        };
        self.signatures.iter().map(|signature| of_signature(signature).map_err(in_signature(signature))).collect()
    }

    fn float_graphs(&self, variables: &lower::Variables) -> Result<Vec<Graph>> {
        let mut lowered = Vec::new();
        for signature in &self.signatures {
            let function = lower::lower(&signature.function, variables).map_err(in_signature(signature))?;
            lowered.push((signature.key.as_str(), function));
        }
        let mut translation = translate::translate(&lowered)?;
        drop(lowered);
        translation.graphs.iter_mut().try_for_each(rewrite::rewrite)?;
        let unsupported = Vec::from_iter(translation.unsupported());
        if !unsupported.is_empty() {
            let list = unsupported.join(", ");
            return Err(error!(
                Unimplemented,
                "these ops cannot be converted to the builtins of TensorFlow Lite: {list}"
            ));
        }
        Ok(translation.graphs)
    }

    fn quantize(&self, graphs: &mut [Graph], samples: &[Vec<Tensors>]) -> Result<()> {
        match self.optimize {
            None => return Ok(()),
            Some(Optimize::Float16) => return graphs.iter_mut().try_for_each(quantize::halve_weights),
            Some(Optimize::DynamicRange) => {}
            Some(Optimize::Int8) => {
                for (number, (signature, samples)) in self.signatures.iter().zip(samples).enumerate() {
                    let ranges = quantize::calibrate(graphs, number, samples).map_err(in_signature(signature))?;
                    quantize::quantize_all(&mut graphs[number], ranges, [self.input_type, self.output_type])?;
                }
            }
        }
        // After int8, this is for branches, loops and the other operators that have stayed in floats.
        graphs.iter_mut().try_for_each(quantize::quantize_weights)
    }

    fn encode(&self, graphs: &[Graph]) -> Result<Vec<u8>> {
        let output_names = Vec::from_iter(self.signatures.iter().map(Signature::output_names));
        let mut ports = Vec::new();
        for (graph, (signature, outputs)) in self.signatures.iter().zip(&output_names).enumerate() {
            ports.push(file::Ports { key: &signature.key, graph, inputs: &signature.input_names, outputs });
        }
        file::encode(graphs, &ports)
    }

    /// Runs the file on the samples, beside the original functions or the file that stands in for them.
    fn drift(&self, bytes: &[u8], stand_in: Option<Vec<u8>>, samples: &[Vec<Tensors>]) -> Result<Vec<Drift>> {
        let mut all = Vec::new();
        if samples.iter().all(Vec::is_empty) {
            return Ok(all);
        }
        let converted = Interpreter::from_bytes(bytes, ())?;
        let stand_in = stand_in.map(|bytes| Interpreter::from_bytes(bytes, ())).transpose()?;
        for (signature, samples) in self.signatures.iter().zip(samples).filter(|(_, samples)| !samples.is_empty()) {
            let (key, outputs) = (&signature.key, signature.function.outputs());
            let runner = converted.get_signature_runner(key)?;
            let stand_in = stand_in.as_ref().map(|floats| floats.get_signature_runner(key)).transpose()?;
            let names = signature.output_names().into_iter().enumerate();
            let measured = names.filter(|(output, _)| drift::is_measurable(outputs[*output].dtype()));
            let mut drifts = Vec::from_iter(measured.map(|(output, name)| (output, Drift::new(key, &name))));
            for sample in samples {
                let before = match &stand_in {
                    Some(floats) => drift::call_with_reals(floats, sample)?,
                    None => signature.function.call(sample)?,
                };
                let after = drift::call_with_reals(&runner, sample)?;
                drifts.iter_mut().try_for_each(|(output, drift)| drift.add(&before[*output], &after[*output]))?;
            }
            all.extend(drifts.into_iter().map(|(_, drift)| drift));
        }
        Ok(all)
    }
}

fn in_signature(signature: &Signature) -> impl Fn(tf::Error) -> tf::Error {
    |error| error.context(format_args!("the signature {}", signature.key))
}

impl Converted {
    /// The file's contents, which is what Python's `convert` returns.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The same, without a copy.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// Writes the file. An earlier one stays as it is until the new one is whole.
    ///
    /// # Errors
    /// If it cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(ferroflow_formats::atomic::write(path, &self.bytes)?)
    }

    /// How far each output of numbers moved on the samples. It is empty if there were none.
    pub fn drift(&self) -> &[Drift] {
        &self.drift
    }
}

impl fmt::Display for Converted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.bytes.len())?;
        let has_several = self.drift.iter().any(|drift| drift.signature() != self.drift[0].signature());
        for drift in &self.drift {
            if has_several { write!(f, "\n{}: {drift}", drift.signature()) } else { write!(f, "\n{drift}") }?;
        }
        Ok(())
    }
}

impl fmt::Debug for Converted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Converted").field("len", &self.bytes.len()).field("drift", &self.drift).finish()
    }
}
