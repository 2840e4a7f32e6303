//! Operators on floats whose weights stay as the file stores them.
//!
//! Where such an operator reads integer weights itself, LiteRT rounds its input to 8 bits in each call, and so do these rules.
//! Weights that come through a `DEQUANTIZE` only save memory, and the input stays as it is.

use ferroflow_formats::DataType;
use tf::internal::from_raw;

use super::Site;
use super::convolutions::channel_grids;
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
        "BATCH_MATMUL" => batch_matmul(site)?,
        "EMBEDDING_LOOKUP" => rows(site, 1, 0)?,
        "GATHER" if [site.node.int(0)?, site.node.int(1)?] == [0, 0] => rows(site, 0, 1)?,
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

impl Site<'_, '_> {
    /// The constant that an input is, or is the `DEQUANTIZE` of, and whether the operator reads it itself.
    fn stored(&self, index: usize) -> Result<Option<(tflite::TensorInfo<'_>, bool)>> {
        let tensor = self.node.input_tensor(index);
        let widened_from = self.values.widened_from(tensor);
        let info = self.values.constant(widened_from.unwrap_or(tensor))?.filter(|info| !info.shape.contains(&0));
        Ok(info.map(|info| (info, widened_from.is_none())))
    }
}

fn is_half(info: &tflite::TensorInfo) -> bool {
    matches!(info.dtype, DataType::Float16 | DataType::BFloat16)
}

fn fully_connected(site: &mut Site) -> Result<Option<Tensor>> {
    let is_shuffled = site.node.flag(1)?;
    let Some(node) = with_floats(site)?.filter(|_| !is_shuffled) else { return Ok(None) };
    let Some((info, is_hybrid)) = site.stored(1)? else { return Ok(None) };
    let &[units, width] = &info.shape[..] else { return Ok(None) };
    let rows = tf::reshape(node.input(0)?, [-1, width as i64])?;
    let Some(call) = product(site, &rows, &info, is_hybrid, true)? else { return Ok(None) };
    like_input_rows(&node, finished(&node, call, 2, 0)?, node.input(0)?, units).map(Some)
}

/// Rows of any rank times one constant matrix.
fn batch_matmul(site: &mut Site) -> Result<Option<Tensor>> {
    let (adjoins_x, transpose_b) = (site.node.flag(0)?, site.node.flag(1)?);
    let x = site.real(0)?.filter(|x| x.dtype() == DType::Float32 && x.rank() >= Some(2) && !adjoins_x);
    let (Some(x), Some((info, is_hybrid))) = (x, site.stored(1)?) else { return Ok(None) };
    Ok(product(site, &x, &info, is_hybrid, transpose_b)?.and_then(|call| call.output().ok()))
}

fn product(
    site: &Site,
    x: &Tensor,
    info: &tflite::TensorInfo,
    is_hybrid: bool,
    transpose_b: bool,
) -> Result<Option<OpBuilder>> {
    let column_axis = usize::from(!transpose_b);
    let Some((scales, group_size)) = scales_of(site, info, column_axis)?.filter(|_| info.shape.len() == 2) else {
        return Ok(None);
    };
    let packed = info.packed_int4_rows()?.map(from_raw).transpose()?;
    let packs_int4 = packed.is_some();
    let codes = packed.map_or_else(|| stored_constant(info, is_hybrid), Ok)?;
    if codes.dtype() == DType::UInt8 {
        return Ok(None);
    }
    let rounding = if is_hybrid && codes.dtype() == DType::Int8 { "asymmetric" } else { "none" };
    let call = op("FusedQuantizedMatMul").input(x).inputs([codes, scales, Tensor::from_vec(Vec::<i8>::new(), [0])?]);
    let call =
        call.attr("columns", info.shape[column_axis]).attr("transpose_b", transpose_b).attr("packs_int4", packs_int4);
    Ok(Some(call.attr("group_size", group_size).attr("input_rounding", rounding)))
}

/// The scales of a matrix and how many terms share one, as `FusedQuantizedMatMul` takes them.
fn scales_of(site: &Site, info: &tflite::TensorInfo, column_axis: usize) -> Result<Option<(Tensor, i32)>> {
    if is_half(info) {
        return Ok(Some((Tensor::from_vec(Vec::<f32>::new(), [0])?, 0)));
    }
    let Some(blocks) = &info.blocks else {
        let Some((scales, 0)) = channel_grids(info, column_axis) else { return Ok(None) };
        return Ok(Some((tf::init_scope(|| tf::constant(scales))?, 0)));
    };
    match (&blocks.shape[..], blocks.zero_points, site.values.constant(blocks.scales)?) {
        (&[1, len], None, Some(scales)) if len > 0 && column_axis == 0 && info.dtype == DataType::Int8 => {
            Ok(Some((tf::init_scope(|| tf::cast(stored_constant(&scales, false), DType::Float32))?, len)))
        }
        _ => Ok(None),
    }
}

fn convolution(site: &mut Site) -> Result<Option<Tensor>> {
    let Some(weights) = site.weights(1, 0, true)?.filter(|weights| weights.zero_point == 0) else { return Ok(None) };
    let Some(node) = with_floats(site)? else { return Ok(None) };
    if !node.input(0)?.shape().is_fully_defined() {
        return Ok(None);
    }
    let call = sliding(&node, "LiteConvolveFloats")?.attr("dilations", steps(&node, 4)?).input(node.input(0)?);
    let call = call.input(weights.codes).input(tf::init_scope(|| tf::constant(weights.scales)));
    Ok(finished(&node, call, 2, 3).ok())
}

/// Widens only the rows of the input `table` that the input `ids` asks for.
fn rows(site: &mut Site, table: usize, ids: usize) -> Result<Option<Tensor>> {
    let (Some(ids), Some((info, is_hybrid))) = (site.real(ids)?, site.stored(table)?) else { return Ok(None) };
    let picked = || tf::cast(tf::gather(stored_constant(&info, is_hybrid), &ids, ()), DType::Float32);
    if is_half(&info) {
        return picked().map(Some);
    }
    let Some((scales, zero_point)) = channel_grids(&info, 0) else { return Ok(None) };
    let mut shape = vec![1; info.shape.len()];
    shape[0] = scales.len();
    tf::multiply(picked()? - zero_point as f32, tf::gather(Tensor::from_vec(scales, &shape[..]), &ids, ())).map(Some)
}
