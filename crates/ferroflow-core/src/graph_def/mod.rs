//! GraphDefs: TensorFlow's protobuf form of graphs and functions, in both directions.

pub(crate) mod export;
mod file;
pub(crate) mod import;
pub(crate) mod values;

pub use file::{GraphDef, ImportOptions, convert_variables_to_constants, import_graph_def};
