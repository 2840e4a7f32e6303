//! How a node runs. A small op's time goes on its checks, so what can be settled when the plan is made is.

use std::sync::Arc;

use ferroflow_ir::Step;
use smallvec::SmallVec;

use crate::backend::cpu::{Kernel, kernel_of};
use crate::backend::{Accelerator, Target};
use crate::compile::{Analysis, Binding, Output, expansion, work_of};
use crate::dispatch::{Args, Op, Outputs, Specs, View, execute, infer, placer};
use crate::graph::{Edge, Node, Program};
use crate::{Result, Tensor, TensorSpec, backend};

pub(super) struct Action {
    work: Work,
    outputs: OutputSpecs,
}

enum Work {
    /// The shapes depend on values, so each run checks them.
    CheckAndExecute,
    Execute,
    Kernel(Arc<dyn Kernel>),
    /// A step that the back end has no kernel for.
    Expand(Step),
    /// An op on an accelerator, and whether the specs of its outputs are known.
    Offload(&'static dyn Accelerator, bool),
    OffloadStep(&'static dyn Accelerator, Step),
    /// Each output is a run of one input's elements, from its own start.
    Views {
        input: usize,
        starts: SmallVec<[usize; 4]>,
    },
}

enum OutputSpecs {
    Fixed(Specs),
    /// With sizes that a call's binding gives.
    Varying(Vec<Output>),
}

impl OutputSpecs {
    fn of(analysis: &Analysis, index: usize) -> Option<Self> {
        let edges = (0..analysis.node(index).outputs.len()).map(|output| Edge { node: index, output });
        let outputs: Vec<_> =
            edges.map(|edge| analysis.known_sizes(edge).map(|_| analysis.output_like(edge))).collect::<Option<_>>()?;
        let is_fixed = outputs.iter().flat_map(|output| &output.sizes).all(|size| size.fixed().is_some());
        Some(if is_fixed { Self::Fixed(bound_specs(&outputs, &Binding::default())) } else { Self::Varying(outputs) })
    }
}

fn bound_specs(outputs: &[Output], binding: &Binding) -> Specs {
    outputs.iter().map(|output| TensorSpec::new(&binding.dims(&output.sizes)[..], output.dtype)).collect()
}

impl Action {
    /// Without an analysis, only what the node was traced with is known of it.
    pub(super) fn of(program: &Program, analysis: Option<&Analysis>, index: usize, target: Target) -> Self {
        let node = &program.nodes[index];
        let known = analysis
            .filter(|analysis| analysis.is_checked(index))
            .and_then(|analysis| OutputSpecs::of(analysis, index));
        let work = match (target, kernel_of(node), work_of::<Step>(node)) {
            (Some(device), _, Some(step)) => Work::OffloadStep(device, step.clone()),
            (Some(device), _, None) => Work::Offload(device, known.is_some() || node.is_checked),
            (_, Some(kernel), _) => Work::Kernel(kernel.clone()),
            (_, _, Some(step)) => Work::Expand(step.clone()),
            _ if known.is_some() => views(program, node).unwrap_or(Work::Execute),
            _ if node.is_checked => Work::Execute,
            _ => Work::CheckAndExecute,
        };
        Self { work, outputs: known.unwrap_or_else(|| OutputSpecs::Fixed(node.outputs.clone())) }
    }

    pub(super) fn kernel(&self) -> Option<&dyn Kernel> {
        if let Work::Kernel(kernel) = &self.work { Some(&**kernel) } else { None }
    }

    #[inline]
    pub(super) fn run(&self, op: &Op, inputs: &mut [Tensor], binding: &Binding) -> Result<Outputs> {
        match &self.outputs {
            OutputSpecs::Fixed(specs) => self.run_for(op, inputs, binding, specs),
            OutputSpecs::Varying(outputs) => self.run_for(op, inputs, binding, &bound_specs(outputs, binding)),
        }
    }

    #[inline]
    fn run_for(&self, op: &Op, inputs: &mut [Tensor], binding: &Binding, specs: &[TensorSpec]) -> Result<Outputs> {
        match &self.work {
            Work::CheckAndExecute => infer(op, inputs).and_then(|checked| execute(op, inputs, &checked.specs)),
            Work::Expand(step) => expansion::run(step, inputs, &binding.sizes, specs),
            Work::Offload(device, is_checked) => device.run_op(op, inputs, is_checked.then_some(specs)),
            Work::OffloadStep(device, step) => device.run_step(step, inputs, &binding.sizes, specs),
            Work::Kernel(kernel) => {
                if placer::installed().is_some() {
                    backend::bring_home(op, inputs)?;
                }
                kernel.run(inputs, &binding.sizes, specs)
            }
            // An input may be on another device while one is in use, which only the general way looks for.
            Work::Views { input, starts } if placer::installed().is_none() => Ok(starts
                .iter()
                .zip(specs)
                .map(|(&start, spec)| inputs[*input].view(start, spec.shape.raw()))
                .collect()),
            Work::Execute | Work::Views { .. } => execute(op, inputs, specs),
        }
    }
}

/// The views that a node's op says that it makes.
fn views(program: &Program, node: &Node) -> Option<Work> {
    let is_plain = |spec: &TensorSpec| spec.dtype.size() > 0 && !spec.shape.raw().contains(&0);
    node.outputs.iter().all(is_plain).then_some(())?;
    match node.op.def.view? {
        View::Whole => Some(Work::Views { input: 0, starts: SmallVec::from_slice(&[0]) }),
        View::Runs { input, starts } if node.is_checked => {
            let known = |&edge: &Edge| {
                program.nodes[edge.node]
                    .constant()
                    .cloned()
                    .unwrap_or_else(|| Tensor::stand_in(program.spec(edge).clone()))
            };
            let inputs: Vec<_> = node.inputs.iter().map(known).collect();
            Some(Work::Views { input, starts: starts(&Args::new(&node.op, &inputs), &node.outputs)?.into() })
        }
        View::Runs { .. } => None,
    }
}
