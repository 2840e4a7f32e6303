//! The optimizers that leave the weights to other optimizers.

use regex::Regex;
use serde_json::{Value, json};
use tf::Gradient;

use super::{AnyOptimizer, Optimizer, Slot, Update, UpdateRule};
use crate::dialect::Dialect;
use crate::engine::naming::{numbered, snake_case};
use crate::engine::path_of;
use crate::prelude::*;

/// A rule that hands the gradients on.
pub trait Wrapper {
    /// The optimizers inside, each with the path under which Keras stores its state.
    fn inner(&self) -> Vec<(String, &Optimizer)>;

    /// The position among those of the one that trains a weight.
    fn trainer_of(&self, _: &Variable) -> Result<usize> {
        Ok(0)
    }

    /// Whether the gradients come multiplied by the [`loss_scale`].
    fn scales_loss(&self) -> bool {
        false
    }

    /// Takes a step, given its own shared slots and its own count of batches.
    fn step(&self, pairs: &[(Gradient, Variable)], shared: &[Variable], count: &Variable) -> Result<()>;
}

pub(super) fn inside(rule: &dyn UpdateRule) -> Vec<(String, &Optimizer)> {
    rule.as_wrapper().map_or_else(Vec::new, Wrapper::inner)
}

/// Each optimizer inside a rule, with its path and those of `weights` that it trains.
pub(super) fn shares<'a>(
    rule: &'a dyn UpdateRule,
    weights: &[Variable],
) -> Result<Vec<(String, &'a Optimizer, Vec<Variable>)>> {
    let Some(wrapper) = rule.as_wrapper() else { return Ok(Vec::new()) };
    let mut shares = Vec::from_iter(wrapper.inner().into_iter().map(|(path, inner)| (path, inner, Vec::new())));
    for weight in weights {
        shares[wrapper.trainer_of(weight)?].2.push(weight.clone());
    }
    Ok(shares)
}

/// The scale among the shared slots of a [`LossScaleOptimizer`].
pub(super) fn loss_scale(shared: &[Variable]) -> &Variable {
    &shared[1]
}

/// An optimizer inside another, or why it could not be made.
#[derive(Debug)]
pub struct Inner(Result<Optimizer>);

tf::plain_data!(Inner, OptimizerMap);

impl<T: Into<AnyOptimizer>> From<T> for Inner {
    fn from(optimizer: T) -> Self {
        // As in Keras, only the outermost optimizer scales the loss.
        Self(optimizer.into().0.map(|mut optimizer| {
            optimizer.common.settings.loss_scale_factor = None;
            optimizer
        }))
    }
}

impl Inner {
    fn get(&self) -> Result<&Optimizer> {
        self.0.as_ref().map_err(Clone::clone)
    }

    fn follow(&mut self, dialect: Dialect) {
        if let Ok(Optimizer { common, rule }) = &mut self.0 {
            common.dialect = dialect;
            rule.set_dialect(dialect);
        }
    }
}

impl ConfigValue for Inner {
    fn to_json(&self) -> Result<Value> {
        self.get()?.to_json()
    }

    fn from_json(value: &Value) -> Result<Self> {
        <Optimizer>::from_json(value).map(Self::from)
    }

    fn check(&self) -> Result<()> {
        ensure!(!self.get()?.scales_loss(), "a LossScaleOptimizer must be the outermost optimizer");
        Ok(())
    }
}

/// Says which optimizer of a [`MultiOptimizer`] trains which weights, by regular expressions for their whole paths.
///
/// A weight's path is its own name after that of its layer, and after those of the layers and models around that, but
/// for functional models: `sequential/dense/kernel`.
#[derive(Debug)]
#[must_use]
pub struct OptimizerMap {
    default_optimizer: Inner,
    /// Each pattern as it was given, and as it matches whole paths.
    patterns: Vec<(String, std::result::Result<Regex, regex::Error>, Inner)>,
}

impl OptimizerMap {
    /// A map that gives all weights to one optimizer.
    pub fn new(default_optimizer: impl Into<AnyOptimizer>) -> Self {
        Self { default_optimizer: default_optimizer.into().into(), patterns: Vec::new() }
    }

    /// Gives the weights whose paths match to another optimizer. No path may match two patterns.
    pub fn with(self, pattern: &str, optimizer: impl Into<AnyOptimizer>) -> Self {
        self.with_inner(pattern, optimizer.into().into())
    }

    fn with_inner(mut self, pattern: &str, optimizer: Inner) -> Self {
        self.patterns.push((pattern.to_owned(), Regex::new(&format!("^(?:{pattern})$")), optimizer));
        self
    }

