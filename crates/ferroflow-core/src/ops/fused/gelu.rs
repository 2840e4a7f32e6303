//! `x` times the standard normal distribution function of `x`.

use std::f64::consts::FRAC_1_SQRT_2;

use bytemuck::{cast_slice, cast_slice_mut};
use ferroflow_kernels::math::{Binary, BinaryKernel, Unary, UnaryKernel};

use super::{pull_back, through_expansion};
use crate::ops::elementwise::run_call;
use crate::ops::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new("FusedGelu", "(x: float32) -> (y: float32)")
            .shape(|args| Ok(args.input(0).shape().clone()))
            .kernel(|call| {
                run_call(call, Unary::Gelu.cost(), &|x, out| Unary::Gelu.apply(cast_slice(x[0]), cast_slice_mut(out)))
            })
            .gradient(0, |forward, grad| op("FusedGeluGrad").input(grad).input(forward.input(0)).output())
            .expands_to(|_, inputs| expanded(inputs)),
        OpDef::new("FusedGeluGrad", "(dy: float32, x: float32) -> (dx: float32)")
            .shape(|args| Ok(args.same_shape(0..2)?))
            .kernel(|call| {
                run_call(call, Binary::GeluGrad.cost(), &|blocks, out| {
                    Binary::GeluGrad.apply(cast_slice(blocks[0]), cast_slice(blocks[1]), cast_slice_mut(out));
                })
            })
            .gradients(through_expansion)
            .expands_to(|_, inputs| {
                Ok(vec![pull_back(expanded, &inputs[1..], &[(&inputs[0]).into()])?[0].to_tensor()?])
            }),
    ]
}

fn expanded(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    Ok(vec![(&inputs[0] * 0.5 * math::erfc(&inputs[0] * -FRAC_1_SQRT_2)).eval()?])
}
