//! Biases and batch norms as plain arithmetic, which a later stage folds into the weights before them.

use tf::internal::Op;

use super::windows::has_channels_first;
use super::{Lowered, one};
use crate::prelude::*;

pub(super) fn bias_add(op: &Op, inputs: &[Tensor]) -> Lowered {
    if has_channels_first(op) && inputs[0].rank().is_none() {
        return Ok(None);
    }
    one(tf::add(&inputs[0], along_channels(op, &inputs[0], &inputs[1])))
}

/// A vector, shaped so that it broadcasts along the channels of `x`.
fn along_channels(op: &Op, x: &Tensor, vector: &Tensor) -> Result<Tensor> {
    let mut later_axes = if has_channels_first(op) { 2..x.dims().len() } else { 0..0 };
    later_axes.try_fold(vector.clone(), |vector, _| tf::expand_dims(vector, -1))
}

/// Keras 2 also spells a layer norm as this op in training, and reads only its first output.
pub(super) fn batch_norm(op: &Op, inputs: &[Tensor], is_read: &[bool]) -> Lowered {
    let ([x, scale, offset, mean, variance], Some(rank)) = (inputs, inputs[0].rank()) else { return Ok(None) };
    if x.dtype() != scale.dtype() || is_read[1..].contains(&true) {
        return Ok(None);
    }
    let (mean, variance) = if op.flag("is_training") {
        let channels = if has_channels_first(op) { 1 } else { rank - 1 };
        let others = Vec::from_iter((0..rank as i32).filter(|&axis| axis != channels as i32));
        nn::moments(x, tf::Reduce::new().axis(others).keepdims(true))?
    } else {
        (along_channels(op, x, mean)?, along_channels(op, x, variance)?)
    };
    let factor = tf::multiply(along_channels(op, x, scale), math::rsqrt(variance + op.float("epsilon")))?;
    let shift = tf::subtract(along_channels(op, x, offset), mean * &factor)?;
    Ok(Some(vec![(x * factor + shift).eval()?; is_read.len()]))
}
