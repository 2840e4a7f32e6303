//! Layer normalisation over the last axis.

use ferroflow_ir::norm::Norm;
use ferroflow_kernels::norm::{Gradients, RowNorm};

use super::{pull_back, through_expansion};
use crate::dispatch::Op;
use crate::ops::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new("FusedLayerNorm", "(x: float32, gamma: float32, beta: float32) -> (y: float32)")
            .attrs("epsilon: float")
            .shape(|args| rows_of(args, [1, 2]))
            .kernel(|call| {
                let mut y = call.allocate(0)?;
                kernel(call).forward(call.input(0).data(), call.input(2).data(), y.data_mut());
                Ok(y)
            })
            .gradients(|forward, gradients| {
                let call =
                    op("FusedLayerNormGrad").inputs(&forward.inputs()[..2]).input(&gradients[0]).attrs_of(forward.op());
                Ok(call.run()?.into_iter().map(Gradient::from).collect())
            })
            .expands_to(expanded),
        OpDef::new(
            "FusedLayerNormGrad",
            "(x: float32, gamma: float32, dy: float32) -> (dx: float32, dgamma: float32, dbeta: float32)",
        )
        .attrs("epsilon: float")
        .shape(|args| {
            let row = args.input(1).shape().clone();
            Ok(vec![args.same_shape([0, 2])?.merge_with(&rows_of(args, [1, 1])?.into_shape())?, row.clone(), row])
        })
        .kernel(|call| {
            let width = call.input(1).count();
            let (mut dx, mut both) = (call.allocate(0)?, Tensor::allocate(DType::Float32, &[2 * width])?);
            let gradients = Gradients { x: dx.data_mut(), weights: both.data_mut() };
            kernel(call).backward(call.input(0).data(), call.input(2).data(), gradients);
            Ok([dx, both.view(0, &[width]), both.view(width, &[width])])
        })
        .gradients(through_expansion)
        .expands_to(|op, inputs| {
            let point = [inputs[0].clone(), inputs[1].clone(), tf::zeros_like(&inputs[1])?];
            pull_back(|point| expanded(op, point), &point, &[(&inputs[2]).into()])?
                .iter()
                .map(Gradient::to_tensor)
                .collect()
        }),
    ]
}

/// The shape of input 0, whose rows are as long as the vectors `weights`.
pub(super) fn rows_of(args: &Args, weights: [usize; 2]) -> Inferred<Dims> {
    let (mut dims, [width]) = (Dims::from_slice(args.at_least(0, 1)?), args.ranked(weights[0])?);
    args.same_shape(weights)?;
    let last = dims.len() - 1;
    dims[last] = dim::merge(dims[last], width)
        .ok_or_else(|| error!(InvalidArgument, "{width} weights do not fit rows of {}", dims[last]))?;
    Ok(dims)
}

fn kernel<'a>(call: &'a Call) -> RowNorm<'a> {
    RowNorm { settings: Norm { centers: true, epsilon: call.float("epsilon") }, scale: call.input(1).data() }
}

fn expanded(op: &Op, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let (mean, variance) = tf::nn::moments(&inputs[0], tf::Reduce::from(-1).keepdims(true))?;
    Ok(vec![tf::nn::batch_normalization(
        &inputs[0],
        mean,
        variance,
        &inputs[2],
        &inputs[1],
        op.float("epsilon").into(),
    )?])
}
