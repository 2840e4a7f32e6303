//! Ferroflow's Keras: layers, models and training.
//!
//! Depend on the `ferroflow` crate, which has this as `keras`, `hub` and `summary`.

// The name that `#[derive(Module)]` refers to.
extern crate ferroflow_core as ferroflow;

pub mod activations;
pub mod applications;
pub mod backend;
pub mod callbacks;
mod config;
pub mod constraints;
pub mod datasets;
mod dialect;
pub mod distribute;
mod engine;
pub mod hub;
pub mod initializers;
pub mod layers;
pub mod losses;
pub mod metrics;
pub mod mixed_precision;
pub mod models;
pub mod ops;
pub mod optimizers;
pub mod preprocessing;
pub mod quantizers;
pub mod regularizers;
pub mod saving;
mod training;
pub mod utils;

pub use config::{Choice, Config, ConfigValue, FromConfig};
pub use engine::{AnyLayer, BuildContext, Call, CallContext, Input, Layer, Shared, Weight};
pub use models::{Model, Sequential, Stackable};
pub use training::{
    Batch, BatchSource, Compile, Evaluate, Fit, History, Logs, LossWeights, Losses, Metrics, OnBatch, Predict,
};

/// What the files of this crate have in common.
mod prelude {
    pub(crate) use ferroflow_core::raw_ops::op;
    pub(crate) use ferroflow_core::{
        DType, IntoTensor, IntoTensors, Module, Result, Tensor, TensorShape, TensorSpec, Tensors, Variable, bail,
        ensure, error, math, nn, options, s, setter,
    };

    pub(crate) use crate::config::{Choice, Config, ConfigValue, FromConfig, configurable, configured, named_enum};
    pub(crate) use crate::tf;
}

/// The parts of the `ferroflow` crate's namespace that lie below Keras.
mod tf {
    pub(crate) use ferroflow_core::*;
    pub(crate) use ferroflow_ops::{RaggedTensor, image, io, linalg, lookup, ragged, signal, strings};
    pub(crate) use ferroflow_saved::saved_model;
}
