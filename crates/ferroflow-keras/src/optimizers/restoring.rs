//! An optimizer's state as files order it.

use tf::internal::{Deferred, Saved};

use super::state::LIST;
use super::{AnyOptimizer, AsRule, Optimizer};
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
        let (own, other) = (self.rule().class_name(), other.rule().class_name());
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

    /// The variables to save for a model with these trainable weights. Before the first step, slots say nothing.
    pub(crate) fn saved_variables(&self, weights: &[Variable]) -> Result<Vec<Variable>> {
        let weights = if self.iterations()? == 0 { &[] } else { weights };
        self.common.with_state(self.rule(), weights, |state| state.variables_for(weights, true))
    }

    /// Each variable with its value in a saved state, which is listed as `layout` lists it.
    pub(crate) fn matched_state(
        &self,
        weights: &[Variable],
        saved: &[Tensor],
        layout: Dialect,
    ) -> Result<Vec<(Variable, Tensor)>> {
        let is_keras2 = layout.has(Quirk::StateLacksLearningRate);
        let is_zero = |count: &Tensor| count.equal(0).and_then(|is| is.item()).unwrap_or(false);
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
            let may_list_unused = is_slot_by_slot || self.rule().slots().is_empty();
            drop_unlisted(&mut variables, &mut values, if may_list_unused { weights.len() } else { 0 });
        } else if layout.has(Quirk::SharedSlotsComeFirst) {
            let averages = if self.common.settings.use_ema { weights.len() } else { 0 };
            let first_slot = counters.len() + averages;
            variables[first_slot..].sort_by_key(|variable| !shared.contains(variable));
        }
        let fits = |(variable, value): (&Variable, &Tensor)| variable.shape() == value.shape();
        ensure!(
            variables.len() == values.len() && variables.iter().zip(&values).all(fits),
            "the optimizer's saved state is for other trainable weights, or another optimizer; {COMPILE_ANEW}"
        );
        let pair =
            |(variable, value): (Variable, Tensor)| tf::cast(value, variable.dtype()).map(|value| (variable, value));
        let mut pairs = variables.into_iter().zip(values).map(pair).collect::<Result<Vec<_>>>()?;
        if let Some((_, steps)) = pairs.first().filter(|(first, _)| is_keras2 && *first == counters[0]) {
            let replayed = self.replayed(&shared, steps.item()?)?;
            pairs.extend(shared.into_iter().zip(replayed));
        }
        Ok(pairs)
    }

    /// The values that the shared slots have after so many steps. Keras 2 does not always list them.
    fn replayed(&self, shared: &[Variable], steps: i64) -> Result<Vec<Tensor>> {
        let copies = shared.iter().map(Variable::new).collect::<Result<Vec<_>>>()?;
        for step in 1..=if shared.is_empty() { 0 } else { steps.min(REPLAYED_STEPS) } {
            self.rule().begin_step(&tf::constant(step as f32)?, &copies)?;
        }
        copies.iter().map(Variable::read_value).collect()
    }
}

const COMPILE_ANEW: &str = "compile the model anew to start with a fresh one";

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
