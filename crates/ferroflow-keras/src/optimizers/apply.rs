//! One step of an optimizer: scaling, accumulation, clipping, decay, the rule, averages and constraints.

use tf::Gradient;

use super::state::State;
use super::{Common, Settings, Update, UpdateRule};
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

    /// Reports what the builder methods could not.
    pub(super) fn check(&self, rule: &dyn UpdateRule) -> Result<()> {
        rule.check_options()?;
        let settings = &self.settings;
        ensure!(settings.gradient_accumulation_steps != Some(1), "gradient_accumulation_steps must be at least 2");
        ensure!(!settings.use_ema || (0.0..=1.0).contains(&settings.ema_momentum), "ema_momentum must be from 0 to 1");
        let Some(wrapper) = rule.as_wrapper() else { return Ok(()) };
        let loss_scale_factor = settings.loss_scale_factor.filter(|_| !wrapper.scales_loss());
        ensure!(
            *settings == Settings { loss_scale_factor, ..Settings::new() } && self.learning_rate.fixed() == Some(0.0),
            "a {} has no rate, clipping, decay or average of its own; give those to the optimizers inside it",
            rule.class_name()
        );
        Ok(())
    }

    pub(super) fn apply(&self, rule: &dyn UpdateRule, mut pairs: Vec<(Gradient, Variable)>) -> Result<()> {
        let mut given = Vec::from_iter(pairs.iter_mut().filter(|(gradient, _)| !gradient.is_none()));
        let gradients = given.iter().map(|(gradient, weight)| fitted(gradient.clone(), weight));
        let gradients = crate::distribute::averaged(gradients.collect::<Result<_>>()?)?;
        let has_gradients = !gradients.is_empty();
        given.iter_mut().zip(gradients).for_each(|(pair, gradient)| pair.0 = gradient);
        ensure!(
            has_gradients || pairs.is_empty(),
            "no weight has a gradient: the loss does not depend on them, or the tape did not record it"
        );
        self.step(rule, pairs)
    }

    /// Takes in one batch's gradients, which fit their weights and are those of all ranks.
    pub(super) fn step(&self, rule: &dyn UpdateRule, mut pairs: Vec<(Gradient, Variable)>) -> Result<()> {
        let all: Vec<Variable> = pairs.iter().map(|(_, weight)| weight.clone()).collect();
        let read = |state: &State| (state.iterations.clone(), state.shared.clone(), state.averages());
        let (batches, shared, averages) = self.with_state(rule, &all, read)?;
        if let Some(factor) = self.settings.loss_scale_factor {
            for (gradient, _) in &mut pairs {
                *gradient = gradient.clone().map(|values| tf::divide(values, factor))?;
            }
        }
        if let Some(wrapper) = rule.as_wrapper() {
            return wrapper.step(&pairs, &shared, &batches);
        }
        pairs.retain(|(gradient, _)| !gradient.is_none());
        let (gradients, weights): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        let batch_number = (&batches + 1).eval()?;
        let step_number = match self.settings.accumulated_batches() {
            Some(batches_per_step) => {
                let step_number = (batches.read_value()?.floordiv(batches_per_step)? + 1).eval()?;
                let is_complete = tf::equal(&batch_number % batches_per_step, 0)?;
                let descend = |means| self.descend(rule, means, &weights, &step_number);
                self.accumulate(rule, &gradients, &weights, &is_complete, &descend)?;
                step_number
            }
            None => {
                self.descend(rule, gradients, &weights, &batch_number)?;
                batch_number.clone()
            }
        };
        averages.iter().try_for_each(|(weight, average)| self.follow(weight, average, &step_number))?;
        for weight in &weights {
            if let Some(WeightRules { constraint: Some(constraint), .. }) = weight.note() {
                weight.assign(constraint.get()?.call(&weight.read_value()?))?;
            }
        }
        batches.assign(batch_number)
    }

    /// Adds the gradients to those of the step's earlier batches, and hands their means to `descend` after its last.
    fn accumulate(
        &self,
        rule: &dyn UpdateRule,
        gradients: &[Gradient],
        weights: &[Variable],
        is_complete: &Tensor,
        descend: &dyn Fn(Vec<Gradient>) -> Result<()>,
    ) -> Result<()> {
        let read = |state: &State| (state.accumulators_of(weights), state.accumulators());
        let (sums, all_sums) = self.with_state(rule, &[], read)?;
        sums.iter().zip(gradients).try_for_each(|(sum, gradient)| sum.assign_add(gradient.to_tensor()))?;
        let batches_per_step = self.settings.accumulated_batches().unwrap_or(1);
        let complete = || {
            let means = sums.iter().map(|sum| tf::divide(sum, batches_per_step).map(Gradient::from));
            descend(means.collect::<Result<_>>()?)?;
            all_sums.iter().try_for_each(|sum| sum.assign(tf::zeros_like(sum)))
        };
        tf::cond(is_complete, complete, || Ok(()))
    }

    /// Changes the weights in the step of this number.
    fn descend(
        &self,
        rule: &dyn UpdateRule,
        gradients: Vec<Gradient>,
        weights: &[Variable],
        number: &Tensor,
    ) -> Result<()> {
        let gradients = self.clipped(gradients)?;
        let undecayed = self.undecayed.as_ref().map_err(Clone::clone)?;
        let read =
            |state: &State| (state.shared.clone(), Vec::from_iter(weights.iter().map(|one| state.slots_of(one))));
        let (shared, slots) = self.with_state(rule, &[], read)?;
        let rate = self.current_rate(rule)?;
        rule.begin_step(&tf::cast(number, DType::Float32)?, &shared)?;
        for ((gradient, variable), slots) in gradients.into_iter().zip(weights).zip(slots) {
            let (learning_rate, step) = (tf::cast(&rate, variable.dtype())?, tf::cast(number, variable.dtype())?);
            let is_spared = undecayed.is_match(variable.name().rsplit('/').next().unwrap_or_default());
            if let Some(decay) = rule.weight_decay_of(variable, self.settings.weight_decay)?.filter(|_| !is_spared) {
                variable.assign_sub(variable * (&learning_rate * decay))?;
            }
            self.update(rule, Update { gradient, variable: variable.clone(), learning_rate, step, slots })?;
        }
        Ok(())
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
        match self.settings.ema_overwrite_frequency.filter(|&frequency| frequency > 0) {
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
