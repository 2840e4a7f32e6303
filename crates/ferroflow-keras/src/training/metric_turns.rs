//! Sharing a model's compiled metrics among passes that overlap, on other threads or inside a callback.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::ReentrantMutex;
use rustc_hash::FxHashMap;

use crate::Model;
use crate::prelude::*;

/// The metrics' variables hold the figures of one pass at a time, and those of the others are parked.
#[derive(Default)]
pub(super) struct MetricTurns {
    passes: AtomicU64,
    state: ReentrantMutex<RefCell<State>>,
}

#[derive(Default)]
struct State {
    holder: Option<u64>,
    parked: FxHashMap<u64, Vec<(Variable, Tensor)>>,
}

/// One pass's share of the metrics, which starts with nothing counted.
pub(super) struct MetricShare<'a> {
    model: &'a Model,
    pass: u64,
}

impl<'a> MetricShare<'a> {
    pub(super) fn new(model: &'a Model) -> Self {
        Self { model, pass: model.trainer.metric_turns.passes.fetch_add(1, Ordering::Relaxed) }
    }

    /// Runs `work` while the metrics hold this pass's figures.
    pub(super) fn during<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        let state = self.model.trainer.metric_turns.state.lock();
        let holder = state.borrow_mut().holder.replace(self.pass);
        if holder != Some(self.pass) {
            if let Some(other) = holder {
                let with_value = |variable: Variable| variable.read_value().map(|value| (variable, value));
                let figures = self.model.metric_variables()?.into_iter().map(with_value).collect::<Result<_>>()?;
                state.borrow_mut().parked.insert(other, figures);
            }
            self.model.reset_metrics()?;
            let own = state.borrow_mut().parked.remove(&self.pass).unwrap_or_default();
            own.into_iter().try_for_each(|(variable, value)| variable.assign(value))?;
        }
        work()
    }
}

impl Drop for MetricShare<'_> {
    fn drop(&mut self) {
        let guard = self.model.trainer.metric_turns.state.lock();
        let mut state = guard.borrow_mut();
        state.parked.remove(&self.pass);
        state.holder.take_if(|holder| *holder == self.pass);
    }
}
