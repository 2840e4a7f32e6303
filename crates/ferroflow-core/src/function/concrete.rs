//! One traced graph, with its signature.

use std::fmt;
use std::sync::Arc;

use super::Body;
use super::compiled::Compiled;
use crate::dispatch::context;
use crate::dispatch::context::Context;
use crate::dispatch::copies::OpCopy;
use crate::graph::{Edge, Folding, Program};
use crate::ops::random::streams;
use crate::runtime::Plans;
use crate::value::tensors::Structure;
use crate::{Graph, IntoTensors, Result, Tensor, TensorSpec, Tensors, Variable, autodiff, backend, ensure};

/// A graph that can be called: one trace of a [`function`](crate::function()). It is `Send + Sync`, clones share it,
/// and calls from several threads run concurrently.
#[derive(Clone)]
pub struct ConcreteFunction {
    pub(super) traced: Arc<Traced>,
    /// Tensors of an enclosing trace, which are passed after the arguments.
    pub(super) captures: Vec<Tensor>,
    pub(super) parameters: Arc<Structure>,
}

pub(super) struct Traced {
    pub(super) name: String,
    pub(super) graph: Graph,
    pub(super) program: Program,
    pub(super) results: Structure,
    /// The constants and resources in the graph that a tape could be watching.
    pub(super) watchable: Vec<Tensor>,
    pub(super) plans: Plans,
    pub(super) compiled: Compiled,
}

impl ConcreteFunction {
    #[doc(hidden)]
    pub fn trace(name: &str, parameters: &Structure, specs: &[TensorSpec], body: Body) -> Result<Self> {
        let graph = Graph::nested(Folding::WithoutGradients);
        // A branch or loop is part of the copy that it stands in.
        let inner = Context { graph: Some(graph.clone()), copy: OpCopy::current(), ..Context::default() };
        let (mut program, results) = context::replacing(inner, || {
            let names = parameters.leaf_names();
            let inputs = names
                .iter()
                .zip(specs)
                .map(|(name, spec)| graph.placeholder(name, spec))
                .collect::<Result<Vec<_>>>()?;
            let outputs = body(Tensors::from_parts(inputs.iter().cloned(), parameters.clone()))?;
            Result::<_>::Ok((Program::new(&graph, &inputs, &outputs)?, outputs.structure().clone()))
        })?;
        let (captures, entries): (Vec<Tensor>, Vec<Edge>) = graph.take_captures().into_iter().unzip();
        program.inputs.extend(entries);
        let nested = program.nodes.iter().flat_map(|node| node.op.functions()).flat_map(Self::watchable);
        let constants = program.nodes.iter().filter_map(|node| node.constant()).chain(nested);
        let mut seen = rustc_hash::FxHashSet::default();
        let watchable = constants
            .filter(|constant| constant.dtype().carries_gradients() && seen.insert(constant.id()))
            .cloned()
            .collect();
        let traced = Traced {
            name: name.to_owned(),
            graph,
            program,
            results,
            watchable,
            plans: Plans::default(),
            compiled: Compiled::default(),
        };
        Ok(Self { traced: Arc::new(traced), captures, parameters: Arc::new(parameters.clone()) })
    }

    /// Traces `body` for arguments with the structure, dtypes and shapes of `example`.
    #[doc(hidden)]
    pub fn trace_like(name: &str, example: &Tensors, body: &dyn Fn(Tensors) -> Result<Tensors>) -> Result<Self> {
        let specs: Vec<_> = example.iter().map(|tensor| tensor.spec().clone()).collect();
        Self::trace(name, example.structure(), &specs, body)
    }

    /// Traces `body` for arguments with the structure of `example` and these specs.
    #[doc(hidden)]
    pub fn trace_for(name: &str, example: &Tensors, specs: &[TensorSpec], body: Body) -> Result<Self> {
        Self::trace(name, example.structure(), specs, body)
    }

    /// Whether a call with these arguments would be accepted, and they have the structure that was traced.
    #[doc(hidden)]
    pub fn fits(&self, arguments: &Tensors) -> bool {
        let fits = |(&edge, argument)| self.traced.program.spec(edge).is_compatible_with(argument);
        *arguments.structure() == *self.parameters && self.parameter_edges().iter().zip(arguments).all(fits)
    }

