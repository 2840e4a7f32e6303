//! The fourth stage: smaller numbers for a graph's weights, and perhaps for all its values.

mod calibration;
mod dynamic;
mod float16;
mod grid;
mod int8;
mod kernels;
mod plan;
mod sensitive;

pub(super) use calibration::calibrate;
pub(super) use dynamic::quantize_weights;
pub(super) use float16::halve_weights;
pub(super) use int8::quantize_all;
