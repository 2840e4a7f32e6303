//! Optimizers: how gradients change weights.

mod apply;
mod restoring;
mod rules;
pub mod schedules;
mod state;

use std::fmt;

use parking_lot::Mutex;
use regex::RegexSet;
pub use rules::{Adadelta, Adagrad, Adam, AdamW, Adamax, Lion, Nadam, RMSprop, SGD};
use schedules::LearningRate;
use serde_json::Value;
pub use state::Slot;
use tf::Gradient;
use tf::internal::{Deferred, Saved};

use crate::config::{describe, described, revive, serialized};
use crate::dialect::Dialect;
use crate::prelude::*;
use crate::saving::{note_dialect, noted_dialect};

/// How one weight follows its gradient. [`Optimizer`] adds all else: the learning rate, clipping, decay and state.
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
    gradient: Gradient,
    variable: Variable,
    learning_rate: Tensor,
    step: Tensor,
    slots: Vec<Variable>,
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

/// What all optimizers have.
#[derive(Clone, Default)]
struct Settings {
    weight_decay: Option<f64>,
    clipnorm: Option<f64>,
    global_clipnorm: Option<f64>,
    clipvalue: Option<f64>,
    use_ema: bool,
    ema_momentum: f64,
    ema_overwrite_frequency: Option<usize>,
}

macro_rules! saved_settings {
    ($($name:ident)*) => {
        impl Settings {
            fn new() -> Self {
                Self { ema_momentum: 0.99, ..Self::default() }
            }

            fn config(&self) -> Result<Config> {
                Config::from_entries(vec![$((stringify!($name), self.$name.to_json())),*])
            }

            /// Takes the settings out of an optimizer's config.
            fn take(config: &mut Config) -> Result<Self> {
                let settings = Self { $($name: config.get_or(stringify!($name), || Self::new().$name)?,)* };
                $(config.0.shift_remove(stringify!($name));)*
                Ok(settings)
            }
        }
    };
}

saved_settings!(weight_decay clipnorm global_clipnorm clipvalue use_ema ema_momentum ema_overwrite_frequency);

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
        Self {
            common: Common {
                learning_rate,
                settings: Settings::new(),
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
        self.apply_gradients(tape.gradient(&loss, &weights)?.into_iter().zip(&weights))?;
        Ok(loss)
    }

    /// Makes the state for these weights now, rather than in the first step, so that `load_weights` restores it.
    ///
    /// # Errors
    /// If there is no memory for it.
    pub fn build(&self, weights: &[Variable]) -> Result<()> {
        self.common.with_state(self.rule(), weights, |_| ())
    }

    /// The state in Keras's order: the number of steps, the learning rate unless it follows a schedule, and the slots.
    ///
    /// # Errors
    /// If there is no memory for it.
    pub fn variables(&self) -> Result<Vec<Variable>> {
        self.common.with_state(self.rule(), &[], state::State::variables)
    }

    /// The number of steps taken.
    ///
    /// # Errors
    /// While tracing.
    pub fn iterations(&self) -> Result<u64> {
        Ok(self.common.with_state(self.rule(), &[], |state| state.iterations.clone())?.item::<i64>()?.cast_unsigned())
    }

    /// The learning rate of the next step.
    ///
    /// # Errors
    /// While tracing.
    pub fn get_learning_rate(&self) -> Result<f64> {
        tf::cast(self.common.current_rate(self.rule()), DType::Float64)?.item()
    }

    /// Changes the learning rate, for traced steps too.
    ///
    /// # Errors
    /// If it follows a schedule.
    pub fn set_learning_rate(&self, learning_rate: f64) -> Result<()> {
        let variable = self.common.with_state(self.rule(), &[], |state| state.learning_rate.clone())?;
        variable
            .ok_or_else(|| error!(FailedPrecondition, "the learning rate follows a schedule, so it cannot be set"))?
            .assign(learning_rate)
    }

    /// With `use_ema`, replaces the weights by their moving averages, as the end of `fit` does.
    ///
    /// # Errors
    /// What an op returns.
    pub fn finalize_variable_values(&self) -> Result<()> {
        let averages = self.common.with_state(self.rule(), &[], state::State::averages)?;
        averages.iter().try_for_each(|(weight, average)| weight.assign(average))
    }

    /// The settings, under Keras's names.
    ///
    /// # Errors
    /// If the rule or schedule cannot be saved.
    pub fn get_config(&self) -> Result<Config> {
        let mut config = Config::new().with("name", self.name())?;
        match &self.common.learning_rate.schedule() {
            Some(schedule) => config.put("learning_rate", *schedule)?,
            None => config.put("learning_rate", &self.get_learning_rate()?)?,
        }
        config.0.extend(self.common.settings.config()?.0.into_iter().chain(self.rule().config()?.0));
        Ok(config)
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
        state::Listed(variables.unwrap_or_default()).visit(visitor);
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

impl ConfigValue for Optimizer {
    fn to_json(&self) -> Result<Value> {
        let mut entry = serialized::<dyn UpdateRule>(&self.rule.class_name(), self.get_config()?);
        note_dialect(&mut entry, self.dialect());
        Ok(entry)
    }

    fn from_json(value: &Value) -> Result<Self> {
        let mut saved = describe(value)?;
        let settings = Settings::take(&mut saved.config)?;
        let rate = saved.config.0.shift_remove("learning_rate");
        let mut optimizer = Self::boxed(revive(&saved)?);
        optimizer.common.dialect = noted_dialect(value)?;
        optimizer.rule.set_dialect(optimizer.common.dialect);
        if let Some(rate) = rate {
            optimizer.common.learning_rate = LearningRate::from_json(&rate)?;
        }
        // AdamW alone decays weights by default.
        let is_default_adamw = saved.class.eq_ignore_ascii_case("adamw") && !value["config"].is_object();
        let weight_decay =
            settings.weight_decay.or(AdamW::new().common.settings.weight_decay.filter(|_| is_default_adamw));
        optimizer.common.settings = Settings { weight_decay, ..settings };
        Ok(optimizer)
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

impl From<&str> for AnyOptimizer {
    fn from(name: &str) -> Self {
        Self(Optimizer::from_json(&name.into()))
    }
}
