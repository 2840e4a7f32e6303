//! Elementwise ops over the same count of elements become one pass over memory, and so do the reads and assignments of
//! variables among them, which makes an optimizer's update one pass in place.
//!
//! A group of such nodes stays open, and takes in more, until something outside it needs one of its values or touches one
//! of its variables. All that it reads has been emitted by then, so fusing never makes a cycle.

use ferroflow_ir::{Binary, Chain, ChainInput, Size, Step};
use rustc_hash::FxHashMap;

use super::analysis::Analysis;
use super::elementwise::{Elementwise, FormulaBuilder, Slot};
use super::rewriter::Rewriter;
use crate::graph::{Edge, Node};
use crate::{DType, Result, Variable};

/// More nodes than this keep more blocks alive than the first-level cache holds.
const MOST_NODES: usize = 40;
/// Narrower rows are summed sooner than they are sorted.
const NARROWEST_ROW: usize = 8;

/// What a node is to a chain.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Function(Elementwise),
    Read,
    /// Rows that are summed into zeros, as an embedding's gradient is.
    Rows,
    /// An assignment, perhaps of a function of the old value and the operand.
    Write(Option<Binary>),
}

/// How a node joins a chain, and the count of its elements.
fn role_of(old: &Analysis, index: usize) -> Option<(Role, Size)> {
    let (node, result) = (old.node(index), Edge::first(index));
    let role = match node.op.name() {
        _ if !old.is_fusable(index) => return None,
        "UnsortedSegmentSum" if has_wide_float_rows(old, result) => Role::Rows,
        "ReadVariableOp" => Role::Read,
        "AssignVariableOp" => Role::Write(None),
        "AssignAddVariableOp" => Role::Write(Some(Binary::Add)),
        "AssignSubVariableOp" => Role::Write(Some(Binary::Sub)),
        _ => Role::Function(Elementwise::of(old, index)?),
    };
    if !matches!(role, Role::Read | Role::Write(_)) {
        return Some((role, old.count(result)));
    }
    let variable = variable_of(old, node).filter(|variable| variable.dtype() == DType::Float32)?;
    let len = Size::Fixed(variable.shape().num_elements().filter(|&len| len > 0)?);
    node.inputs[1..].iter().all(|&value| old.count(value) == len).then_some((role, len))
}

fn has_wide_float_rows(old: &Analysis, sums: Edge) -> bool {
    let width = old.symbols.product(&old.sizes(sums)[1..]).fixed();
    old.dtype(sums) == DType::Float32 && width >= Some(NARROWEST_ROW)
}

/// The variable that a node uses, if it has a value that could be updated in place.
fn variable_of(old: &Analysis, node: &Node) -> Option<Variable> {
    let handle = old.node(node.inputs.first()?.node).constant()?;
    crate::ops::variables::variable(handle).ok().and_then(|_| Variable::from_handle(handle))
}

pub(super) fn fuse(rewriter: &mut Rewriter) -> Result<()> {
    let old = rewriter.old;
    let mut fuser = Fuser { rewriter, groups: Vec::new(), open: FxHashMap::default(), writes: Vec::new() };
    for (index, node) in old.steps() {
        let role = (!old.is_invariant(index)).then(|| role_of(old, index)).flatten();
        match role.filter(|&(role, len)| is_worth_joining(old, index, role, len)) {
            Some((role, len)) => fuser.join(index, role, len)?,
            None => {
                if may_touch_any_variable(old, node) {
                    fuser.close_all()?;
                } else if has_other_effect(old, node) {
                    fuser.close_writes()?;
                }
                node.inputs.iter().try_for_each(|edge| fuser.close_around(edge.node))?;
                fuser.rewriter.copy(index)?;
            }
        }
    }
    fuser.close_all()
}

fn may_touch_any_variable(old: &Analysis, node: &Node) -> bool {
    let is_unknown_handle =
        |&edge: &Edge| old.dtype(edge) == DType::Resource && old.node(edge.node).constant().is_none();
    node.op.functions().next().is_some() || node.inputs.iter().any(is_unknown_handle)
}

