//! Optimizers: how gradients change weights.

mod apply;
mod catalog;
mod elementwise;
mod layerwise;
mod restoring;
pub mod schedules;
mod settings;
mod state;
mod update;
mod wrappers;

use std::fmt;

pub use catalog::{
    Adadelta, Adafactor, Adagrad, Adam, AdamW, Adamax, Ftrl, Lamb, Lion, Muon, Nadam, RMSprop, SGD, ScheduleFreeAdamW,
};
use parking_lot::Mutex;
use regex::RegexSet;
use schedules::LearningRate;
use settings::Settings;
pub use state::Slot;
use tf::Gradient;
use tf::internal::{Deferred, Saved};
pub use update::{Update, UpdateRule};
pub use wrappers::{LossScaleOptimizer, MultiOptimizer, OptimizerMap};

use crate::dialect::Dialect;
use crate::prelude::*;

/// An [`UpdateRule`] with its settings and state. The built-in optimizers are names for it.
///
/// ```
/// use ferroflow::{self as tf, keras::optimizers::SGD};
///
/// let optimizer = SGD::new().learning_rate(0.25);
/// let w = tf::Variable::new(4f32)?;
/// let tape = tf::GradientTape::new();
/// let gradients = tape.gradient(tf::square(&w), [&w])?;
/// optimizer.apply_gradients(gradients.into_iter().zip([&w]))?;
/// assert_eq!(w.item::<f32>()?, 2.0);
/// # tf::Result::<()>::Ok(())
/// ```
#[must_use]
pub struct Optimizer<R: ?Sized = dyn UpdateRule> {
    common: Common,
    rule: Box<R>,
}

/// All of an optimizer that does not depend on the type of its rule.
struct Common {
    learning_rate: LearningRate,
    settings: Settings,
    /// Matches the names of the weights that do not decay.
    undecayed: Result<RegexSet>,
    dialect: Dialect,
    state: Mutex<Option<state::State>>,
    deferred: Deferred,
}

/// Lets the methods of [`Optimizer`] serve rules of known and unknown types alike.
#[doc(hidden)]
pub trait AsRule {
    fn as_rule(&self) -> &dyn UpdateRule;
}

impl<R: UpdateRule> AsRule for R {
    fn as_rule(&self) -> &dyn UpdateRule {
        self
    }
}

impl AsRule for dyn UpdateRule {
    fn as_rule(&self) -> &dyn UpdateRule {
        self
    }
}

macro_rules! limits {
    ($($(#[$doc:meta])* $name:ident: $type:ty,)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, $name: $type) -> Self {
            self.common.settings.$name = $name.into();
            self
        }
    )*};
}

impl<R: UpdateRule> Optimizer<R> {
    /// An optimizer that follows a rule of your own.
    pub fn from_rule(rule: R) -> Self {
        Self::boxed(Box::new(rule))
    }

    /// A number, or a [schedule](schedules).
    pub fn learning_rate(mut self, learning_rate: impl Into<LearningRate>) -> Self {
        self.common.learning_rate = learning_rate.into();
        self
    }

    limits! {
        /// Shrinks each weight by this times the learning rate in each step.
        weight_decay: f64,
        /// Scales down each gradient whose norm is greater.
        clipnorm: f64,
        /// Scales down all gradients together if their joint norm is greater.
        global_clipnorm: f64,
        /// Limits the size of each element of each gradient.
        clipvalue: f64,
        /// Keeps a moving average of the weights, which replaces them at the end of `fit`.
        use_ema: bool,
        /// The share of that average that each step keeps; 0.99 by default.
        ema_momentum: f64,
        /// Replaces the weights by their average after every so many steps.
        ema_overwrite_frequency: usize,
        /// Divides the gradients by this, as [`scale_loss`](Self::scale_loss) multiplies the loss by it.
        loss_scale_factor: f64,
        /// Changes the weights only after every so many batches, by the mean of their gradients.
        gradient_accumulation_steps: usize,
    }

    /// Spares from weight decay each weight whose own name, such as `bias`, has a match of one of these regular
    /// expressions. The name of its layer does not count.
    pub fn exclude_from_weight_decay(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.common.undecayed = self.common.undecayed.and_then(|earlier| {
            let patterns = earlier.patterns().iter().cloned().chain(names.into_iter().map(Into::into));
            RegexSet::new(patterns).map_err(|cause| error!(InvalidArgument, "exclude_from_weight_decay: {cause}"))
        });
        self
    }
}

