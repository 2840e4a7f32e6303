//! Keras: layers, models and training, with Keras 3's names, defaults and numbers.
//!
//! ```
//! use ferroflow::{self as tf, keras, keras::layers::*};
//!
//! let input = keras::Input::new([1]);
//! let mut model = keras::Model::new(&input, Dense::new(1).apply(&input)?)?;
//! model.compile(keras::optimizers::SGD::new().learning_rate(0.1), "mse", ())?;
//!
//! let x = tf::constant([[0f32], [1.], [2.], [3.]])?;
//! let y = (&x * 2 + 1).eval()?;
//! model.fit(&x, &y, keras::Fit::new().epochs(200).verbose(0))?;
//! let prediction = model.predict(tf::constant([[10f32]]), ())?;
//! assert!((prediction[0].item::<f32>()? - 21.0).abs() < 0.01);
//! # tf::Result::<()>::Ok(())
//! ```

// The name that `#[derive(Module)]` refers to.
extern crate ferroflow_core as ferroflow;

pub mod activations;
pub mod applications;
pub mod backend;
pub mod callbacks;
mod config;
pub mod constraints;
pub mod datasets;
pub mod distribute;
mod engine;
mod fetching;
// Its home is `ferroflow::hub`.
#[doc(hidden)]
pub mod hub;
pub mod initializers;
pub mod layers;
pub mod losses;
pub mod metrics;
pub mod models;
pub mod optimizers;
pub mod preprocessing;
pub mod regularizers;
pub mod saving;
// Its home is `ferroflow::summary`.
#[doc(hidden)]
pub mod summary;
mod training;
pub mod utils;

pub use config::{Choice, Config, ConfigValue, FromConfig};
pub use engine::{AnyLayer, BuildContext, Call, CallContext, Input, Layer, Shared, Weight};
pub use models::{Model, Sequential, Stackable};
pub use training::{Batch, BatchSource, Compile, Evaluate, Fit, History, Logs, LossWeights, Losses, Metrics, Predict};

/// What the files of this crate have in common.
mod prelude {
    pub(crate) use ferroflow_core::raw_ops::op;
    pub(crate) use ferroflow_core::{
        self as tf, DType, IntoTensor, IntoTensors, Module, Result, Tensor, TensorShape, TensorSpec, Tensors, Variable,
        bail, ensure, error, math, nn, options, s, setter,
    };

    pub(crate) use crate::config::{Choice, Config, ConfigValue, FromConfig, configurable, configured, named_enum};
}
