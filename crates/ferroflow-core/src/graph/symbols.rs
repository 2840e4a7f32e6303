//! What a traced tensor tells of its graph.

use std::sync::LazyLock;

use super::Edge;
use crate::value::tensor::symbol::Origin;
use crate::{Graph, Operation, Tensor, TensorSpec, Tensors};

impl Tensor {
    /// A symbolic tensor that no node makes, for a shape rule to look at.
    pub(crate) fn stand_in(spec: TensorSpec) -> Self {
        static NOWHERE: LazyLock<Graph> = LazyLock::new(Graph::new);
        Self::symbolic(spec, Origin::Node(NOWHERE.clone(), Edge::first(0)), None)
    }

    /// The graph that a traced tensor belongs to.
    pub fn graph(&self) -> Option<Graph> {
        self.edge().map(|(graph, _)| graph.clone())
    }

    /// The node that produces a traced tensor.
    pub fn op(&self) -> Option<Operation> {
        self.edge().map(|(graph, edge)| graph.operation(edge.node))
    }

    /// The nodes that read a traced tensor, each with the index of the input at which it does.
    pub fn consumers(&self) -> Vec<(Operation, usize)> {
        self.edge().map_or(Vec::new(), |(graph, edge)| graph.consumers(edge))
    }
}

impl Tensors {
    /// The first tensor's graph, if there is one and it is traced.
    pub fn graph(&self) -> Option<Graph> {
        self.first()?.graph()
    }
}
