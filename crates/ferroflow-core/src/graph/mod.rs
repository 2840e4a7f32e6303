//! Graphs: ops recorded in the order in which they are to run.
//!
//! A node reads only earlier nodes, and everything that runs or rewrites a graph keeps stateful nodes in their order.
//! That is all it takes to keep reads and writes of variables in program order.

mod collections;
mod element;
mod program;
mod symbols;
mod variables;

use std::fmt;
use std::panic::Location;
use std::sync::{Arc, OnceLock};

pub(crate) use element::Element;
pub use element::GraphElement;
use parking_lot::Mutex;
pub use program::Program;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
pub use variables::VariableOptions;

use crate::dispatch::route::Site;
use crate::dispatch::{Inference, Op, Outputs, Specs, context, infer};
use crate::value::tensor::TensorId;
use crate::value::tensor::symbol::Origin;
use crate::{AttrValue, DType, Operation, Result, Tensor, TensorSpec, error};

/// One output of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Edge {
    pub node: usize,
    pub output: usize,
}

impl Edge {
    /// A node's first output.
    pub(crate) fn first(node: usize) -> Self {
        Self { node, output: 0 }
    }
}

#[derive(Clone)]
pub struct Node {
    /// The compiler copies each node several times, and the copies share it.
    pub name: Arc<str>,
    pub op: Op,
    pub inputs: SmallVec<[Edge; 3]>,
    /// Earlier nodes that a session must run with this one. A function needs none, as it runs all effects in order.
    pub controls: Vec<usize>,
    pub outputs: Specs,
    /// See [`Inference::is_final`].
    pub is_checked: bool,
    pub location: Option<&'static Location<'static>>,
}

impl Node {
    /// The value of a `Const`.
    pub(crate) fn constant(&self) -> Option<&Tensor> {
        (self.op.name() == "Const").then(|| self.op.tensor_attr("value"))
    }

    pub(crate) fn site(&self) -> Site<'_> {
        Site { location: self.location, node: Some(&self.name) }
    }
}

/// Which calls on constants run while tracing, rather than becoming nodes.
#[derive(Clone, Copy, PartialEq)]
pub enum Folding {
    /// Nothing, since a session may feed any tensor.
    Nothing,
    /// Those on integers and other values without gradients. A captured float may be watched by a tape later on.
    WithoutGradients,
    /// All of them, since no tape will see the graph.
    Everything,
}

/// The ops that a function was traced to. Clones are handles to the same graph.
#[derive(Clone)]
pub struct Graph(Arc<Shared>);

struct Shared {
    folding: Folding,
    /// The addresses of the graphs that were being traced when this one began, whose tensors it may capture.
    enclosing: Vec<usize>,
    /// It applies to the graphs of branches and loops inside this one too.
    rewrite: OnceLock<Rewrite>,
    state: Mutex<State>,
}

/// What to trace in place of an op that a [replay](Program::replay) brings into a graph, if not the op itself.
pub(crate) type Rewrite = fn(&Op, &[Tensor]) -> Option<Result<Vec<Tensor>>>;

#[derive(Default)]
struct State {
    nodes: Vec<Arc<Node>>,
    by_name: FxHashMap<String, usize>,
    /// The last suffix that each name needed.
    suffixes: FxHashMap<String, usize>,
    /// See [`Graph::name_after`].
    namesake: Option<Arc<Node>>,
    /// Where each tensor from outside enters: as a constant, or through one of `captures`.
    entries: FxHashMap<TensorId, Edge>,
    /// Tensors of enclosing graphs, with the placeholders that stand for them.
    captures: Vec<(Tensor, Edge)>,
    /// Why some nodes of an imported graph are missing.
    failures: FxHashMap<String, crate::Error>,
    collections: std::collections::BTreeMap<String, Vec<Edge>>,
    /// The node that gives each variable its first value, by its handle.
    initializers: FxHashMap<TensorId, usize>,
}

impl Default for Graph {
    fn default() -> Self {
        Self::new()
    }
}

impl Graph {
    /// An empty graph, for a [`Session`](crate::Session) to run.
    pub fn new() -> Self {
        Self::with_folding(Folding::Nothing)
    }

    /// Runs `work` so that its ops are added to this graph, and give symbolic tensors.
    pub fn as_default<R>(&self, work: impl FnOnce() -> R) -> R {
        context::enter(Some(self.clone()), work)
    }

