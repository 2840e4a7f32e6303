//! The first pass: the traced program is dispatched again on arguments of known shapes.
//!
//! That works out constants. All that follows from sizes alone becomes a constant too, or a value that a call's binding
//! supplies. A branch whose condition is known is inlined, and a loop is fused or unrolled if it can be.

mod body;
mod cells;
mod lists;
mod recurrence;

use ferroflow_ir::Size;
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) use cells::lstm_pattern;

use super::facts::Facts;
use super::report::Report;
use super::step::add_varying_value;
use super::symbols::{Symbols, Value, partial_shape};
use crate::control::{is_true, with_shaped_lists};
use crate::dispatch::route::{Inputs, dispatch};
use crate::dispatch::{Outputs, context};
use crate::graph::{Edge, Folding, Graph, Node, Program};
use crate::ops::control::chosen_branch;
use crate::{Result, Tensor, TensorSpec, Tensors};

const MOST_UNROLLED_ROUNDS: usize = 512;
const MOST_UNROLLED_NODES: usize = 16_000;

pub(super) fn specialize(
    program: &Program,
    arguments: &[Tensor],
    symbols: &Symbols,
    report: &Report,
) -> Result<Program> {
    let graph = Graph::nested(Folding::Everything);
    context::enter(Some(graph.clone()), || {
        let placeholder = |(index, argument): (usize, &Tensor)| {
            let shape = partial_shape(&symbols.argument(index).unwrap_or_default());
            let name = &program.nodes[program.inputs[index].node].name;
            let placeholder = graph.placeholder(name, &TensorSpec::new(shape, argument.dtype()))?;
            Ok(placeholder.with_hint(crate::ops::lists::description(argument)))
        };
        let inputs = arguments.iter().enumerate().map(placeholder).collect::<Result<Vec<_>>>()?;
        let mut specializer =
            Specializer { graph: graph.clone(), symbols, report, facts: Facts::default(), rows: FxHashMap::default() };
        Program::new(&graph, &inputs, &specializer.inline(program, &inputs)?)
    })
}

struct Specializer<'a> {
    graph: Graph,
    symbols: &'a Symbols,
    report: &'a Report,
    /// Those of the new graph, as far as they have been asked for.
    facts: Facts,
    /// The rows of each tensor that an unrolled loop reads through a list.
    rows: FxHashMap<Edge, Outputs>,
}

