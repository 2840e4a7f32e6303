//! What a traced tensor tells of its graph.

use crate::{Graph, Operation, Tensor, Tensors};

impl Tensor {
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
