//! Ferroflow's tensors, ops, gradients and graphs.
//!
//! Depend on the `ferroflow` crate, which re-exports all of this as its `tf` namespace. What is hidden from the docs
//! serves Ferroflow's other crates, and may change in any release.

mod api;
mod autodiff;
mod backend;
mod compile;
pub mod config;
mod dispatch;
mod error;
mod function;
mod graph;
mod graph_def;
#[doc(hidden)]
pub mod internal;
#[cfg(feature = "libtensorflow")]
mod libtensorflow;
mod limits;
mod module;
mod ndarray;
mod ops;
mod options;
pub mod profiler;
mod runtime;
mod session;
mod value;

pub(crate) use api::control;
pub use api::operators::Expr;
pub use api::*;
pub use autodiff::{
    GradientOptions, GradientTape, Sources, UnconnectedGradients, gradient_override_map, register_gradient,
};
pub use backend::device;
pub use dispatch::context::{executing_eagerly, init_scope, name_scope};
pub use dispatch::{AttrValue, EagerOperation, FromAttr, Gradient, Operation};
pub(crate) use dispatch::{OpBuilder, op};
pub use error::{Error, ErrorKind, Result};
pub use ferroflow_macros::Module;
pub use function::{ConcreteFunction, Function, Traceable, function};
pub use graph::{Graph, GraphElement, VariableOptions};
pub use graph_def::{GraphDef, ImportOptions, convert_variables_to_constants, import_graph_def};
pub use limits::Limits;
pub use module::Module;
pub use ndarray::{ArrayLike, ArrayOperand, FromNested, NDArray, NDArrayView};
pub use session::{Feeds, Session};
pub use value::dtype::{DType, dtypes};
pub use value::element::{BF16, ByteString, Complex, Element, F16};
pub use value::index::{Index, IntoIndex};
pub use value::indexed_slices::IndexedSlices;
pub use value::shape::{TensorShape, TensorSpec};
pub use value::tensor::{IntoTensor, Nested, Tensor};
pub use value::tensors::{FromTensors, IntoTensors, Tensors};
pub use value::variable::Variable;

/// Ferroflow's version.
#[allow(non_upper_case_globals)]
pub const __version__: &str = env!("CARGO_PKG_VERSION");

/// Every op under TensorFlow's own name, with its inputs and attributes as they are in a graph.
pub mod raw_ops {
    pub use crate::dispatch::registry::names;
    pub use crate::dispatch::{OpBuilder, op};
}
