//! Operators on floats whose weights stay as the file stores them.
//!
//! Where such an operator reads integer weights itself, LiteRT rounds its input to 8 bits in each call, and so do these rules.
//! Weights that come through a `DEQUANTIZE` only save memory, and the input stays as it is.

use ferroflow_formats::DataType;
use tf::internal::from_raw;

use super::Site;
use super::convolutions::{Weights, channel_grids};
use crate::operators::builtins::like_input_rows;
use crate::operators::windows::{finished, sliding, steps};
use crate::prelude::*;
use crate::values::stored_constant;

pub(super) fn run(site: &mut Site, name: &str, output: i32) -> Result<bool> {
    if site.node.output(0)?.dtype != DataType::Float32 {
        return Ok(false);
    }
    let result = match name {
        "DEQUANTIZE" if site.constant(0)?.is_some() => {
            site.values.set_widened(output, site.node.input_tensor(0));
            return Ok(true);
        }
        "FULLY_CONNECTED" => fully_connected(site)?,
        "CONV_2D" => convolution(site)?,
        "EMBEDDING_LOOKUP" => embedding(site)?,
        _ => None,
    };
    result.map_or(Ok(false), |result| site.values.set(output, result).map(|()| true))
}

/// The node with its input and its bias, if those are floats.
fn with_floats<'a>(site: &mut Site<'a, '_>) -> Result<Option<Node<'a>>> {
    let values = vec![site.real(0)?, None, site.real(2)?];
    let are_floats = values[0].is_some() && values.iter().flatten().all(|value| value.dtype() == DType::Float32);
    Ok(are_floats.then(|| site.node.with_values(values)))
}

fn fully_connected(site: &mut Site) -> Result<Option<Tensor>> {
    let widened_from = site.values.widened_from(site.node.input_tensor(1));
    let info = site.values.constant(widened_from.unwrap_or(site.node.input_tensor(1)))?;
    let is_shuffled = site.node.flag(1)?;
    let Some(info) = info.filter(|info| !is_shuffled && !info.shape.contains(&0)) else { return Ok(None) };
    let (&[units, width], is_hybrid) = (&info.shape[..], widened_from.is_none()) else { return Ok(None) };
    let Some((scales, group_size)) = scales_of(site, &info)? else { return Ok(None) };
    let Some(node) = with_floats(site)? else { return Ok(None) };
    let packed = info.packed_int4_rows()?.map(from_raw).transpose()?;
    let packs_int4 = packed.is_some();
    let codes = packed.map_or_else(|| stored_constant(&info, is_hybrid), Ok)?;
    if codes.dtype() == DType::UInt8 {
        return Ok(None);
    }

    let rounding = if is_hybrid && codes.dtype() == DType::Int8 { "asymmetric" } else { "none" };
    let call =
        op("FusedQuantizedMatMul").input(tf::reshape(node.input(0)?, [-1, width as i64])).inputs([codes, scales]);
    let call =
        call.input(tf::init_scope(|| tf::zeros([0], DType::Int8))).attr("columns", units).attr("transpose_b", true);
    let call = call.attr("packs_int4", packs_int4).attr("group_size", group_size).attr("input_rounding", rounding);
    like_input_rows(&node, finished(&node, call, 2, 0)?, node.input(0)?, units).map(Some)
}

/// The scales of a dense layer's weights and how many terms share one, as `FusedQuantizedMatMul` takes them.
fn scales_of(site: &Site, info: &tflite::TensorInfo) -> Result<Option<(Tensor, i32)>> {
    if matches!(info.dtype, DataType::Float16 | DataType::BFloat16) {
        return Ok(Some((Tensor::from_vec(Vec::<f32>::new(), [0])?, 0)));
    }
    let Some(blocks) = &info.blocks else {
        let Some((scales, 0)) = channel_grids(info, 0) else { return Ok(None) };
        return Ok(Some((tf::init_scope(|| tf::constant(scales))?, 0)));
    };
    match (&blocks.shape[..], blocks.zero_points, site.values.constant(blocks.scales)?) {
        (&[1, len], None, Some(scales)) if len > 0 && info.dtype == DataType::Int8 => {
            Ok(Some((tf::init_scope(|| tf::cast(stored_constant(&scales, false), DType::Float32))?, len)))
        }
        _ => Ok(None),
    }
}

fn convolution(site: &mut Site) -> Result<Option<Tensor>> {
    let weights = site.constant(1)?.map_or(Ok(None), |info| Weights::of(&info, 0, true))?;
    let Some(weights) = weights.filter(|weights| weights.zero_point == 0) else { return Ok(None) };
    let Some(node) = with_floats(site)? else { return Ok(None) };
    if !node.input(0)?.shape().is_fully_defined() {
        return Ok(None);
    }
    let call = sliding(&node, "LiteConvolveFloats")?.attr("dilations", steps(&node, 4)?).input(node.input(0)?);
    let call = call.input(weights.codes).input(tf::init_scope(|| tf::constant(weights.scales)));
    Ok(finished(&node, call, 2, 3).ok())
}

/// Widens only the rows that are asked for.
fn embedding(site: &mut Site) -> Result<Option<Tensor>> {
    let table = site.constant(1)?.map_or(Ok(None), |info| Weights::of(&info, 0, true))?;
    let (Some(table), Some(ids)) = (table, site.real(0)?) else { return Ok(None) };
    let mut shape = vec![1; table.codes.dims().len()];
    shape[0] = table.scales.len();
    let scales = tf::gather(Tensor::from_vec(table.scales, &shape[..])?, &ids, ());
    let steps = tf::cast(tf::gather(table.codes, &ids, ()), DType::Float32)? - table.zero_point as f32;
    tf::multiply(steps, scales).map(Some)
}
