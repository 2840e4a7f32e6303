//! An optimizer's state as files order it.

use tf::internal::{Deferred, Saved};

use super::state::{LIST, State, is_dispensable};
use super::{AnyOptimizer, AsRule, Optimizer, wrappers};
use crate::dialect::{Dialect, Quirk};
use crate::prelude::*;

/// After so many steps, nothing that a rule derives from the step count changes any more.
const REPLAYED_STEPS: i64 = 1000;

/// The name of the optimizer whose variables a checkpoint has.
pub(super) fn saved_name(saved: Saved<'_>) -> Option<&str> {
    Some(saved.variable_names(LIST).first()?.split_once('/')?.0)
}

impl<R: AsRule + ?Sized> Optimizer<R> {
    /// Refuses the state of another kind of optimizer, which may well have the same shapes.
    pub(crate) fn check_saved_name(&self, saved: Option<&str>, advice: &str) -> Result<()> {
        // Keras numbers the names of later optimizers, and users may choose any.
        let kind = saved.map(|name| name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '_'));
        let Some(Ok(other)) = kind.map(|kind| AnyOptimizer::from(kind).0) else { return Ok(()) };
        let (own, other) = (self.unscaled().1.class_name(), other.rule().class_name());
        let [own_family, other_family] = [&own, &other].map(|class| if class == "AdamW" { "Adam" } else { class });
        ensure!(own_family == other_family, "the file has the state of {other}, but the optimizer is {own}; {advice}");
        Ok(())
    }
}

impl Optimizer {
    /// Takes over a restore that has waited for an optimizer, unless that was of another kind.
    pub(crate) fn take_over(&self, waiting: &Deferred) {
        match waiting.inspect(|saved| self.check_saved_name(saved_name(saved), "it starts afresh")) {
            Some(Ok(())) => waiting.hand_over(&self.common.deferred),
            Some(Err(other_kind)) => log::warn!("{}", other_kind.message()),
            None => {}
        }
    }

    /// The variables to save for a model with these trainable weights.
    pub(crate) fn saved_variables(&self, weights: &[Variable]) -> Result<Vec<Variable>> {
        self.listed(self.worth_saving(weights)?, false)
    }

