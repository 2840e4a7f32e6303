//! Ops that only files still hold, spelled in the ops that there are kernels for.

use ferroflow_formats::proto::NodeDef;

use super::{attr, required};
use crate::{self as tf, DType, Result, Tensor, bail, op};

pub(super) type Spelling = fn(&NodeDef, &[Tensor]) -> Result<Tensor>;

pub(super) fn spelling(name: &str) -> Option<Spelling> {
    Some(match name {
        "SpaceToBatch" | "BatchToSpace" => |node, inputs| {
            let [x, margins] = exactly(inputs)?;
            let size = required::<i64>(node, "block_size")?;
            op(&format!("{}ND", node.op)).input(x).input([size; 2]).input(margins).output()
        },
        "InTopK" => |node, inputs| {
            let [predictions, targets] = exactly(inputs)?;
            op("InTopKV2").input(predictions).input(targets).input(required::<i64>(node, "k")?).output()
        },
        "Reverse" => |_, inputs| {
            let [x, is_reversed] = exactly(inputs)?;
            tf::reverse(x, tf::reshape(tf::where_true(is_reversed), [-1]))
        },
        "LinSpace" => |_, inputs| {
            let [start, stop, count] = exactly(inputs)?;
            let steps = tf::range(count)?;
            let gaps = tf::maximum(count - 1, 1)?;
            (start + (stop - start) * tf::cast(steps, start.dtype()) / tf::cast(gaps, start.dtype())).eval()
        },
        "ApproximateEqual" => |node, inputs| {
            let [x, y] = exactly(inputs)?;
            tf::abs(x - y)?.less(attr(node, "tolerance").unwrap_or(1e-5))
        },
        "BatchNormWithGlobalNormalization" => |node, inputs| {
            let [x, mean, variance, offset, scale] = exactly(inputs)?;
            let scale =
                if required(node, "scale_after_normalization")? { scale.clone() } else { tf::ones_like(scale)? };
            tf::nn::batch_normalization(x, mean, variance, offset, scale, required(node, "variance_epsilon")?)
        },
        "BiasAddV1" => |_, inputs| op("BiasAdd").inputs(inputs).output(),
        "CheckNumericsV2" => |node, inputs| {
            op("CheckNumerics").inputs(inputs).attr("message", required::<String>(node, "message")?).output()
        },
        "ScatterNdNonAliasingAdd" => |_, inputs| op("TensorScatterAdd").inputs(inputs).output(),
        "RandomPoisson" => |node, inputs| {
            let [shape, rate] = exactly(inputs)?;
            let seeded = ["seed", "seed2"]
                .into_iter()
                .fold(op("RandomPoissonV2"), |call, name| call.attr(name, attr::<i64>(node, name).unwrap_or(0)));
            seeded.input(shape).input(rate).attr("dtype", rate.dtype()).output()
        },
        "SparseMatMul" => |node, inputs| {
            let factors = exactly::<2>(inputs)?.each_ref().map(|factor| tf::cast(factor, DType::Float32));
            let oriented = ["transpose_a", "transpose_b"]
                .into_iter()
                .fold(op("MatMul"), |call, name| call.attr(name, attr(node, name).unwrap_or(false)));
            oriented.inputs(factors).output()
        },
        "XlaEinsum" => {
            |node, inputs| op("Einsum").inputs(inputs).attr("equation", required::<String>(node, "equation")?).output()
        }
        "FusedPadConv2D" => |node, inputs| {
            let [images, paddings, filter] = exactly(inputs)?;
            mirrored_convolution(node, images, paddings, filter)
        },
        "FusedResizeAndPadConv2D" => |node, inputs| {
            let [images, size, paddings, filter] = exactly(inputs)?;
            let align_corners = attr(node, "resize_align_corners").unwrap_or(false);
            let resized = op("ResizeBilinear").inputs([images, size]).attr("align_corners", align_corners).output();
            mirrored_convolution(node, &tf::cast(resized, images.dtype())?, paddings, filter)
        },
        _ => return None,
    })
}

fn exactly<const N: usize>(inputs: &[Tensor]) -> Result<&[Tensor; N]> {
    let Ok(inputs) = inputs.try_into() else { bail!("the op takes {N} inputs, not {}", inputs.len()) };
    Ok(inputs)
}

/// What TensorFlow's `optimize_for_inference` made of a mirrored padding and the convolution after it.
fn mirrored_convolution(node: &NodeDef, images: &Tensor, paddings: &Tensor, filter: &Tensor) -> Result<Tensor> {
    let padded = op("MirrorPad").inputs([images, paddings]).attr("mode", required::<String>(node, "mode")?).output();
    let call = op("Conv2D").input(padded).input(filter).attr("strides", required::<Vec<i64>>(node, "strides")?);
    call.attr("padding", required::<String>(node, "padding")?).output()
}
