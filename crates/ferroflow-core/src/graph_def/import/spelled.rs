//! Ops that only files still hold, spelled in the ops that there are kernels for.

use ferroflow_formats::proto::NodeDef;

use super::{attr, required};
use crate::{self as tf, DType, Result, Tensor, bail, ensure, math, op};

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
        "FakeQuantWithMinMaxArgs" => |node, inputs| {
            let end = |name, default| tf::cast(attr::<f64>(node, name).unwrap_or(default), DType::Float32);
            fake_quantized(node, [&exactly::<1>(inputs)?[0], &end("min", -6.0)?, &end("max", 6.0)?])
        },
        "FakeQuantWithMinMaxVars" | "FakeQuantWithMinMaxVarsPerChannel" => {
            |node, inputs| fake_quantized(node, exactly(inputs)?.each_ref())
        }
        _ => return None,
    })
}

fn exactly<const N: usize>(inputs: &[Tensor]) -> Result<&[Tensor; N]> {
    let Ok(inputs) = inputs.try_into() else { bail!("the op takes {N} inputs, not {}", inputs.len()) };
    Ok(inputs)
}

/// Rounds to the levels of quantisation-aware training. Gradients pass straight through the rounding.
fn fake_quantized(node: &NodeDef, [x, min, max]: [&Tensor; 3]) -> Result<Tensor> {
    let bits = attr(node, "num_bits").unwrap_or(8);
    ensure!((2..=16).contains(&bits), "num_bits must be from 2 to 16, not {bits}");
    let steps = 2f64.powi(bits) - if attr(node, "narrow_range").unwrap_or(false) { 2.0 } else { 1.0 };
    let nearest = |levels: Result<Tensor>| tf::floor(levels? + 0.5);
    let passing = |source: &Tensor, value: tf::Expr| (source + tf::stop_gradient(value - source)).eval();

    // The range is shifted so that zero is exactly one of the levels.
    let scale = ((max - min) / steps).eval()?;
    let zero = tf::clip_by_value(nearest(math::divide_no_nan(-min, &scale)), 0, steps)?;
    let (low, high) = (passing(min, -&zero * &scale)?, passing(max, (steps - &zero) * &scale)?);
    let clamped = tf::minimum(tf::maximum(x, &low), &high)?;
    passing(&clamped, nearest(math::divide_no_nan(&clamped - &low, &scale)) * &scale + &low)
}
