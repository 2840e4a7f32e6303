//! The fused steps that Ferroflow's compiler hands to a back end, as plain data.
//!
//! A step says what is computed, and never how: it holds no tensor, no kernel and no batch size. Each back end chooses
//! its own packing and tiles, and reads the sizes from the operands of a call.
//!
//! This crate is an implementation detail of `ferroflow`, and its API may change in any release.

pub mod attention;
pub mod norm;
pub mod recurrence;