/// Whether a node has an effect that is not on a variable, such as an assertion's.
fn has_other_effect(old: &Analysis, node: &Node) -> bool {
    node.op.def.has_effect() && node.inputs.iter().all(|&edge| old.dtype(edge) != DType::Resource)
}

/// A read, a reshape or a sum of rows costs more as the output of a chain than by itself.
fn is_worth_joining(old: &Analysis, index: usize, role: Role, len: Size) -> bool {
    let would_join =
        |&user: &usize| old.is_fusable_user(user) && role_of(old, user).is_some_and(|(_, other)| other == len);
    let is_cheap_alone = matches!(role, Role::Read | Role::Rows) || old.node(index).op.name() == "Reshape";
    !is_cheap_alone || old.users(Edge::first(index)).iter().all(would_join)
}

struct Group {
    len: Size,
    nodes: Vec<(usize, Role)>,
}

struct Fuser<'a, 'b> {
    rewriter: &'a mut Rewriter<'b>,
    groups: Vec<Group>,
    /// The open group of each node in one, and of the handle of each variable that one reads or writes.
    open: FxHashMap<usize, usize>,
    /// The assignments that may still be in open groups.
    writes: Vec<usize>,
}

impl Fuser<'_, '_> {
    /// Starts a group with the node, which takes in the groups of its inputs where it can, and else closes them.
    fn join(&mut self, index: usize, role: Role, len: Size) -> Result<()> {
        let own = self.groups.len();
        self.groups.push(Group { len, nodes: Vec::new() });
        for edge in &self.rewriter.old.node(index).inputs {
            let Some(&other) = self.open.get(&edge.node).filter(|&&other| other != own) else { continue };
            let is_too_long = self.groups[other].nodes.len() + self.groups[own].nodes.len() >= MOST_NODES;
            if self.groups[other].len != len || role == Role::Rows || is_too_long {
                self.close(other)?;
                continue;
            }
            for (member, role) in std::mem::take(&mut self.groups[other].nodes) {
                self.enter(member, role, own);
            }
        }
        self.enter(index, role, own);
        self.writes.extend(matches!(role, Role::Write(_)).then_some(index));
        Ok(())
    }

    /// The node, and the handle that it uses.
    fn keys(&self, index: usize, role: Role) -> impl Iterator<Item = usize> + use<> {
        let handle = matches!(role, Role::Read | Role::Write(_)).then(|| self.rewriter.old.node(index).inputs[0].node);
        [index].into_iter().chain(handle)
    }

    fn enter(&mut self, index: usize, role: Role, group: usize) {
        self.groups[group].nodes.push((index, role));
        self.open.extend(self.keys(index, role).map(|key| (key, group)));
    }

    fn close_around(&mut self, node: usize) -> Result<()> {
        self.open.get(&node).copied().map_or(Ok(()), |group| self.close(group))
    }

    /// The assignments so far must have been made even if what comes next fails.
    fn close_writes(&mut self) -> Result<()> {
        std::mem::take(&mut self.writes).into_iter().try_for_each(|write| self.close_around(write))
    }

    fn close_all(&mut self) -> Result<()> {
        let mut open: Vec<_> = self.open.values().copied().collect();
        open.sort_unstable();
        open.into_iter().try_for_each(|group| self.close(group))
    }

    fn close(&mut self, group: usize) -> Result<()> {
        let mut nodes = std::mem::take(&mut self.groups[group].nodes);
        nodes.sort_unstable_by_key(|&(index, _)| index);
        for &(index, role) in &nodes {
            self.keys(index, role).for_each(|key| _ = self.open.remove(&key));
        }
        let only_moves =
            |role: Role| matches!(role, Role::Function(Elementwise::Same) | Role::Read | Role::Write(None));
        if nodes.iter().filter(|&&(_, role)| !only_moves(role)).count() < 2 {
            return nodes.iter().try_for_each(|&(index, _)| self.rewriter.copy(index));
        }
        Builder::default().emit(self.rewriter, &nodes, self.groups[group].len)
    }
}

