//! What the passes and the planner need to know about each node of a program.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{Edge, Node, Program};
use crate::value::tensor::TensorId;
use crate::{DType, Variable};

/// Stands among an edge's users for the program's caller.
pub(super) const CALLER: usize = usize::MAX;

pub(super) struct Analysis<'a> {
    pub program: &'a Program,
    pub live: Vec<bool>,
    /// Whether a node gives the same in every run, as long as no variable is assigned from outside.
    pub steady: Vec<bool>,
    users: FxHashMap<Edge, SmallVec<[usize; 2]>>,
}

/// Adds the resources that a program may write. Gives `None` if they could be any.
fn written(program: &Program, found: &mut FxHashSet<TensorId>) -> Option<()> {
    for node in program.nodes.iter().filter(|node| node.op.def.has_effect()) {
        node.op.functions().try_for_each(|function| written(function.program(), found))?;
        for &edge in node.inputs.iter().filter(|&&edge| program.spec(edge).dtype == DType::Resource) {
            found.insert(program.nodes[edge.node].constant()?.id());
        }
    }
    Some(())
}

impl Program {
    /// The handles that the program may write through, or `None` if it may write through any.
    pub(crate) fn written_handles(&self) -> Option<FxHashSet<TensorId>> {
        let mut found = FxHashSet::default();
        written(self, &mut found).map(|()| found)
    }
}

impl<'a> Analysis<'a> {
    pub(super) fn of(program: &'a Program) -> Self {
        let (live, mut steady, changed) = (program.live_nodes(), Vec::new(), program.written_handles());
        let mut users = FxHashMap::<_, SmallVec<_>>::default();
        for (index, node) in program.nodes.iter().enumerate() {
            let reads_unchanged = || {
                let handle = node.inputs.first().and_then(|edge| program.nodes[edge.node].constant());
                let is_unchanged = |handle| {
                    Variable::from_handle(handle).is_some()
                        && changed.as_ref().is_some_and(|changed| !changed.contains(&handle.id()))
                };
                node.op.name() == "ReadVariableOp" && handle.is_some_and(is_unchanged)
            };
            steady.push(if node.op.def.is_pure() {
                node.inputs.iter().all(|edge| steady[edge.node])
            } else {
                reads_unchanged()
            });
            node.inputs.iter().filter(|_| live[index]).for_each(|&edge| users.entry(edge).or_default().push(index));
        }
        program.outputs.iter().for_each(|&edge| users.entry(edge).or_default().push(CALLER));
        Self { program, live, steady, users }
    }

    pub(super) fn node(&self, index: usize) -> &'a Node {
        &self.program.nodes[index]
    }

    /// The live nodes in order, but for the constants.
    pub(super) fn steps(&self) -> impl DoubleEndedIterator<Item = (usize, &'a Node)> {
        let nodes = self.program.nodes.iter().map(|node| &**node).enumerate();
        nodes.filter(|(index, node)| self.live[*index] && node.constant().is_none())
    }

    /// The nodes that read an edge, once for each time that they do.
    pub(super) fn users(&self, edge: Edge) -> &[usize] {
        self.users.get(&edge).map_or(&[], |users| users)
    }

    /// The one node that reads an edge, if its shapes are all known.
    pub(super) fn only_user(&self, edge: Edge) -> Option<(usize, &'a Node)> {
        let &[user] = self.users(edge) else { return None };
        Some((user, &**self.program.nodes.get(user)?)).filter(|(_, node)| node.is_checked)
    }

    /// The node that makes an edge, if it is one of `ops` and its shapes are all known.
    pub(super) fn made_by(&self, edge: Edge, ops: &[&str]) -> Option<&'a Node> {
        Some(self.node(edge.node)).filter(|node| node.is_checked && ops.contains(&node.op.name()))
    }

    /// As [`made_by`](Self::made_by), for an edge that one node alone reads, and that a fusion can therefore do away with.
    pub(super) fn private(&self, edge: Edge, ops: &[&str]) -> Option<&'a Node> {
        self.made_by(edge, ops).filter(|_| self.only_user(edge).is_some())
    }

    pub(super) fn dims(&self, edge: Edge) -> &'a [usize] {
        self.program.spec(edge).shape.raw()
    }

    /// The value of a constant of one float.
    pub(super) fn scalar(&self, edge: Edge) -> Option<f32> {
        self.node(edge.node).constant()?.item().ok()
    }
}
