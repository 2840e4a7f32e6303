//! Choosing the real numbers that integers stand for, by Lite's quantisation specification.

use tf::TensorSpec;

use crate::converter::graph::{Graph, Id, Quantization};
use crate::prelude::*;

/// Weights leave out -128, so that they are symmetric and their products cannot overflow 16 bits.
const MOST_WEIGHT_STEPS: f32 = 127.;
/// The scale for values that are all zero, or next to it. Products of two such scales are still normal floats.
const LEAST_SCALE: f32 = 1e-15;

/// The least and the greatest value of a tensor, or zero if that lies outside them.
#[derive(Clone, Copy, Default)]
pub(in crate::converter) struct Range {
    pub low: f32,
    pub high: f32,
}

impl Range {
    pub(super) fn of(values: &[f32]) -> Self {
        values.iter().fold(Self::default(), |range, &value| range.with(value, value))
    }

    /// The range that reaches as far as these bounds too. A NaN makes it infinite.
    pub(super) fn with(self, low: f32, high: f32) -> Self {
        let high = if low.is_nan() || high.is_nan() { f32::INFINITY } else { high };
        Self { low: self.low.min(low), high: self.high.max(high) }
    }

    pub(super) fn width(self) -> f32 {
        self.high - self.low
    }

    /// The distance between 256 values that cover it.
    pub(super) fn step(self) -> f32 {
        self.width() / 255.
    }
}

/// The 256 values of an int8 tensor, of which one is exactly zero.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Grid {
    pub scale: f32,
    pub zero_point: i64,
}

impl Grid {
    /// The finest grid that covers a range, with steps of at least `least_scale`.
    pub(super) fn over(range: Range, least_scale: f32) -> Self {
        let scale = range.step().max(least_scale).max(LEAST_SCALE);
        Self { scale, zero_point: ((-range.low / scale).round() as i64 - 128).clamp(-128, 127) }
    }

    pub(super) fn quantization(self) -> Quantization {
        Quantization { scales: vec![self.scale], zero_point: self.zero_point, axis: 0 }
    }
}

/// A symmetric scale for each index of weights along `axis`, or one for all of them.
pub(super) fn symmetric(weights: &Tensor, axis: Option<usize>) -> Result<Quantization> {
    let other_axes = (0..weights.dims().len()).filter(|&other| Some(other) != axis).map(|other| other as i32);
    let largest = op("Max").input(tf::abs(weights)).input(Vec::from_iter(other_axes)).output()?;
    let scales = largest.as_slice::<f32>()?.iter().map(|largest| (largest / MOST_WEIGHT_STEPS).max(LEAST_SCALE));
    Ok(Quantization { scales: scales.collect(), zero_point: 0, axis: axis.unwrap_or(0) })
}

/// Adds the constant that holds the nearest integers to a float one.
pub(super) fn add_quantized(graph: &mut Graph, id: Id, quantization: Quantization, dtype: DType) -> Result<Id> {
    let real = graph.known(id)?;
    let mut shape = vec![1; real.dims().len()];
    shape.iter_mut().skip(quantization.axis).take(1).for_each(|size| *size = quantization.scales.len());
    let scales = Tensor::from_vec(quantization.scales.clone(), shape)?;
    let steps = tf::add(tf::round(real / scales), quantization.zero_point as f32)?;
    let name = format!("{};{dtype}", graph.values[id].name);
    let quantized = graph.add_constant(name, tf::saturate_cast(steps, dtype))?;
    graph.values[quantized].quantization = Some(quantization);
    Ok(quantized)
}

/// Adds a value for the integers of a float one that is computed.
pub(super) fn add_twin(graph: &mut Graph, id: Id, quantization: Quantization, dtype: DType) -> Id {
    let twin = graph.add_value(format!("{};{dtype}", graph.values[id].name), TensorSpec::new(graph.shape(id), dtype));
    graph.values[twin].quantization = Some(quantization);
    twin
}