impl<R: AsRule + ?Sized> Optimizer<R> {
    fn boxed(rule: Box<R>) -> Self {
        let learning_rate = R::as_rule(&rule).default_learning_rate().into();
        let weight_decay = R::as_rule(&rule).default_weight_decay();
        Self {
            common: Common {
                learning_rate,
                settings: Settings { weight_decay, ..Settings::new() },
                undecayed: Ok(RegexSet::empty()),
                dialect: Dialect::default(),
                state: Mutex::new(None),
                deferred: Deferred::default(),
            },
            rule,
        }
    }

    pub(crate) fn rule(&self) -> &dyn UpdateRule {
        R::as_rule(&self.rule)
    }

    /// Takes one step, given each weight after its gradient. Weights without a gradient stay as they are.
    ///
    /// # Errors
    /// If no weight has a gradient, or one does not fit its weight. No weight has changed then.
    pub fn apply_gradients(
        &self,
        pairs: impl IntoIterator<Item = (impl Into<Gradient>, impl std::borrow::Borrow<Variable>)>,
    ) -> Result<()> {
        let pairs = pairs.into_iter().map(|(gradient, weight)| (gradient.into(), weight.borrow().clone()));
        self.common.apply(self.rule(), pairs.collect())
    }

    /// The loss whose gradients [`apply_gradients`](Self::apply_gradients) expects. That is the loss itself, unless this
    /// is a [`LossScaleOptimizer`] or has a `loss_scale_factor`.
    ///
    /// # Errors
    /// If the loss is no number.
    pub fn scale_loss(&self, loss: impl IntoTensor) -> Result<Tensor> {
        let loss = loss.into_tensor()?;
        match self.rule().as_wrapper() {
            Some(wrapper) if wrapper.scales_loss() => {
                let shared = self.common.with_state(self.rule(), &[], |state| state.shared.clone())?;
                tf::multiply(&loss, tf::cast(wrappers::loss_scale(&shared), loss.dtype()))
            }
            _ => self.common.settings.loss_scale_factor.into_iter().try_fold(loss, tf::multiply),
        }
    }

    /// Computes `loss` under a tape, takes one step on `weights`, and returns the loss.
    ///
    /// # Errors
    /// What `loss` returns, and as [`apply_gradients`](Self::apply_gradients).
    pub fn minimize<T: IntoTensor>(
        &self,
        loss: impl FnOnce() -> Result<T>,
        weights: impl IntoIterator<Item = impl std::borrow::Borrow<Variable>>,
    ) -> Result<Tensor> {
        let weights: Vec<Variable> = weights.into_iter().map(|weight| weight.borrow().clone()).collect();
        let tape = tf::GradientTape::new();
        let loss = loss().into_tensor()?;
        self.apply_gradients(tape.gradient(self.scale_loss(&loss)?, &weights)?.into_iter().zip(&weights))?;
        Ok(loss)
    }

    /// Makes the state for these weights now, rather than in the first step, so that `load_weights` restores it.
    ///
    /// # Errors
    /// If there is no memory for it.
    pub fn build(&self, weights: &[Variable]) -> Result<()> {
        self.common.with_state(self.rule(), weights, |_| ())
    }

    /// The state in Keras's order: the number of batches, the learning rate unless it follows a schedule, the slots, and
    /// the state of the optimizers inside it.
    ///
    /// # Errors
    /// If there is no memory for it.
    pub fn variables(&self) -> Result<Vec<Variable>> {
        let mut variables = self.common.with_state(self.rule(), &[], state::State::variables)?;
        for (_, inner) in wrappers::inside(self.rule()) {
            variables.extend(inner.variables()?);
        }
        Ok(variables)
    }

    /// The number of steps taken. With `gradient_accumulation_steps`, a step has several batches.
    ///
    /// # Errors
    /// While tracing.
    pub fn iterations(&self) -> Result<u64> {
        let (common, _) = self.unscaled();
        Ok(self.batches_seen()? / common.settings.accumulated_batches().unwrap_or(1) as u64)
    }

    /// How often it has taken gradients.
    pub(crate) fn batches_seen(&self) -> Result<u64> {
        let (common, rule) = self.unscaled();
        Ok(common.with_state(rule, &[], |state| state.iterations.clone())?.item::<i64>()?.cast_unsigned())
    }

    /// The learning rate of the next step.
    ///
    /// # Errors
    /// While tracing, and for a [`MultiOptimizer`].
    pub fn get_learning_rate(&self) -> Result<f64> {
        let (common, rule) = self.with_one_rate()?;
        tf::cast(common.current_rate(rule), DType::Float64)?.item()
    }

