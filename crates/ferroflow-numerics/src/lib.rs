//! Fourier transforms and matrix decompositions, from slices to slices.
//!
//! The libraries behind them are large and generic. No function here is generic, so they are compiled once, and not
//! with every change to Ferroflow's core.

#[cfg(feature = "linalg")]
mod decompose;
pub mod fft;
pub mod linalg;
