//! What Ferroflow's other crates need of core. It may change in any release.

pub use inventory;

pub use crate::api::control::sweep;
#[cfg(feature = "gpu")]
pub use crate::backend::gpu::{back_up_gpu, lose_gpu};
pub use crate::backend::on_host;
pub use crate::dispatch::autocast::autocast;
pub use crate::dispatch::copies::OwnStream;
pub use crate::dispatch::registry::{OpFamily, differentiable_ops, op_summaries};
pub use crate::dispatch::{Op, op_of};
pub use crate::graph_def::import::{is_lowered, is_standard};
pub use crate::limits::{Nesting, UNPACKED_BYTES};
pub use crate::module::{Deferred, Role, Saved, SavedObject, offer};
pub use crate::ops::host::call_on_host;
pub use crate::ops::imported::{FileUse, confined_path, file_use};
pub use crate::ops::random::stages::{PassNumbers, PassStreams, StageSeeds};
pub use crate::ops::random::streams::{stream_seed, with_numbered_stream, with_seeded_stream};
pub use crate::options::TensorOption;
pub use crate::value::mapping::map_weights;
pub use crate::value::raw::{from_data_type, from_raw, to_data_type, to_raw};
pub use crate::value::tensor::TensorId;
pub use crate::value::tensor::symbol::Step;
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

/// What it takes to define ops in another crate.
pub mod ops {
    pub use crate::api::{as_indices, as_vector, constant_ints, one};
    pub use crate::dispatch::schema::{Arg, ArgType};
    pub use crate::dispatch::{Args, Call, Inferred, Inlining, OpDef, Outputs, PlainOp, Stop};
    pub use crate::limits::IMAGE_BYTES;
    pub use crate::ops::cast::cast;
    pub use crate::ops::debugging::decimal;
    pub use crate::ops::elementwise::unbroadcast;
    pub use crate::ops::expansion::gradient_of;
    pub use crate::ops::gather::addressed_positions;
    pub use crate::ops::nn::sliding::{spatial_steps, spatial_windows};
    pub use crate::ops::random::{Draws, stateful};
    pub use crate::ops::segments::stacked;
    pub use crate::ops::shapes::{reshape_like, shape_vector, sizes_of};
    pub use crate::ops::{creation, region, rows};
    pub use crate::value::element::Stored;
    pub use crate::value::index::Item;
    pub use crate::value::shape::{Dims, IntoShape, Show, broadcast, dim, resolve_axis};
    pub use crate::value::tensor::{Ints, Operand};
    pub use crate::value::tensors::Composite;
    pub use crate::{op_functions, with_type};
}

/// What it takes to read and write files that hold graphs.
pub mod graphs {
    use ferroflow_formats::proto;

    pub use crate::autodiff::{backprop, flatten};
    pub use crate::dispatch::context;
    pub use crate::dispatch::route::{Site, dispatch};
    pub use crate::graph::{Folding, Program};
    pub use crate::graph_def::export::{
        Library, Variables, Writer, constant, function_attr, handles_of, node, portable,
    };
    pub use crate::graph_def::import::{Body, FileAccess, Importer, Port, Scope, Value};
    pub use crate::graph_def::values::{dtype_code, read_dtype, read_shape, write_attr, write_shape};
    pub use crate::value::tensor::Operand;
    pub use crate::value::tensors::Structure;
    use crate::{GraphDef, Result, Tensor};

    /// Whether an op's outputs follow from its inputs alone, and it changes nothing.
    pub fn is_pure(op: &super::Op) -> bool {
        op.def.is_pure()
    }

    /// A fused op's outputs by way of TensorFlow's ops. `None` for any other op.
    pub fn expanded(op: &super::Op, inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
        op.def.expansion.as_ref().map(|expansion| expansion(op, inputs))
    }

    /// The protobuf of a graph.
    pub fn to_proto(graph_def: GraphDef) -> proto::GraphDef {
        graph_def.0
    }

    /// The graph in a protobuf that was written here, and so needs no check.
    pub fn from_proto(graph: proto::GraphDef) -> GraphDef {
        GraphDef(graph)
    }
}
