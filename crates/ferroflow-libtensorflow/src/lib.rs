//! TensorFlow's C runtime behind a safe interface. It is loaded at run time, so nothing links against it.
//!
//! This serves the `ferroflow` crate, and may change in any release.

#![allow(unsafe_code)]

mod api;
mod handle;
mod runtime;
mod shapes;
mod status;

pub use handle::Handle;
pub use runtime::{Function, Runtime};
pub use status::{Error, Result};
