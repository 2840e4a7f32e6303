//! Running compiled programs: plans, the cache that finds one for a call, and the memory that they share.

mod action;
mod cache;
mod cost;
mod plan;
mod schedule;
mod thread_choice;
mod weights;

use std::sync::LazyLock;

pub(crate) use cache::{Plans, Runner};
use parking_lot::Mutex;
use weights::WeightStore;

use crate::value::tensor::workspace::Workspace;

/// What all plans share.
#[derive(Default)]
struct Runtime {
    weights: WeightStore,
    /// One for each call that has run at the same time.
    idle_workspaces: Mutex<Vec<Workspace>>,
}

static DEFAULT: LazyLock<Runtime> = LazyLock::new(Runtime::default);

impl Runtime {
    /// Runs `work` so that its tensors reuse the buffers of earlier calls.
    fn in_workspace<R>(&self, work: impl FnOnce() -> R) -> R {
        let mut workspace = self.idle_workspaces.lock().pop().unwrap_or_default();
        let result = workspace.serve(work);
        self.idle_workspaces.lock().push(workspace);
        result
    }

    fn free_workspaces(&self) {
        self.idle_workspaces.lock().clear();
    }
}
