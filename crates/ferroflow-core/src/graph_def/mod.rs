//! TensorFlow's files of graphs and weights: GraphDefs, SavedModels and checkpoints.

mod export;
mod file;
mod import;
pub(crate) mod meta_graph;
mod object_graph;
#[cfg(feature = "libtensorflow")]
pub(crate) mod runtime;
pub mod saved_model;
pub mod train;
mod values;

pub(crate) use export::rewritten;
pub use file::{GraphDef, ImportOptions, convert_variables_to_constants, import_graph_def};
