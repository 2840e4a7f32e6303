//! What a module knows of a checkpoint that is being restored into it.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Module;
use crate::Result;

/// What a checkpoint has in the place of a module.
pub trait SavedObject: Send + Sync {
    /// The names that the variables in the module's list `field` had when they were saved.
    fn variable_names(&self, field: &str) -> Vec<&str>;

    /// Gives the variables that `module` has made so far their saved values.
    ///
    /// # Errors
    /// If a value does not fit its variable, or none of the saved values belongs to any.
    fn restore_into(&self, module: &dyn Module) -> Result<()>;
}

/// A borrowed [`SavedObject`].
pub type Saved<'a> = &'a dyn SavedObject;

/// Where a restore waits inside a module that has yet to make its variables.
#[derive(Clone, Default)]
pub struct Deferred(Arc<Mutex<Option<Arc<dyn SavedObject>>>>);

impl Deferred {
    /// Keeps what was saved for the module until it is [filled](Self::fill).
    pub fn hold(&self, saved: Arc<dyn SavedObject>) {
        *self.0.lock() = Some(saved);
    }

    /// Looks at what was saved for the module, if a restore waits.
    pub fn inspect<T>(&self, look: impl FnOnce(Saved<'_>) -> T) -> Option<T> {
        self.0.lock().as_deref().map(look)
    }

    /// Lets the restore that waits here go on waiting in another module.
    pub fn hand_over(&self, other: &Self) {
        *other.0.lock() = self.0.lock().take();
    }

    /// Restores the variables that `module` has made so far, and goes on waiting for more.
    ///
    /// # Errors
    /// As [`SavedObject::restore_into`].
    pub fn fill_so_far(&self, module: &dyn Module) -> Result<()> {
        // The lock is released first, because the walk over the module may come back to it.
        let waiting = self.0.lock().clone();
        waiting.map_or(Ok(()), |saved| saved.restore_into(module))
    }

    /// Restores the variables of `module`, which has now made them all.
    ///
    /// # Errors
    /// As [`fill_so_far`](Self::fill_so_far). The restore then still waits.
    pub fn fill(&self, module: &dyn Module) -> Result<()> {
        self.fill_so_far(module)?;
        self.0.lock().take();
        Ok(())
    }
}

impl fmt::Debug for Deferred {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Deferred").field(&self.0.lock().is_some()).finish()
    }
}
