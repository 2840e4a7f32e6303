//! An entry point of the file, and the samples that are given for it.

use std::collections::BTreeSet;

use tf::ConcreteFunction;

use crate::prelude::*;

/// A function to be converted, with a name for each of its inputs and outputs.
#[derive(Clone, Debug)]
pub struct Signature {
    /// Its name in the file.
    pub key: String,
    /// What it computes.
    pub function: ConcreteFunction,
    /// In the order of the function's parameters.
    pub input_names: Vec<String>,
    /// The inputs of some calls, by name or in order.
    pub samples: Vec<Result<Tensors>>,
}

impl Signature {
    /// Inputs keep their names, or are `args_0`, `args_1` and so on, as in a SavedModel.
    pub fn new(key: impl Into<String>, function: ConcreteFunction) -> Self {
        Self { key: key.into(), input_names: names(&function.inputs(), "args"), function, samples: Vec::new() }
    }

    pub(super) fn output_names(&self) -> Vec<String> {
        names(&self.function.outputs(), "output")
    }

    pub(super) fn check(&self) -> Result<()> {
        let (inputs, outputs) = (self.function.inputs(), self.function.outputs());
        let has_captures = self.function.program().inputs.len() != inputs.len();
        ensure!(!has_captures, "{} uses tensors of the function around it", self.function);
        ensure!(!outputs.is_empty(), "it has no outputs");
        for (names, tensors) in [(&self.input_names, &inputs), (&self.output_names(), &outputs)] {
            ensure!(
                BTreeSet::from_iter(names).len() == tensors.len(),
                "the names {names:?} are not one for each tensor"
            );
            for (name, tensor) in names.iter().zip(tensors) {
                let is_handle = matches!(tensor.dtype(), DType::Variant | DType::Resource);
                ensure!(!is_handle, "{name:?} is a {}, which a Lite model can neither take nor give", tensor.dtype());
            }
        }
        let unranked = self.input_names.iter().zip(&inputs).find(|(_, input)| input.rank().is_none());
        unranked
            .map_or(Ok(()), |(name, _)| Err(error!(InvalidArgument, "the rank of the input {name:?} must be known")))
    }

    /// Each sample as a list of the function's arguments.
    pub(super) fn checked_samples(&self) -> Result<Vec<Tensors>> {
        let checked = |(index, sample): (usize, &Result<Tensors>)| {
            let arguments = sample.clone().and_then(|sample| self.arguments(&sample));
            arguments.map_err(|error| error.context(format_args!("sample {index}")))
        };
        self.samples.iter().enumerate().map(checked).collect()
    }

    fn arguments(&self, sample: &Tensors) -> Result<Tensors> {
        let (wanted, given) = (&self.input_names, names(sample, "args"));
        ensure!(sample.len() == wanted.len(), "it has {} tensors, but the inputs are {wanted:?}", sample.len());
        let is_named = !sample.names().is_empty();
        let mut arguments = Tensors::new();
        for (position, (name, input)) in wanted.iter().zip(&self.function.inputs()).enumerate() {
            let position = if is_named { given.iter().position(|own| own == name) } else { Some(position) };
            let value =
                &sample[position.ok_or_else(|| error!(InvalidArgument, "it has {given:?}, but no {name:?}"))?];
            ensure!(!value.is_symbolic(), "{name:?} is symbolic, and has no values");
            ensure!(input.spec().is_compatible_with(value), "{name:?} must be {}, not {}", input.spec(), value.spec());
            if value.dtype().is_floating() {
                let is_finite = tf::reduce_all(math::is_finite(value), ())?.item::<bool>()?;
                ensure!(is_finite, "{name:?} has a NaN or an infinity");
            }
            arguments.push(value);
        }
        Ok(arguments)
    }
}

fn names(tensors: &Tensors, prefix: &str) -> Vec<String> {
    if tensors.names().is_empty() {
        (0..tensors.len()).map(|index| format!("{prefix}_{index}")).collect()
    } else {
        tensors.structure().leaf_names()
    }
}
