//! [`Checkpoint`].

use std::path::{Path, PathBuf};

use ferroflow_core::{self as tf, DType, Module, Result, TensorSpec, Variable, init_scope};

use super::manager::record;
use super::restore::{RestoreStatus, restore};
use crate::object_graph::ObjectGraph;

/// Saves and restores the variables of some named objects. A variable is found by the path of fields that leads to it, as
/// in Python, so the two read each other's checkpoints of objects whose attributes are named alike.
///
/// ```
/// use ferroflow::{self as tf, train::Checkpoint};
///
/// # let folder = tempfile::tempdir()?;
/// let step = tf::Variable::new(7i64)?;
/// let checkpoint = Checkpoint::new().with("step", &step);
/// let path = checkpoint.save(folder.path().join("ckpt"))?;
/// step.assign(0)?;
/// checkpoint.restore(&path)?.assert_consumed()?;
/// assert_eq!((step.item::<i64>()?, path.ends_with("ckpt-1")), (7, true));
/// # tf::Result::<()>::Ok(())
/// ```
#[must_use]
pub struct Checkpoint<'a> {
    objects: Vec<(String, Box<dyn Module + 'a>)>,
    save_counter: Variable,
}

impl Default for Checkpoint<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a> Checkpoint<'a> {
    /// A checkpoint of nothing yet.
    pub fn new() -> Self {
        let save_counter = Variable::uninitialized("save_counter", TensorSpec::new((), DType::Int64));
        save_counter.initialize(tf::Tensor::small(&[0i64], &[]));
        Self { objects: Vec::new(), save_counter }
    }

    /// The checkpoint with a variable, layer, model, optimizer or other module under `name`. A compiled model brings its
    /// optimizer along.
    pub fn with(mut self, name: impl Into<String>, object: impl Module + 'a) -> Self {
        let name = name.into();
        self.objects.retain(|(known, _)| *known != name);
        self.objects.push((name, Box::new(object)));
        self
    }

    /// How many times [`save`](Self::save) has been called, which is itself saved and restored.
    pub fn save_counter(&self) -> &Variable {
        &self.save_counter
    }

    /// Writes the files that start with `file_prefix`. If that fails, an earlier checkpoint there is left whole.
    ///
    /// # Errors
    /// If they cannot be written.
    pub fn write(&self, file_prefix: impl AsRef<Path>) -> Result<()> {
        ObjectGraph::with_training_state(self).write_checkpoint(file_prefix.as_ref())
    }

    pub(super) fn write_numbered(&self, file_prefix: &Path) -> Result<PathBuf> {
        let number = init_scope(|| self.save_counter.assign_add(1).and_then(|()| self.save_counter.item::<i64>()))?;
        let mut numbered = file_prefix.as_os_str().to_owned();
        numbered.push(format!("-{number}"));
        self.write(&numbered).map(|()| numbered.into())
    }

    /// Writes a checkpoint with the next number after `file_prefix`, records it as its folder's latest, and returns its prefix.
    ///
    /// # Errors
    /// If it cannot be written.
    pub fn save(&self, file_prefix: impl AsRef<Path>) -> Result<PathBuf> {
        let path = self.write_numbered(file_prefix.as_ref())?;
        record(std::slice::from_ref(&path)).map(|()| path)
    }

    /// Assigns the saved values to the variables. A layer, model, optimizer or metric that has not made its variables
    /// yet gets their values when it does. A checkpoint of TensorFlow 1 is matched by the names of those that exist.
    ///
    /// # Errors
    /// If the checkpoint is missing or damaged, a value does not fit its variable, or nothing matches at all. No variable
    /// has changed then.
    pub fn restore(&self, save_path: impl AsRef<Path>) -> Result<RestoreStatus> {
        let path = save_path.as_ref();
        init_scope(|| restore(self, &self.save_counter, &super::load_checkpoint(path)?))
            .map_err(|error| error.context(path.display()))
    }
}

impl Module for Checkpoint<'_> {
    fn visit(&self, visitor: &mut dyn FnMut(&str, &dyn Module)) {
        self.objects.iter().for_each(|(name, object)| visitor(name, object));
        visitor("save_counter", &self.save_counter);
    }
}

impl std::fmt::Debug for Checkpoint<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.objects.iter().map(|(name, _)| name)).finish()
    }
}
