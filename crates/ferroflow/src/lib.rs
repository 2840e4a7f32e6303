//! TensorFlow and Keras for Rust, on a native engine.

pub use ferroflow_core::dtypes::*;
pub use ferroflow_core::*;
#[doc(inline)]
pub use ferroflow_numpy as np;
