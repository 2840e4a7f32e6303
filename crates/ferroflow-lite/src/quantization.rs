//! Between a quantised tensor's integers and the real numbers that they stand for.

use crate::prelude::*;

pub(crate) struct Grid {
    dtype: DType,
    bits: i32,
    pub scale: Tensor,
    zero_point: Tensor,
}

impl Grid {
    /// The grid of a tensor, if it is quantised.
    pub(crate) fn of(info: &tflite::TensorInfo) -> Result<Option<Self>> {
        let dtype = tf::internal::from_data_type(info.dtype)?;
        if !dtype.is_integer() || info.scales.iter().all(|&scale| scale == 0.) {
            return Ok(None);
        }
        let along = |axis: usize| if axis as i32 == info.quantized_axis || info.shape.len() == 1 { -1 } else { 1 };
        let shape: Vec<i32> = (0..info.shape.len()).filter(|_| info.scales.len() > 1).map(along).collect();
        let mut zero_points: Vec<_> = info.zero_points.iter().map(|&zero| zero as f32).collect();
        zero_points.resize(info.scales.len(), zero_points.first().copied().unwrap_or(0.));
        let spread = |values: Vec<f32>| tf::init_scope(|| tf::reshape(values, &shape[..]));
        let bits = info.packed_bits.unwrap_or(8 * dtype.size()) as i32;
        Ok(Some(Self { dtype, bits, scale: spread(info.scales.clone())?, zero_point: spread(zero_points)? }))
    }

    pub(crate) fn real(&self, integers: &Tensor) -> Result<Tensor> {
        ((tf::cast(integers, DType::Float32) - &self.zero_point) * &self.scale).eval()
    }

    fn steps(&self, real: &Tensor) -> Result<Tensor> {
        let lowest = if self.dtype.is_unsigned() { 0. } else { -(2f64.powi(self.bits - 1)) };
        let steps = tf::round(real / &self.scale) + &self.zero_point;
        tf::minimum(tf::maximum(steps, lowest), lowest + 2f64.powi(self.bits) - 1.)
    }

    pub(crate) fn integers(&self, real: &Tensor) -> Result<Tensor> {
        tf::cast(self.steps(real), self.dtype)
    }

    /// A value as the file types it, given the grid that its tensor may have.
    pub(crate) fn stored(grid: Option<Self>, real: &Tensor) -> Result<Tensor> {
        grid.filter(|_| real.dtype().is_floating()).map_or(Ok(real.clone()), |grid| grid.integers(real))
    }

    /// The nearest real numbers on the grid.
    pub(crate) fn rounded(&self, real: &Tensor) -> Result<Tensor> {
        self.real(&self.steps(real)?)
    }
}

/// The real numbers of a constant that has a scale, and perhaps a zero point, for each block of the shape `block`.
pub(crate) fn dequantize_blocks(
    integers: &Tensor,
    block: &[i32],
    scales: &Tensor,
    zero_points: Option<&Tensor>,
) -> Result<Tensor> {
    let sizes = integers.shape().dims()?;
    let divides = |(&size, &len): (&usize, &i32)| len > 0 && size.is_multiple_of(len as usize);
    let fits = block.len() == sizes.len() && sizes.iter().zip(block).all(divides);
    ensure!(fits, "blocks of shape {block:?} do not fit a tensor of shape {}", integers.shape());

    // Each axis becomes two: the blocks, and the elements of one.
    let counts = || sizes.iter().zip(block).map(|(size, &len)| (size / len as usize, len as usize));
    let floats = |x: &Tensor, shape: Vec<usize>| tf::reshape(tf::cast(x, DType::Float32), shape);
    let by_block = |x: &Tensor| floats(x, counts().flat_map(|(count, _)| [count, 1]).collect());
    let elements = floats(integers, counts().flat_map(<[usize; 2]>::from).collect());
    let steps = zero_points.map(by_block).into_iter().fold(elements, tf::subtract);
    tf::reshape(tf::multiply(steps, by_block(scales)), sizes.to_vec())
}
