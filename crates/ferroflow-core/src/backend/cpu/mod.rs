//! Lowering the compiler's steps to the CPU's kernels. How weights are packed, and what runs in bands, is chosen here.

mod chain;
mod contraction;
mod filter_gradient;
mod half_matmul;
mod lstm_gates;
mod packing;
mod pipeline;

use std::hash::Hasher;
use std::sync::Arc;

use chain::ChainKernel;
use contraction::ContractionKernel;
use ferroflow_ir::Step;
use filter_gradient::FilterGradient;
use half_matmul::HalfMatMul;
use lstm_gates::LstmGates;
use packing::Packer;
use pipeline::{PipelineKernel, Pipelines};

use crate::compile::{Rewriter, work_of};
use crate::dispatch::Outputs;
use crate::graph::{Edge, Node};
use crate::{Result, Tensor, TensorSpec};

/// A step as the CPU runs it. Its operands fit, since the compiler has checked them or left guards that do.
pub(crate) trait Kernel: Send + Sync + 'static {
    /// What a profile calls it.
    fn name(&self) -> &'static str;

    /// `sizes` are the values of the symbols. An unshared input may be overwritten.
    fn run(&self, inputs: &mut [Tensor], sizes: &[usize], outputs: &[TensorSpec]) -> Result<Outputs>;

    fn multiply_adds(&self, _inputs: &[Tensor], _sizes: &[usize]) -> usize {
        0
    }

    /// Hashes what tells its results from those of other kernels on the same inputs.
    fn identify(&self, hasher: &mut dyn Hasher) {
        hasher.write_usize(std::ptr::from_ref(self).addr());
    }
}

/// The kernel of a node that has been lowered.
pub(crate) fn kernel_of(node: &Node) -> Option<&Arc<dyn Kernel>> {
    work_of(node)
}

/// The pass that lowers every step.
pub(crate) fn lower(rewriter: &mut Rewriter) -> Result<()> {
    let (old, mut packer) = (rewriter.old, Packer::default());
    let pipelines = Pipelines::of(old);
    for (index, node) in old.steps() {
        let operands = || rewriter.values(&node.inputs);
        let (kernel, inputs): (Arc<dyn Kernel>, _) = match (work_of::<Step>(node), pipelines.ending_at(index)) {
            (Some(Step::Chain(chain)), _) => (Arc::new(ChainKernel::new(chain)), operands()),
            (Some(Step::LstmGates), _) => (Arc::new(LstmGates), operands()),
            (Some(Step::Contraction(_)), _) if pipelines.is_inner_stage(index) => continue,
            (Some(Step::Contraction(_)), Some(stages)) => {
                let (kernel, inputs) = PipelineKernel::lower(rewriter, stages, &mut packer)?;
                (Arc::new(kernel), inputs)
            }
            (Some(Step::Contraction(step)), None) => {
                let mut inputs = rewriter.values(&node.inputs[..step.weights_position()]);
                inputs.extend(packer.operands_from_weights(rewriter, index, step, true)?);
                (Arc::new(ContractionKernel::new(step)), inputs)
            }
            (None, _) => match (FilterGradient::of(old, index), HalfMatMul::of(old, index)) {
                (Some(kernel), _) => (Arc::new(kernel), operands()),
                (_, Some(kernel)) => (Arc::new(kernel), operands()),
                (None, None) => {
                    rewriter.copy(index)?;
                    continue;
                }
            },
        };
        let outputs = (0..node.outputs.len()).map(|output| old.output_like(Edge { node: index, output })).collect();
        let values = rewriter.emit_lowered(index, kernel, &inputs, outputs)?;
        rewriter.set(index, values);
    }
    Ok(())
}

fn allocate(spec: &TensorSpec) -> Result<Tensor> {
    Tensor::allocate(spec.dtype, spec.shape.raw())
}
