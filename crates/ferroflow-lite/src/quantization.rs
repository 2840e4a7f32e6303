//! Between a quantised tensor's integers and the real numbers that they stand for.

use crate::prelude::*;

pub(crate) struct Grid {
    dtype: DType,
    scale: Tensor,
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
        Ok(Some(Self { dtype, scale: spread(info.scales.clone())?, zero_point: spread(zero_points)? }))
    }

    pub(crate) fn real(&self, integers: &Tensor) -> Result<Tensor> {
        ((tf::cast(integers, DType::Float32) - &self.zero_point) * &self.scale).eval()
    }

    fn steps(&self, real: &Tensor) -> Result<Tensor> {
        let bits = 8 * self.dtype.size() as i32;
        let lowest = if self.dtype.is_unsigned() { 0. } else { -(2f64.powi(bits - 1)) };
        let steps = tf::round(real / &self.scale) + &self.zero_point;
        tf::minimum(tf::maximum(steps, lowest), lowest + 2f64.powi(bits) - 1.)
    }

    pub(crate) fn integers(&self, real: &Tensor) -> Result<Tensor> {
        tf::cast(self.steps(real), self.dtype)
    }

    /// The nearest real numbers on the grid.
    pub(crate) fn rounded(&self, real: &Tensor) -> Result<Tensor> {
        self.real(&self.steps(real)?)
    }
}
