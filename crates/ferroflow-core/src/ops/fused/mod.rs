//! Ops that do the work of many in one kernel. Each knows its expansion into TensorFlow's ops, which is what is exported,
//! and what is differentiated where the kernel has no gradient of its own.

mod gelu;
mod layer_norm;
mod lstm;

use super::prelude::*;
use crate::{GradientOptions, GradientTape, UnconnectedGradients};

pub(super) fn ops() -> Vec<OpDef> {
    [gelu::ops(), layer_norm::ops(), lstm::ops()].into_iter().flatten().collect()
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
    let expansion = forward.op().def.expansion.as_ref().ok_or_else(|| error!(Internal, "the op has no expansion"))?;
    pull_back(|inputs| expansion(forward.op(), inputs), forward.inputs(), upstream)
}
