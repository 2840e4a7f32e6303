//! Elementwise ops over the same count of elements become one pass over memory, and so do the reads and assignments of
//! variables among them, which makes an optimizer's update one pass in place.
//!
//! A group of such nodes stays open, and takes in more, until something outside it needs one of its values or touches one
//! of its variables. All that it reads has been emitted by then, so fusing never makes a cycle.

use ferroflow_ir::{Formula, Instruction as Step};
use ferroflow_kernels::chain::Chain;
use ferroflow_kernels::math::{Binary, Unary};
use rustc_hash::FxHashMap;

use super::rewriter::Rewriter;
use crate::graph::analysis::Analysis;
use crate::graph::{Edge, Node};
use crate::ops::compiled::{ChainInput, FusedChain};
use crate::value::shape::dim;
use crate::{DType, Result};

/// More nodes than this keep more blocks alive than the first-level cache holds.
const MOST_NODES: usize = 40;

/// What a node is to a chain.
#[derive(Clone, Copy)]
enum Link {
    Unary(Unary),
    Binary(Binary),
    /// With the operands exchanged.
    Flipped(Binary),
    Select,
    /// The same numbers in the same order.
    Same,
    Read,
    /// Rows that are summed into zeros, as an embedding's gradient is.
    Rows,
    /// An assignment, perhaps of a function of the old value and the operand.
    Write(Option<Binary>),
}

macro_rules! same_names {
    ($name:expr, $kind:ident: $($op:ident)*) => { [$((stringify!($op), Link::$kind($kind::$op))),*].into_iter().find(|(name, _)| *name == $name).map(|(_, link)| link) };
}

/// How a node joins a chain, and the count of its elements.
fn link(old: &Analysis, node: &Node) -> Option<(Link, usize)> {
    let link = match node.op.name() {
        "Add" | "AddV2" => Link::Binary(Binary::Add),
        "BiasAdd" if node.op.text("data_format") == "NHWC" => Link::Binary(Binary::Add),
        "RealDiv" | "Div" => Link::Binary(Binary::Div),
        "LogicalAnd" => Link::Binary(Binary::Mul),
        "LogicalOr" => Link::Binary(Binary::Maximum),
        "Less" => Link::Flipped(Binary::Greater),
        "LessEqual" => Link::Flipped(Binary::GreaterEqual),
        "FusedGelu" => Link::Unary(Unary::Gelu),
        "FusedGeluGrad" => Link::Binary(Binary::GeluGrad),
        "SelectV2" => Link::Select,
        "Reshape" => Link::Same,
        "Cast" if old.program.spec(node.inputs[0]).dtype == DType::Bool => Link::Same,
        "UnsortedSegmentSum" if has_wide_rows(node) => Link::Rows,
        "ReadVariableOp" => Link::Read,
        "AssignVariableOp" => Link::Write(None),
        "AssignAddVariableOp" => Link::Write(Some(Binary::Add)),
        "AssignSubVariableOp" => Link::Write(Some(Binary::Sub)),
        name => same_names!(name, Unary: Abs Neg Square Sqrt Rsqrt Reciprocal Exp Expm1 Log Log1p Tanh Sigmoid Erf Erfc Softplus Relu Relu6 Elu Floor Ceil Round Sin Cos)
            .or_else(|| same_names!(name, Binary: Sub Mul Maximum Minimum SquaredDifference ReluGrad Relu6Grad TanhGrad SigmoidGrad Greater GreaterEqual Equal NotEqual))?,
    };
    let result = match (link, variable_of(old, node)) {
        (Link::Read | Link::Write(_), variable) => {
            variable.filter(|variable| variable.dtype() == DType::Float32)?.shape().clone()
        }
        _ => node.outputs[0].shape.clone(),
    };
    let len = result.num_elements().filter(|&len| len > 0 && node.is_checked)?;
    let mut specs = operands(node, link).iter().map(|&edge| old.program.spec(edge)).chain(&node.outputs);
    // A comparison of shapes that do not broadcast is a scalar.
    let is_broadcast =
        |spec: &crate::TensorSpec| spec.shape.num_elements().is_some_and(|count| len.is_multiple_of(count));
    specs.all(|spec| matches!(spec.dtype, DType::Float32 | DType::Bool) && is_broadcast(spec)).then_some((link, len))
}

/// Narrow rows are summed sooner than they are sorted.
fn has_wide_rows(node: &Node) -> bool {
    node.is_checked && node.outputs[0].shape.is_fully_defined() && dim::product(&node.outputs[0].shape.raw()[1..]) >= 8
}

/// The variable that a node uses, if it has a value that could be updated in place.
fn variable_of(old: &Analysis, node: &Node) -> Option<crate::Variable> {
    let handle = old.node(node.inputs.first()?.node).constant()?;
    crate::ops::variables::variable(handle).ok().and_then(|_| crate::Variable::from_handle(handle))
}

