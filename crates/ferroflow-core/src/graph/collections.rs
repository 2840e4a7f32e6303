//! What graph mode keeps beside the nodes: named collections, and the variables with their initializers.

use super::{Folding, Graph};
use crate::dispatch::route::Site;
use crate::dispatch::{Op, context, infer};
use crate::{Operation, Result, Tensor, Variable};

impl Graph {
    /// Adds a tensor of this graph to the collection `name`, which a meta graph keeps.
    ///
    /// # Errors
    /// If the tensor is another graph's.
    pub fn add_to_collection(&self, name: &str, value: &Tensor) -> Result<()> {
        let edge = self.edge_for(value)?;
        self.0.state.lock().collections.entry(name.to_owned()).or_default().push(edge);
        Ok(())
    }

    /// The tensors of a collection, in the order of their adding.
    pub fn get_collection(&self, name: &str) -> Vec<Tensor> {
        let edges = self.0.state.lock().collections.get(name).cloned().unwrap_or_default();
        edges.into_iter().map(|edge| self.tensor(edge)).collect()
    }

    /// The names of the collections.
    pub fn get_all_collection_keys(&self) -> Vec<String> {
        self.0.state.lock().collections.keys().cloned().collect()
    }

    #[doc(hidden)]
    pub fn add_no_op(&self, name: &str) -> Result<Operation> {
        let op = Op::new("NoOp")?;
        self.add(op.clone(), &[], infer(&op, &[])?, Site { location: None, node: Some(name) })?;
        Ok(self.operation(self.len() - 1))
    }

    /// Adds a node that waits for all the effects of `work`, but for the initializers of variables that it makes.
    #[doc(hidden)]
    pub fn group_effects(&self, name: &str, work: impl FnOnce() -> Result<()>) -> Result<Operation> {
        let first = self.len();
        crate::name_scope(name, work)?;
        let is_waited_for = |&node: &usize| self.node(node).op.def.has_effect() && !self.is_initializer(node);
        let effects: Vec<_> = (first..self.len()).filter(is_waited_for).collect();
        context::with_controls(&effects, || self.add_no_op(name))
    }

    /// Each variable with its name in checkpoints and files: its node's, if it was made or imported as one.
    #[doc(hidden)]
    pub fn variables(&self) -> Vec<(String, Variable)> {
        let named = |node: &std::sync::Arc<super::Node>| {
            Variable::from_handle(node.constant()?).map(|variable| (node.variable_key(&variable), variable))
        };
        self.nodes().iter().filter_map(named).collect()
    }

    /// In graph mode, gives a new variable a node and an initializer.
    pub(crate) fn adopt(variable: &Variable, initial_value: &Tensor) -> Result<()> {
        let Some(graph) = context::graph().filter(|graph| graph.folding() == Folding::Nothing) else { return Ok(()) };
        graph.add_constant(variable.name(), variable.handle())?;
        // It waits for none of the control inputs around it.
        graph.as_default(|| crate::name_scope(variable.name(), || variable.assign(initial_value)))?;
        graph.set_initializer(variable, graph.len() - 1);
        Ok(())
    }

    #[doc(hidden)]
    pub fn set_initializer(&self, variable: &Variable, node: usize) {
        self.0.state.lock().initializers.insert(variable.handle().id(), node);
    }

    #[doc(hidden)]
    pub fn initializer_of(&self, variable: &Variable) -> Option<usize> {
        self.0.state.lock().initializers.get(&variable.handle().id()).copied()
    }

    fn is_initializer(&self, node: usize) -> bool {
        self.0.state.lock().initializers.values().any(|&initializer| initializer == node)
    }
}

impl super::Node {
    /// The name for the variable whose handle this node is. One that an op brought in has a node named `resource`.
    pub(crate) fn variable_key(&self, variable: &Variable) -> String {
        let is_anonymous = self.name.rsplit('/').next().is_some_and(|last| last.starts_with("resource"));
        if is_anonymous { variable.name() } else { &self.name }.to_owned()
    }
}