    /// The function with its captures as further parameters after a flat list of its own, and the captures.
    pub(crate) fn open_captures(self) -> (Self, Vec<Tensor>) {
        let parameters = Arc::new(Structure::flat(self.traced.program.inputs.len()));
        (Self { traced: self.traced, captures: Vec::new(), parameters }, self.captures)
    }

    /// The graph.
    pub fn graph(&self) -> &Graph {
        &self.traced.graph
    }

    fn parameter_edges(&self) -> &[Edge] {
        let inputs = &self.traced.program.inputs;
        &inputs[..inputs.len() - self.captures.len()]
    }

    /// The placeholders, in the structure that a call takes.
    pub fn inputs(&self) -> Tensors {
        let placeholders = self.parameter_edges().iter().map(|&edge| self.graph().tensor(edge));
        Tensors::from_parts(placeholders, Structure::clone(&self.parameters))
    }

    /// The symbolic results, in the structure that a call returns.
    pub fn outputs(&self) -> Tensors {
        let outputs = self.traced.program.outputs.iter().map(|&edge| self.graph().tensor(edge));
        Tensors::from_parts(outputs, self.traced.results.clone())
    }

    /// The variables that the graph uses, in the order of first use.
    pub fn variables(&self) -> Vec<Variable> {
        self.traced.watchable.iter().filter_map(Variable::from_handle).collect()
    }

    /// Runs the graph. Named parameters may also be given as a list, in the order of their sorted names.
    ///
    /// Under a tape that watches an argument or something captured, the ops are recorded one by one, so gradients of
    /// any order flow through. Inside another traced function they are inlined.
    ///
    /// # Errors
    /// If the arguments do not fit the signature, and what an op returns.
    pub fn call(&self, arguments: impl IntoTensors) -> Result<Tensors> {
        self.run(arguments.into_tensors()?)
    }

    fn run(&self, arguments: Tensors) -> Result<Tensors> {
        self.check(&arguments)?;
        let Traced { program, results, watchable, .. } = &*self.traced;
        let is_plain = self.captures.is_empty()
            && !arguments.iter().any(Tensor::is_symbolic)
            && context::with(|context| {
                context.graph.is_none() && !autodiff::watch_any(&context.tapes, arguments.iter().chain(watchable))
            });
        streams::begin_function();
        if !is_plain {
            let replay = || program.replay(&[&arguments[..], &self.captures].concat());
            return Ok(Tensors::from_parts(OpCopy::current().inlined().during(replay)?, results.clone()));
        }
        let mut outputs = if backend::is_in_use() {
            backend::call(self, arguments.into_iter().collect())?
        } else {
            self.run_plan(arguments.into_iter())?
        };
        outputs.iter_mut().for_each(Tensor::make_fresh);
        Ok(Tensors::from_parts(outputs, results.clone()))
    }

    pub(super) fn check(&self, arguments: &Tensors) -> Result<()> {
        let expected = self.parameter_edges();
        let names_fit = !matches!((arguments.structure(), &*self.parameters), (given @ Structure::Named(_), named @ Structure::Named(_)) if given != named);
        let fits = |(&edge, argument)| self.traced.program.spec(edge).is_compatible_with(argument);
        ensure!(
            names_fit && expected.len() == arguments.len() && expected.iter().zip(arguments).all(fits),
            "{} expects ({}), but got ({})",
            self.traced.name,
            signature(&self.inputs()),
            signature(arguments)
        );
        Ok(())
    }
}

fn signature(tensors: &Tensors) -> String {
    let is_named = !tensors.names().is_empty();
    let describe = |(name, tensor): (&String, &Tensor)| {
        if is_named { format!("{name}: {}", tensor.spec()) } else { tensor.spec().to_string() }
    };
    tensors.structure().leaf_names().iter().zip(tensors).map(describe).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for ConcreteFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({}) -> ({})", self.traced.name, signature(&self.inputs()), signature(&self.outputs()))
    }
}

impl fmt::Debug for ConcreteFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<ConcreteFunction {self}>")
    }
}
