//! Older interfaces of TensorFlow.

pub mod v1;
