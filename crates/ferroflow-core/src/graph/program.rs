//! A finished graph with its inputs and outputs, which can be dispatched again op by op.

use std::sync::Arc;

use super::{Edge, Folding, Graph, Node};
use crate::op::Outputs;
use crate::op::dispatch::dispatch;
use crate::{Result, Tensor, TensorSpec, context, error};

#[derive(Clone)]
pub(crate) struct Program {
    pub nodes: Vec<Arc<Node>>,
    /// The edges that the arguments take the place of.
    pub inputs: Vec<Edge>,
    pub outputs: Vec<Edge>,
}

impl Program {
    pub(crate) fn new(graph: &Graph, inputs: &[Tensor], outputs: &[Tensor]) -> Result<Self> {
        let edges = |tensors: &[Tensor]| tensors.iter().map(|tensor| graph.edge_for(tensor)).collect::<Result<_>>();
        let (inputs, outputs) = (edges(inputs)?, edges(outputs)?);
        Ok(Self { nodes: graph.nodes(), inputs, outputs })
    }

    pub(crate) fn spec(&self, edge: Edge) -> &TensorSpec {
        &self.nodes[edge.node].outputs[edge.output]
    }

    /// Which nodes have to run: those with effects, and all that they and the outputs need.
    pub(crate) fn live_nodes(&self) -> Vec<bool> {
        self.needed_by(self.nodes.iter().map(|node| node.op.def.has_effect()).collect())
    }

    fn needed_by(&self, mut live: Vec<bool>) -> Vec<bool> {
        self.outputs.iter().for_each(|edge| live[edge.node] = true);
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if live[index] {
                node.inputs.iter().for_each(|edge| live[edge.node] = true);
            }
        }
        self.inputs.iter().for_each(|edge| live[edge.node] = false);
        live
    }

    /// Dispatches the live nodes on `arguments`. In an eager context that runs them in sight of the tapes; while
    /// tracing it inlines them.
    pub(crate) fn replay(&self, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        self.replay_only(&self.live_nodes(), arguments)
    }

    fn replay_only(&self, live: &[bool], arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        let mut values = vec![Outputs::new(); self.nodes.len()];
        for (edge, argument) in self.inputs.iter().zip(arguments) {
            values[edge.node].push(argument.clone());
        }
        for (index, node) in self.nodes.iter().enumerate().filter(|(index, _)| live[*index]) {
            let inputs = node.inputs.iter().map(|edge| values[edge.node][edge.output].clone());
            values[index] = match (node.constant(), &node.op.def.replay) {
                (Some(constant), _) => Outputs::from_iter([constant.clone()]),
                (_, Some(replay)) => replay(&node.op, &inputs.collect::<Vec<_>>())?.into(),
                _ => dispatch(node.op.clone(), inputs.collect(), node.site())?,
            };
        }
        Ok(self.outputs.iter().map(|edge| values[edge.node][edge.output].clone()).collect())
    }

    /// The program for arguments of these exact shapes, with all shape arithmetic and other constants worked out.
    pub(super) fn specialized(&self, arguments: &[Tensor]) -> Result<Self> {
        let graph = Graph::nested(Folding::Everything);
        context::enter(Some(graph.clone()), || {
            let placeholder = |(edge, argument): (&Edge, &Tensor)| {
                let hint = crate::ops::lists::description(argument);
                Ok(graph.placeholder(&self.nodes[edge.node].name, argument.spec())?.with_hint(hint))
            };
            let inputs = self.inputs.iter().zip(arguments).map(placeholder).collect::<Result<Vec<_>>>()?;
            Self::new(&graph, &inputs, &self.replay(&inputs)?)
        })
    }

    /// The value of a tensor that is being traced, computed now from only the nodes that it needs.
    pub(crate) fn lift(tensor: &Tensor) -> Result<Tensor> {
        let Some((graph, _)) = tensor.edge() else { return Ok(tensor.clone()) };
        let program = Self::new(graph, &[], std::slice::from_ref(tensor))?;
        let needed = program.needed_by(vec![false; program.nodes.len()]);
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
