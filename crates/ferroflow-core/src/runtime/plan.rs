//! A program that is ready to run.

use rustc_hash::FxHashSet;

use super::DEFAULT;
use super::schedule::{Ports, Schedule};
use super::weights::DerivedWeights;
use crate::backend::{Target, cpu, on_host};
use crate::compile::{Analysis, Binding, Compilation, Guards};
use crate::dispatch::Outputs;
use crate::dispatch::route::Inputs;
use crate::graph::{Edge, Program};
use crate::profiler::{self, Unfused};
use crate::{Result, Tensor, TensorSpec};

pub(super) struct Plan {
    /// What depends only on constants and on variables that the program does not write, such as packed weights.
    weights: DerivedWeights,
    schedule: Schedule,
    guards: Guards,
    unfused: Vec<Unfused>,
    has_lost_sizes: bool,
    pub target: Target,
}

impl Plan {
    /// A plan for `arguments`, and for any sizes in the places where the `earlier` calls differ from them.
    pub(super) fn new(
        program: &Program,
        arguments: &[Tensor],
        earlier: &[Vec<TensorSpec>],
        target: Target,
    ) -> Result<Self> {
        profiler::record_compilation();
        on_host(|| {
            let compilation = Compilation::new(program, arguments, earlier)?;
            // An accelerator takes the steps as they are.
            Ok(Self::of(if target.is_some() { compilation } else { compilation.rewritten(cpu::lower)? }, target))
        })
    }

    fn of(compilation: Compilation, target: Target) -> Self {
        let analysis = compilation.analysis();
        let program = analysis.program;
        let per_call: Vec<_> =
            analysis.steps().map(|(index, _)| index).filter(|&index| !analysis.is_invariant(index)).collect();
        let read = per_call.iter().flat_map(|&index| &program.nodes[index].inputs).chain(&program.outputs).copied();
        let mut seen = FxHashSet::default();
        let is_derived =
            |edge: &Edge| analysis.is_invariant(edge.node) && program.nodes[edge.node].constant().is_none();
        let derived: Vec<Edge> = read.filter(is_derived).filter(|&edge| seen.insert(edge)).collect();

        let ports = Ports { arguments: &program.inputs, weights: &derived, results: &program.outputs };
        let schedule = Schedule::new(program, Some(&analysis), &per_call, ports, target);
        let weights = DerivedWeights::new(&DEFAULT.weights, &analysis, &derived, target);
        let has_lost_sizes =
            !analysis.symbols.is_empty() && per_call.iter().any(|&index| is_left_to_the_call(&analysis, index));
        let (guards, unfused) = compilation.finish();
        Self { weights, schedule, guards, unfused, has_lost_sizes, target }
    }

    pub(super) fn bind(&self, arguments: &[Tensor]) -> Option<Binding> {
        self.guards.bind(arguments)
    }

    pub(super) fn is_for(&self, target: Target) -> bool {
        self.target.map(|device| device.name()) == target.map(|device| device.name())
    }

    /// Whether this is a general plan that leaves more to each call than an exact one might.
    pub(super) fn has_lost_sizes(&self) -> bool {
        self.has_lost_sizes
    }

    pub(super) fn weights(&self) -> Result<Inputs> {
        self.weights.current()
    }

    pub(super) fn run(&self, arguments: Inputs, weights: &[Tensor], binding: &Binding) -> Result<Outputs> {
        profiler::record_unfused(&self.unfused);
        self.schedule.run(arguments, weights, binding)
    }
}

/// Whether a node is a loop, a branch, or an op on floats whose sizes the symbols do not tell.
fn is_left_to_the_call(analysis: &Analysis, index: usize) -> bool {
    let node = analysis.node(index);
    let makes_floats = node.outputs.first().is_some_and(|spec| spec.dtype.is_floating());
    node.op.functions().next().is_some() || (makes_floats && !analysis.is_checked(index))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{self as tf, Graph, Tensors, Variable, nn};

    /// A back end with no kernels of its own runs each step as its expansion.
    #[test]
    fn the_kernels_match_the_steps_expansions() -> Result<()> {
        tf::random::set_seed(1);
        let noise = |shape: &[usize]| tf::random::normal(shape, ());
        let (filter, pointwise, row) = (noise(&[3, 3, 16, 1])?, noise(&[1, 1, 16, 16])?, noise(&[16])?);
        let total = Variable::new(noise(&[16])?)?;
        let body = |x: Tensors| -> Result<Tensors> {
            let y = nn::swish(nn::depthwise_conv2d(&x[0], &filter, 2, "SAME", ()) * &row)?;
            let gate = tf::sigmoid(tf::reduce_mean(&y, tf::Reduce::from([1, 2]).keepdims(true)))?;
            let z = (nn::relu(nn::conv2d(&y * gate, &pointwise, 1, "SAME", ()) + &row)? - &y).eval()?;
            let wide = nn::conv2d_transpose(&z, &pointwise, [2, 13, 9, 16], 2, "SAME", ())?;
            total.assign_add(tf::tanh(&total)? * &row)?;
            Ok([nn::leaky_relu(&wide, ())?, z, total.read_value()?].into())
        };
        let arguments = Tensors::from(noise(&[2, 13, 9, 16])?);
        let graph = Graph::new();
        let program = graph.as_default(|| {
            let inputs = [graph.placeholder("x", arguments[0].spec())?];
            Program::new(&graph, &inputs, &body(inputs.clone().into())?)
        })?;
        let first_total = total.read_value()?;
        let run = |plan: Plan| {
            total.assign(&first_total)?;
            plan.run(arguments.iter().cloned().collect(), &plan.weights()?, &Binding::default())
        };
        let expanded = run(Plan::of(Compilation::new(&program, &arguments, &[])?, None))?;
        let lowered = run(Plan::new(&program, &arguments, &[], None)?)?;
        for (expanded, lowered) in expanded.iter().zip(&lowered) {
            assert!(tf::reduce_max(tf::abs(expanded - lowered), ())?.item::<f32>()? < 1e-4);
        }
        Ok(())
    }
}
