//! What Ferroflow's other crates need of core. It may change in any release.

pub use inventory;

pub use crate::backend::on_host;
pub use crate::control::sweep;
pub use crate::dispatch::copies::OwnStream;
pub use crate::dispatch::registry::OpFamily;
pub use crate::dispatch::registry::{differentiable_ops, op_summaries};
pub use crate::dispatch::{Op, op_of};
pub use crate::limits::{Nesting, UNPACKED_BYTES};
pub use crate::module::{Deferred, Role, Saved, SavedObject, offer};
pub use crate::ops::host::call_on_host;
pub use crate::ops::imported::{FileUse, confined_path, file_use};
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
