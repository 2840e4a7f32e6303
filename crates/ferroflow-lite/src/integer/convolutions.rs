//! Convolutions and dense layers from int8 to int8.

use ferroflow_formats::DataType;
use ferroflow_kernels::integer::Saturation;
use tf::internal::Op;

use super::bytes::Origin;
use super::ops::Attributes;
use super::{ByteGrid, Bytes, Site};
use crate::operators::builtins::like_input_rows;
use crate::operators::windows::{sliding, steps};
use crate::prelude::*;
use crate::values::stored_constant;

/// A constant of bytes, with one zero point and a scale for each output channel.
pub(super) struct Weights {
    pub codes: Tensor,
    pub scales: Vec<f32>,
    pub zero_point: i64,
}

impl Site<'_, '_> {
    /// An input as weights, whose output channels are along `axis`.
    pub(super) fn weights(&self, index: usize, axis: usize, is_hybrid: bool) -> Result<Option<Weights>> {
        let Some(info) = self.constant(index)? else { return Ok(None) };
        let Some((scales, zero_point)) = channel_grids(&info, axis) else { return Ok(None) };
        Ok(Some(Weights { codes: stored_constant(&info, is_hybrid)?, scales, zero_point }))
    }
}

/// The scale of each index along `axis`, and the zero point that they share.
pub(super) fn channel_grids(info: &tflite::TensorInfo, axis: usize) -> Option<(Vec<f32>, i64)> {
    let is_bytes = matches!(info.dtype, DataType::Int8 | DataType::UInt8) && !info.shape.contains(&0);
    let (&channels, zero_point) = (info.shape.get(axis)?, info.zero_points.first().copied().unwrap_or(0));
    let is_plain =
        is_bytes && channels <= info.stored_len() * 4 && info.zero_points.iter().all(|&zero| zero == zero_point);
    let scales = match info.scales[..] {
        _ if !is_plain || info.scales.iter().all(|&scale| scale == 0.) => return None,
        [scale] => vec![scale; channels],
        _ if info.scales.len() == channels && info.quantized_axis == axis as i32 => info.scales.clone(),
        _ => return None,
    };
    Some((scales, zero_point))
}

pub(super) fn convolution(site: &mut Site, grid: ByteGrid, is_depthwise: bool) -> Result<Option<Bytes>> {
    // The axis of the filter's output channels, and the fields of the options.
    let (axis, activation, dilations) = if is_depthwise { (3, 4, 5) } else { (0, 3, 4) };
    let Some(x) = site.bytes(0)?.filter(|x| x.tensor.shape().is_fully_defined()) else { return Ok(None) };
    let Some(weights) = site.weights(1, axis, false)? else { return Ok(None) };
    let window = || {
        let call = sliding(site.node, "LiteConvolve")?.attr("dilations", steps(site.node, dilations)?);
        Result::<_>::Ok(call.attr("is_depthwise", is_depthwise))
    };
    let has_no_padding = site.node.flag(0)?;
    if let (Origin::Padded { images, amounts }, true) = (&x.origin, has_no_padding) {
        let padding = window()?.attr("padding", "EXPLICIT").attr("explicit_paddings", *amounts);
        if let Some(output) =
            requantized(site, padding, Bytes::new(images.clone(), x.grid), &weights, activation, grid)?
        {
            return Ok(Some(output));
        }
    }
    requantized(site, window()?, x, &weights, activation, grid)
}

/// Each row is an image of one pixel.
pub(super) fn fully_connected(site: &mut Site, grid: ByteGrid) -> Result<Option<Bytes>> {
    let is_shuffled = site.node.flag(1)?;
    let Some(x) = site.bytes(0)?.filter(|_| !is_shuffled) else { return Ok(None) };
    let Some(weights) = site.weights(1, 0, false)? else {
        return Ok(None);
    };
    let &[units, width] = weights.codes.dims() else { return Ok(None) };
    let codes = tf::init_scope(|| tf::reshape(&weights.codes, [units, 1, 1, width]))?;
    let images = Bytes::new(tf::reshape(&x.tensor, [-1, 1, 1, width as i64])?, x.grid);
    let window = op("LiteConvolve").attr("strides", [1; 4]).attr("padding", "VALID");
    let Some(pixels) = requantized(site, window, images, &Weights { codes, ..weights }, 0, grid)? else {
        return Ok(None);
    };
    let rows = tf::reshape(pixels.tensor, [-1, units as i64])?;
    Ok(Some(Bytes::new(like_input_rows(site.node, rows, &x.tensor, units)?, grid)))
}

/// Completes a call that has its window. Like TensorFlow Lite, it takes the bias to be in steps of the
/// product of both scales.
fn requantized(
    site: &Site,
    call: OpBuilder,
    x: Bytes,
    weights: &Weights,
    activation: usize,
    output: ByteGrid,
) -> Result<Option<Bytes>> {
    let channels = weights.scales.len();
    let bias = match site.constant(2)? {
        Some(info) => stored_constant(&info, false)?,
        None if site.node.input_tensor(2) < 0 => Tensor::from_vec(vec![0i32; channels], [channels])?,
        None => return Ok(None),
    };
    let Some(saturation) = site.saturation(activation, output)? else { return Ok(None) };
    let multipliers = weights.scales.iter().map(|scale| x.grid.scale * scale / output.scale);
    let inputs = [x.tensor, weights.codes.clone(), bias, Tensor::from_vec(multipliers.collect(), [channels])?];
    let attributes = call.attr("filter_zero_point", weights.zero_point).saturation(saturation).into_op()?;
    let convolution = Convolution { attributes, inputs, input_grid: x.grid };
    let call = convolution.call(&Tensor::from_vec(Vec::<i8>::new(), [0])?).grids([x.grid.scale], [x.grid.zero_point]);
    // What the op refuses, such as groups, is left to the rule for floats, which also says what is wrong with a bad call.
    Ok(call.output().ok().map(|tensor| Bytes { tensor, grid: output, origin: Origin::Convolved(convolution.into()) }))
}

/// A call of `LiteConvolve`, kept so that a sum which follows can make it again with a residual.
pub(super) struct Convolution {
    attributes: Op,
    inputs: [Tensor; 4],
    input_grid: ByteGrid,
}

impl Convolution {
    fn call(&self, residual: &Tensor) -> OpBuilder {
        op("LiteConvolve").attrs_of(&self.attributes).inputs(&self.inputs).input(residual)
    }

    /// The sum of its result, which is on `own`, and a residual, if the op takes that.
    pub(super) fn plus(
        &self,
        own: ByteGrid,
        residual: &Bytes,
        sum: ByteGrid,
        saturation: Saturation,
    ) -> Option<Tensor> {
        let scales = [self.input_grid.scale, own.scale / sum.scale, residual.grid.scale / sum.scale];
        let call = self
            .call(&residual.tensor)
            .grids(scales, [self.input_grid, own, residual.grid].map(|grid| grid.zero_point));
        call.attr("sum_saturation", [saturation.zero_point, saturation.low, saturation.high].map(i32::from))
            .output()
            .ok()
    }
}
