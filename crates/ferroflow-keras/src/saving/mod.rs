//! Saving and loading.

mod layer_config;
mod registration;

pub use registration::*;
