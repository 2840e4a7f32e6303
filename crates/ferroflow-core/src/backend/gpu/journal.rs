//! What it takes to leave variables with good values when a GPU fails.
//!
//! A submission that fails has not run, so putting back the values that were replaced for it undoes it. A lost device takes
//! all its values along, so each variable also keeps the last that the host saw, and those are renewed now and then.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::value::variable::WeakVariable;
use crate::{Result, Tensor, Variable};

/// The least time between two backups, and how many times as long as the last one took.
const BACKUP_INTERVAL: Duration = Duration::from_secs(30);
const BACKUP_SHARE: u32 = 100;

pub(super) struct Journal {
    /// Values that were replaced since the last submission, the oldest first.
    replaced: Vec<(Variable, Tensor)>,
    /// The variables that have been written here, by their addresses.
    written: FxHashMap<usize, WeakVariable>,
    next_backup: Instant,
    backup_began: Instant,
}

impl Default for Journal {
    fn default() -> Self {
        let now = Instant::now();
        Self {
            replaced: Vec::new(),
            written: FxHashMap::default(),
            next_backup: now + BACKUP_INTERVAL,
            backup_began: now,
        }
    }
}

impl Journal {
    /// Comes before a variable takes a value that is only on the GPU.
    pub(super) fn will_leave_host(&mut self, variable: &Variable) -> Result<()> {
        if let Some(seen) = variable.current().host_copy().filter(|_| variable.is_initialized()) {
            variable.set_backup(Some(seen.detached()?));
            let weak = variable.downgrade();
            self.written.insert(weak.address(), weak);
        }
        Ok(())
    }

    /// Comes before a variable's value is replaced, rather than overwritten by a pending launch.
    pub(super) fn will_replace(&mut self, variable: &Variable) {
        if variable.is_initialized() {
            self.replaced.push((variable.clone(), variable.current()));
        }
    }

    pub(super) fn commit(&mut self) {
        self.replaced.clear();
    }

    pub(super) fn undo(&mut self) {
        self.replaced.drain(..).rev().for_each(|(variable, value)| variable.initialize(value));
    }

    pub(super) fn restore_from_host(&mut self, device: &str) {
        for variable in self.written.drain().filter_map(|(_, variable)| variable.upgrade()) {
            let (value, backup) = (variable.current(), variable.set_backup(None));
            if let Some(seen) = value.host_copy().cloned().or(backup).filter(|_| value.device() == device) {
                variable.initialize(seen);
            }
        }
    }

    /// The variables for the host to read, if it is time.
    pub(super) fn begin_backup(&mut self) -> Option<Vec<Variable>> {
        self.backup_began = Some(Instant::now()).filter(|&now| now >= self.next_backup)?;
        self.written.retain(|_, variable| variable.upgrade().is_some());
        Some(self.written.values().filter_map(WeakVariable::upgrade).collect())
    }

    pub(super) fn end_backup(&mut self) {
        self.next_backup = Instant::now() + BACKUP_INTERVAL.max(self.backup_began.elapsed() * BACKUP_SHARE);
    }
}
