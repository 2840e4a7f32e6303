//! The keyword arguments of a call, and what a layer sees of them.

use std::cell::RefCell;
use std::rc::Rc;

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

    /// Whether dropout, batch normalisation and the like behave as in training. By default a layer follows its caller,
    /// and the outermost does not train.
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

    /// Any argument that holds tensors, for [`CallContext::tensors`] to read.
    pub fn tensors(self, name: &str, tensors: impl IntoTensors) -> Self {
        self.with(name, tensors.into_tensors().map(Argument::Tensors))
    }

    /// Any other argument, for [`CallContext::value`] to read.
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

/// What a layer knows of the call that it is in. Hand it on when you call a layer inside yours.
#[derive(Debug, Default)]
pub struct CallContext {
    pub(super) training: bool,
    pub(super) is_frozen: bool,
    pub(super) call: Call,
    /// The arguments that the layer has asked for, so that any other can be refused.
    pub(super) asked: RefCell<Vec<String>>,
    pub(super) losses: Rc<RefCell<Vec<Tensor>>>,
}

impl CallContext {
    /// Whether the call is part of training.
    pub fn training(&self) -> bool {
        self.training
    }

    /// Whether the layer may change its weights: false once it is frozen.
    pub fn trainable(&self) -> bool {
        !self.is_frozen
    }

    /// Adds the sum of `loss` to the model's loss for this call.
    ///
    /// # Errors
    /// If `loss` is itself an error.
    pub fn add_loss(&self, loss: impl IntoTensor) -> Result<()> {
        let loss = tf::reduce_sum(loss, ())?;
        self.losses.borrow_mut().push(loss);
        Ok(())
    }

    fn argument(&self, name: &str) -> Option<&Argument> {
        self.asked.borrow_mut().push(name.to_owned());
        self.call.arguments.iter().find(|(given, _)| given == name).map(|(_, argument)| argument)
    }

    /// A keyword argument that holds tensors, if it was given. An argument that the layer never asks for is an error.
    ///
    /// # Errors
    /// If it holds something else.
    pub fn tensors(&self, name: &str) -> Result<Option<&Tensors>> {
        match self.argument(name) {
            Some(Argument::Tensors(tensors)) => Ok(Some(tensors)),
            Some(Argument::Value(value)) => bail!("the argument {name} must be a tensor, not {value}"),
            None => Ok(None),
        }
    }

    /// Any other keyword argument, if it was given.
    ///
    /// # Errors
    /// If it is not a `T`.
    pub fn value<T: ConfigValue>(&self, name: &str) -> Result<Option<T>> {
        match self.argument(name) {
            Some(Argument::Value(value)) => Option::from_json(value),
            Some(Argument::Tensors(_)) => bail!("the argument {name} cannot be a tensor"),
            None => Ok(None),
        }
    }

    pub(super) fn refuse_unasked(&self) -> Result<()> {
        let asked = self.asked.borrow();
        match self.call.arguments.iter().find(|(name, _)| !asked.contains(name)) {
            Some((name, _)) => bail!("the layer takes no argument {name:?}"),
            None => Ok(()),
        }
    }
}