/// The inputs that are read element by element.
fn operands(node: &Node, link: Link) -> &[Edge] {
    match link {
        Link::Same => &node.inputs[..1],
        Link::Rows => &[],
        Link::Read | Link::Write(_) => &node.inputs[1..],
        _ => &node.inputs,
    }
}

#[derive(Default)]
struct Group {
    len: usize,
    nodes: Vec<(usize, Link)>,
}

struct Fuser<'a, 'b> {
    rewriter: &'a mut Rewriter<'b>,
    groups: Vec<Group>,
    /// The open group of each node in one, and of the handle of each variable that one reads or writes.
    open: FxHashMap<usize, usize>,
}

pub(super) fn fuse(rewriter: &mut Rewriter) -> Result<()> {
    let old = rewriter.old;
    let mut fuser = Fuser { rewriter, groups: Vec::new(), open: FxHashMap::default() };
    for (index, node) in old.steps() {
        match link(old, node).filter(|&(link, len)| !old.steady[index] && is_worth_joining(old, index, link, len)) {
            Some((link, len)) => fuser.join(index, link, len)?,
            None => {
                let is_unknown = |edge: &Edge| {
                    old.program.spec(*edge).dtype == DType::Resource && old.node(edge.node).constant().is_none()
                };
                if node.op.functions().next().is_some() || node.inputs.iter().any(is_unknown) {
                    fuser.close_all()?;
                }
                node.inputs.iter().try_for_each(|edge| fuser.close_around(edge.node))?;
                fuser.rewriter.copy(index)?;
            }
        }
    }
    fuser.close_all()
}

/// A read, a reshape or a sum of rows costs more as the output of a chain than by itself.
fn is_worth_joining(old: &Analysis, index: usize, own: Link, len: usize) -> bool {
    let is_linked = |&user: &usize| {
        old.program.nodes.get(user).and_then(|user| link(old, user)).is_some_and(|(_, other)| other == len)
    };
    let is_free = matches!(own, Link::Read | Link::Rows) || old.node(index).op.name() == "Reshape";
    !is_free || old.users(Edge { node: index, output: 0 }).iter().all(is_linked)
}

impl Fuser<'_, '_> {
    fn join(&mut self, index: usize, link: Link, len: usize) -> Result<()> {
        let (node, own) = (self.rewriter.old.node(index), self.groups.len());
        self.groups.push(Group { len, nodes: Vec::new() });
        for edge in &node.inputs {
            let Some(&other) = self.open.get(&edge.node).filter(|&&other| other != own) else { continue };
            if self.groups[other].len != len
                || matches!(link, Link::Rows)
                || self.groups[other].nodes.len() + self.groups[own].nodes.len() >= MOST_NODES
            {
                self.close(other)?;
                continue;
            }
            let nodes = std::mem::take(&mut self.groups[other].nodes);
            nodes.iter().for_each(|&(member, link)| self.enter(member, link, own));
        }
        self.enter(index, link, own);
        Ok(())
    }

    /// The node, and the handle that it uses.
    fn keys(&self, index: usize, link: Link) -> impl Iterator<Item = usize> + use<> {
        [index]
            .into_iter()
            .chain(matches!(link, Link::Read | Link::Write(_)).then(|| self.rewriter.old.node(index).inputs[0].node))
    }

    fn enter(&mut self, index: usize, link: Link, group: usize) {
        self.groups[group].nodes.push((index, link));
        self.open.extend(self.keys(index, link).map(|key| (key, group)));
    }

    fn close_around(&mut self, node: usize) -> Result<()> {
        self.open.get(&node).copied().map_or(Ok(()), |group| self.close(group))
    }

    fn close_all(&mut self) -> Result<()> {
        let mut open: Vec<_> = self.open.values().copied().collect();
        open.sort_unstable();
        open.into_iter().try_for_each(|group| self.close(group))
    }

    fn close(&mut self, group: usize) -> Result<()> {
        let Group { len, mut nodes } = std::mem::take(&mut self.groups[group]);
        nodes.sort_unstable_by_key(|&(index, _)| index);
        nodes.iter().for_each(|&(index, link)| self.keys(index, link).for_each(|key| _ = self.open.remove(&key)));
        let computing =
            nodes.iter().filter(|(_, link)| !matches!(link, Link::Same | Link::Read | Link::Write(None))).count();
        if computing < 2 {
            return nodes.iter().try_for_each(|&(index, _)| self.rewriter.copy(index));
        }
        Builder::default().emit(self.rewriter, &nodes, len)
    }
}

/// A value of a chain that is being built, whose count of inputs is not known yet.
#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Input(usize),
    Step(usize),
}

