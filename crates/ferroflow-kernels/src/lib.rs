//! Ferroflow's CPU kernels: slices in, slices out, on SIMD and threads.
//!
//! This crate is an implementation detail of `ferroflow`, and its API may change in any release. Callers validate
//! shapes: a kernel given slices that do not match its geometry panics, and never reads out of bounds.

#![allow(unsafe_code)]

mod buffer;

pub use buffer::Buffer;
