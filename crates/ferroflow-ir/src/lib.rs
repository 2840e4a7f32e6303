//! The fused steps that Ferroflow's compiler hands to a back end, as plain data.
//!
//! A step says what is computed, and never how: it holds no tensor, no kernel and no batch size. Each back end chooses
//! its own packing and tiles, and each call supplies the sizes that vary.
//!
//! This crate is an implementation detail of `ferroflow`, and its API may change in any release.

pub mod adam;
pub mod attention;
mod chain;
mod contraction;
mod elementwise;
pub mod norm;
pub mod quantized;
pub mod recurrence;
mod size;
mod step;

pub use chain::{Chain, ChainInput};
pub use contraction::{Broadcast, Contraction, Convolution, Geometry, Matrices, Prologue, RowMap, Window};
pub use elementwise::{Binary, Formula, Instruction, Unary};
pub use size::Size;
pub use step::Step;
