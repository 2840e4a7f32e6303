//! [`Checkpoint`].

use std::path::{Path, PathBuf};

use ferroflow_formats::proto::TrackableObjectGraph;
use rustc_hash::{FxHashMap, FxHashSet};

use super::manager::record;
use crate::interchange::object_graph::ObjectGraph;
use crate::{DType, Module, Result, TensorSpec, Variable, ensure, error, init_scope};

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

/// What a restore left out.
#[derive(Clone, Debug)]
pub struct RestoreStatus {
    unrestored: Vec<String>,
    unused: Vec<String>,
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
        save_counter.initialize(crate::Tensor::small(&[0i64], &[]));
        Self { objects: Vec::new(), save_counter }
    }

    /// The checkpoint with a variable, layer, model, optimizer or other module under `name`.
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
        ObjectGraph::of(self).write_checkpoint(file_prefix.as_ref())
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

    /// Assigns the saved values to the variables that exist now, so a model or optimizer must be built first. A
    /// checkpoint of TensorFlow 1 is matched by the variables' names.
    ///
    /// # Errors
    /// If the checkpoint is missing or damaged, or a value does not fit its variable. No variable has changed then.
    pub fn restore(&self, save_path: impl AsRef<Path>) -> Result<RestoreStatus> {
        init_scope(|| self.restore_from(save_path.as_ref()))
            .map_err(|error| error.context(save_path.as_ref().display()))
    }

    fn restore_from(&self, path: &Path) -> Result<RestoreStatus> {
        let (reader, own) = (super::load_checkpoint(path)?, ObjectGraph::of(self));
        let keys = reader.objects()?.map(|saved| matched_keys(&own, &saved));
        let (mut values, mut unrestored, mut used) = (Vec::new(), Vec::new(), FxHashSet::default());
        for (node, own_key, variable) in own.variables() {
            let key = keys.as_ref().map_or(Some(variable.name()), |keys| keys.get(&node).map(String::as_str));
            let Some(key) = key.filter(|key| reader.has_tensor(key)) else {
                unrestored.extend((*variable != self.save_counter).then_some(own_key));
                continue;
            };
            let (value, spec) = (reader.get_tensor(key)?, TensorSpec::new(variable.shape(), variable.dtype()));
            ensure!(spec.is_compatible_with(&value), "{key} is {}, but its variable is {spec}", value.spec());
            used.insert(key.to_owned());
            values.push((variable, value));
        }
        values.into_iter().try_for_each(|(variable, value)| variable.assign(value))?;
        let unused =
            reader.0.keys().filter(|key| !used.contains(*key) && *key != ferroflow_formats::bundle::OBJECT_GRAPH_KEY);
        Ok(RestoreStatus { unrestored, unused: unused.map(str::to_owned).collect() })
    }
}

/// Walks both trees by the names of the attributes, and gives the key that was saved for each node of `own`.
fn matched_keys(own: &ObjectGraph, saved: &TrackableObjectGraph) -> FxHashMap<usize, String> {
    let (mut keys, mut pending) = (FxHashMap::default(), vec![(0, 0)]);
    while let Some((node, twin)) = pending.pop() {
        let Some(twin) = saved.nodes.get(twin) else { continue };
        keys.extend(
            twin.attributes
                .iter()
                .find(|value| value.name == "VARIABLE_VALUE")
                .map(|value| (node, value.checkpoint_key.clone())),
        );
        for child in &own.objects[node].children {
            let named = twin.children.iter().find(|other| other.local_name == child.local_name);
            pending.extend(named.map(|other| (child.node_id as usize, other.node_id as usize)));
        }
    }
    keys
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

impl RestoreStatus {
    /// Checks that every variable got a value.
    ///
    /// # Errors
    /// Names those that did not.
    pub fn assert_existing_objects_matched(&self) -> Result<()> {
        self.unrestored
            .is_empty()
            .then_some(())
            .ok_or_else(|| error!(NotFound, "the checkpoint lacks {}", self.unrestored.join(", ")))
    }

    /// Checks that every variable got a value, and that every saved value went to a variable.
    ///
    /// # Errors
    /// Names those that did not.
    pub fn assert_consumed(&self) -> Result<()> {
        self.assert_existing_objects_matched()?;
        self.unused
            .is_empty()
            .then_some(())
            .ok_or_else(|| error!(NotFound, "no variable took {}", self.unused.join(", ")))
    }
}
