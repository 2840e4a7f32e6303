//! TensorFlow's files of graphs and weights: GraphDefs, SavedModels and checkpoints.

mod graph_def;
mod import;
pub mod saved_model;
mod values;

pub use graph_def::{GraphDef, ImportOptions, import_graph_def};
