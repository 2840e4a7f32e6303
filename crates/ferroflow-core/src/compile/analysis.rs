//! What passes and back ends need to know about each node of a program.

use ferroflow_ir::Size;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::facts::Facts;
use super::step::Output;
use super::symbols::Symbols;
use crate::graph::{Edge, Node, Program};
use crate::value::tensor::Ints;
use crate::{DType, Tensor, Variable};

/// Stands among an edge's users for the program's caller.
const CALLER: usize = usize::MAX;

pub(crate) struct Analysis<'a> {
    pub program: &'a Program,
    pub symbols: &'a Symbols,
    facts: &'a Facts,
    live: Vec<bool>,
    invariant: Vec<bool>,
    users: FxHashMap<Edge, SmallVec<[usize; 2]>>,
}

impl<'a> Analysis<'a> {
    pub(super) fn new(program: &'a Program, facts: &'a Facts, symbols: &'a Symbols) -> Self {
        let (live, written) = (program.live_nodes(), program.written_handles());
        let is_unwritten_variable = |handle: &Tensor| {
            Variable::from_handle(handle).is_some()
                && written.as_ref().is_some_and(|written| !written.contains(&handle.id()))
        };
        let (mut invariant, mut users) = (Vec::<bool>::new(), FxHashMap::<_, SmallVec<_>>::default());
        for (index, node) in program.nodes.iter().enumerate() {
            invariant.push(match node.op.name() {
                "ReadVariableOp" => program.nodes[node.inputs[0].node].constant().is_some_and(is_unwritten_variable),
                _ => node.op.def.is_pure() && node.inputs.iter().all(|edge| invariant[edge.node]),
            });
            node.inputs.iter().filter(|_| live[index]).for_each(|&edge| users.entry(edge).or_default().push(index));
        }
        program.outputs.iter().for_each(|&edge| users.entry(edge).or_default().push(CALLER));
        Self { program, symbols, facts, live, invariant, users }
    }

    pub(crate) fn node(&self, index: usize) -> &'a Node {
        &self.program.nodes[index]
    }

    /// The live nodes in order, but for the constants and the arguments.
    pub(crate) fn steps(&self) -> impl DoubleEndedIterator<Item = (usize, &'a Node)> {
        let nodes = self.program.nodes.iter().map(|node| &**node).enumerate();
        nodes.filter(|(index, node)| self.live[*index] && node.constant().is_none())
    }

    /// Whether a node gives the same in every call, as long as no variable is assigned from outside.
    pub(crate) fn is_invariant(&self, index: usize) -> bool {
        self.invariant[index]
    }

    /// Whether a node's inputs have been checked, so that a plan need not do that when it runs.
    pub(crate) fn is_checked(&self, index: usize) -> bool {
        self.facts.is_checked(index)
    }

    /// Whether a node is checked, and its first input and output have known sizes and are not empty.
    pub(crate) fn is_fusable(&self, index: usize) -> bool {
        let node = self.node(index);
        let has_elements = |edge: Edge| self.known_sizes(edge).is_some_and(|sizes| !sizes.contains(&Size::Fixed(0)));
        let first_output = (!node.outputs.is_empty()).then_some(Edge::first(index));
        self.is_checked(index) && node.inputs.first().copied().into_iter().chain(first_output).all(has_elements)
    }

    /// The nodes that read an edge, once for each time that they do.
    pub(crate) fn users(&self, edge: Edge) -> &[usize] {
        self.users.get(&edge).map_or(&[], |users| users)
    }

    /// Whether a user is a node that can be fused, rather than another node or the caller.
    pub(super) fn is_fusable_user(&self, user: usize) -> bool {
        user != CALLER && self.is_fusable(user)
    }

    /// The one node that reads an edge, if it can be fused.
    pub(crate) fn only_user(&self, edge: Edge) -> Option<usize> {
        let &[user] = self.users(edge) else { return None };
        self.is_fusable_user(user).then_some(user)
    }

    /// The node that makes an edge, if it is one of `ops` and can be fused.
    pub(super) fn made_by(&self, edge: Edge, ops: &[&str]) -> Option<&'a Node> {
        Some(self.node(edge.node)).filter(|node| ops.contains(&node.op.name()) && self.is_fusable(edge.node))
    }

    pub(crate) fn dtype(&self, edge: Edge) -> DType {
        self.program.spec(edge).dtype
    }

    pub(crate) fn known_sizes(&self, edge: Edge) -> Option<&'a [Size]> {
        self.facts.sizes(edge)
    }

    /// The sizes of an input or of the first output of a node that can be fused.
    pub(crate) fn sizes(&self, edge: Edge) -> &'a [Size] {
        self.known_sizes(edge).unwrap_or_default()
    }

    pub(super) fn count(&self, edge: Edge) -> Size {
        self.symbols.product(self.sizes(edge))
    }

    /// An output of a step that stands for `edge`.
    pub(crate) fn output_like(&self, edge: Edge) -> Output {
        Output { dtype: self.dtype(edge), sizes: self.sizes(edge).into() }
    }

    pub(super) fn ints(&self, edge: Edge) -> Option<Ints> {
        self.node(edge.node).constant().map(Tensor::ints)
    }

    /// The value of a constant of one float32.
    pub(super) fn scalar(&self, edge: Edge) -> Option<f32> {
        self.node(edge.node).constant()?.item().ok()
    }

    /// The float32 that all elements of an edge are.
    pub(super) fn fill_value(&self, edge: Edge) -> Option<f32> {
        let node = self.node(edge.node);
        match node.op.name() {
            "Fill" => self.scalar(node.inputs[1]),
            "BroadcastTo" => self.scalar(node.inputs[0]),
            _ => {
                let (&first, rest) = node.constant()?.as_slice::<f32>().ok()?.split_first()?;
                rest.iter().all(|&value| value == first).then_some(first)
            }
        }
    }
}
