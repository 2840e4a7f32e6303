//! Giving a checkpoint's values to a module's variables, now or when they are made.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use ferroflow_core::internal::{Deferred, Role, SavedObject};
use ferroflow_core::{self as tf, Module, Result, Tensor, TensorSpec, Variable, ensure, error, init_scope};
use ferroflow_formats::bundle::OBJECT_GRAPH_KEY;
use ferroflow_formats::proto::TrackableObject;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::CheckpointReader;
use crate::object_graph::{ObjectGraph, path_of_child};

/// What a restore has left out so far. It follows the variables that are made later.
#[derive(Clone)]
pub struct RestoreStatus(Arc<Restore>);

struct Restore {
    /// The checkpoint's tree of objects, with the root first.
    objects: Vec<TrackableObject>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The values for modules that wait, read at once because the files may be pruned before they are needed.
    held: FxHashMap<String, Tensor>,
    restored: FxHashSet<Variable>,
    /// The variables that have no value in the checkpoint, with their paths.
    lacking: FxHashMap<Variable, String>,
    unused: BTreeSet<String>,
}

/// A module's path from the root, and the saved object at the same path.
#[derive(Clone)]
struct Place {
    path: String,
    saved: Option<usize>,
}

/// The saved object at one place of a restore.
struct SavedAt {
    restore: Arc<Restore>,
    place: Place,
}

impl SavedObject for SavedAt {
    fn variable_names(&self, field: &str) -> Vec<&str> {
        let objects = &self.restore.objects;
        let list = self.restore.child(&self.place, field).saved.and_then(|saved| objects.get(saved));
        let items = list.iter().flat_map(|list| &list.children).filter_map(|item| objects.get(item.node_id as usize));
        items.filter_map(|item| Some(item.attributes.first()?.full_name.as_str())).collect()
    }

    fn restore_into(&self, module: &dyn Module) -> Result<()> {
        let Self { restore, place } = self;
        let mut matches = Matches::default();
        restore.walk_children(module, place, false, &mut matches);
        let is_foreign = matches.found.is_empty() && matches.waiting.is_empty() && !matches.lacking.is_empty();
        ensure!(!is_foreign, "the restored checkpoint names the variables of {} otherwise", place.path);
        let held = |key: &str| {
            let value = restore.progress.lock().held.get(key).cloned();
            value.ok_or_else(|| error!(FailedPrecondition, "{key} has gone to another variable"))
        };
        init_scope(|| restore.apply(matches, held)).map_err(|error| error.context("restoring a checkpoint"))
    }
}

/// What a walk over a module finds.
#[derive(Default)]
struct Matches {
    found: Vec<(Variable, String)>,
    lacking: Vec<(Variable, String)>,
    waiting: Vec<(Deferred, Place)>,
    /// The paths of empty cells that have saved values, and that nothing would fill.
    unmade: Vec<String>,
    refusals: Vec<tf::Error>,
}

impl Restore {
    fn child(&self, parent: &Place, name: &str) -> Place {
        let children = parent.saved.and_then(|saved| self.objects.get(saved)).map_or(&[][..], |saved| &saved.children);
        let saved = children.iter().find(|child| child.local_name == name).map(|child| child.node_id as usize);
        Place { path: path_of_child(&parent.path, name), saved }
    }

    fn key(&self, saved: usize) -> Option<&str> {
        let value = self.objects.get(saved)?.attributes.iter().find(|value| value.name == "VARIABLE_VALUE")?;
        Some(&value.checkpoint_key)
    }

    /// The keys of the values at and below a place.
    fn keys_below(&self, place: &Place) -> Vec<&str> {
        let mut keys = Vec::new();
        let mut seen = FxHashSet::default();
        let mut pending = Vec::from_iter(place.saved);
        while let Some(saved) = pending.pop() {
            if let Some(object) = self.objects.get(saved).filter(|_| seen.insert(saved)) {
                keys.extend(self.key(saved));
                pending.extend(object.children.iter().map(|child| child.node_id as usize));
            }
        }
        keys
    }

    /// Matches what a module holds. `will_return` says that a module around it waits, and so will walk it again.
    fn walk_children(self: &Arc<Self>, module: &dyn Module, place: &Place, will_return: bool, matches: &mut Matches) {
        let mut walk = |name: &str, child: &dyn Module| self.walk(child, self.child(place, name), will_return, matches);
        module.visit(&mut walk);
        if let Some((name, state)) = module.training_state() {
            walk(name, state);
        }
    }

    fn walk(self: &Arc<Self>, module: &dyn Module, place: Place, will_return: bool, matches: &mut Matches) {
        let saved = SavedAt { restore: self.clone(), place: place.clone() };
        matches.refusals.extend(module.check_saved(&saved).err());
        match (module.role(), module.deferred()) {
            (Role::Variable(variable), _) => match place.saved.and_then(|saved| self.key(saved)) {
                Some(key) => matches.found.push((variable.clone(), key.to_owned())),
                None => matches.lacking.push((variable.clone(), place.path)),
            },
            (Role::Unmade, _) if !will_return && !self.keys_below(&place).is_empty() => matches.unmade.push(place.path),
            (_, Some(deferred)) if !self.keys_below(&place).is_empty() => {
                self.walk_children(module, &place, true, matches);
                matches.waiting.push((deferred.clone(), place));
            }
            _ => self.walk_children(module, &place, will_return, matches),
        }
    }

