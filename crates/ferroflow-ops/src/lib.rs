//! Ferroflow's ops beyond dense arithmetic: images, text, files, tables, sparse and ragged tensors, signals and matrices.
//!
//! Depend on the `ferroflow` crate, which re-exports all of this. Each module is a namespace of `tf`: its functions, and
//! in its `ops` the definitions of the ops that they call.

pub mod audio;
mod cells;
mod folding;
pub mod image;
pub mod io;
pub mod linalg;
pub mod lookup;
pub mod math;
pub mod nn;
pub mod quantization;
pub mod ragged;
pub mod random;
mod recipe;
mod rows;
pub mod sets;
pub mod signal;
pub mod sparse;
mod spelled;
pub mod strings;
pub mod summary;
pub mod text;
mod updates;
mod xla;

use ferroflow_core::internal::ops::OpDef;
pub use folding::{foldl, map_fn, scan};
pub use linalg::norm;
pub use ragged::RaggedTensor;
pub use sparse::{SparseTensor, edit_distance};

ferroflow_core::register_ops!(definitions);

fn definitions() -> Vec<OpDef> {
    let families = [
        audio::ops::ops,
        image::ops::ops,
        io::ops::ops,
        linalg::ops::ops,
        lookup::ops::ops,
        math::ops::ops,
        nn::ops::ops,
        quantization::ops::ops,
        ragged::ops::ops,
        sets::ops::ops,
        signal::ops::ops,
        sparse::ops::ops,
        strings::ops::ops,
        text::ops::ops,
        updates::ops,
        xla::ops,
    ];
    families.into_iter().flat_map(|family| family()).collect()
}

ferroflow_core::plain_data!(RaggedTensor, SparseTensor, lookup::StaticHashTable, lookup::StaticVocabularyTable);
ferroflow_core::plain_data!(text::BertTokenizer, text::SentencepieceTokenizer, text::WordpieceTokenizer);

/// What Ferroflow's other crates need of this one. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::io::ops::checkpoint::{read_tensor, write_tensors};
    pub use crate::recipe::Recipe;
    pub use crate::rows::{Rows, stack_values};
}

/// What every file of op definitions needs.
mod prelude {
    pub(crate) use ferroflow_core::internal::Op;
    pub(crate) use ferroflow_core::internal::ops::{
        Args, Call, Dims, Inferred, IntoShape, OpDef, Outputs, Show, Stop, dim, reshape_like, resolve_axis,
        shape_vector, sizes_of, unbroadcast, with_type,
    };
    pub(crate) use ferroflow_core::raw_ops::op;
    pub(crate) use ferroflow_core::{
        self as tf, DType, Gradient, IntoTensor, Operation, Result, Tensor, TensorShape, bail, ensure, error, math, s,
    };
}