    /// An empty graph inside whichever this thread is tracing.
    pub(crate) fn nested(folding: Folding) -> Self {
        let Some(outer) = context::graph() else { return Self::with_folding(folding) };
        let enclosing = [&outer.0.enclosing[..], &[outer.address()]].concat();
        Self(Arc::new(Shared { folding, enclosing, rewrite: outer.0.rewrite.clone(), state: Mutex::default() }))
    }

    fn with_folding(folding: Folding) -> Self {
        Self(Arc::new(Shared { folding, enclosing: Vec::new(), rewrite: OnceLock::new(), state: Mutex::default() }))
    }

    pub(crate) fn set_rewrite(&self, rewrite: Rewrite) {
        self.0.rewrite.get_or_init(|| rewrite);
    }

    fn rewrite(&self) -> Option<Rewrite> {
        self.0.rewrite.get().copied()
    }

    /// All nodes, in the order in which they run.
    pub fn get_operations(&self) -> Vec<Operation> {
        let count = self.0.state.lock().nodes.len();
        (0..count).map(|node| self.operation(node)).collect()
    }

    /// The node with this name.
    ///
    /// # Errors
    /// `NotFound` if there is none.
    pub fn get_operation_by_name(&self, name: &str) -> Result<Operation> {
        self.node_named(name).map(|node| self.operation(node))
    }

    #[doc(hidden)]
    pub fn node_named(&self, name: &str) -> Result<usize> {
        let state = self.0.state.lock();
        let failure = || {
            state
                .failures
                .get(name)
                .cloned()
                .unwrap_or_else(|| error!(NotFound, "the graph has no operation named {name:?}"))
        };
        state.by_name.get(name).copied().ok_or_else(failure)
    }

    pub(crate) fn remember_failure(&self, name: &str, error: crate::Error) {
        self.0.state.lock().failures.insert(context::scoped_name(name), error);
    }

    /// Adds a node without inputs as it is, where dispatch would run it at once.
    #[doc(hidden)]
    pub fn add_unevaluated(&self, op: Op) -> Result<Tensor> {
        let inference = infer(&op, &[])?;
        Ok(self.add(op, &[], inference, Site::default())?.remove(0))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.state.lock().nodes.len()
    }

    /// Whether a node stands for this tensor from outside.
    pub(crate) fn holds(&self, tensor: &Tensor) -> bool {
        self.0.state.lock().entries.contains_key(&tensor.id())
    }

    /// Adds the node that stands for an eager tensor from now on. It keeps the very tensor, so that a tape that watches it
    /// recognises it when the graph is replayed.
    pub(crate) fn add_constant(&self, name: &str, tensor: &Tensor) -> Result<Edge> {
        let node =
            self.add_source("Const", name, [("dtype", tensor.dtype().into()), ("value", tensor.clone().into())])?;
        let edge = self.edge_for(&node)?;
        self.0.state.lock().entries.insert(tensor.id(), edge);
        Ok(edge)
    }

    /// The tensor named `node:index`.
    ///
    /// # Errors
    /// `NotFound` if there is none.
    pub fn get_tensor_by_name(&self, name: &str) -> Result<Tensor> {
        let parts = name.rsplit_once(':').and_then(|(node, output)| Some((node, output.parse::<usize>().ok()?)));
        let (node, output) =
            parts.ok_or_else(|| error!(InvalidArgument, "{name:?} is not a tensor's name, such as \"{name}:0\""))?;
        let outputs = self.get_operation_by_name(node)?.outputs().to_vec();
        outputs
            .get(output)
            .cloned()
            .ok_or_else(|| error!(NotFound, "{node:?} has {} outputs, so there is no {name:?}", outputs.len()))
    }

    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    #[doc(hidden)]
    pub fn folding(&self) -> Folding {
        self.0.folding
    }

    #[doc(hidden)]
    pub fn node(&self, node: usize) -> Arc<Node> {
        self.0.state.lock().nodes[node].clone()
    }

    pub(crate) fn nodes(&self) -> Vec<Arc<Node>> {
        self.0.state.lock().nodes.clone()
    }

    #[doc(hidden)]
    pub fn tensor(&self, edge: Edge) -> Tensor {
        let node = self.node(edge.node);
        Tensor::symbolic(node.outputs[edge.output].clone(), Origin::Node(self.clone(), edge), node.constant().cloned())
    }

    fn outputs(&self, node: usize) -> Outputs {
        (0..self.node(node).outputs.len()).map(|output| self.tensor(Edge { node, output })).collect()
    }

    pub(crate) fn operation(&self, index: usize) -> Operation {
        let node = self.node(index);
        let inputs = node.inputs.iter().map(|&edge| self.tensor(edge)).collect();
        Operation::new(node.op.clone(), inputs, self.outputs(index), Some((self.clone(), index)))
    }

