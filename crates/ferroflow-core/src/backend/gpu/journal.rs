//! What it takes to leave variables with good values when a GPU fails.
//!
//! A submission that fails has not run, so putting back the values that were replaced for it undoes it. A lost device takes
//! all its values along, so each variable also has a backup on the host. Those are renewed together, now and then.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::value::variable::WeakVariable;
use crate::{Result, Tensor, Variable};

/// The least time between two backups, and how many times as long as the last one took.
const BACKUP_INTERVAL: Duration = Duration::from_secs(30);
const BACKUP_SHARE: u32 = 100;

pub(super) struct Journal {
    /// Since the last submission, the oldest first.
    replaced: Vec<Replaced>,
    /// The variables that have been written here, by their addresses.
    written: FxHashMap<usize, WeakVariable>,
    next_backup: Instant,
}

struct Replaced {
    variable: Variable,
    value: Tensor,
    /// An eager op may wait long for its submission, and anything may be assigned meanwhile.
    is_in_function: bool,
}

impl Default for Journal {
    fn default() -> Self {
        Self { replaced: Vec::new(), written: FxHashMap::default(), next_backup: Instant::now() + BACKUP_INTERVAL }
    }
}

impl Journal {
    /// Comes before a variable takes a value that is only on the GPU.
    pub(super) fn will_leave_host(&mut self, variable: &Variable) -> Result<()> {
        let (value, weak) = (variable.current(), variable.downgrade());
        // A value that was merely read is no backup, since the other variables have none of that step.
        let starts_anew = value.resident().is_none() || !self.written.contains_key(&weak.address());
        if let Some(seen) = value.host_copy().filter(|_| starts_anew && variable.is_initialized()) {
            variable.set_backup(Some(seen.detached()?));
            self.written.insert(weak.address(), weak);
        }
        Ok(())
    }

    /// Comes before a variable's value is replaced, rather than overwritten by a pending launch.
    pub(super) fn will_replace(&mut self, variable: &Variable, is_in_function: bool) {
        if variable.is_initialized() {
            self.replaced.push(Replaced { variable: variable.clone(), value: variable.current(), is_in_function });
        }
    }

    pub(super) fn commit(&mut self) {
        self.replaced.clear();
    }

    /// `is_spoiled` says whether a value was to come from the submission that failed.
    pub(super) fn undo(&mut self, is_spoiled: impl Fn(&Tensor) -> bool) {
        for Replaced { variable, value, is_in_function } in self.replaced.drain(..).rev() {
            if is_in_function || is_spoiled(&variable.current()) {
                variable.initialize(value);
            }
        }
    }

    /// If all the weights have been read since their last update, as by a save, nothing goes back further than that.
    pub(super) fn restore_from_host(&mut self, device: &str) {
        let mut variables = self.written_variables();
        variables.retain(|variable| variable.current().device() == device);
        let are_weights_read =
            variables.iter().all(|variable| !variable.trainable() || !variable.current().is_only_on_device());
        for variable in variables {
            let read = variable.current().host_copy().filter(|_| are_weights_read).cloned();
            read.or(variable.set_backup(None)).into_iter().for_each(|value| variable.initialize(value));
        }
        self.written.clear();
    }

    pub(super) fn written_variables(&mut self) -> Vec<Variable> {
        self.written.retain(|_, variable| variable.upgrade().is_some());
        self.written.values().filter_map(WeakVariable::upgrade).collect()
    }

    pub(super) fn is_backup_due(&self) -> bool {
        Instant::now() >= self.next_backup
    }

    pub(super) fn note_backup(&mut self, took: Duration) {
        self.next_backup = Instant::now() + BACKUP_INTERVAL.max(took * BACKUP_SHARE);
    }
}
