//! A traced function as the attribute of a branch or loop.

use std::sync::Arc;

use super::concrete::{ConcreteFunction, Traced};
use crate::dispatch::route::Inputs;
use crate::dispatch::{Outputs, context};
use crate::graph::Program;
use crate::runtime::{Plans, Runner};
use crate::value::tensors::Structure;
use crate::{DType, Result, Tensor, TensorSpec, ensure};

impl ConcreteFunction {
    pub(crate) fn captures(&self) -> &[Tensor] {
        &self.captures
    }

    #[doc(hidden)]
    pub fn watchable(&self) -> &[Tensor] {
        &self.traced.watchable
    }

    #[doc(hidden)]
    pub fn program(&self) -> &Program {
        &self.traced.program
    }

    pub(crate) fn is_pure(&self) -> bool {
        let Program { nodes, .. } = self.program();
        nodes.iter().zip(self.program().live_nodes()).all(|(node, is_live)| !is_live || node.op.def.is_pure())
    }

    pub(crate) fn output_specs(&self) -> impl Iterator<Item = &TensorSpec> {
        self.program().outputs.iter().map(|&edge| self.program().spec(edge))
    }

    /// The function with `outer`, which includes its captures, as further parameters, and perhaps as results too.
    pub(crate) fn taking(&self, outer: &[Tensor], returns_them: bool) -> Result<Self> {
        let Traced { name, graph, program, watchable, .. } = &*self.traced;
        let (own, captured) = program.inputs.split_at(program.inputs.len() - self.captures.len());
        let entry = |tensor: &Tensor| match self.captures.iter().position(|capture| capture.id() == tensor.id()) {
            Some(position) => Ok(captured[position]),
            None => graph.edge_for(&context::enter(None, || graph.placeholder("unused", tensor.spec()))?),
        };
        let entries = outer.iter().map(entry).collect::<Result<Vec<_>>>()?;
        let outputs = [&program.outputs[..], if returns_them { &entries[..] } else { &[] }].concat();
        let program = Program { nodes: graph.nodes(), inputs: [own, &entries].concat(), outputs };
        let (parameters, results) = (Structure::flat(program.inputs.len()), Structure::flat(program.outputs.len()));
        let traced = Traced {
            name: name.clone(),
            graph: graph.clone(),
            program,
            results,
            watchable: watchable.clone(),
            plans: Plans::default(),
            compiled: Default::default(),
        };
        Ok(Self { traced: Arc::new(traced), captures: Vec::new(), parameters: Arc::new(parameters) })
    }

    /// Checks that an op can call the function with these arguments, for results of these dtypes.
    pub(crate) fn check_call(&self, arguments: &[Tensor], results: Option<&[DType]>) -> Result<()> {
        ensure!(self.captures.is_empty(), "{self} uses tensors of the function around it");
        self.check(&arguments.into())?;
        let fits = results.is_none_or(|dtypes| self.output_specs().map(TensorSpec::dtype).eq(dtypes.iter().copied()));
        ensure!(fits, "{self} does not return {:?}", results.unwrap_or_default());
        Ok(())
    }

    /// Dispatches the function's ops one by one.
    pub(crate) fn replay(&self, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        self.program().replay(arguments)
    }

    pub(crate) fn runner(&self) -> Runner<'_> {
        Runner::new(&self.traced.plans, &self.traced.program)
    }

    pub(crate) fn execute(&self, arguments: Inputs) -> Result<Outputs> {
        self.runner().run(arguments)
    }
}
