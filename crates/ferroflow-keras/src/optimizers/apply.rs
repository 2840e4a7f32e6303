//! One step of an optimizer: clipping, decay, the rule, constraints and averages.

use tf::Gradient;

use super::state::State;
use super::{Common, Update, UpdateRule};
use crate::dialect::Quirk;
use crate::engine::WeightRules;
use crate::prelude::*;

impl Common {
    pub(super) fn current_rate(&self, rule: &dyn UpdateRule) -> Result<Tensor> {
        let (iterations, fixed) =
            self.with_state(rule, &[], |state| (state.iterations.clone(), state.learning_rate.clone()))?;
        match self.learning_rate.schedule() {
            Some(schedule) => schedule.get()?.call(&tf::cast(iterations, DType::Float32)?),
            None => crate::engine::built(&fixed)?.read_value(),
        }
    }

    pub(super) fn apply(&self, rule: &dyn UpdateRule, mut pairs: Vec<(Gradient, Variable)>) -> Result<()> {
        let all: Vec<Variable> = pairs.iter().map(|(_, weight)| weight.clone()).collect();
        pairs.retain(|(gradient, _)| !gradient.is_none());
        ensure!(
            all.is_empty() || !pairs.is_empty(),
            "no weight has a gradient: the loss does not depend on them, or the tape did not record it"
        );
        let (gradients, weights): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        let gradients = gradients.into_iter().zip(&weights).map(|(gradient, weight)| fitted(gradient, weight));
        let gradients = self.clipped(crate::distribute::averaged(gradients.collect::<Result<_>>()?)?)?;

        let undecayed = self.undecayed.as_ref().map_err(Clone::clone)?;

        let read = |state: &State| {
            let slots: Vec<_> = weights.iter().map(|weight| state.slots_of(weight)).collect();
            (state.iterations.clone(), state.shared.clone(), slots, state.averages())
        };
        let (iterations, shared, slots, averages) = self.with_state(rule, &all, read)?;
        let (rate, count) = (self.current_rate(rule)?, (&iterations + 1).eval()?);
        rule.begin_step(&tf::cast(&count, DType::Float32)?, &shared)?;
        for ((gradient, variable), slots) in gradients.into_iter().zip(weights).zip(slots) {
            let (learning_rate, step) = (tf::cast(&rate, variable.dtype())?, tf::cast(&count, variable.dtype())?);
            let is_spared = undecayed.is_match(variable.name().rsplit('/').next().unwrap_or_default());
            if let Some(decay) = self.settings.weight_decay.filter(|_| !is_spared) {
                variable.assign_sub(&variable * (&learning_rate * decay))?;
            }
            let update = Update { gradient, variable: variable.clone(), learning_rate, step, slots };
            self.update(rule, update)?;
            if let Some(WeightRules { constraint: Some(constraint), .. }) = variable.note() {
                variable.assign(constraint.get()?.call(&variable.read_value()?))?;
            }
        }
        averages.iter().try_for_each(|(weight, average)| self.follow(weight, average, &count))?;
        iterations.assign(count)
    }

    /// Runs the rule on one weight, with what older versions did to a sparse gradient.
    fn update(&self, rule: &dyn UpdateRule, mut update: Update) -> Result<()> {
        let rows = update.gradient.as_indexed_slices().map(|sparse| sparse.indices().clone());
        let has_slots = !update.slots.is_empty();
        let Some(rows) = rows.filter(|_| has_slots && self.dialect.has(Quirk::SumsRepeatedRowsFirst)) else {
            return rule.update_step(&update);
        };
        update.gradient = update.gradient.to_tensor()?.into();
        if !(self.dialect.has(Quirk::UpdatesOnlyGivenRows) && rule.had_sparse_kernel()) {
            return rule.update_step(&update);
        }
        let changed: Vec<_> = update.slots.iter().chain([&update.variable]).collect();
        let before = changed.iter().map(|variable| variable.read_value()).collect::<Result<Vec<_>>>()?;
        rule.update_step(&update)?;
        let rows = tf::reshape(rows, [-1])?;
        let uses = math::unsorted_segment_sum(tf::ones_like(&rows), &rows, update.variable.shape().dim(0)?)?;
        let is_given = crate::layers::geometry::aligned_mask(&uses.greater(0)?, &before[0])?;
        changed
            .into_iter()
            .zip(before)
            .try_for_each(|(variable, old)| variable.assign(tf::where_(&is_given, variable, old)))
    }

    fn clipped(&self, gradients: Vec<Gradient>) -> Result<Vec<Gradient>> {
        let settings = &self.settings;
        let limits = [settings.clipnorm, settings.global_clipnorm, settings.clipvalue]
            .map(|limit| limit.filter(|&limit| limit > 0.0));
        // As in Keras, the rows of a sparse gradient are measured one by one, even where they repeat.
        let each =
            |clip: &dyn Fn(Tensor) -> Result<Tensor>| gradients.iter().map(|one| one.clone().map(clip)).collect();
        match limits {
            [None, None, None] => Ok(gradients),
            [Some(norm), None, None] => each(&|values| tf::clip_by_norm(values, norm, ())),
            [None, Some(norm), None] => {
                let (clipped, _) = tf::clip_by_global_norm(gradients, norm)?;
                clipped.iter().map(|gradient| gradient.to_tensor().map(Gradient::from)).collect()
            }
            [None, None, Some(size)] => each(&|values| tf::clip_by_value(values, -size, size)),
            _ => bail!("only one of clipnorm, global_clipnorm and clipvalue can be set"),
        }
    }

    /// Moves a weight's average after step number `count`. In Keras 3 the first step replaces it.
    fn follow(&self, weight: &Variable, average: &Variable, count: &Tensor) -> Result<()> {
        let first_mixed = if self.dialect.has(Quirk::AverageKeepsFirstWeights) { 1 } else { 2 };
        let momentum =
            (tf::cast(count.greater_equal(first_mixed), weight.dtype())? * self.settings.ema_momentum).eval()?;
        average.assign(&momentum * average + (1.0 - &momentum) * weight)?;
        match self.settings.ema_overwrite_frequency {
            Some(frequency) => weight.assign(tf::where_(tf::equal(count % frequency, 0), average, weight)),
            None => Ok(()),
        }
    }
}

fn fitted(gradient: Gradient, weight: &Variable) -> Result<Gradient> {
    if gradient.as_indexed_slices().is_none() {
        let (given, name, shape) = (gradient.to_tensor()?, weight.name(), weight.shape());
        ensure!(
            given.shape().is_compatible_with(shape),
            "weight {name:?} has shape {shape}, but its gradient {}",
            given.shape()
        );
    }
    gradient.map(|values| tf::cast(values, weight.dtype()))
}