impl Specializer<'_> {
    fn inline(&mut self, program: &Program, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        let live = program.live_nodes();
        let live_nodes = || program.nodes.iter().enumerate().filter(|&(index, _)| live[index]);
        let read: FxHashSet<&Edge> = live_nodes().flat_map(|(_, node)| &node.inputs).chain(&program.outputs).collect();
        let fed: FxHashMap<_, _> = program.inputs.iter().zip(arguments).collect();
        let value = |values: &[Outputs], edge: &Edge| {
            fed.get(edge).copied().unwrap_or_else(|| &values[edge.node][edge.output]).clone()
        };

        let mut values = vec![Outputs::new(); program.nodes.len()];
        for (index, node) in live_nodes() {
            let inputs = node.inputs.iter().map(|edge| value(&values, edge)).collect();
            let outputs = self.node(node, inputs, &|output| read.contains(&Edge { node: index, output }))?;
            values[index] = outputs.into_iter().map(|output| self.settled(output)).collect::<Result<_>>()?;
        }
        Ok(program.outputs.iter().map(|edge| value(&values, edge)).collect())
    }

    /// What stands for a node's outputs. Those that are not read may be anything.
    fn node(&mut self, node: &Node, inputs: Inputs, is_read: &dyn Fn(usize) -> bool) -> Result<Outputs> {
        if let Some(constant) = node.constant() {
            return Ok(Outputs::from_iter([constant.clone()]));
        }
        if let Some(branch) = chosen_branch(&node.op, &inputs) {
            return self.inline_branch(branch?.program(), &inputs[1..], is_read);
        }
        match (node.op.name(), &node.op.def.replay) {
            ("While" | "StatelessWhile", Some(_)) => {
                let refusal = match self.fuse_recurrence(&node.op, &inputs, is_read) {
                    Ok(outputs) => return Ok(outputs),
                    Err(refusal) => refusal,
                };
                let (state, has_ended) = self.unroll(node, inputs.into_vec())?;
                self.report.add(if has_ended { "unrolled loop" } else { "loop" }, node, refusal);
                if has_ended { Ok(state.into()) } else { self.retraced(node, &state) }
            }
            (_, Some(_)) => self.retraced(node, &inputs),
            ("Assert", _) if inputs[0].item::<bool>().is_ok_and(|holds| holds) => Ok(Outputs::new()),
            ("TensorListGetItem" | "TensorListStack", _) => {
                let listed = dispatch(node.op.clone(), inputs.clone(), node.site())?;
                Ok(self
                    .without_list(node, &inputs, listed[0].spec())?
                    .map_or(listed, |value| Outputs::from_iter([value])))
            }
            _ => dispatch(node.op.clone(), inputs, node.site()),
        }
    }

    /// A branch or a loop, traced again for these shapes. A part that does not suit them may never run, so then the node
    /// stays as it is, and fails only in a call that reaches that part.
    fn retraced(&self, node: &Node, inputs: &[Tensor]) -> Result<Outputs> {
        let start = self.graph.len();
        let has_had_effect = || (start..self.graph.len()).any(|index| self.graph.node(index).op.def.has_effect());
        match node.op.def.replay.as_ref().map(|replay| replay(&node.op, inputs)) {
            Some(outputs) if outputs.is_ok() || has_had_effect() => Ok(outputs?.into()),
            _ => dispatch(node.op.clone(), inputs.iter().cloned().collect(), node.site()),
        }
    }

    /// Leaves out what only unread outputs need, such as the lists that a loop fills for its gradient.
    fn inline_branch(
        &mut self,
        branch: &Program,
        arguments: &[Tensor],
        is_read: &dyn Fn(usize) -> bool,
    ) -> Result<Outputs> {
        let count = branch.outputs.len();
        let outputs = (0..count).filter(|&output| is_read(output)).map(|output| branch.outputs[output]).collect();
        let mut values = self.inline(&Program { outputs, ..branch.clone() }, arguments)?.into_iter();
        let unread = Tensor::from_ints(&[], &[0]);
        Ok((0..count)
            .map(|output| is_read(output).then(|| values.next()).flatten().unwrap_or(unread.clone()))
            .collect())
    }

    /// Inlines rounds for as long as the condition is a constant, so that the passes can work across them. It gives the
    /// state after those, and whether the loop has ended.
    fn unroll(&mut self, node: &Node, mut state: Vec<Tensor>) -> Result<(Vec<Tensor>, bool)> {
        let (condition, body) = (node.op.function("cond"), node.op.function("body"));
        let limit = self.graph.len() + MOST_UNROLLED_NODES;
        for round in 0..MOST_UNROLLED_ROUNDS {
            if !condition.is_pure() || self.graph.len() >= limit {
                break;
            }
            // A condition on a symbol stays unknown, even while all the examples agree on it.
            let goes_on = condition.replay(&state)?.swap_remove(0);
            if goes_on.is_symbolic() {
                break;
            }
            if !is_true(&goes_on)? {
                let one_round = |state: Tensors| Ok(body.replay(&state)?.into());
                return Ok((with_shaped_lists(&one_round, state.into())?.into(), true));
            }
            crate::limits::check_round(round)?;
            state = self.inline(body.program(), &state)?;
        }
        Ok((state, false))
    }

    /// The place of a tensor in the new graph, of which the facts are known from now on.
    fn edge(&mut self, tensor: &Tensor) -> Option<Edge> {
        let (_, edge) = tensor.edge().filter(|(graph, _)| **graph == self.graph)?;
        for index in self.facts.len()..=edge.node {
            self.facts.add(&self.graph.node(index), self.symbols);
        }
        Some(edge)
    }

    fn sizes(&mut self, tensor: &Tensor) -> Option<Vec<Size>> {
        match self.edge(tensor) {
            Some(edge) => self.facts.sizes(edge).map(<[Size]>::to_vec),
            None => tensor.shape().dims().ok().map(|dims| dims.iter().copied().map(Size::Fixed).collect()),
        }
    }

    /// The node that makes a tensor, if it is of this op.
    fn maker(&mut self, tensor: &Tensor, op: &str) -> Option<std::sync::Arc<Node>> {
        self.edge(tensor).map(|edge| self.graph.node(edge.node)).filter(|node| node.op.name() == op)
    }

    /// The tensor, or what stands for it if its value follows from the sizes.
    fn settled(&mut self, tensor: Tensor) -> Result<Tensor> {
        if self.symbols.is_empty() {
            return Ok(tensor);
        }
        match self.edge(&tensor).and_then(|edge| self.facts.value(edge)) {
            None => Ok(tensor),
            Some(constant @ Value::Constant(_)) => Ok(self.symbols.tensor(constant)),
            Some(value @ Value::Varying(varying)) => {
                let spec = self.symbols.tensor(value).spec().clone();
                Ok(add_varying_value(&self.graph, varying, spec)?.with_hint(tensor.hint().cloned()))
            }
        }
    }

    /// Whether a condition on sizes is true of every call that will use the plan.
    fn holds(&mut self, condition: Result<Tensor>) -> bool {
        condition.and_then(|condition| self.settled(condition)?.item()).unwrap_or(false)
    }
}
