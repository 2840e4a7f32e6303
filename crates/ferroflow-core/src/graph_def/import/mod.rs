//! Turning the nodes of a GraphDef into dispatched ops.
//!
//! A node is evaluated when something needs it, through the same dispatch as users' code: while tracing that adds to the
//! graph, and eagerly it runs. Calls are inlined, and version 1's frames become branches and loops. A node that fails
//! leaves its error in place of its outputs, so that it matters only to what needs them.

mod arrays;
mod body;
mod calls;
mod conditionals;
mod frames;
mod lowering;
mod naming;
mod resources;
mod scope;
mod spelled;
mod survey;

use std::path::PathBuf;

pub use body::Body;
pub use body::Port;
use ferroflow_formats::proto::{self, FunctionDef, NodeDef};
pub use lowering::{is_lowered, is_standard};
pub(crate) use resources::Resources;
use rustc_hash::FxHashMap;
pub use scope::Scope;

use super::values::read_attr;
use crate::{FromAttr, Result, Tensor, Variable, error};

/// What all the nodes of one file share.
pub struct Importer {
    /// The nodes, and the library of functions.
    pub graph: proto::GraphDef,
    functions: FxHashMap<String, usize>,
    /// The file's own record of its ops, which names their outputs.
    op_defs: FxHashMap<String, proto::OpDef>,
    /// Whether any node looks inside an optional.
    reads_optionals: bool,
    /// The variables and tables that have been made so far.
    pub resources: Resources,
    /// Which files the ops may touch.
    pub file_access: FileAccess,
}

/// Which files the ops of a loaded graph may touch.
#[derive(Clone)]
pub enum FileAccess {
    /// They may touch none.
    None,
    /// They may read in this folder.
    Reading(PathBuf),
    /// They may read and write anywhere.
    Any,
}

impl Importer {
    /// An importer that has evaluated nothing yet.
    pub fn new(graph: proto::GraphDef, op_defs: Vec<proto::OpDef>, file_access: FileAccess) -> Self {
        let library = graph.library.iter().flat_map(|library| &library.function).enumerate();
        let functions =
            library.filter_map(|(index, function)| Some((function.signature.as_ref()?.name.clone(), index))).collect();
        let op_defs = op_defs.into_iter().map(|def| (def.name.clone(), def)).collect();
        let in_functions =
            graph.library.iter().flat_map(|library| &library.function).flat_map(|function| &function.node_def);
        let is_reader = |node: &NodeDef| matches!(&*node.op, "OptionalGetValue" | "OptionalHasValue");
        let reads_optionals = graph.node.iter().chain(in_functions).any(is_reader);
        Self { graph, functions, op_defs, reads_optionals, resources: Resources::default(), file_access }
    }

    fn function(&self, name: &str) -> Result<&FunctionDef> {
        let found = self.functions.get(name).zip(self.graph.library.as_ref());
        found
            .map(|(&index, library)| &library.function[index])
            .ok_or_else(|| error!(DataLoss, "the function {name:?} is missing"))
    }

    /// The graph's own nodes.
    pub fn body(&self) -> Body<'_> {
        Body::new(self, &self.graph.node, &[])
    }
}

/// What travels along an edge.
#[derive(Clone)]
pub enum Value {
    /// A plain value or a handle.
    Tensor(Tensor),
    /// Version 1's reference to a variable, which is read when an op that cannot write to it runs.
    Reference(Variable),
}

/// A value, or why there is none.
pub(crate) type Lazy = Result<Value>;

impl Value {
    pub(crate) fn tensor(self) -> Result<Tensor> {
        match self {
            Self::Tensor(tensor) => Ok(tensor),
            Self::Reference(variable) => variable.read_stored(),
        }
    }
}

fn tensors(values: &[Lazy]) -> Result<Vec<Tensor>> {
    values.iter().map(|value| value.clone()?.tensor()).collect()
}

fn values(tensors: impl IntoIterator<Item = Tensor>) -> Vec<Lazy> {
    tensors.into_iter().map(|tensor| Ok(Value::Tensor(tensor))).collect()
}

/// A node's attribute, if it is there and is a `T`.
fn attr<T: FromAttr>(node: &NodeDef, name: &str) -> Option<T> {
    T::from_attr(read_attr(node.attr.get(name)?).ok()?)
}

fn required<T: FromAttr>(node: &NodeDef, name: &str) -> Result<T> {
    attr(node, name).ok_or_else(|| error!(InvalidArgument, "{}: attribute {name} is missing or not supported", node.op))
}
