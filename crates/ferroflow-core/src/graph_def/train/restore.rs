//! Giving a checkpoint's values to a module's variables, now or when they are made.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use ferroflow_formats::bundle::OBJECT_GRAPH_KEY;
use ferroflow_formats::proto::TrackableObject;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::CheckpointReader;
use crate::graph_def::object_graph::{ObjectGraph, path_of_child};
use crate::module::Role;
use crate::{Module, Result, Tensor, TensorSpec, Variable, ensure, error, init_scope};

/// What a restore has left out so far. It follows the variables that are made later.
#[derive(Clone)]
pub struct RestoreStatus(Arc<Restore>);

/// Where a restore waits inside a module that has yet to make its variables.
#[derive(Clone, Default)]
pub struct Deferred(Arc<Mutex<Option<Waiting>>>);

#[derive(Clone)]
struct Waiting {
    restore: Arc<Restore>,
    place: Place,
}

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

/// What a checkpoint has in the place of a module.
#[derive(Clone, Copy)]
pub struct Saved<'a> {
    restore: &'a Restore,
    place: &'a Place,
}

impl<'a> Saved<'a> {
    /// The names that the variables in the module's list `field` had when they were saved.
    pub fn variable_names(self, field: &str) -> Vec<&'a str> {
        let objects = &self.restore.objects;
        let list = self.restore.child(self.place, field).saved.and_then(|saved| objects.get(saved));
        let items = list.iter().flat_map(|list| &list.children).filter_map(|item| objects.get(item.node_id as usize));
        items.filter_map(|item| Some(item.attributes.first()?.full_name.as_str())).collect()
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
    refusals: Vec<crate::Error>,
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
        let (mut keys, mut seen) = (Vec::new(), FxHashSet::default());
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
    fn walk_children(&self, module: &dyn Module, place: &Place, will_return: bool, matches: &mut Matches) {
        let mut walk = |name: &str, child: &dyn Module| self.walk(child, self.child(place, name), will_return, matches);
        module.visit(&mut walk);
        if let Some((name, state)) = module.training_state() {
            walk(name, state);
        }
    }

    fn walk(&self, module: &dyn Module, place: Place, will_return: bool, matches: &mut Matches) {
        matches.refusals.extend(module.check_saved(Saved { restore: self, place: &place }).err());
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
                let (value, spec) = (read(&key)?, TensorSpec::new(variable.shape(), variable.dtype()));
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
            *deferred.0.lock() = Some(Waiting { restore: self.clone(), place });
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

impl Deferred {
    /// Looks at what was saved for the module, if a restore waits.
    pub fn inspect<T>(&self, look: impl FnOnce(Saved<'_>) -> T) -> Option<T> {
        self.0.lock().as_ref().map(|Waiting { restore, place }| look(Saved { restore, place }))
    }

    /// Lets the restore that waits here go on waiting in another module.
    pub fn hand_over(&self, other: &Self) {
        *other.0.lock() = self.0.lock().take();
    }

    /// Restores the variables that `module` has made so far, and goes on waiting for more.
    ///
    /// # Errors
    /// If a value does not fit its variable, or none of the saved values belongs to any.
    pub fn fill_so_far(&self, module: &dyn Module) -> Result<()> {
        let Some(Waiting { restore, place }) = self.0.lock().clone() else { return Ok(()) };
        let mut matches = Matches::default();
        restore.walk_children(module, &place, false, &mut matches);
        let is_foreign = matches.found.is_empty() && matches.waiting.is_empty() && !matches.lacking.is_empty();
        ensure!(!is_foreign, "the restored checkpoint names the variables of {} otherwise", place.path);
        let held = |key: &str| {
            let value = restore.progress.lock().held.get(key).cloned();
            value.ok_or_else(|| error!(FailedPrecondition, "{key} has gone to another variable"))
        };
        init_scope(|| restore.apply(matches, held)).map_err(|error| error.context("restoring a checkpoint"))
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

impl fmt::Debug for Deferred {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Deferred").field(&self.0.lock().is_some()).finish()
    }
}
