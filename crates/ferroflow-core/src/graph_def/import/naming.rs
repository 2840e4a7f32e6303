//! Importing a whole graph, so that each of its nodes can be found, fed and fetched by name.

use rustc_hash::FxHashMap;

use super::body::Needs;
use super::{Lazy, Scope, Value, tensors};
use crate::dispatch::route::{Site, dispatch};
use crate::dispatch::{Op, context};
use crate::{Graph, Result, Tensor, name_scope};

/// For each imported node, the node of the graph that has its name and is done when it is.
pub(super) struct Anchors {
    graph: Graph,
    nodes: FxHashMap<usize, usize>,
}

/// The outputs of each of the nodes that were evaluated together.
pub(super) type Evaluated = Vec<(usize, Vec<Lazy>)>;

impl Scope<'_> {
    /// Adds every node to `graph`, which is the one being traced. Those that fail are remembered there with their errors.
    pub fn import_all(&mut self, graph: &Graph) {
        self.anchors = Some(Anchors { graph: graph.clone(), nodes: FxHashMap::default() });
        for (index, node) in self.body.nodes.iter().enumerate() {
            if let Err(error) = self.run(index) {
                graph.remember_failure(&node.name, error);
            }
        }
    }

    /// Runs `work`, and records its results.
    pub(super) fn anchored(
        &mut self,
        node: usize,
        needs: &Needs,
        work: impl FnOnce(&Self) -> Result<Evaluated>,
    ) -> Result<()> {
        let Some(Anchors { graph, nodes }) = &self.anchors else {
            let evaluated = work(self)?;
            self.done.extend(evaluated.into_iter().map(|(node, outputs)| (node, Ok(outputs))));
            return Ok(());
        };
        // A reference is not an edge of the graph, so whatever wrote through it is waited for as a control input.
        let references = needs.data.iter().filter(|&&port| matches!(self.value(port), Ok(Value::Reference(_))));
        let waited = needs.controls.iter().copied().chain(references.map(|port| port.node));
        let controls: Vec<_> = waited.filter_map(|node| nodes.get(&node).copied()).collect();
        let (graph, first) = (graph.clone(), graph.len());
        let evaluated = context::with_controls(&controls, || work(self))?;
        let effects = (first..graph.len()).filter(|&added| graph.node(added).op.def.has_effect());
        let controls: Vec<_> = controls.into_iter().chain(effects).collect();
        for (evaluated, mut outputs) in evaluated {
            let name = &self.body.nodes[evaluated].name;
            let is_own = evaluated == node
                && graph.len() > first
                && *graph.node(graph.len() - 1).name == context::scoped_name(name);
            if !is_own {
                context::with_controls(&controls, || add_anchor(&graph, name, &mut outputs))?;
            }
            self.anchors.iter_mut().for_each(|anchors| anchors.nodes.extend([(evaluated, graph.len() - 1)]));
            self.done.insert(evaluated, Ok(outputs));
        }
        Ok(())
    }

    /// Runs `work`, which makes several ops for one node, so that none of them takes another node's name.
    pub(super) fn within<R>(&self, name: &str, work: impl FnOnce() -> R) -> R {
        if self.anchors.is_some() { name_scope(&format!("{name}/_"), work) } else { work() }
    }
}

/// Adds a node of this name that passes `outputs` on, and replaces them with its own.
fn add_anchor(graph: &Graph, name: &str, outputs: &mut [Lazy]) -> Result<()> {
    if let [Ok(Value::Tensor(constant))] = outputs
        && !constant.is_symbolic()
        && !graph.holds(constant)
    {
        return graph.add_constant(name, constant).map(drop);
    }
    outputs.iter().take(1).try_for_each(|first| first.clone().map(drop))?;
    let usable = outputs.iter().take_while(|output| output.is_ok()).count();
    let passed: Vec<Tensor> = name_scope(&format!("{name}/_"), || {
        let passed = tensors(&outputs[..usable])?;
        passed.iter().try_for_each(|tensor| graph.edge_for(tensor).map(drop)).map(|()| passed)
    })?;
    let op = Op::new(["NoOp", "Identity", "IdentityN"][passed.len().min(2)])?;
    let named = dispatch(op, passed.into_iter().collect(), Site { location: None, node: Some(name) })?;
    for (output, named) in outputs.iter_mut().zip(named) {
        if let Ok(Value::Tensor(tensor)) = output {
            *tensor = named;
        }
    }
    Ok(())
}
