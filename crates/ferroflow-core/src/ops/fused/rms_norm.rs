//! Dividing each row by its root mean square.

use ferroflow_ir::norm::Norm;
use ferroflow_kernels::norm::{Gradients, RowNorm};

use super::layer_norm::rows_of;
use super::{gradients_of_expansion, run_expansion, through_expansion};
use crate::dispatch::Op;
use crate::ops::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new("FusedRMSNorm", "(x: T, scale: T) -> (y: T)")
            .attrs("T in floats; epsilon: float")
            .shape(|args| rows_of(args, [1, 1]))
            .kernel(forward)
            .gradients(|forward, upstream| {
                let call = op("FusedRMSNormGrad").inputs(forward.inputs()).input(&upstream[0]).attrs_of(forward.op());
                Ok(call.run()?.into_iter().map(Gradient::from).collect())
            })
            .expands_to(expanded),
        OpDef::new("FusedRMSNormGrad", "(x: T, scale: T, dy: T) -> (dx: T, dscale: T)")
            .attrs("T in floats; epsilon: float")
            .shape(|args| {
                let x = args.same_shape([0, 2])?.merge_with(&rows_of(args, [1, 1])?.into_shape())?;
                Ok(vec![x, args.input(1).shape().clone()])
            })
            .kernel(backward)
            .gradients(through_expansion)
            .expands_to(|op, inputs| {
                gradients_of_expansion(|inputs| expanded(op, inputs), &inputs[..2], [Some(&inputs[2])], &[0, 1])
            }),
    ]
}

/// The tuned kernel, if it takes the call.
fn kernel<'a>(call: &'a Call) -> Option<RowNorm<'a>> {
    let (settings, scale) = (Norm { centers: false, epsilon: call.float("epsilon") }, call.input(1));
    (scale.dtype() == DType::Float32).then(|| RowNorm { settings, scale: scale.data() })
}

fn forward(call: &mut Call) -> Result<Vec<Tensor>> {
    let Some(kernel) = kernel(call) else { return run_expansion(call) };
    let mut y = call.allocate(0)?;
    kernel.forward(call.input(0).data(), &[], y.data_mut());
    Ok(vec![y])
}

fn backward(call: &mut Call) -> Result<Vec<Tensor>> {
    let Some(kernel) = kernel(call) else { return run_expansion(call) };
    let (mut dx, mut dscale) = (call.allocate(0)?, call.allocate(1)?);
    let gradients = Gradients { x: dx.data_mut(), weights: dscale.data_mut() };
    kernel.backward(call.input(0).data(), call.input(2).data(), gradients);
    Ok(vec![dx, dscale])
}

fn expanded(op: &Op, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let (x, scale) = (&inputs[0], &inputs[1]);
    let mean_square = tf::reduce_mean(tf::square(x), tf::Reduce::from(-1).keepdims(true))?;
    Ok(vec![(x * math::rsqrt(mean_square + op.float("epsilon")) * scale).eval()?])
}
