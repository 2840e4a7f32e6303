//! An optimizer's variables.

use std::collections::HashMap;

use super::{Common, UpdateRule};
use crate::prelude::*;

/// State that an [`UpdateRule`] keeps, such as a weight's momentum.
#[derive(Clone, Debug)]
#[must_use]
pub struct Slot {
    name: String,
    initial_value: f64,
    is_shared: bool,
    /// Keras lists some slots in turns for each weight, and others after all of those before them.
    is_paired: bool,
}

impl Slot {
    /// A variable in the shape of each weight, which starts as zeros.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), initial_value: 0.0, is_shared: false, is_paired: false }
    }

    /// Starts from this value instead.
    pub fn initial_value(self, initial_value: f64) -> Self {
        Self { initial_value, ..self }
    }

    /// One scalar for all weights instead.
    pub fn shared(self) -> Self {
        Self { is_shared: true, ..self }
    }

    pub(super) fn paired(self) -> Self {
        Self { is_paired: true, ..self }
    }
}

pub(super) struct State {
    pub iterations: Variable,
    pub learning_rate: Option<Variable>,
    /// The moving average, if there is one, and then the rule's.
    slots: Vec<Slot>,
    has_averages: bool,
    pub shared: Vec<Variable>,
    weights: Vec<Variable>,
    /// One variable for each slot.
    by_weight: HashMap<Variable, Vec<Variable>>,
}

pub(super) const LIST: &str = "_variables";

/// An optimizer's variables as a checkpoint names them.
pub(super) struct Listed(pub Vec<Variable>);

impl Module for Listed {
    fn visit(&self, visitor: &mut dyn FnMut(&str, &dyn Module)) {
        visitor(LIST, &self.0);
    }
}

fn variable(owner: &str, name: &str, value: impl IntoTensor) -> Result<Variable> {
    Variable::with_options(value, tf::VariableOptions::new().name(format!("{owner}/{name}")).trainable(false))
}

impl State {
    fn new(common: &Common, rule: &dyn UpdateRule) -> Result<Self> {
        let (owner, has_averages) = (rule.class_name().to_lowercase(), common.settings.use_ema);
        let slots: Vec<_> = has_averages.then(|| Slot::new("average")).into_iter().chain(rule.slots()).collect();
        let shared = slots
            .iter()
            .filter(|slot| slot.is_shared)
            .map(|slot| variable(&owner, &slot.name, slot.initial_value as f32));
        Ok(Self {
            iterations: variable(&owner, "iteration", 0i64)?,
            learning_rate: common
                .learning_rate
                .fixed()
                .map(|rate| variable(&owner, "learning_rate", rate as f32))
                .transpose()?,
            shared: shared.collect::<Result<_>>()?,
            slots,
            has_averages,
            weights: Vec::new(),
            by_weight: HashMap::new(),
        })
    }

    fn admit(&mut self, owner: &str, weight: &Variable) -> Result<()> {
        let mut shared = self.shared.iter().cloned();
        let make = |slot: &Slot| match slot.is_shared.then(|| shared.next()).flatten() {
            Some(shared) => Ok(shared),
            None => {
                let value = tf::fill(tf::shape(weight, ()), tf::cast(slot.initial_value, weight.dtype()));
                variable(owner, &format!("{}_{}", weight.name().replace('/', "_"), slot.name), value)
            }
        };
        let slots: Vec<_> = self.slots.iter().map(make).collect::<Result<_>>()?;
        if self.has_averages {
            slots[0].assign(weight)?;
        }
        self.by_weight.insert(weight.clone(), slots);
        self.weights.push(weight.clone());
        Ok(())
    }

    pub(super) fn has_weights(&self) -> bool {
        !self.weights.is_empty()
    }

    /// The rule's slots for a weight that has been admitted.
    pub(super) fn slots_of(&self, weight: &Variable) -> Vec<Variable> {
        self.by_weight[weight][usize::from(self.has_averages)..].to_vec()
    }

    pub(super) fn averages(&self) -> Vec<(Variable, Variable)> {
        let averaged = self.weights.iter().filter(|_| self.has_averages);
        averaged.map(|weight| (weight.clone(), self.by_weight[weight][0].clone())).collect()
    }

    pub(super) fn variables(&self) -> Vec<Variable> {
        self.variables_for(&self.weights, true)
    }

    /// The variables for some admitted weights. Without `pairs`, no two slots alternate.
    pub(super) fn variables_for(&self, weights: &[Variable], pairs: bool) -> Vec<Variable> {
        let mut variables: Vec<_> = [self.iterations.clone()].into_iter().chain(self.learning_rate.clone()).collect();
        let mut first = 0;
        for group in self.slots.chunk_by(|_, next| pairs && next.is_paired) {
            let owners = weights.iter().take(if group[0].is_shared { 1 } else { usize::MAX });
            variables.extend(owners.flat_map(|weight| &self.by_weight[weight][first..first + group.len()]).cloned());
            first += group.len();
        }
        variables
    }
}

impl Common {
    /// Reads the state, after making what it lacks for `weights`. That happens eagerly, even while tracing.
    pub(super) fn with_state<T>(
        &self,
        rule: &dyn UpdateRule,
        weights: &[Variable],
        read: impl FnOnce(&State) -> T,
    ) -> Result<T> {
        let mut guard = self.state.lock();
        tf::init_scope(|| {
            let state = match &mut *guard {
                Some(state) => state,
                vacant => vacant.insert(State::new(self, rule)?),
            };
            for weight in weights {
                if !state.by_weight.contains_key(weight) {
                    state.admit(&rule.class_name().to_lowercase(), weight)?;
                }
            }
            self.resume_restore(state)?;
            Ok(read(state))
        })
    }

    /// Takes over what a checkpoint has for the state. That goes by position, so the slots must be made all at once.
    fn resume_restore(&self, state: &State) -> Result<()> {
        let Some(saved_count) = self.deferred.inspect(|saved| saved.variable_names(LIST).len()) else { return Ok(()) };
        let (counters, all) = (state.variables_for(&[], true), state.variables());
        if saved_count <= counters.len() {
            return self.deferred.fill(&Listed(counters));
        }
        if !state.has_weights() {
            return self.deferred.fill_so_far(&Listed(counters));
        }
        ensure!(
            saved_count == all.len(),
            "the restored checkpoint has {saved_count} variables for the optimizer, which has {} for these weights; if \
             it has more weights to train, build it for all of them first",
            all.len()
        );
        self.deferred.fill(&Listed(all))
    }
}
