//! Choosing how a model is trained.

use std::sync::OnceLock;

use tf::internal::{Deferred, Role};

use super::per_output::PerOutput;
use super::{LossWeights, Losses, Metrics, Trainer};
use crate::AnyLayer;
use crate::Model;
use crate::engine::WeightRules;
use crate::engine::naming::numbered;
use crate::losses::AnyLoss;
use crate::metrics::{AnyMetric, FittingAccuracy};
use crate::mixed_precision::DTypePolicy;
use crate::models::functional::Functional;
use crate::optimizers::{AnyOptimizer, LossScaleOptimizer, Optimizer};
use crate::prelude::*;
use rustc_hash::FxHashSet;

/// The arguments of [`Model::compile_with`].
#[derive(Debug)]
#[must_use]
pub struct Compile {
    pub(crate) optimizer: AnyOptimizer,
    pub(crate) objectives: Objectives,
    pub(crate) auto_scale_loss: bool,
}

/// All that was compiled but the optimizer, as it was given.
#[derive(Clone, Debug, Default)]
pub(crate) struct Objectives {
    pub loss: Losses,
    pub loss_weights: LossWeights,
    pub metrics: Metrics,
    pub weighted_metrics: Metrics,
    pub run_eagerly: bool,
}

macro_rules! objectives {
    ($($(#[$doc:meta])* $name:ident: $type:ty,)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, $name: impl Into<$type>) -> Self {
            self.objectives.$name = $name.into();
            self
        }
    )*};
}

impl Compile {
    /// An optimizer, with no loss and no metrics yet.
    pub fn new(optimizer: impl Into<AnyOptimizer>) -> Self {
        Self { optimizer: optimizer.into(), objectives: Objectives::default(), auto_scale_loss: true }
    }

    setter! {
        /// Whether a model with the policy `mixed_float16` puts its optimizer in a [`LossScaleOptimizer`], as it does by
        /// default. A training step of your own must then take the gradients of [`scale_loss`](Optimizer::scale_loss).
        auto_scale_loss: bool
    }

    objectives! {
        /// The loss of each output.
        loss: Losses,
        /// The factor of each output's loss.
        loss_weights: LossWeights,
        /// Metrics that ignore sample weights.
        metrics: Metrics,
        /// Metrics that follow sample weights.
        weighted_metrics: Metrics,
        /// Runs each step op by op instead of as a graph, so that layers can read their tensors' values.
        run_eagerly: bool,
    }
}

pub(crate) struct Compiled {
    pub optimizer: Optimizer,
    pub objectives: Objectives,
    /// Settled once the outputs are known.
    outputs: OnceLock<Vec<Output>>,
}

/// Where a restore waits for the optimizer of a model that is not compiled yet.
#[derive(Default)]
pub(super) struct AwaitedOptimizer(Deferred);

impl Module for AwaitedOptimizer {
    fn visit(&self, _: &mut dyn FnMut(&str, &dyn Module)) {}

    fn role(&self) -> Role<'_> {
        Role::Absent
    }

    fn deferred(&self) -> Option<&Deferred> {
        Some(&self.0)
    }
}

/// What is compiled for one of a model's outputs.
pub(super) struct Output {
    pub name: String,
    pub loss: Option<AnyLoss>,
    pub loss_weight: Option<f64>,
    pub metrics: Vec<Logged>,
}

pub(super) struct Logged {
    pub key: String,
    pub metric: AnyMetric,
    pub is_weighted: bool,
}

impl Compiled {
    /// The outputs, if a step has settled them.
    pub(super) fn settled(&self) -> &[Output] {
        self.outputs.get().map_or(&[], Vec::as_slice)
    }

    pub(super) fn outputs(&self, names: &[String]) -> Result<&[Output]> {
        if self.outputs.get().is_none() {
            let outputs = self.objectives.settle(names)?;
            self.outputs.get_or_init(|| outputs);
        }
        ensure!(
            self.settled().len() == names.len(),
            "the model was compiled for {} outputs, but has {}",
            self.settled().len(),
            names.len()
        );
        Ok(self.settled())
    }
}

impl Objectives {
    fn settle(&self, names: &[String]) -> Result<Vec<Output>> {
        let (losses, factors) =
            (self.loss.0.spread(names, "loss")?, self.loss_weights.0.spread(names, "loss_weights")?);
        let output = |((name, loss), factor): ((&String, Option<&AnyLoss>), Option<&f64>)| Output {
            name: name.clone(),
            loss: loss.cloned(),
            loss_weight: factor.copied(),
            metrics: Vec::new(),
        };
        let mut outputs: Vec<_> = names.iter().zip(losses).zip(factors).map(output).collect();
        let mut keys: Vec<String> = Vec::new();
        for (given, what, is_weighted) in
            [(&self.metrics, "metrics", false), (&self.weighted_metrics, "weighted_metrics", true)]
        {
            let lists = match &given.0 {
                PerOutput::All(flat) if names.len() > 1 => {
                    PerOutput::Each(flat.iter().map(|metric| Some(vec![metric.clone()])).collect())
                }
                PerOutput::Each(_) if names.len() == 1 => PerOutput::All(given.flat()),
                other => other.clone(),
            };
            for (output, list) in outputs.iter_mut().zip(lists.spread(names, what)?) {
                for metric in list.into_iter().flatten() {
                    let prefix = if names.len() > 1 { format!("{}_", output.name) } else { String::new() };
                    let name = metric.name.clone().map_or_else(|| metric.get().map(|metric| metric.log_name()), Ok)?;
                    let is_taken = keys.contains(&format!("{prefix}{name}"));
                    let key = format!("{prefix}{}{name}", if is_taken && is_weighted { "weighted_" } else { "" });
                    let earlier = keys.iter().filter(|taken| **taken == key).count();
                    let means_fitting = matches!(metric.name.as_deref(), Some("accuracy" | "acc"));
                    let metric = if means_fitting { FittingAccuracy::default().into() } else { metric.clone() };
                    output.metrics.push(Logged { key: numbered(&key, earlier), metric, is_weighted });
                    keys.push(key);
                }
            }
        }
        Ok(outputs)
    }
}

