//! Weights in 8 or 4 bits: what [`Model::quantize`](crate::Model::quantize) takes.

mod config;
mod contraction;
mod encoding;
mod quantize;
mod weight;

pub(crate) use config::Mode;
pub use config::{AbsMaxQuantizer, QuantizationConfig};
pub(crate) use contraction::Equation;
pub use quantize::Quantize;
pub(crate) use weight::{Geometry, QuantizedWeight, check_groups};
