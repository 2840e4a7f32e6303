//! From floats to codes and scales, and back. The arithmetic is in Keras's order, so that every code comes out the same.

use super::AbsMaxQuantizer;
use crate::layers::geometry::with_leading_axes;
use crate::prelude::*;

pub(super) const INT4_RANGE: [i64; 2] = [-8, 7];

impl AbsMaxQuantizer {
    /// The codes, still as floats, and what the values were multiplied by. That keeps `axes`, with a size of 1.
    pub(super) fn round(&self, values: &Tensor, axes: &[usize]) -> Result<[Tensor; 2]> {
        let axes = Vec::from_iter(axes.iter().map(|&axis| axis as i64));
        let magnitude = tf::reduce_max(tf::abs(values), tf::Reduce::from(axes).keepdims(true))?;
        let [least, most] = self.value_range.map(|end| end as f64);
        let scale = tf::divide(most, magnitude + self.epsilon)?;
        Ok([tf::clip_by_value(tf::round(values * &scale), least, most)?, scale])
    }

    /// The values that the codes stand for, with the gradient of the values themselves.
    pub(super) fn rounded(&self, values: &Tensor, axes: &[usize]) -> Result<Tensor> {
        let [codes, scale] = self.round(values, axes)?;
        tf::add(values, tf::stop_gradient(codes / scale - values))
    }
}

/// The codes of a matrix, and the scale and zero point of each block of rows in each column. All are floats.
pub(super) fn round_blocks(matrix: &Tensor, block_size: usize) -> Result<[Tensor; 3]> {
    let (rows, columns) = (matrix.shape().dim(0)?, matrix.shape().dim(1)?);
    let block_size = block_size.min(rows).max(1);
    let blocks = rows.div_ceil(block_size);
    // Every block's range includes zero, so padding does not change it.
    let padded = tf::pad(matrix, [[0, (blocks * block_size - rows) as i64], [0, 0]], ())?;
    let values = tf::reshape(padded, [blocks, block_size, columns])?;
    let by_block = || tf::Reduce::from(1).keepdims(true);
    let low = tf::minimum(tf::reduce_min(&values, by_block()), 0)?;
    let high = tf::maximum(tf::reduce_max(&values, by_block()), 0)?;

    let [least, most] = INT4_RANGE.map(|end| end as f64);
    let scale = tf::divide(high - &low + crate::backend::epsilon(), most - least)?;
    // In float16 the epsilon alone would round to a scale of zero.
    let scale = if matrix.dtype() == DType::Float16 { tf::maximum(scale, 2f64.powi(-14))? } else { scale };
    let zero_point = tf::clip_by_value(tf::round(tf::negative(low)? / &scale)? + least, least, most)?;
    let codes = tf::clip_by_value(tf::round(values / &scale)? + &zero_point, least, most);
    let codes = tf::reshape(codes, [blocks * block_size, columns])?.slice(s![..rows as i64])?;
    Ok([codes, tf::squeeze(scale, 1)?, tf::squeeze(zero_point, 1)?])
}

/// A matrix of codes as int8, with two neighbours of a row in each byte. The first is the low half.
pub(super) fn pack(codes: &Tensor) -> Result<Tensor> {
    let (rows, columns) = (codes.shape().dim(0)?, codes.shape().dim(1)?);
    let codes = tf::cast(codes, DType::Int8)?;
    let byte = |pair: &[i8]| pair[0] & 0xf | pair.get(1).map_or(0, |high| high << 4);
    let bytes = codes.as_slice::<i8>()?.chunks(columns.max(1)).flat_map(|row| row.chunks(2).map(byte));
    Tensor::from_vec(bytes.collect(), [rows, columns.div_ceil(2)])
}

/// The first `count` codes along the last axis, as float32.
pub(super) fn unpack(bytes: &Tensor, count: usize) -> Result<Tensor> {
    // In floats, since Lite has no shifts.
    let values = tf::cast(bytes, DType::Float32)?;
    let low = &values - tf::floor((&values + 8) / 16)? * 16;
    let pairs = tf::stack([low.eval()?, tf::floor(&values / 16)?], -1)?;
    let codes = with_leading_axes(pairs, bytes, &[count.next_multiple_of(2)])?;
    if count.is_multiple_of(2) { Ok(codes) } else { codes.slice(s![..., ..count as i64]) }
}