    /// Assigns all the values that were found, or none.
    fn apply(self: &Arc<Self>, matches: Matches, read: impl Fn(&str) -> Result<Tensor>) -> Result<()> {
        matches.refusals.into_iter().next().map_or(Ok(()), Err)?;
        if let Some(path) = matches.unmade.first() {
            let field = path.trim_end_matches('/');
            return Err(error!(FailedPrecondition, "{field} has saved values, but is not made yet; make it first"));
        }
        let mut assignments = Vec::new();
        for (variable, key) in matches.found {
            if !self.progress.lock().restored.contains(&variable) {
                let value = read(&key)?;
                let spec = TensorSpec::new(variable.shape(), variable.dtype());
                ensure!(spec.is_compatible_with(&value), "{key} is {}, but its variable is {spec}", value.spec());
                assignments.push((variable, key, value));
            }
        }
        let mut progress = self.progress.lock();
        progress.lacking.extend(matches.lacking);
        for (variable, key, value) in assignments {
            variable.assign(value)?;
            progress.held.remove(&key);
            progress.unused.remove(&key);
            progress.restored.insert(variable);
        }
        for (deferred, place) in matches.waiting {
            deferred.hold(Arc::new(SavedAt { restore: self.clone(), place }));
        }
        Ok(())
    }
}

/// Restores `root`, whose `counter` alone does not count as a match.
pub(super) fn restore(root: &dyn Module, counter: &Variable, reader: &CheckpointReader) -> Result<RestoreStatus> {
    let objects = reader.objects()?.map(|graph| graph.nodes);
    let goes_by_name = objects.is_none();
    let unused = reader.0.keys().filter(|key| *key != OBJECT_GRAPH_KEY).map(str::to_owned).collect();
    let progress = Mutex::new(Progress { unused, ..Progress::default() });
    let restore = Arc::new(Restore { objects: objects.unwrap_or_default(), progress });

    let mut matches = Matches::default();
    if goes_by_name {
        match_by_name(root, reader, &mut matches);
    } else {
        restore.walk_children(root, &Place { path: String::new(), saved: Some(0) }, false, &mut matches);
    }
    matches.lacking.retain(|(variable, _)| variable != counter);
    let is_matched = matches.found.iter().any(|(variable, _)| variable != counter);
    let mut names = Vec::new();
    root.visit(&mut |name, _| names.push(name.to_owned()));
    names.retain(|name| name != counter.name());
    if !is_matched && matches.waiting.is_empty() && matches.unmade.is_empty() && !names.is_empty() {
        let saved = restore.progress.lock().unused.iter().take(5).cloned().collect::<Vec<_>>().join(", ");
        return Err(error!(
            NotFound,
            "nothing in the checkpoint matches {}; its first keys are {saved}",
            names.join(", ")
        ));
    }

    let mut held = FxHashMap::default();
    for key in matches.waiting.iter().flat_map(|(_, place)| restore.keys_below(place)) {
        if !held.contains_key(key) {
            held.insert(key.to_owned(), reader.get_tensor(key)?);
        }
    }
    restore.progress.lock().held = held;
    restore.apply(matches, |key| reader.get_tensor(key))?;
    Ok(RestoreStatus(restore))
}

/// A checkpoint of TensorFlow 1 has no tree, and its keys are the variables' names.
fn match_by_name(root: &dyn Module, reader: &CheckpointReader, matches: &mut Matches) {
    for (_, path, variable) in ObjectGraph::with_training_state(root).variables() {
        if reader.has_tensor(variable.name()) {
            matches.found.push((variable.clone(), variable.name().to_owned()));
        } else {
            matches.lacking.push((variable.clone(), path));
        }
    }
}

impl RestoreStatus {
    fn unrestored(&self) -> BTreeSet<String> {
        let progress = self.0.progress.lock();
        let lacking = progress.lacking.iter().filter(|(variable, _)| !progress.restored.contains(variable));
        lacking.map(|(_, path)| path.clone()).collect()
    }

    /// Checks that every variable that exists so far got a value.
    ///
    /// # Errors
    /// Names those that did not.
    pub fn assert_existing_objects_matched(&self) -> Result<()> {
        let unrestored = Vec::from_iter(self.unrestored());
        if unrestored.is_empty() {
            Ok(())
        } else {
            Err(error!(NotFound, "the checkpoint lacks {}", unrestored.join(", ")))
        }
    }

    /// Checks that every variable got a value, and that every saved value went to a variable.
    ///
    /// # Errors
    /// Names those that did not.
    pub fn assert_consumed(&self) -> Result<()> {
        self.assert_existing_objects_matched()?;
        let unused = Vec::from_iter(self.0.progress.lock().unused.clone());
        if unused.is_empty() { Ok(()) } else { Err(error!(NotFound, "no variable took {}", unused.join(", "))) }
    }
}

impl fmt::Debug for RestoreStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unrestored = self.unrestored();
        let unused = &self.0.progress.lock().unused;
        f.debug_struct("RestoreStatus").field("unrestored", &unrestored).field("unused", unused).finish()
    }
}