    /// In Keras's order, where the default comes last.
    fn all(&self) -> impl Iterator<Item = &Inner> {
        self.patterns.iter().map(|(.., optimizer)| optimizer).chain([&self.default_optimizer])
    }

    fn position_for(&self, path: &str) -> Result<usize> {
        if let Some(position) = self.patterns.iter().position(|(pattern, ..)| pattern == path) {
            return Ok(position);
        }
        let matches = |&position: &usize| self.patterns[position].1.as_ref().is_ok_and(|regex| regex.is_match(path));
        match Vec::from_iter((0..self.patterns.len()).filter(matches))[..] {
            [] => Ok(self.patterns.len()),
            [only] => Ok(only),
            [first, second, ..] => {
                bail!("weight {path:?} matches both {:?} and {:?}", self.patterns[first].0, self.patterns[second].0)
            }
        }
    }
}

impl ConfigValue for OptimizerMap {
    fn to_json(&self) -> Result<Value> {
        let entries = self.patterns.iter().map(|(pattern, _, optimizer)| (pattern.as_str(), optimizer.to_json()));
        let optimizer_map = Config::from_entries(entries.collect())?.0;
        let config = json!({"default_optimizer": self.default_optimizer.to_json()?, "optimizer_map": optimizer_map});
        Ok(
            json!({"module": "keras.optimizers", "class_name": "OptimizerMap", "config": config, "registered_name": null}),
        )
    }

    fn from_json(value: &Value) -> Result<Self> {
        ensure!(value["class_name"] == "OptimizerMap", "this is Python code, and no OptimizerMap");
        let config = Config::from_json(&value["config"])?;
        let map = Self { default_optimizer: config.get("default_optimizer")?, patterns: Vec::new() };
        let patterns = config.get::<Option<Config>>("optimizer_map")?.unwrap_or_default();
        patterns.keys().try_fold(map, |map, pattern| Ok(map.with_inner(pattern, patterns.get(pattern)?)))
    }

    fn check(&self) -> Result<()> {
        for (_, regex, _) in &self.patterns {
            regex.as_ref().map_err(|cause| error!(InvalidArgument, "{cause}"))?;
        }
        self.all().try_for_each(Inner::check)
    }
}

/// The types of the rules, which users meet only through the optimizers' names.
pub(super) mod rule {
    use super::{Inner, OptimizerMap};
    use crate::prelude::*;

    configurable! {
        /// The rule of a [`LossScaleOptimizer`](super::LossScaleOptimizer).
        LossScaleOptimizer {
            new(inner_optimizer: Inner)
            options {
                /// The first scale.
                initial_scale: f64 = 32768.0,
                /// The steps after which the scale doubles.
                dynamic_growth_steps: usize = 2000,
            }
            harmless ["dynamic=true"]
        }

        /// The rule of a [`MultiOptimizer`](super::MultiOptimizer).
        MultiOptimizer { new(optimizer_map: OptimizerMap) }
    }
}

/// Scales the loss as high as the gradients stay finite, and skips the steps in which they do not.
///
/// Settings such as the learning rate belong to the optimizer inside. A training step of your own takes the gradients of
/// [`scale_loss`](Optimizer::scale_loss).
pub type LossScaleOptimizer = Optimizer<rule::LossScaleOptimizer>;

impl LossScaleOptimizer {
    /// Makes one around another optimizer, with Keras's defaults.
    pub fn new(inner_optimizer: impl Into<AnyOptimizer>) -> Self {
        Self::from_rule(rule::LossScaleOptimizer::new(inner_optimizer.into().into()))
    }

    /// The first scale; 32768 by default. It halves in each step that is skipped.
    pub fn initial_scale(mut self, initial_scale: f64) -> Self {
        *self.rule = self.rule.initial_scale(initial_scale);
        self
    }

    /// The scale doubles after so many finite steps in a row; 2000 by default.
    pub fn dynamic_growth_steps(mut self, dynamic_growth_steps: usize) -> Self {
        *self.rule = self.rule.dynamic_growth_steps(dynamic_growth_steps);
        self
    }
}

/// Trains different weights with different optimizers.
///
/// ```
/// use ferroflow::{self as tf, keras::optimizers::*};
///
/// let named = |name: &str| tf::Variable::with_options(1f32, tf::VariableOptions::new().name(name));
/// let (base, head) = (named("base/kernel")?, named("head/kernel")?);
/// let map = OptimizerMap::new(SGD::new().learning_rate(0.5)).with("base/.*", SGD::new().learning_rate(0.25));
/// MultiOptimizer::new(map).minimize(|| tf::add(&base, &head), [&base, &head])?;
/// assert_eq!((base.item::<f32>()?, head.item::<f32>()?), (0.75, 0.5));
/// # tf::Result::<()>::Ok(())
/// ```
pub type MultiOptimizer = Optimizer<rule::MultiOptimizer>;