#[derive(Default)]
struct Builder {
    inputs: Vec<(Edge, ChainInput)>,
    steps: Vec<(Link, Vec<Slot>)>,
    /// The value of each node of the group, and the latest of each variable by its handle's node.
    slots: FxHashMap<usize, Slot>,
    written: Vec<Edge>,
    /// Those of each input of rows.
    ids: Vec<Edge>,
}

impl Builder {
    fn input(&mut self, edge: Edge, how: ChainInput) -> Slot {
        let input = (edge, how);
        Slot::Input(self.inputs.iter().position(|known| *known == input).unwrap_or_else(|| {
            self.inputs.push(input);
            self.inputs.len() - 1
        }))
    }

    fn step(&mut self, link: Link, sources: Vec<Slot>) -> Slot {
        self.steps.push((link, sources));
        Slot::Step(self.steps.len() - 1)
    }

    fn variable(&mut self, handle: Edge) -> Slot {
        self.slots.get(&handle.node).copied().unwrap_or_else(|| self.input(handle, ChainInput::Variable))
    }

    fn add(&mut self, old: &Analysis, index: usize, link: Link, len: usize) {
        let node = old.node(index);
        let source = |&edge: &Edge| {
            let full = if dim::product(old.dims(edge)) == len {
                Default::default()
            } else {
                node.outputs[0].shape.raw().into()
            };
            self.slots.get(&edge.node).copied().unwrap_or_else(|| self.input(edge, ChainInput::Broadcast(full)))
        };
        let sources: Vec<_> = operands(node, link).iter().map(source).collect();
        let (key, slot) = match link {
            Link::Same => (index, sources[0]),
            Link::Read => (index, self.variable(node.inputs[0])),
            Link::Rows => {
                self.inputs.push((node.inputs[0], ChainInput::Rows(node.outputs[0].shape.raw()[0])));
                self.ids.push(node.inputs[1]);
                (index, Slot::Input(self.inputs.len() - 1))
            }
            Link::Write(function) => {
                let before = self.variable(node.inputs[0]);
                if !self.written.contains(&node.inputs[0]) {
                    self.written.push(node.inputs[0]);
                }
                (
                    node.inputs[0].node,
                    function.map_or(sources[0], |function| self.step(Link::Binary(function), vec![before, sources[0]])),
                )
            }
            _ => (index, self.step(link, sources)),
        };
        self.slots.insert(key, slot);
    }

    fn emit(mut self, rewriter: &mut Rewriter, nodes: &[(usize, Link)], len: usize) -> Result<()> {
        let old = rewriter.old;
        nodes.iter().for_each(|&(index, link)| self.add(old, index, link, len));
        let is_outside = |user: &usize| nodes.binary_search_by_key(user, |&(index, _)| index).is_err();
        let read: Vec<_> = nodes
            .iter()
            .map(|&(index, _)| index)
            .filter(|&node| old.users(Edge { node, output: 0 }).iter().any(is_outside))
            .collect();

        let number = |slot: Slot| match slot {
            Slot::Input(input) => input,
            Slot::Step(step) => self.inputs.len() + step,
        };
        let step = |(link, sources): &(Link, Vec<Slot>)| {
            let source = |position: usize| number(sources[position]);
            match *link {
                Link::Unary(function) => Step::Unary(function, source(0)),
                Link::Binary(function) => Step::Binary(function, source(0), source(1)),
                Link::Flipped(function) => Step::Binary(function, source(1), source(0)),
                _ => Step::Select(source(0), source(1), source(2)),
            }
        };
        // The variables that are written come first among the outputs, in the order of the inputs.
        let is_written = |(edge, _): &&(Edge, ChainInput)| self.written.contains(edge);
        let results = self.inputs.iter().filter(is_written).map(|(handle, _)| handle.node).chain(read.iter().copied());
        let chain = Chain::new(Formula {
            inputs: self.inputs.len(),
            instructions: self.steps.iter().map(step).collect(),
            results: results.map(|key| number(self.slots[&key])).collect(),
        });
        let how = |input: &(Edge, ChainInput)| if is_written(&input) { ChainInput::Updated } else { input.1.clone() };
        let outputs = read.iter().map(|&node| old.node(node).outputs[0].clone()).collect();
        let kernel = FusedChain { chain, len, inputs: self.inputs.iter().map(how).collect(), outputs };
        let inputs =
            self.inputs.iter().map(|(edge, _)| edge).chain(&self.ids).map(|&edge| rewriter.value(edge)).collect();
        let outputs = rewriter.emit(nodes[nodes.len() - 1].0, kernel, inputs)?;
        read.into_iter().zip(outputs).try_for_each(|(node, output)| rewriter.replace(node, output))
    }
}
