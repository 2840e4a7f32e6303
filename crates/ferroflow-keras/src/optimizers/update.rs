//! The rule by which one weight follows its gradient.

use tf::Gradient;

use super::Slot;
use super::wrappers::Wrapper;
use crate::config::described;
use crate::dialect::Dialect;
use crate::prelude::*;

/// How one weight follows its gradient. [`Optimizer`](super::Optimizer) adds all else: the learning rate,
/// clipping, decay and state.
///
/// ```
/// use ferroflow::keras::optimizers::{Optimizer, Update, UpdateRule};
/// use ferroflow as tf;
///
/// struct SignDescent;
///
/// impl UpdateRule for SignDescent {
///     fn update_step(&self, update: &Update) -> tf::Result<()> {
///         update.variable().assign_sub(update.learning_rate() * tf::sign(update.gradient()))
///     }
/// }
///
/// let optimizer = Optimizer::from_rule(SignDescent).learning_rate(0.5);
/// let w = tf::Variable::new(3f32)?;
/// optimizer.minimize(|| tf::square(&w), [&w])?;
/// assert_eq!(w.item::<f32>()?, 2.5);
/// # tf::Result::<()>::Ok(())
/// ```
pub trait UpdateRule: Send + Sync + 'static {
    /// The state that the rule keeps for each weight, in the order that [`Update::slots`] has.
    fn slots(&self) -> Vec<Slot> {
        Vec::new()
    }

    /// Updates one weight and its slots. It may be traced.
    ///
    /// # Errors
    /// What an op returns.
    fn update_step(&self, update: &Update) -> Result<()>;

    /// Runs once in each step before the weights are updated, given the step's number from 1 and the
    /// [shared](Slot::shared) slots.
    ///
    /// # Errors
    /// What an op returns.
    fn begin_step(&self, step: &Tensor, shared: &[Variable]) -> Result<()> {
        let _ = (step, shared);
        Ok(())
    }

    /// The learning rate unless another is set.
    fn default_learning_rate(&self) -> f64 {
        0.001
    }

    /// The weight decay unless another is set.
    #[doc(hidden)]
    fn default_weight_decay(&self) -> Option<f64> {
        None
    }

    /// The decay of one weight, given the optimizer's setting.
    ///
    /// # Errors
    /// If an option is invalid.
    #[doc(hidden)]
    fn weight_decay_of(&self, _: &Variable, setting: Option<f64>) -> Result<Option<f64>> {
        Ok(setting)
    }

    /// What a rule does instead, if it leaves the weights to other optimizers.
    #[doc(hidden)]
    fn as_wrapper(&self) -> Option<&dyn Wrapper> {
        None
    }

    /// Makes a built-in rule follow an older Keras.
    #[doc(hidden)]
    fn set_dialect(&mut self, _: Dialect) {}

    /// Whether TensorFlow had a sparse kernel for the rule, which touched only the rows that were given.
    #[doc(hidden)]
    fn had_sparse_kernel(&self) -> bool {
        false
    }

    described!();
}

/// One weight's part in one step.
#[derive(Debug)]
pub struct Update {
    pub(super) gradient: Gradient,
    pub(super) variable: Variable,
    pub(super) learning_rate: Tensor,
    pub(super) step: Tensor,
    pub(super) slots: Vec<Variable>,
}

impl Update {
    /// The gradient, after clipping. It may be sparse, and turns dense where it is used as a tensor.
    pub fn gradient(&self) -> &Gradient {
        &self.gradient
    }

    /// The weight.
    pub fn variable(&self) -> &Variable {
        &self.variable
    }

    /// This step's learning rate, in the weight's dtype.
    pub fn learning_rate(&self) -> &Tensor {
        &self.learning_rate
    }

    /// This step's number from 1, in the weight's dtype.
    pub fn step(&self) -> &Tensor {
        &self.step
    }

    /// The weight's state: one variable for each of the rule's [slots](UpdateRule::slots).
    pub fn slots(&self) -> &[Variable] {
        &self.slots
    }
}