    /// Changes the learning rate, for traced steps too.
    ///
    /// # Errors
    /// If it follows a schedule, and for a [`MultiOptimizer`].
    pub fn set_learning_rate(&self, learning_rate: f64) -> Result<()> {
        let (common, rule) = self.with_one_rate()?;
        let variable = common.with_state(rule, &[], |state| state.learning_rate.clone())?;
        variable
            .ok_or_else(|| error!(FailedPrecondition, "the learning rate follows a schedule, so it cannot be set"))?
            .assign(learning_rate)
    }

    /// With `use_ema`, replaces the weights by their moving averages, as the end of `fit` does.
    ///
    /// # Errors
    /// What an op returns.
    pub fn finalize_variable_values(&self) -> Result<()> {
        wrappers::inside(self.rule()).iter().try_for_each(|(_, inner)| inner.finalize_variable_values())?;
        let averages = self.common.with_state(self.rule(), &[], state::State::averages)?;
        averages.iter().try_for_each(|(weight, average)| weight.assign(average))
    }

    /// The optimizers inside a [`LossScaleOptimizer`] or a [`MultiOptimizer`], whose default comes last.
    pub fn optimizers(&self) -> Vec<&Optimizer> {
        wrappers::inside(self.rule()).into_iter().map(|(_, inner)| inner).collect()
    }

    /// Whether it is a [`LossScaleOptimizer`].
    pub(crate) fn scales_loss(&self) -> bool {
        self.rule().as_wrapper().is_some_and(wrappers::Wrapper::scales_loss)
    }

    /// The optimizer inside a [`LossScaleOptimizer`], and any other itself.
    fn unscaled(&self) -> (&Common, &dyn UpdateRule) {
        match self.optimizers().first().filter(|_| self.scales_loss()) {
            Some(inner) => inner.unscaled(),
            None => (&self.common, self.rule()),
        }
    }

    pub(crate) fn has_one_rate(&self) -> bool {
        self.unscaled().1.as_wrapper().is_none()
    }

    fn with_one_rate(&self) -> Result<(&Common, &dyn UpdateRule)> {
        ensure!(self.has_one_rate(), "a MultiOptimizer has no one learning rate; use those of its optimizers()");
        Ok(self.unscaled())
    }

    /// Makes it as it was before its first step.
    pub(crate) fn forget_state(&self) {
        self.optimizers().into_iter().for_each(Optimizer::forget_state);
        *self.common.state.lock() = None;
    }

    /// Whether it has state for any weight.
    pub(crate) fn is_built(&self) -> bool {
        self.common.state.lock().as_ref().is_some_and(state::State::has_weights)
    }

    /// The Keras that the optimizer follows, and with it the losses that it was compiled with.
    pub(crate) fn dialect(&self) -> Dialect {
        self.common.dialect
    }

    pub(crate) fn name(&self) -> String {
        self.rule().class_name().to_lowercase()
    }
}

impl<R: AsRule + Send + Sync + ?Sized> Module for Optimizer<R> {
    fn visit(&self, visitor: &mut dyn FnMut(&str, &dyn Module)) {
        let variables = self.common.state.lock().as_ref().map(state::State::variables);
        state::Listed(variables.unwrap_or_default(), self.rule()).visit(visitor);
    }

    fn deferred(&self) -> Option<&Deferred> {
        (!self.is_built()).then_some(&self.common.deferred)
    }

    fn check_saved(&self, saved: Saved<'_>) -> Result<()> {
        self.check_saved_name(restoring::saved_name(saved), "restore before you compile, to start with a fresh one")
    }
}

impl<R: AsRule + ?Sized> fmt::Debug for Optimizer<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} optimizer>", self.rule().class_name())
    }
}

/// What `compile` takes: any optimizer, or Keras's name for one.
#[derive(Debug)]
pub struct AnyOptimizer(pub(crate) Result<Optimizer>);

impl<R: UpdateRule> From<Optimizer<R>> for AnyOptimizer {
    fn from(Optimizer { common, rule }: Optimizer<R>) -> Self {
        Self(Ok(Optimizer { common, rule }))
    }
}

impl From<Optimizer> for AnyOptimizer {
    fn from(optimizer: Optimizer) -> Self {
        Self(Ok(optimizer))
    }
}

impl From<&str> for AnyOptimizer {
    fn from(name: &str) -> Self {
        Self(Optimizer::from_json(&name.into()))
    }
}
