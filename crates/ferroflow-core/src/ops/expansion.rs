//! Gradients of ops that can be spelled in other ops.

use super::prelude::*;

/// The gradient for one input of a call, found by differentiating `expansion` of all its inputs.
pub fn gradient_of(
    expansion: impl FnOnce(&[Tensor]) -> Result<Tensor>,
    forward: &Operation,
    input: usize,
    grad: &Tensor,
) -> Result<Tensor> {
    // An identity of its own keeps the input apart from any other that is the same tensor.
    let mut inputs = forward.inputs().to_vec();
    inputs[input] = tf::identity(&inputs[input])?;
    let tape = tf::GradientTape::new();
    tape.watch(&inputs[input])?;
    let options = tf::GradientOptions::from(tf::UnconnectedGradients::Zero).output_gradients(grad);
    tape.gradient_with(expansion(&inputs)?, &inputs[input], options)?.into_tensor()
}
