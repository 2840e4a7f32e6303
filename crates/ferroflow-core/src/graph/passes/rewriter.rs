//! Building a new program from an old one. A pass matches patterns in the old, and says what replaces them in plain ops.

use std::sync::Arc;

use crate::dispatch::route::{Site, dispatch};
use crate::dispatch::{Inference, Op, Outputs, context};
use crate::graph::analysis::Analysis;
use crate::graph::{Edge, Folding, Graph, Program};
use crate::ops::compiled::{Compiled, Kernel};
use crate::{Result, Tensor};

pub(super) struct Rewriter<'a> {
    pub old: &'a Analysis<'a>,
    graph: Graph,
    values: Vec<Outputs>,
}

pub(super) fn rewrite(program: &Program, pass: fn(&mut Rewriter) -> Result<()>) -> Result<Program> {
    let (old, graph) = (Analysis::of(program), Graph::nested(Folding::Everything));
    context::enter(Some(graph.clone()), || {
        let values = program.nodes.iter().map(|node| node.constant().into_iter().cloned().collect()).collect();
        let mut rewriter = Rewriter { old: &old, graph: graph.clone(), values };
        program.inputs.iter().try_for_each(|input| rewriter.copy(input.node))?;
        pass(&mut rewriter)?;
        Program::new(&graph, &rewriter.values(&program.inputs), &rewriter.values(&program.outputs))
    })
}

impl Rewriter<'_> {
    /// What stands for an edge of the old program.
    pub(super) fn value(&self, edge: Edge) -> Tensor {
        self.values[edge.node][edge.output].clone()
    }

    pub(super) fn values(&self, edges: &[Edge]) -> Vec<Tensor> {
        edges.iter().map(|&edge| self.value(edge)).collect()
    }

    /// Keeps a node as it is.
    pub(super) fn copy(&mut self, index: usize) -> Result<()> {
        let node = self.old.node(index);
        let inference = Inference { specs: node.outputs.clone(), is_final: node.is_checked };
        self.values[index] = self.graph.add(node.op.clone(), &self.values(&node.inputs), inference, node.site())?;
        Ok(())
    }

    /// Gives what stands for a node's first output, in that output's shape.
    pub(super) fn replace(&mut self, index: usize, value: Tensor) -> Result<()> {
        let shape = &self.old.node(index).outputs[0].shape;
        self.values[index] = Outputs::from_iter([if shape.is_compatible_with(value.shape()) {
            value
        } else {
            crate::reshape(value, shape)?
        }]);
        Ok(())
    }

    /// Adds a call of `kernel` under the name of the node `index`.
    pub(super) fn emit(&self, index: usize, kernel: impl Kernel, inputs: Vec<Tensor>) -> Result<Outputs> {
        let mut op = Op::new(if kernel.has_effect() { "StatefulCompiled" } else { "Compiled" })?;
        op.set("Tout", kernel.outputs().iter().map(|spec| spec.dtype).collect::<Vec<_>>().into())?;
        op.set("kernel", Tensor::from_object(crate::DType::Variant, Arc::new(Compiled(Box::new(kernel)))).into())?;
        dispatch(op, inputs.into(), Site { location: None, ..self.old.node(index).site() })
    }
}