    pub(crate) fn consumers(&self, edge: Edge) -> Vec<(Operation, usize)> {
        let mut consumers = Vec::new();
        for (index, node) in self.nodes().iter().enumerate() {
            let slots = (0..node.inputs.len()).filter(|&slot| node.inputs[slot] == edge);
            consumers.extend(slots.map(|slot| (self.operation(index), slot)));
        }
        consumers
    }

    /// Names the nodes that are added from now on after one that they replace. Such names serve messages and profiles
    /// alone, so they need not be unique, and cannot be looked up.
    pub(crate) fn name_after(&self, replaced: &Arc<Node>) {
        self.0.state.lock().namesake = Some(replaced.clone());
    }

    /// Appends a node, and returns its symbolic outputs.
    pub(crate) fn add(&self, mut op: Op, inputs: &[Tensor], inference: Inference, site: Site) -> Result<Outputs> {
        crate::dispatch::copies::assign_stream(&mut op);
        let inputs = inputs.iter().map(|input| self.edge_for(input)).collect::<Result<_>>()?;
        let controls =
            context::with(
                |context| if context.graph.as_ref() == Some(self) { context.controls.clone() } else { Vec::new() },
            );
        let mut state = self.0.state.lock();
        let index = state.nodes.len();
        let name = match &state.namesake {
            Some(namesake) => {
                site.node.filter(|&own| own != &*namesake.name).map_or_else(|| namesake.name.clone(), Arc::from)
            }
            None => {
                let name = state.unique_name(context::scoped_name(site.node.unwrap_or(op.name())));
                state.by_name.insert(name.clone(), index);
                name.into()
            }
        };
        let Inference { specs: outputs, is_final: is_checked } = inference;
        state.nodes.push(Arc::new(Node { name, op, inputs, controls, outputs, is_checked, location: site.location }));
        drop(state);
        Ok(self.outputs(index))
    }

    fn add_source(&self, op: &str, name: &str, attrs: [(&'static str, AttrValue); 2]) -> Result<Tensor> {
        let op = Op { attrs: attrs.into(), ..Op::new(op)? };
        let inference = infer(&op, &[])?;
        Ok(self.add(op, &[], inference, Site { location: None, node: Some(name) })?.remove(0))
    }

    #[doc(hidden)]
    pub fn placeholder(&self, name: &str, spec: &TensorSpec) -> Result<Tensor> {
        self.add_source("Placeholder", name, [("dtype", spec.dtype.into()), ("shape", spec.shape.clone().into())])
    }

    /// Where `tensor` is in this graph, after bringing it in if it comes from outside.
    #[doc(hidden)]
    pub fn edge_for(&self, tensor: &Tensor) -> Result<Edge> {
        let is_capture = match tensor.edge() {
            Some((graph, edge)) if graph == self => return Ok(edge),
            Some((graph, _)) if self.0.enclosing.contains(&graph.address()) => true,
            None if !tensor.is_symbolic() => false,
            _ => {
                return Err(error!(
                    FailedPrecondition,
                    "{tensor} belongs to another function or model, and cannot be used here"
                ));
            }
        };
        if let Some(&edge) = self.0.state.lock().entries.get(&tensor.id()) {
            return Ok(edge);
        }
        if !is_capture {
            return self.add_constant(if tensor.dtype() == DType::Resource { "resource" } else { "Const" }, tensor);
        }
        let edge = self.edge_for(&self.placeholder("captured", tensor.spec())?)?;
        let mut state = self.0.state.lock();
        state.entries.insert(tensor.id(), edge);
        state.captures.push((tensor.clone(), edge));
        Ok(edge)
    }

    /// Hands over the captured tensors. The graph must not keep them, since their own graph may come to hold this one.
    pub(crate) fn take_captures(&self) -> Vec<(Tensor, Edge)> {
        let mut state = self.0.state.lock();
        state.entries.clear();
        std::mem::take(&mut state.captures)
    }
}

impl State {
    fn unique_name(&mut self, wanted: String) -> String {
        let mut name = wanted.clone();
        let suffix = self.suffixes.entry(wanted.clone()).or_default();
        while self.by_name.contains_key(&name) {
            *suffix += 1;
            name = format!("{wanted}_{suffix}");
        }
        name
    }
}

/// Whether the two are handles to one graph.
impl PartialEq for Graph {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Graph {}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<tf.Graph of {} operations>", self.0.state.lock().nodes.len())
    }
}
