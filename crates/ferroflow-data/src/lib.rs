//! Input pipelines: Python's `tf.data`. The `ferroflow` crate re-exports this as `data`.
//!
//! A [`Dataset`] is a recipe for a stream of elements. Nothing is read or computed until it is iterated over, and each
//! iteration starts afresh.
//!
//! ```
//! # use {ferroflow_core::{self as tf, Tensor}, ferroflow_data::{AUTOTUNE, Dataset}};
//! let (pixels, labels) = (tf::constant([[0u8, 255]; 10])?, tf::range(10)?);
//! let batches = Dataset::from_tensor_slices((pixels, labels))?
//!     .shuffle(10, ())
//!     .map(|x: Tensor, y: Tensor| Ok((x / 255, y)), AUTOTUNE)
//!     .batch(5, ())
//!     .prefetch(AUTOTUNE);
//! for batch in &batches {
//!     let (x, y): (Tensor, Tensor) = batch?.unpack()?;
//!     assert!(x.numpy()? == [[0., 1.]; 5] && y.shape() == [5]);
//! }
//! # tf::Result::<()>::Ok(())
//! ```

mod batching;
mod cardinality;
mod closure;
mod dataset;
mod files;
mod mapping;
mod ordering;
mod padding;
mod pass;
mod sources;
mod spec;
mod threads;

pub use batching::{Batch, Window};
pub use cardinality::Cardinality;
pub use closure::ElementFn;
pub use dataset::{Dataset, Iter, Options};
pub use files::{Column, Csv, CsvDataset, Filenames, ListFiles, TFRecordDataset, TextLineDataset, WithCompression};
pub use mapping::{Interleave, Map};
pub use ordering::{Repeat, Shuffle};
pub use padding::PaddedBatch;
pub use spec::ElementSpec;

/// In place of a number of parallel calls, one for each core; in place of a buffer's size, a few elements.
pub const AUTOTUNE: usize = usize::MAX;

/// What every file needs.
mod prelude {
    pub(crate) use std::sync::Arc;

    pub(crate) use ferroflow_core::{
        self as tf, DType, Error, IntoTensor, IntoTensors, Result, Tensor, TensorShape, TensorSpec, Tensors, bail,
        ensure, error, options,
    };

    pub(crate) use crate::pass::{Elements, Pass, stream};
    pub(crate) use crate::{Cardinality, Dataset, ElementSpec};
}
