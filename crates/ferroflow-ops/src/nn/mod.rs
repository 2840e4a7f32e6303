//! `tf.nn`: the functions that neural networks are made of.
//!
//! Convolutions and poolings take their `strides`, `dilations` and `ksize` as one number, as one for each spatial axis,
//! or as one for each axis. Their `padding` is `"SAME"` or `"VALID"`; over one or two spatial axes, a convolution or max
//! pooling also takes a `[before, after]` pair for each axis.

mod ctc;
pub(crate) mod ops;
mod sampled;
mod windows;

pub use ctc::*;
#[doc(inline)]
pub use ferroflow_core::nn::*;
pub use sampled::*;
pub use windows::*;
