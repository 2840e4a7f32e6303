//! TensorFlow's saved models and weights: SavedModels, checkpoints, and the meta graphs and savers of `compat::v1`.
//!
//! Depend on the `ferroflow` crate, which re-exports all of this. GraphDefs, which these files hold, are in core.

pub mod compat;
mod object_graph;
pub mod saved_model;
pub mod train;

// Linking it registers the op that holds what JAX exports.
use ferroflow_stablehlo as _;
