//! Adding one number to each channel.

use super::sliding::{FORMAT_2D, Layout};
use crate::ops::elementwise::add_loops;
use crate::ops::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new("BiasAdd", "(value: T, bias: T) -> (output: T)")
            .attrs("T in numbers")
            .attrs(FORMAT_2D)
            .shape(|args| {
                let [biases] = args.ranked(1)?;
                let mut dims = Dims::from_slice(args.at_least(0, 2)?);
                let axis = Layout::of(args).channel_axis(dims.len());
                ensure!(dim::agree(dims[axis], biases), "{biases} biases do not fit {} channels", dims[axis]);
                dims[axis] = dims[axis].min(biases);
                Ok(dims)
            })
            .kernel(|call| {
                let (dims, dtype) = (call.output_dims(0), call.input(0).dtype());
                let mut bias_dims = Dims::from_elem(1, dims.len() - Layout::of(call).channel_axis(dims.len()));
                bias_dims[0] = call.input(1).count();
                let bias = call.input(1).reshaped(&bias_dims);
                add_loops().apply(&mut [call.inputs[0].take(), bias], dtype, dims)
            })
            .gradient(0, |_, grad| Ok(grad.clone()))
            .gradient(1, |forward, grad| op("BiasAddGrad").input(grad).attrs_of(forward.op()).output()),
        OpDef::new("BiasAddGrad", "(out_backprop: T) -> (output: T)")
            .attrs("T in numbers")
            .attrs(FORMAT_2D)
            .shape(|args| {
                args.input(0).rank().ok_or_else(|| Stop::of_rank(1))?;
                let dims = args.at_least(0, 2)?;
                Ok([dims[Layout::of(args).channel_axis(dims.len())]])
            })
            .composed(|call| math::reduce_sum(call.input(0), other_axes(Layout::of(call), call.input(0).dims().len())))
            .gradient(0, |forward, grad| {
                op("BiasAdd").input(tf::zeros_like(forward.input(0))).input(grad).attrs_of(forward.op()).output()
            }),
    ]
}

/// All axes but the channels'.
pub(super) fn other_axes(layout: Layout, rank: usize) -> Vec<i64> {
    (0..rank).filter(|&axis| axis != layout.channel_axis(rank)).map(|axis| axis as i64).collect()
}
