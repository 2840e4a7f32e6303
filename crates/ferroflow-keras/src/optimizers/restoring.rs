//! An optimizer's state as files order it.

use super::Optimizer;
use crate::AnyLayer;
use crate::prelude::*;

/// After so many steps, nothing that a rule derives from the step count changes any more.
const REPLAYED_STEPS: u64 = 1000;

/// How a file orders an optimizer's variables.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum StateLayout {
    /// As [`Optimizer::variables`].
    #[default]
    Keras3,
    /// The step count, then the weights' slots in that order, then perhaps slots that the settings leave unused.
    Keras2,
    /// A few scalars, then one slot of all weights after another, then perhaps unused ones.
    SlotBySlot,
}

impl Optimizer {
    /// The variables to save for a model with these trainable weights. Before the first step, slots say nothing.
    pub(crate) fn saved_variables(&self, weights: &[Variable]) -> Result<Vec<Variable>> {
        let weights = if self.iterations()? == 0 { &[] } else { weights };
        self.common.with_state(self.rule(), weights, |state| state.variables_for(weights, true))
    }

    /// Takes over a saved state, and tells whether it fitted. If not, nothing has changed.
    pub(crate) fn restore(&self, weights: &[Variable], values: &[Tensor], layout: StateLayout) -> Result<bool> {
        let is_unstarted = values.iter().all(|value| value.rank() == Some(0))
            && values.first().is_some_and(|count| count.equal(0).and_then(|is| is.item()).unwrap_or(false));
        if is_unstarted && (layout != StateLayout::Keras3 || values.len() <= 2) {
            return Ok(true);
        }
        let (mut variables, iterations, fixed, shared) = self.common.with_state(self.rule(), weights, |state| {
            let variables = state.variables_for(weights, layout != StateLayout::SlotBySlot);
            (variables, state.iterations.clone(), state.learning_rate.clone(), state.shared.clone())
        })?;
        let mut values = values.to_vec();
        if layout != StateLayout::Keras3 {
            variables.retain(|variable| Some(variable) != fixed.as_ref() && !shared.contains(variable));
            let scalars = values.iter().take_while(|value| value.rank() == Some(0)).count();
            let wanted = variables.iter().take_while(|variable| variable.shape().rank() == Some(0)).count();
            if scalars < wanted {
                variables.retain(|variable| *variable != iterations);
            } else {
                values.drain(1..1 + scalars - wanted);
            }
            // Only SGD without momentum and Adam without AMSGrad leave slots unused.
            if variables.len() == 1
                || layout == StateLayout::SlotBySlot && values.len() == variables.len() + weights.len()
            {
                values.truncate(variables.len());
            }
        }
        let fits = |(variable, value): (&Variable, &Tensor)| variable.shape() == value.shape();
        if variables.len() != values.len() || !variables.iter().zip(&values).all(fits) {
            return Ok(false);
        }
        let pair = |(variable, value): (Variable, Tensor)| Ok((variable.clone(), tf::cast(value, variable.dtype())?));
        AnyLayer::assign_all(variables.into_iter().zip(values).map(pair).collect::<Result<_>>()?)?;
        if layout != StateLayout::Keras3 && !shared.is_empty() {
            for step in 1..=self.iterations()?.min(REPLAYED_STEPS) {
                self.rule().begin_step(&tf::constant(step as f32)?, &shared)?;
            }
        }
        Ok(true)
    }
}
