//! Ops on images, with the channels last and without explicit padding.

use tf::internal::Op;

use super::{Lowered, one};
use crate::prelude::*;

pub(super) fn lower(op: &Op, inputs: &[Tensor]) -> Lowered {
    let image = match op.name() {
        "MaxPoolV2" if !inputs[1].is_symbolic() && !inputs[2].is_symbolic() => {
            let call = tf::raw_ops::op("MaxPool").input(&inputs[0]).attrs_of(op);
            return one(call.attr("ksize", &inputs[1].ints()[..]).attr("strides", &inputs[2].ints()[..]).output());
        }
        "Conv2D" | "DepthwiseConv2dNative" | "Conv3D" | "MaxPool" | "AvgPool" | "SpaceToDepth" | "DepthToSpace" => 0,
        "Conv2DBackpropInput" | "Conv3DBackpropInputV2" => 2,
        _ => return Ok(None),
    };
    if has_channels_first(op) {
        return one(with_channels_last(op, inputs, image));
    }
    if image == 0 && op.attr("padding") == Some(&"EXPLICIT".into()) {
        return one(padded_beforehand(op, inputs));
    }
    Ok(None)
}

pub(super) fn has_channels_first(op: &Op) -> bool {
    op.text("data_format").starts_with("NC")
}

fn with_channels_last(op: &Op, inputs: &[Tensor], image: usize) -> Result<Tensor> {
    let rank = op.text("data_format").len();
    let to_last: Vec<usize> = [0].into_iter().chain(2..rank).chain([1]).collect();
    let to_first: Vec<usize> = [0, rank - 1].into_iter().chain(1..rank - 1).collect();
    let as_tensor = |order: &[usize]| Vec::from_iter(order.iter().map(|&axis| axis as i32));

    let mut moved = op.clone();
    moved.set("data_format", if rank == 5 { "NDHWC" } else { "NHWC" }.into())?;
    for name in ["strides", "dilations", "ksize", "explicit_paddings"] {
        if op.attr(name).is_some() && !op.int_list(name).is_empty() {
            let by_axis: Vec<_> = op.int_list(name).chunks(op.int_list(name).len().div_ceil(rank)).collect();
            let reordered = to_last.iter().filter_map(|&axis| by_axis.get(axis).copied());
            moved.set(name, Vec::from_iter(reordered.flatten().copied()).into())?;
        }
    }
    let mut inputs = inputs.to_vec();
    inputs[image] = tf::transpose(&inputs[image], as_tensor(&to_last))?;
    if image > 0 {
        inputs[0] = tf::gather(&inputs[0], as_tensor(&to_last), ())?;
    }
    tf::transpose(&moved.apply(&inputs)?[0], as_tensor(&to_first))
}

fn padded_beforehand(windowed: &Op, inputs: &[Tensor]) -> Result<Tensor> {
    let paddings = Tensor::from_indices(windowed.int_list("explicit_paddings"), DType::Int32, &[4, 2])?;
    let mut inputs = inputs.to_vec();
    inputs[0] = match windowed.name() {
        "MaxPool" => op("PadV2").input(&inputs[0]).input(paddings).input(f32::MIN).output()?,
        _ => op("Pad").input(&inputs[0]).input(paddings).output()?,
    };
    let mut plain = windowed.clone();
    plain.set("padding", "VALID".into())?;
    plain.set("explicit_paddings", Vec::<i64>::new().into())?;
    Ok(plain.apply(&inputs)?.remove(0))
}