impl MultiOptimizer {
    /// Makes one of the optimizers in a map.
    pub fn new(optimizer_map: OptimizerMap) -> Self {
        Self::from_rule(rule::MultiOptimizer::new(optimizer_map))
    }
}

macro_rules! wraps {
    () => {
        configured!();

        fn default_learning_rate(&self) -> f64 {
            0.0
        }

        fn as_wrapper(&self) -> Option<&dyn Wrapper> {
            Some(self)
        }

        fn update_step(&self, _: &Update) -> Result<()> {
            Err(error!(Internal, "the optimizers inside {} update the weights", self.class_name()))
        }
    };
}

impl UpdateRule for rule::LossScaleOptimizer {
    wraps!();

    fn slots(&self) -> Vec<Slot> {
        vec![Slot::new("step_counter").shared(), Slot::new("dynamic_scale").initial_value(self.initial_scale).shared()]
    }

    fn set_dialect(&mut self, dialect: Dialect) {
        self.inner_optimizer.follow(dialect);
    }
}

impl Wrapper for rule::LossScaleOptimizer {
    fn inner(&self) -> Vec<(String, &Optimizer)> {
        self.inner_optimizer.0.iter().map(|inner| ("inner_optimizer".to_owned(), inner)).collect()
    }

    fn scales_loss(&self) -> bool {
        true
    }

    fn step(&self, pairs: &[(Gradient, Variable)], shared: &[Variable], _: &Variable) -> Result<()> {
        let (inner, streak, scale) = (self.inner_optimizer.get()?, &shared[0], loss_scale(shared));
        let mut is_finite = tf::constant(true)?;
        for (gradient, _) in pairs.iter().filter(|(gradient, _)| !gradient.is_none()) {
            let rows = gradient.as_indexed_slices().map(|sparse| Ok(sparse.values().clone()));
            let values = rows.unwrap_or_else(|| gradient.to_tensor())?;
            is_finite = tf::logical_and(is_finite, tf::reduce_all(math::is_finite(values), ()))?;
        }
        let unscaled = |(gradient, weight): &(Gradient, Variable)| {
            Ok((gradient.clone().map(|values| tf::divide(values, tf::cast(scale, weight.dtype())))?, weight.clone()))
        };
        let unscaled = pairs.iter().map(unscaled).collect::<Result<Vec<_>>>()?;
        tf::cond(&is_finite, || inner.common.step(inner.rule(), unscaled.clone()), || Ok(()))?;

        let longer = (streak + 1).eval()?;
        let grows = longer.equal(self.dynamic_growth_steps)?;
        scale.assign(tf::where_(&is_finite, tf::where_(&grows, scale * 2, scale), scale * 0.5))?;
        streak.assign(tf::where_(is_finite, tf::where_(grows, 0, longer), 0))
    }
}

impl UpdateRule for rule::MultiOptimizer {
    wraps!();

    fn set_dialect(&mut self, dialect: Dialect) {
        self.optimizer_map.default_optimizer.follow(dialect);
        self.optimizer_map.patterns.iter_mut().for_each(|(.., optimizer)| optimizer.follow(dialect));
    }
}

impl Wrapper for rule::MultiOptimizer {
    fn inner(&self) -> Vec<(String, &Optimizer)> {
        let (mut found, mut classes) = (Vec::new(), Vec::new());
        for optimizer in self.optimizer_map.all().flat_map(|inner| &inner.0) {
            let class = snake_case(&optimizer.rule().class_name());
            let earlier = classes.iter().filter(|other| **other == class).count();
            found.push((format!("optimizers/{}", numbered(&class, earlier)), optimizer));
            classes.push(class);
        }
        found
    }

    fn trainer_of(&self, weight: &Variable) -> Result<usize> {
        self.optimizer_map.position_for(path_of(weight))
    }

    fn step(&self, pairs: &[(Gradient, Variable)], _: &[Variable], count: &Variable) -> Result<()> {
        let mut parts = Vec::from_iter(self.optimizer_map.all().map(|inner| (inner, Vec::new())));
        for (gradient, weight) in pairs {
            parts[self.trainer_of(weight)?].1.push((gradient.clone(), weight.clone()));
        }
        for (inner, part) in parts {
            if part.iter().any(|(gradient, _)| !gradient.is_none()) {
                let inner = inner.get()?;
                inner.common.step(inner.rule(), part)?;
            }
        }
        count.assign_add(1)
    }
}
