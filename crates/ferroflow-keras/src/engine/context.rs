//! What a layer knows of the call that it is in, and how that reaches the layers inside it.

use std::cell::RefCell;
use std::rc::Rc;

use super::Argument;
use crate::dialect::{Dialect, Effect, Quirk};
use crate::prelude::*;
use crate::{AnyLayer, Call};

/// What passes from a layer's call to every call inside it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scope {
    /// `None` if no caller has said, in which case each layer has its own default.
    pub training: Option<bool>,
    /// How far layers follow the current Keras, whatever their dialects.
    pub overruled: Option<Effect>,
    /// Whether the call only connects a layer to a functional model, and will never run.
    pub is_connecting: bool,
    pub(super) gathered: Rc<Gathered>,
}

/// What the layers leave for the outermost call.
#[derive(Debug, Default)]
pub(super) struct Gathered {
    pub losses: RefCell<Vec<Tensor>>,
    pub newly_built: RefCell<Vec<AnyLayer>>,
}

thread_local! {
    /// The scope of the layer whose `call` is running on this thread.
    static CURRENT: RefCell<Option<Scope>> = const { RefCell::new(None) };
}

impl Scope {
    pub(crate) fn overruled(overruled: Option<Effect>) -> Self {
        Self { overruled, ..Self::default() }
    }

    pub(super) fn connecting() -> Self {
        Self { is_connecting: true, ..Self::default() }
    }

    pub(super) fn current() -> Option<Self> {
        CURRENT.with_borrow(Clone::clone)
    }

    /// Runs `work` with this as the current scope, or with none.
    pub(super) fn enter<R>(scope: Option<Self>, work: impl FnOnce() -> R) -> R {
        struct Restore(Option<Scope>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _restore = Restore(CURRENT.replace(scope));
        work()
    }

    pub(crate) fn dialect_of(&self, layer: &AnyLayer) -> Dialect {
        layer.dialect().overruled(self.overruled)
    }
}

/// What a layer knows of the call that it is in. The layers that it applies share its `training` and its losses.
#[derive(Debug, Default)]
pub struct CallContext {
    pub(crate) scope: Scope,
    pub(crate) dialect: Dialect,
    /// Whether the inputs' masks were an argument of the call, rather than carried by the inputs.
    pub(crate) is_mask_given: bool,
    pub(super) is_frozen: bool,
    pub(super) compute_dtype: Option<DType>,
    pub(super) call: Call,
    /// The arguments that the layer has asked for, so that any other can be refused.
    pub(super) asked: RefCell<Vec<String>>,
}

impl CallContext {
    /// Whether the call is part of training.
    pub fn training(&self) -> bool {
        self.scope.training == Some(true)
    }

    /// The dtype in which the layer computes. Its floating-point inputs have been cast to it, and its weights read as it.
    pub fn compute_dtype(&self) -> DType {
        self.compute_dtype.unwrap_or_else(crate::backend::floatx)
    }

    pub(crate) fn has(&self, quirk: Quirk) -> bool {
        self.dialect.has(quirk)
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
        let loss = tf::reduce_sum(super::dtypes::widened(&loss.into_tensor()?), ())?;
        self.scope.gathered.losses.borrow_mut().push(loss);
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
