//! Ferroflow's CPU kernels: slices in, slices out, on SIMD and threads.
//!
//! This crate is an implementation detail of `ferroflow`, and its API may change in any release. Callers validate
//! shapes: a kernel given slices that do not match its geometry panics, and never reads out of bounds.
//!
//! A kernel overwrites all of its output, takes its temporary memory from per-thread scratch, and gives the same bits
//! on any number of threads. `f32` is tuned; other element types run the naive twins that the tests compare it with.

#![allow(unsafe_code)]

pub mod adam;
pub mod attention;
mod buffer;
pub mod chain;
pub mod conv;
pub mod cross_entropy;
pub mod elementwise;
pub mod integer;
pub mod lstm;
pub mod math;
pub mod matmul;
pub mod norm;
mod number;
pub mod parallel;
pub mod pool;
pub mod quantized;
pub mod random;
pub mod recurrence;
pub mod reduce;
mod scratch;
mod shared;
pub mod simd;
mod small_product;
pub mod softmax;
pub mod strided;
#[cfg(test)]
mod testing;
mod tile;
pub mod window;

pub use buffer::Buffer;
pub use number::{Float, Number};
pub use tile::{Activation, Epilogue, MapOperand, Packed, RowMap, Weights};
