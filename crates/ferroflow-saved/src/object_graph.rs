//! The tree of a module's attributes, by which TensorFlow's checkpoints name their values.

use std::path::Path;

use ferroflow_core::internal::{Role, TensorId};
use ferroflow_core::{ByteString, IntoTensor, Module, Result, Variable, init_scope};
use ferroflow_formats::bundle;
use ferroflow_formats::proto::{self, ObjectReference};
use ferroflow_ops::internal::write_tensors;
use rustc_hash::FxHashMap;

/// Objects by number, with the root first.
pub(crate) struct ObjectGraph {
    pub objects: Vec<Object>,
    variables: FxHashMap<TensorId, usize>,
    has_training_state: bool,
}

pub(crate) struct Object {
    pub kind: Kind,
    pub children: Vec<ObjectReference>,
    /// The attributes that lead to it, as a checkpoint's key starts.
    path: String,
}

pub(crate) enum Kind {
    Plain,
    List,
    Variable(Variable),
    /// What only a SavedModel has.
    Saved(proto::SavedObjectKind),
}

impl Object {
    pub(crate) fn checkpoint_key(&self) -> String {
        format!("{}.ATTRIBUTES/VARIABLE_VALUE", self.path)
    }
}

/// The path of an attribute, with the escapes of a checkpoint's keys.
pub(crate) fn path_of_child(parent: &str, name: &str) -> String {
    format!("{parent}{}/", name.replace('.', "..").replace('/', ".S"))
}

impl ObjectGraph {
    pub(crate) fn of(root: &dyn Module) -> Self {
        Self::new(root, false)
    }

    /// The tree that a checkpoint keeps, which has models' optimizers too.
    pub(crate) fn with_training_state(root: &dyn Module) -> Self {
        Self::new(root, true)
    }

    fn new(root: &dyn Module, has_training_state: bool) -> Self {
        let mut graph = Self {
            objects: vec![Object { kind: Kind::Plain, children: Vec::new(), path: String::new() }],
            variables: FxHashMap::default(),
            has_training_state,
        };
        root.visit(&mut |name, child| graph.add_module(0, name, child));
        graph
    }

    /// Adds a module as an attribute of `parent`.
    pub(crate) fn add_module(&mut self, parent: usize, name: &str, module: &dyn Module) {
        let node = match module.role() {
            Role::Absent | Role::Unmade => return,
            Role::Variable(variable) => return self.add_variable(parent, name, variable),
            Role::List => self.add(parent, name, Kind::List),
            _ => self.add(parent, name, Kind::Plain),
        };
        module.visit(&mut |name, child| self.add_module(node, name, child));
        if let Some((name, state)) = module.training_state().filter(|_| self.has_training_state) {
            self.add_module(node, name, state);
        }
    }

    fn add_variable(&mut self, parent: usize, name: &str, variable: &Variable) {
        match self.node_of(variable) {
            Some(node) => self.link(parent, name, node),
            None => {
                let node = self.add(parent, name, Kind::Variable(variable.clone()));
                self.variables.insert(variable.handle().id(), node);
            }
        }
    }

    pub(crate) fn node_of(&self, variable: &Variable) -> Option<usize> {
        self.variables.get(&variable.handle().id()).copied()
    }

    pub(crate) fn add(&mut self, parent: usize, name: &str, kind: Kind) -> usize {
        let path = path_of_child(&self.objects[parent].path, name);
        self.objects.push(Object { kind, children: Vec::new(), path });
        self.link(parent, name, self.objects.len() - 1);
        self.objects.len() - 1
    }

    fn link(&mut self, parent: usize, name: &str, node: usize) {
        self.objects[parent].children.push(ObjectReference { node_id: node as i32, local_name: name.to_owned() });
    }

    pub(crate) fn has_child(&self, parent: usize, name: &str) -> bool {
        self.objects[parent].children.iter().any(|child| child.local_name == name)
    }

    /// Each variable with its node and its key.
    pub(crate) fn variables(&self) -> impl Iterator<Item = (usize, String, &Variable)> {
        self.objects.iter().enumerate().filter_map(|(node, object)| match &object.kind {
            Kind::Variable(variable) => Some((node, object.checkpoint_key(), variable)),
            _ => None,
        })
    }

    /// Writes the variables and the tree as a checkpoint.
    pub(crate) fn write_checkpoint(&self, prefix: &Path) -> Result<()> {
        let tracked =
            |object: &Object| proto::TrackableObject { children: object.children.clone(), ..Default::default() };
        let mut nodes = Vec::from_iter(self.objects.iter().map(tracked));
        let mut tensors = Vec::new();
        for (node, key, variable) in self.variables() {
            tensors.push((key.clone(), init_scope(|| variable.read_value())?));
            let saved = proto::SerializedTensor {
                name: "VARIABLE_VALUE".into(),
                full_name: variable.name().to_owned(),
                checkpoint_key: key,
            };
            nodes[node].attributes.push(saved);
        }
        let tree = ByteString::from(proto::encode(&proto::TrackableObjectGraph { nodes }));
        tensors.push((bundle::OBJECT_GRAPH_KEY.to_owned(), tree.into_tensor()?));
        write_tensors(prefix, &tensors)
    }
}
