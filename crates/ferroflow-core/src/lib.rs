//! Ferroflow's tensors, ops, gradients and graphs.
//!
//! Depend on the `ferroflow` crate, which re-exports all of this as its `tf` namespace. What is hidden from the docs
//! serves Ferroflow's other crates, and may change in any release.

mod api;
mod autodiff;
mod backend;
pub mod compat;
mod control;
mod dispatch;
mod error;
mod function;
mod graph;
mod graph_def;
mod limits;
mod module;
mod ndarray;
mod ops;
mod options;
pub mod profiler;
mod value;

pub use api::operators::Expr;
pub use api::*;
pub use autodiff::{
    Gradient, GradientOptions, GradientTape, IndexedSlices, Sources, UnconnectedGradients, custom_gradient,
    gradient_override_map, register_gradient,
};
pub use backend::device;
pub use dispatch::context::{executing_eagerly, init_scope, name_scope};
pub use dispatch::{AttrValue, EagerOperation, FromAttr, Operation};
pub(crate) use dispatch::{OpBuilder, op};
pub use error::{Error, ErrorKind, Result};
pub use ferroflow_macros::Module;
pub use function::{ConcreteFunction, Function, Traceable, function};
pub use graph::{Feeds, Graph, GraphElement, Session};
pub use graph_def::{GraphDef, ImportOptions, convert_variables_to_constants, import_graph_def, saved_model, train};
pub use limits::Limits;
pub use module::Module;
pub use ndarray::{ArrayLike, ArrayOperand, FromNested, NDArray, NDArrayView};
pub use value::dtype::{DType, dtypes};
pub use value::element::{BF16, ByteString, Complex, Element, F16};
pub use value::index::{Index, IntoIndex};
pub use value::shape::{TensorShape, TensorSpec};
pub use value::tensor::{IntoTensor, Nested, Tensor};
pub use value::tensors::{FromTensors, IntoTensors, Tensors};
pub use value::variable::{Variable, VariableOptions};

/// Ferroflow's version.
#[allow(non_upper_case_globals)]
pub const __version__: &str = env!("CARGO_PKG_VERSION");

/// Every op under TensorFlow's own name, with its inputs and attributes as they are in a graph.
pub mod raw_ops {
    pub use crate::dispatch::registry::names;
    pub use crate::dispatch::{OpBuilder, op};
}

#[doc(hidden)]
pub mod internal {
    pub use crate::backend::on_host;
    pub use crate::control::sweep;
    pub use crate::dispatch::registry::{differentiable_ops, op_summaries};
    pub use crate::dispatch::{Op, op_of};
    pub use crate::graph_def::train::restore::{Deferred, Saved};
    pub use crate::limits::{Nesting, UNPACKED_BYTES};
    pub use crate::module::{Role, offer};
    pub use crate::ops::host::call_on_host;
    pub use crate::ops::imported::{FileUse, confined_path, file_use};
    pub use crate::ops::random::copies::OwnStream;
    pub use crate::ops::random::stages::{PassNumbers, PassStreams, StageSeeds};
    pub use crate::ops::random::streams::{stream_seed, with_numbered_stream, with_seeded_stream};
    pub use crate::options::TensorOption;
    pub use crate::value::raw::{from_data_type, from_raw, to_data_type, to_raw};
    pub use crate::value::tensor::TensorId;
    pub use crate::value::tensor::symbol::Step;
    pub use crate::value::tensors::{Rows, stack_values};
    pub use crate::value::variable::variables_made_while_tracing;

    /// What `np` shares with [`NDArray`](crate::NDArray).
    pub mod numpy {
        pub use crate::ndarray::arithmetic::{binary, contract, negative};
        pub use crate::ndarray::eager::{array, compute, eagerly};
        pub use crate::ndarray::promotion::{
            convert, dtype_or, fractional, inexact, promote_all, promote_types, result_type, stored_as,
        };
        pub use crate::ndarray::reduction::{Axis, Variance, distinct_axes, reduced_axes};
        pub use crate::ndarray::zeros;
        pub use crate::ops::random::numpy::{Stream, seed, with_numpy_stream};
        pub use crate::value::tensor::{Literal, Operand};
    }
}
