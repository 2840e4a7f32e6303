//! The keyword arguments of a call.

use serde_json::Value;

use crate::prelude::*;

#[derive(Clone, Debug)]
pub(crate) enum Argument {
    Tensors(Tensors),
    Value(Value),
}

/// The keyword arguments of one call of a layer or model.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Call {
    pub(crate) training: Option<bool>,
    pub(crate) arguments: Vec<(String, Argument)>,
    pub(crate) error: Option<tf::Error>,
}

impl Call {
    /// No arguments.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether dropout, batch normalisation and the like behave as in training. By default a layer follows its caller.
    /// If no caller says, the layers that augment images train, and the others do not.
    pub fn training(mut self, training: bool) -> Self {
        self.training = Some(training);
        self
    }

    /// Which steps of the inputs are real, in place of the masks that they carry.
    pub fn mask(self, mask: impl IntoTensors) -> Self {
        self.tensors("mask", mask)
    }

    /// The states that a recurrent layer starts from.
    pub fn initial_state(self, states: impl IntoTensors) -> Self {
        self.tensors("initial_state", states)
    }

    /// For attention, which keys each query may look at.
    pub fn attention_mask(self, mask: impl IntoTensors) -> Self {
        self.tensors("attention_mask", mask)
    }

    /// For attention, keeps each step from looking at later ones.
    pub fn use_causal_mask(self, is_causal: bool) -> Self {
        self.value("use_causal_mask", is_causal)
    }

    /// For attention, returns the scores after the output.
    pub fn return_attention_scores(self, wanted: bool) -> Self {
        self.value("return_attention_scores", wanted)
    }

    /// Any argument that holds tensors, for [`CallContext::tensors`](crate::CallContext::tensors) to read.
    pub fn tensors(self, name: &str, tensors: impl IntoTensors) -> Self {
        self.with(name, tensors.into_tensors().map(Argument::Tensors))
    }

    /// Any other argument, for [`CallContext::value`](crate::CallContext::value) to read.
    pub fn value(self, name: &str, value: impl ConfigValue) -> Self {
        self.with(name, value.to_json().map(Argument::Value))
    }

    fn with(mut self, name: &str, argument: Result<Argument>) -> Self {
        self.take(name);
        match argument {
            Ok(argument) => {
                // Keras visits keyword arguments by name, and that decides the order of a model's layers.
                let position = self.arguments.partition_point(|(given, _)| given.as_str() < name);
                self.arguments.insert(position, (name.to_owned(), argument));
            }
            Err(error) => self.error = self.error.or(Some(error)),
        }
        self
    }

    pub(crate) fn take(&mut self, name: &str) -> Option<Argument> {
        let position = self.arguments.iter().position(|(given, _)| given == name)?;
        Some(self.arguments.remove(position).1)
    }

    /// The tensors in the arguments, in order.
    pub(crate) fn flat(&self) -> impl Iterator<Item = &Tensor> {
        self.arguments.iter().flat_map(|(_, argument)| match argument {
            Argument::Tensors(tensors) => &tensors[..],
            Argument::Value(_) => &[],
        })
    }

    /// The same call with `change` applied to each argument that holds tensors.
    pub(super) fn map(mut self, change: impl Fn(Tensors) -> Result<Tensors>) -> Result<Self> {
        for (_, argument) in &mut self.arguments {
            if let Argument::Tensors(tensors) = argument {
                *tensors = change(std::mem::take(tensors))?;
            }
        }
        Ok(self)
    }

    /// The same call with the next tensors of `flat` in place of its own.
    pub(crate) fn refilled(&self, flat: &mut impl Iterator<Item = Tensor>) -> Result<Self> {
        let mut call = self.clone();
        for (_, argument) in &mut call.arguments {
            if let Argument::Tensors(tensors) = argument {
                *tensors = tensors.repack(flat.by_ref().take(tensors.len()))?;
            }
        }
        Ok(call)
    }
}