    /// Before the first batch, slots say nothing. A scale of the loss may have changed in a step that was skipped.
    fn worth_saving<'a>(&self, weights: &'a [Variable]) -> Result<&'a [Variable]> {
        let has_begun = self.batches_seen()? > 0 || self.scales_loss() && self.is_built();
        Ok(if has_begun { weights } else { &[] })
    }

    /// Its own variables for these weights, and then those of the optimizers inside it. `is_scaled` says whether
    /// this one is inside a `LossScaleOptimizer`.
    fn listed(&self, weights: &[Variable], is_scaled: bool) -> Result<Vec<Variable>> {
        let mut variables = self.common.with_state(self.rule(), weights, |state| state.variables_for(weights, true))?;
        variables.retain(|variable| !is_scaled || !is_dispensable(variable));
        for (_, inner, share) in wrappers::shares(self.rule(), weights)? {
            variables.extend(inner.listed(&share, is_scaled || self.scales_loss())?);
        }
        Ok(variables)
    }

    /// The path, name and variables of this optimizer and of each inside it, which Keras stores once more.
    pub(crate) fn saved_lists(&self, weights: &[Variable]) -> Result<Vec<(String, String, Vec<Variable>)>> {
        let mut pending = vec![("optimizer/".to_owned(), self, self.worth_saving(weights)?.to_vec())];
        let mut lists = Vec::new();
        while let Some((path, optimizer, weights)) = pending.pop() {
            let shares = wrappers::shares(optimizer.rule(), &weights)?.into_iter();
            pending.extend(shares.map(|(field, inner, share)| (format!("{path}{field}/"), inner, share)));
            lists.push((path, optimizer.name(), optimizer.listed(&weights, self.scales_loss())?));
        }
        Ok(lists)
    }

    /// [`matched_state`](Self::matched_state) for an optimizer with others inside it.
    fn matched_nested(
        &self,
        weights: &[Variable],
        saved: &[Tensor],
        layout: Dialect,
    ) -> Result<Vec<(Variable, Tensor)>> {
        let is_fresh = saved.len() == self.listed(&[], false)?.len() && saved.first().is_some_and(is_zero);
        if saved.is_empty() || is_fresh {
            return Ok(Vec::new());
        }
        // One that is itself inside a `LossScaleOptimizer` can tell by the length alone.
        let is_scaled = self.scales_loss() || saved.len() != self.listed(weights, false)?.len();
        ensure!(saved.len() == self.listed(weights, is_scaled)?.len(), "{MISFIT}");
        let own = self.common.with_state(self.rule(), weights, |state| state.variables_for(weights, true))?;
        let (values, mut rest) = saved.split_at(own.len());
        let mut pairs = paired(own, values.to_vec())?;
        for (_, inner, share) in wrappers::shares(self.rule(), weights)? {
            let (values, later) = rest.split_at(inner.listed(&share, is_scaled)?.len());
            pairs.extend(inner.matched_state(&share, values, layout)?);
            rest = later;
        }
        Ok(pairs)
    }

    /// Each variable with its value in a saved state, which is listed as `layout` lists it.
    pub(crate) fn matched_state(
        &self,
        weights: &[Variable],
        saved: &[Tensor],
        layout: Dialect,
    ) -> Result<Vec<(Variable, Tensor)>> {
        if self.rule().as_wrapper().is_some() {
            return self.matched_nested(weights, saved, layout);
        }
        let is_keras2 = layout.has(Quirk::StateLacksLearningRate);
        let has_no_slots = saved.iter().all(|value| value.rank() == Some(0)) && (is_keras2 || saved.len() <= 2);
        if has_no_slots && saved.first().is_none_or(is_zero) {
            return Ok(Vec::new());
        }
        let is_slot_by_slot = layout.has(Quirk::StateGoesSlotBySlot);
        let (mut variables, counters, shared) = self.common.with_state(self.rule(), weights, |state| {
            (state.variables_for(weights, !is_slot_by_slot), state.variables_for(&[], true), state.shared.clone())
        })?;
        let mut values = saved.to_vec();
        if is_keras2 {
            variables.retain(|variable| !counters[1..].contains(variable) && !shared.contains(variable));
            variables.retain(|variable| !is_dispensable(variable));
            let may_list_unused = is_slot_by_slot || self.rule().slots().is_empty();
            drop_unlisted(&mut variables, &mut values, if may_list_unused { weights.len() } else { 0 });
        } else if values.len() < variables.len() {
            variables.retain(|variable| !is_dispensable(variable));
        } else if layout.has(Quirk::SharedSlotsComeFirst) {
            let common_slots = self.common.with_state(self.rule(), &[], State::common_slot_count)?;
            let first_slot = counters.len() + common_slots * weights.len();
            variables[first_slot..].sort_by_key(|variable| !shared.contains(variable));
        }
        let lacks_shared = shared.iter().any(|slot| !variables.contains(slot));
        let mut pairs = paired(variables, values)?;
        if let Some((_, batches)) = pairs.first().filter(|(first, _)| lacks_shared && *first == counters[0]) {
            let batches_per_step = self.common.settings.accumulated_batches().unwrap_or(1);
            let replayed = self.replayed(&shared, batches.item::<i64>()? / batches_per_step as i64)?;
            pairs.extend(shared.into_iter().zip(replayed));
        }
        Ok(pairs)
    }

    /// The values that the shared slots have after so many steps. Keras does not always list them.
    fn replayed(&self, shared: &[Variable], steps: i64) -> Result<Vec<Tensor>> {
        let copies = shared.iter().map(Variable::new).collect::<Result<Vec<_>>>()?;
        for step in 1..=if shared.is_empty() { 0 } else { steps.min(REPLAYED_STEPS) } {
            self.rule().begin_step(&tf::constant(step as f32)?, &copies)?;
        }
        copies.iter().map(Variable::read_value).collect()
    }
}

const MISFIT: &str = "the optimizer's saved state is for other trainable weights, or another optimizer; compile the \
                      model anew to start with a fresh one";

fn is_zero(count: &Tensor) -> bool {
    count.equal(0).and_then(|is| is.item()).unwrap_or(false)
}

/// Each variable with its value, in its dtype.
fn paired(variables: Vec<Variable>, values: Vec<Tensor>) -> Result<Vec<(Variable, Tensor)>> {
    let fits = |(variable, value): (&Variable, &Tensor)| variable.shape() == value.shape();
    ensure!(variables.len() == values.len() && variables.iter().zip(&values).all(fits), "{MISFIT}");
    let pair = |(variable, value): (Variable, Tensor)| tf::cast(value, variable.dtype()).map(|value| (variable, value));
    variables.into_iter().zip(values).map(pair).collect()
}

/// Lines up the step count and the slots with what Keras 2 lists: perhaps no count, perhaps more scalars after it, and
/// at the end perhaps `unused` slots that its settings never read.
fn drop_unlisted(variables: &mut Vec<Variable>, values: &mut Vec<Tensor>, unused: usize) {
    let scalars = values.iter().take_while(|value| value.rank() == Some(0)).count();
    let wanted = variables.iter().take_while(|variable| variable.shape().rank() == Some(0)).count();
    if scalars < wanted {
        variables.remove(0);
    } else {
        values.drain(1..1 + scalars - wanted);
    }
    // Only SGD without momentum and Adam without AMSGrad leave slots unused.
    if variables.len() <= 1 || values.len() == variables.len() + unused {
        values.truncate(variables.len());
    }
}
