//! Ops that do the work of many in one kernel. Each knows its expansion into TensorFlow's ops, which is what is exported,
//! and what is differentiated where the kernel has no gradient of its own.

pub(crate) mod adam;
pub(crate) mod attention;
mod gelu;
mod group_norm;
mod layer_norm;
pub(crate) mod quantized_matmul;
pub(crate) mod recurrence;
mod rms_norm;

use super::prelude::*;
use crate::dispatch::Op;
use crate::{GradientOptions, GradientTape, UnconnectedGradients};

pub(super) fn ops() -> Vec<OpDef> {
    let families = [
        adam::ops,
        attention::ops,
        gelu::ops,
        group_norm::ops,
        layer_norm::ops,
        quantized_matmul::ops,
        recurrence::ops,
        rms_norm::ops,
    ];
    families.into_iter().flat_map(|family| family()).collect()
}

/// An optional input, unless it has the shape `[0]`, which stands for none.
fn given(input: &Tensor) -> Option<&Tensor> {
    (input.shape() != [0]).then_some(input)
}

fn expand(op: &Op, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let expansion = op.def.expansion.as_ref().ok_or_else(|| error!(Internal, "the op has no expansion"))?;
    expansion(op, inputs)
}

/// The kernel for calls that the tuned one does not take, such as those in double precision.
fn run_expansion(call: &Call) -> Result<Vec<Tensor>> {
    tf::init_scope(|| expand(call.op, call.inputs))
}

/// The gradients of the float `inputs` of `function`, from those of its outputs.
fn pull_back(
    function: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>,
    inputs: &[Tensor],
    upstream: &[Gradient],
) -> Result<Vec<Gradient>> {
    let (inputs, tape) = (inputs.iter().map(tf::identity).collect::<Result<Vec<_>>>()?, GradientTape::new());
    inputs.iter().filter(|input| input.dtype().is_floating()).try_for_each(|input| tape.watch(input))?;
    let seeded = function(&inputs)?.into_iter().zip(upstream).filter(|(_, gradient)| !gradient.is_none());
    let (targets, seeds): (Vec<_>, Vec<_>) = seeded.unzip();
    tape.gradient_with(targets, &inputs, GradientOptions::from(UnconnectedGradients::Zero).output_gradients(seeds))
}

fn through_expansion(forward: &Operation, upstream: &[Gradient]) -> Result<Vec<Gradient>> {
    pull_back(|inputs| expand(forward.op(), inputs), forward.inputs(), upstream)
}

/// What a fused gradient op expands to: the gradients of the `wanted` inputs of the forward op's `expansion`, from those of
/// its first outputs.
fn gradients_of_expansion<'a>(
    expansion: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>,
    inputs: &[Tensor],
    upstream: impl IntoIterator<Item = Option<&'a Tensor>>,
    wanted: &[usize],
) -> Result<Vec<Tensor>> {
    let upstream = Vec::from_iter(upstream.into_iter().map(|given| given.map_or(Gradient::NONE, Gradient::from)));
    let gradients = pull_back(expansion, inputs, &upstream)?;
    wanted.iter().map(|&index| gradients[index].to_tensor()).collect()
}
