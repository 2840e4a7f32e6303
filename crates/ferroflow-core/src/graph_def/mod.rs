//! TensorFlow's files of graphs and weights: GraphDefs, SavedModels and checkpoints.

pub(crate) mod export;
mod file;
mod import;
pub(crate) mod meta_graph;
mod object_graph;
pub mod saved_model;
pub mod train;
pub(crate) mod values;

pub use file::{GraphDef, ImportOptions, convert_variables_to_constants, import_graph_def};
