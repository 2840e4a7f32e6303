//! The kernels. Each is a method of [`Stream`](crate::Stream), beside the WGSL template that it fills in.
//!
//! A float is a word, and so is an integer. A flag is the float 1 or 0.

mod elementwise;
mod images;
mod norms;
mod product;
mod quantized;
mod reduction;
mod rows;
mod sequences;
mod team;

pub use elementwise::{Distribution, Element, Function, Input};
pub use images::Pooling;
pub use norms::{Labels, NormGradients};
pub use product::{Batches, Epilogue, Factors, Geometry};
pub use reduction::Reduction;
pub use rows::{RowUpdate, SortedRows};
pub use sequences::{Attending, Sequence, SequenceGradients};

/// Functions that are as exact as the CPU's, and treat infinities and NaN alike. WGSL's own promise neither.
const MATH: &str = include_str!("math.wgsl");
