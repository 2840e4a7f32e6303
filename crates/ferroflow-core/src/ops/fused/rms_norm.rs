//! Dividing each row by its root mean square.

use super::layer_norm::rows_of;
use super::{run_expansion, through_expansion};
use crate::dispatch::Op;
use crate::ops::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new("FusedRMSNorm", "(x: T, scale: T) -> (y: T)")
            .attrs("T in floats; epsilon: float")
            .shape(|args| rows_of(args, [1, 1]))
            .kernel(run_expansion)
            .gradients(through_expansion)
            .expands_to(expanded),
    ]
}

fn expanded(op: &Op, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let (x, scale) = (&inputs[0], &inputs[1]);
    let mean_square = tf::reduce_mean(tf::square(x), tf::Reduce::from(-1).keepdims(true))?;
    Ok(vec![(x * math::rsqrt(mean_square + op.float("epsilon")) * scale).eval()?])
}
