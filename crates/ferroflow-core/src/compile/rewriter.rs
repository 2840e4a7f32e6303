//! Building a new program from an old one. A pass finds things in the old, and says what stands for them in the new.

use std::any::Any;

use ferroflow_ir::{Size, Step};

use super::Pass;
use super::analysis::Analysis;
use super::report::Report;
use super::step::{Output, add_step, add_varying_value};
use super::symbols::{Value, fixed_sizes};
use crate::dispatch::{Inference, Outputs, context};
use crate::graph::{Edge, Folding, Graph, Program};
use crate::{DType, Result, Tensor, error};

pub(crate) struct Rewriter<'a> {
    pub old: &'a Analysis<'a>,
    pub(super) report: &'a Report,
    graph: Graph,
    values: Vec<Outputs>,
}

impl<'a> Rewriter<'a> {
    pub(super) fn run(old: &'a Analysis<'a>, report: &'a Report, pass: Pass) -> Result<Program> {
        let (program, graph) = (old.program, Graph::nested(Folding::Everything));
        context::enter(Some(graph.clone()), || {
            let values = program.nodes.iter().map(|node| node.constant().into_iter().cloned().collect()).collect();
            let mut rewriter = Self { old, report, graph: graph.clone(), values };
            program.nodes.first().inspect(|first| graph.name_after(first));
            program.inputs.iter().try_for_each(|input| rewriter.copy(input.node))?;
            pass(&mut rewriter)?;
            Program::new(&graph, &rewriter.values(&program.inputs), &rewriter.values(&program.outputs))
        })
    }

    /// Names what is added from now on after the node `index`.
    pub(super) fn name_after(&self, index: usize) {
        self.graph.name_after(&self.old.program.nodes[index]);
    }

    /// What stands for an edge of the old program.
    pub(crate) fn value(&self, edge: Edge) -> Tensor {
        self.values[edge.node][edge.output].clone()
    }

    pub(crate) fn values(&self, edges: &[Edge]) -> Vec<Tensor> {
        edges.iter().map(|&edge| self.value(edge)).collect()
    }

    /// Keeps a node as it is.
    pub(crate) fn copy(&mut self, index: usize) -> Result<()> {
        let node = self.old.node(index);
        let inference = Inference { specs: node.outputs.clone(), is_final: node.is_checked };
        self.values[index] = self.graph.add(node.op.clone(), &self.values(&node.inputs), inference, node.site())?;
        Ok(())
    }

    /// Gives what stands for a node's outputs, which have their shapes.
    pub(crate) fn set(&mut self, index: usize, values: impl IntoIterator<Item = Tensor>) {
        self.values[index] = values.into_iter().collect();
    }

    /// Gives what stands for a node's first output: its elements, in any shape.
    pub(super) fn replace(&mut self, index: usize, value: Tensor) -> Result<()> {
        let value = self.reshape(value, self.old.sizes(Edge::first(index)))?;
        self.set(index, [value]);
        Ok(())
    }

    pub(super) fn reshape(&self, value: Tensor, sizes: &[Size]) -> Result<Tensor> {
        if fixed_sizes(sizes).is_some_and(|dims| value.rank().is_some() && *value.dims() == *dims) {
            return Ok(value);
        }
        crate::reshape(value, self.shape_vector(sizes, DType::Int64)?)
    }

    /// The sizes as a tensor.
    pub(super) fn shape_vector(&self, sizes: &[Size], dtype: DType) -> Result<Tensor> {
        let symbols = self.old.symbols;
        match symbols
            .integers(sizes, dtype, false)
            .ok_or_else(|| error!(InvalidArgument, "a size does not fit {dtype}"))?
        {
            constant @ Value::Constant(_) => Ok(symbols.tensor(constant)),
            value @ Value::Varying(varying) => {
                add_varying_value(&self.graph, varying, symbols.tensor(value).spec().clone())
            }
        }
    }

    /// Adds a step under the name of the node `index`.
    pub(super) fn emit(&self, index: usize, step: Step, inputs: &[Tensor], outputs: Vec<Output>) -> Result<Outputs> {
        let has_effect = matches!(&step, Step::Chain(chain) if chain.uses_variables());
        add_step(&self.graph, &self.old.node(index).name, Box::new(step), has_effect, inputs, outputs)
    }

    /// Adds a back end's own form of the step `index`, or of a part of it.
    pub(crate) fn emit_lowered(
        &self,
        index: usize,
        work: impl Any + Send + Sync,
        inputs: &[Tensor],
        outputs: Vec<Output>,
    ) -> Result<Outputs> {
        let node = self.old.node(index);
        add_step(&self.graph, &node.name, Box::new(work), node.op.def.has_effect(), inputs, outputs)
    }
}
