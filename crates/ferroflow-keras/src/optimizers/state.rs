//! An optimizer's variables.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use super::{Common, UpdateRule, wrappers};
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
    is_derived: bool,
    starter: Option<Starter>,
}

/// What a slot starts as for one weight.
pub(super) enum Start {
    Value(Tensor),
    /// The weight has no such slot.
    Absent,
    /// The weight has no such slot, but Keras 3 lists a zero in its place.
    Placeholder,
}

type StartFn = dyn Fn(&Variable) -> Result<Start> + Send + Sync;

#[derive(Clone)]
struct Starter(Arc<StartFn>);

impl fmt::Debug for Starter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<depends on the weight>")
    }
}

/// Marks a variable that files may lack. Keras 3 lists it, except inside a `LossScaleOptimizer`.
enum Dispensable {
    Placeholder,
    /// The count of steps tells its value.
    Derived,
}

pub(super) fn is_dispensable(variable: &Variable) -> bool {
    variable.note::<Dispensable>().is_some()
}

impl Slot {
    /// A variable in the shape of each weight, which starts as zeros.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            initial_value: 0.0,
            is_shared: false,
            is_paired: false,
            is_derived: false,
            starter: None,
        }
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

    /// A shared slot whose value follows from the count of steps.
    pub(super) fn derived(self) -> Self {
        Self { is_derived: true, ..self.shared() }
    }

    fn shared_variable(&self, owner: &str) -> Result<Variable> {
        let shared = variable(owner, &self.name, self.initial_value as f32)?;
        if self.is_derived {
            shared.set_note(Dispensable::Derived);
        }
        Ok(shared)
    }

    pub(super) fn starting(self, start: impl Fn(&Variable) -> Result<Start> + Send + Sync + 'static) -> Self {
        Self { starter: Some(Starter(Arc::new(start))), ..self }
    }

    fn variable_for(&self, owner: &str, weight: &Variable) -> Result<Option<Variable>> {
        let start = match &self.starter {
            Some(Starter(start)) => start(weight)?,
            None => Start::Value(tf::fill(tf::shape(weight, ()), tf::cast(self.initial_value, weight.dtype()))?),
        };
        let name = format!("{}_{}", weight.name().replace('/', "_"), self.name);
        match start {
            Start::Value(value) => variable(owner, &name, value).map(Some),
            Start::Absent => Ok(None),
            Start::Placeholder => {
                let zero = variable(owner, &name, 0i32)?;
                zero.set_note(Dispensable::Placeholder);
                Ok(Some(zero))
            }
        }
    }
}

pub(super) struct State {
    pub iterations: Variable,
    pub learning_rate: Option<Variable>,
    /// The moving average and the sum of a step's gradients, if there are any, and then the rule's.
    slots: Vec<Slot>,
    has_averages: bool,
    has_accumulators: bool,
    pub shared: Vec<Variable>,
    weights: Vec<Variable>,
    /// One entry for each slot.
    by_weight: HashMap<Variable, Vec<Option<Variable>>>,
}

pub(super) const LIST: &str = "_variables";

/// An optimizer's variables as a checkpoint names them.
pub(super) struct Listed<'a>(pub Vec<Variable>, pub &'a dyn UpdateRule);

impl Module for Listed<'_> {
    fn visit(&self, visitor: &mut dyn FnMut(&str, &dyn Module)) {
        visitor(LIST, &self.0);
        for (path, inner) in wrappers::inside(self.1) {
            visitor(&path.replace('/', "_"), inner);
        }
    }
}

fn variable(owner: &str, name: &str, value: impl IntoTensor) -> Result<Variable> {
    Variable::with_options(value, tf::VariableOptions::new().name(format!("{owner}/{name}")).trainable(false))
}

