//! Ferroflow's kernels for GPUs, as WGSL shaders that wgpu runs on Vulkan, Metal or Direct3D 12.
//!
//! An [`Array`] is a run of 32-bit words on a [`Gpu`]. Each kernel is a method of a [`Stream`], which only notes the
//! launch. [`Stream::submit`] then plans the memory of all that was noted, and sends it to the GPU at once.
//!
//! Kernels trust their sizes and indices, as the CPU's do, and take no empty arrays.
//!
//! This crate is an implementation detail of `ferroflow`, and its API may change in any release.

mod adapter;
mod array;
mod error;
mod gpu;
mod kernels;
mod layout;
mod memory_plan;
mod pipelines;
mod pool;
mod reading;
mod shader;
mod stopwatch;
mod stream;
mod tuning;

pub use adapter::{Adapter, adapters};
pub use array::Array;
pub use error::{Error, Result};
pub use gpu::{Gpu, Settings};
pub use kernels::*;
pub use layout::{Layout, Operand};
pub use reading::Reading;
pub use stream::Stream;
