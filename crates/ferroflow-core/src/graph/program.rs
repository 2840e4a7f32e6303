//! A finished graph with its inputs and outputs, which can be dispatched again op by op.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{Edge, Graph, Node};
use crate::dispatch::route::dispatch;
use crate::dispatch::{Outputs, context};
use crate::value::tensor::TensorId;
use crate::{DType, Result, Tensor, TensorSpec, error};

/// The nodes of a graph, and which of their outputs are arguments and results.
#[derive(Clone)]
pub struct Program {
    /// Each reads only earlier ones.
    pub nodes: Vec<Arc<Node>>,
    /// The edges that the arguments take the place of.
    pub inputs: Vec<Edge>,
    /// The results.
    pub outputs: Vec<Edge>,
}

impl Program {
    /// The graph as it is now, from `inputs` to `outputs`.
    pub fn new(graph: &Graph, inputs: &[Tensor], outputs: &[Tensor]) -> Result<Self> {
        let edges = |tensors: &[Tensor]| tensors.iter().map(|tensor| graph.edge_for(tensor)).collect::<Result<_>>();
        let (inputs, outputs) = (edges(inputs)?, edges(outputs)?);
        Ok(Self { nodes: graph.nodes(), inputs, outputs })
    }

    pub(crate) fn spec(&self, edge: Edge) -> &TensorSpec {
        &self.nodes[edge.node].outputs[edge.output]
    }

    /// Which nodes have to run: those with effects, and all that they and the outputs need.
    pub(crate) fn live_nodes(&self) -> Vec<bool> {
        self.needed_by((0..self.nodes.len()).filter(|&node| self.nodes[node].op.def.has_effect()))
    }

    /// Which nodes have to run for the outputs and for `targets`.
    pub fn needed_by(&self, targets: impl Iterator<Item = usize>) -> Vec<bool> {
        let fed: FxHashSet<_> = self.inputs.iter().collect();
        let makers = |edges: &[Edge]| {
            edges.iter().filter(|edge| !fed.contains(edge)).map(|edge| edge.node).collect::<SmallVec<[_; 4]>>()
        };
        let mut live = vec![false; self.nodes.len()];
        targets.chain(makers(&self.outputs)).for_each(|node| live[node] = true);
        for (index, node) in self.nodes.iter().enumerate().rev() {
            live[index] &= !(node.outputs.len() == 1 && fed.contains(&Edge { node: index, output: 0 }));
            if live[index] {
                makers(&node.inputs).iter().chain(&node.controls).for_each(|&node| live[node] = true);
            }
        }
        live
    }

    /// Dispatches the live nodes on `arguments`. In an eager context that runs them in sight of the tapes; while
    /// tracing it inlines them.
    pub(crate) fn replay(&self, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        self.replay_only(&self.live_nodes(), arguments)
    }

    pub(crate) fn replay_only(&self, live: &[bool], arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        let rewrite = context::graph().and_then(|graph| graph.rewrite());
        let mut values = vec![Outputs::new(); self.nodes.len()];
        let fed: FxHashMap<_, _> = self.inputs.iter().zip(arguments).collect();
        let value = |values: &[Outputs], edge: &Edge| {
            fed.get(edge).copied().unwrap_or_else(|| &values[edge.node][edge.output]).clone()
        };
        for (index, node) in self.nodes.iter().enumerate().filter(|(index, _)| live[*index]) {
            let inputs: crate::dispatch::route::Inputs = node.inputs.iter().map(|edge| value(&values, edge)).collect();
            values[index] = match (node.constant(), &node.op.def.replay) {
                (Some(constant), _) => Outputs::from_iter([constant.clone()]),
                (_, Some(replay)) => replay(&node.op, &inputs)?.into(),
                _ => match rewrite.and_then(|rewrite| rewrite(&node.op, &inputs)) {
                    Some(outputs) => outputs?.into(),
                    None => dispatch(node.op.clone(), inputs, node.site())?,
                },
            };
        }
        Ok(self.outputs.iter().map(|edge| value(&values, edge)).collect())
    }

    /// The handles that the program may write through, or `None` if it may write through any.
    pub(crate) fn written_handles(&self) -> Option<FxHashSet<TensorId>> {
        let mut handles = FxHashSet::default();
        for node in self.nodes.iter().filter(|node| node.op.def.has_effect()) {
            for function in node.op.functions() {
                handles.extend(function.program().written_handles()?);
            }
            for &edge in node.inputs.iter().filter(|&&edge| self.spec(edge).dtype == DType::Resource) {
                handles.insert(self.nodes[edge.node].constant()?.id());
            }
        }
        Some(handles)
    }

    /// The value of a tensor that is being traced, computed now from only the nodes that it needs.
    pub(crate) fn lift(tensor: &Tensor) -> Result<Tensor> {
        let Some((graph, _)) = tensor.edge() else { return Ok(tensor.clone()) };
        let program = Self::new(graph, &[], std::slice::from_ref(tensor))?;
        let needed = program.needed_by(std::iter::empty());
        if let Some((node, _)) =
            program.nodes.iter().zip(&needed).find(|(node, needed)| **needed && node.op.name() == "Placeholder")
        {
            return Err(error!(
                InvalidArgument,
                "the value is needed now, but depends on the function's input {:?}", node.name
            ));
        }
        crate::init_scope(|| Ok(program.replay_only(&needed, &[])?.remove(0)))
    }
}