impl Model {
    /// Chooses the optimizer, loss and metrics for training. Each may be an object or Keras's name for one.
    ///
    /// # Errors
    /// If a name is unknown, or a list does not fit the model's outputs.
    pub fn compile(
        &mut self,
        optimizer: impl Into<AnyOptimizer>,
        loss: impl Into<Losses>,
        metrics: impl Into<Metrics>,
    ) -> Result<()> {
        self.compile_with(Compile::new(optimizer).loss(loss).metrics(metrics))
    }

    /// [`compile`](Self::compile) with all of Python's keyword arguments.
    ///
    /// # Errors
    /// As `compile`.
    pub fn compile_with(&mut self, Compile { optimizer, objectives, auto_scale_loss }: Compile) -> Result<()> {
        objectives.loss.0.items().into_iter().try_for_each(AnyLoss::check)?;
        objectives.metrics.flat().check().and(objectives.weighted_metrics.flat().check())?;
        let mut optimizer = optimizer.0?;
        if auto_scale_loss && self.dtype_policy() == DTypePolicy::MIXED_FLOAT16 && !optimizer.scales_loss() {
            optimizer = AnyOptimizer::from(LossScaleOptimizer::new(optimizer)).0?;
        }
        let compiled = Compiled { optimizer, objectives, outputs: OnceLock::new() };
        if let Some(names) = self.with_graph(|graph| graph.output_names()) {
            compiled.objectives.settle(&names)?;
        }
        let Trainer { custom_train_step, custom_test_step, awaited_optimizer, .. } = std::mem::take(&mut self.trainer);
        self.note_paths();
        compiled.optimizer.take_over(&awaited_optimizer.0);
        self.trainer = Trainer { compiled: Some(compiled), custom_train_step, custom_test_step, ..Trainer::default() };
        Ok(())
    }

    /// Tells each weight its path. Keras builds the layers of a functional model before that has a name.
    pub(super) fn note_paths(&self) {
        let mut pending = vec![(String::new(), AnyLayer::clone(self))];
        let mut seen = FxHashSet::default();
        while let Some((outer, layer)) = pending.pop() {
            if !seen.insert(layer.address()) {
                continue;
            }
            let parts = layer.parts();
            for (_, weight) in &parts.variables {
                if let Some(WeightRules { path, .. }) = weight.note() {
                    path.get_or_init(|| format!("{outer}{}", weight.name()));
                }
            }
            let is_named = layer.get::<Functional>().is_none();
            let prefix = if is_named { format!("{outer}{}/", layer.name()) } else { outer };
            pending.extend(parts.layers.into_iter().rev().map(|(_, inner)| (prefix.clone(), inner)));
        }
    }

    pub(crate) fn compiled(&self) -> Result<&Compiled> {
        let not_compiled = || match &self.trainer.not_restored {
            Some(cause) => error!(FailedPrecondition, "the saved compile settings could not be restored: {cause}"),
            None => error!(FailedPrecondition, "model {:?} is not compiled; call compile first", self.name()),
        };
        self.trainer.compiled.as_ref().ok_or_else(not_compiled)
    }

    /// Refuses to train on from a file whose optimizer's state did not fit.
    pub(super) fn check_restored(&self) -> Result<()> {
        let unfit_state = self.trainer.not_restored.as_ref().filter(|_| self.trainer.compiled.is_some());
        unfit_state.map_or(Ok(()), |cause| Err(error!(FailedPrecondition, "{}", cause.message())))
    }

    /// What stands for the optimizer in a checkpoint.
    pub(crate) fn tracked_optimizer(&self) -> &dyn Module {
        self.trainer.compiled.as_ref().map_or(&self.trainer.awaited_optimizer, |compiled| &compiled.optimizer)
    }

    /// The class of the compiled metric that is logged under this key. `None` if there is none, or it is not known yet.
    pub(crate) fn metric_class(&self, key: &str) -> Option<String> {
        let compiled = self.compiled().ok()?;
        let names = self.with_graph(|graph| graph.output_names());
        let outputs = names.map_or(Ok(compiled.settled()), |names| compiled.outputs(&names)).ok()?;
        let logged = outputs.iter().flat_map(|output| &output.metrics).find(|logged| logged.key == key)?;
        Some(logged.metric.get().ok()?.class_name())
    }

    /// The optimizer that the model was compiled with.
    ///
    /// # Errors
    /// If it is not compiled.
    pub fn optimizer(&self) -> Result<&Optimizer> {
        Ok(&self.compiled()?.optimizer)
    }

    /// The losses that the model was compiled with, in the order in which they were given.
    ///
    /// # Errors
    /// If the model is not compiled.
    pub fn compiled_losses(&self) -> Result<Vec<&dyn crate::losses::Loss>> {
        self.compiled()?.objectives.loss.0.items().into_iter().map(AnyLoss::get).collect()
    }
}
