//! Graph mode: TensorFlow 1's placeholders, sessions and optimizers, on the same graph and executor as everything else.
//!
//! A variable keeps its value itself, so sessions share it, and it has its first value before any initializer runs.
//!
//! ```
//! use ferroflow::{self as tf, compat::v1, compat::v1::train::Optimizer};
//!
//! v1::disable_eager_execution();
//! let x = v1::placeholder(tf::float32, [-1], "x")?;
//! let weight = tf::Variable::new(0f32)?;
//! let loss = tf::reduce_mean(tf::square(&x * &weight - &x * 3), ())?;
//! let train = v1::train::GradientDescentOptimizer::new(0.5).minimize(&loss, ())?;
//!
//! let session = v1::Session::new(&v1::get_default_graph()?);
//! session.run([v1::global_variables_initializer()?], ())?;
//! session.run([&train], [(&x, [1f32, -1.])])?;
//! assert_eq!(session.eval(&weight, ())?.item::<f32>()?, 3.);
//! # tf::Result::<()>::Ok(())
//! ```

mod gradients;
mod graphs;
mod meta_graph;
mod optimizers;
mod saver;
mod variables;

pub use gradients::gradients;
pub use graphs::*;
pub use variables::*;

pub use crate::compat::v1::meta_graph::{convert_variables_to_constants, freeze_graph, load_saved_model};
pub use ferroflow_core::{Graph, GraphDef, Session, import_graph_def};

/// Optimizers, savers and meta graphs.
pub mod train {
    pub use super::optimizers::*;
    pub use super::saver::{SaveOptions, Saver};
    pub use crate::compat::v1::meta_graph::{export_meta_graph, import_meta_graph};
    pub use crate::train::{ExponentialMovingAverage, get_checkpoint_state, latest_checkpoint, load_checkpoint};
}