impl State {
    fn new(common: &Common, rule: &dyn UpdateRule) -> Result<Self> {
        let (owner, has_averages) = (rule.class_name().to_lowercase(), common.settings.use_ema);
        let has_accumulators = common.settings.accumulated_batches().is_some();
        let average = Slot::new("average").starting(|weight| weight.read_value().map(Start::Value));
        let own = [has_averages.then_some(average), has_accumulators.then(|| Slot::new("gradient_accumulator"))];
        let slots: Vec<_> = own.into_iter().flatten().chain(rule.slots()).collect();
        let shared = slots.iter().filter(|slot| slot.is_shared).map(|slot| slot.shared_variable(&owner));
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
            has_accumulators,
            weights: Vec::new(),
            by_weight: HashMap::new(),
        })
    }

    fn admit(&mut self, owner: &str, weight: &Variable) -> Result<()> {
        let mut shared = self.shared.iter().cloned();
        let make = |slot: &Slot| if slot.is_shared { Ok(shared.next()) } else { slot.variable_for(owner, weight) };
        let slots: Vec<_> = self.slots.iter().map(make).collect::<Result<_>>()?;
        self.by_weight.insert(weight.clone(), slots);
        self.weights.push(weight.clone());
        Ok(())
    }

    pub(super) fn has_weights(&self) -> bool {
        !self.weights.is_empty()
    }

    /// The rule's slots for a weight that has been admitted.
    pub(super) fn slots_of(&self, weight: &Variable) -> Vec<Variable> {
        let slots = self.by_weight[weight][self.common_slot_count()..].iter().flatten();
        slots.filter(|slot| !matches!(slot.note(), Some(Dispensable::Placeholder))).cloned().collect()
    }

    /// How many slots come before the rule's.
    pub(super) fn common_slot_count(&self) -> usize {
        usize::from(self.has_averages) + usize::from(self.has_accumulators)
    }

    pub(super) fn averages(&self) -> Vec<(Variable, Variable)> {
        let averaged = self.weights.iter().filter(|_| self.has_averages);
        averaged.filter_map(|weight| Some((weight.clone(), self.by_weight[weight][0].clone()?))).collect()
    }

    /// The sums of the gradients of some admitted weights, where gradients are accumulated.
    pub(super) fn accumulators_of(&self, weights: &[Variable]) -> Vec<Variable> {
        weights.iter().filter_map(|weight| self.by_weight[weight][usize::from(self.has_averages)].clone()).collect()
    }

    pub(super) fn accumulators(&self) -> Vec<Variable> {
        self.accumulators_of(&self.weights)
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
            let slots = owners.flat_map(|weight| &self.by_weight[weight][first..first + group.len()]);
            variables.extend(slots.flatten().cloned());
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
                vacant => vacant.insert(self.check(rule).and_then(|()| State::new(self, rule))?),
            };
            for weight in weights {
                if !state.by_weight.contains_key(weight) {
                    state.admit(&rule.class_name().to_lowercase(), weight)?;
                }
            }
            wrappers::shares(rule, weights)?.iter().try_for_each(|(_, inner, share)| inner.build(share))?;
            self.resume_restore(state, rule)?;
            Ok(read(state))
        })
    }

    /// Takes over what a checkpoint has for the state. That goes by position, so the slots must be made all at once.
    fn resume_restore(&self, state: &State, rule: &dyn UpdateRule) -> Result<()> {
        let Some(saved_count) = self.deferred.inspect(|saved| saved.variable_names(LIST).len()) else { return Ok(()) };
        let (counters, all) = (state.variables_for(&[], true), state.variables());
        if saved_count <= counters.len() {
            return self.deferred.fill(&Listed(counters, rule));
        }
        if !state.has_weights() {
            return self.deferred.fill_so_far(&Listed(counters, rule));
        }
        ensure!(
            saved_count == all.len(),
            "the restored checkpoint has {saved_count} variables for the optimizer, which has {} for these weights; if \
             it has more weights to train, build it for all of them first",
            all.len()
        );
        self.deferred.fill(&Listed(all, rule))
    }
}