/// An input of a chain.
#[derive(PartialEq)]
struct Input {
    edge: Edge,
    reading: ChainInput,
    /// Those of an input of rows.
    ids: Option<Edge>,
}

#[derive(Default)]
struct Builder {
    formula: FormulaBuilder<Input>,
    /// The value of each node of the group, and the latest of each variable by its handle's node.
    slots: FxHashMap<usize, Slot>,
    written: Vec<Edge>,
}

impl Builder {
    /// The value of an edge in the group, or else an input that is read in this way.
    fn slot(&mut self, edge: Edge, reading: ChainInput) -> Slot {
        self.slots.get(&edge.node).copied().unwrap_or_else(|| self.formula.input(Input { edge, reading, ids: None }))
    }

    fn add(&mut self, old: &Analysis, index: usize, role: Role, len: Size) {
        let (node, result) = (old.node(index), Edge::first(index));
        let (key, slot) = match role {
            Role::Function(function) => {
                let broadcast = || ChainInput::Broadcast(old.sizes(result).into());
                let reading = |edge: Edge| if old.count(edge) == len { ChainInput::Whole } else { broadcast() };
                let sources = function.operands(node).iter().map(|&edge| self.slot(edge, reading(edge))).collect();
                (index, self.formula.call(function, sources))
            }
            Role::Read => (index, self.slot(node.inputs[0], ChainInput::Variable)),
            Role::Rows => {
                let reading = ChainInput::Rows(old.sizes(result)[0]);
                (index, self.formula.input(Input { edge: node.inputs[0], reading, ids: Some(node.inputs[1]) }))
            }
            Role::Write(function) => {
                let handle = node.inputs[0];
                let (before, operand) =
                    (self.slot(handle, ChainInput::Variable), self.slot(node.inputs[1], ChainInput::Whole));
                self.written.push(handle);
                let update = |function| self.formula.call(Elementwise::Binary(function), vec![before, operand]);
                (handle.node, function.map_or(operand, update))
            }
        };
        self.slots.insert(key, slot);
    }

    fn emit(mut self, rewriter: &mut Rewriter, nodes: &[(usize, Role)], len: Size) -> Result<()> {
        let old = rewriter.old;
        nodes.iter().for_each(|&(index, role)| self.add(old, index, role, len));
        let is_outside = |user: &usize| nodes.binary_search_by_key(user, |&(index, _)| index).is_err();
        let is_read_outside = |&node: &usize| old.users(Edge::first(node)).iter().any(is_outside);
        let read_outside: Vec<_> = nodes.iter().map(|&(index, _)| index).filter(is_read_outside).collect();

        let inputs = &self.formula.inputs;
        let is_written = |input: &Input| self.written.contains(&input.edge);
        let updated = inputs.iter().filter(|input| is_written(input)).map(|input| input.edge.node);
        let formula = self.formula.finish(updated.chain(read_outside.iter().copied()).map(|key| self.slots[&key]));
        let reading = |input: &Input| if is_written(input) { ChainInput::Updated } else { input.reading.clone() };
        let chain = Chain { formula, len, inputs: inputs.iter().map(reading).collect() };

        let edges = inputs.iter().map(|input| input.edge).chain(inputs.iter().filter_map(|input| input.ids));
        let operands = rewriter.values(&Vec::from_iter(edges));
        let outputs = read_outside.iter().map(|&node| old.output_like(Edge::first(node))).collect();
        let outputs = rewriter.emit(nodes[nodes.len() - 1].0, Step::Chain(chain), &operands, outputs)?;
        read_outside.into_iter().zip(outputs).for_each(|(node, output)| rewriter.set(node, [output]));
        Ok(())
    }
}
