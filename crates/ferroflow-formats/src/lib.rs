//! The file formats of TensorFlow, Keras and NumPy: bytes to plain structs and back.
//!
//! Every format reads and writes one array type, [`RawArray`]. Readers expect files from strangers: a declared size
//! is checked against the bytes present before anything is allocated, and where a small file can stand for much data
//! the reader takes a `max_bytes` bound (see [`DEFAULT_MAX_BYTES`]). Writers are [`atomic`].
//!
//! ```
//! use ferroflow_formats::{DataType, RawArray, bundle};
//!
//! let folder = tempfile::tempdir()?;
//! let prefix = folder.path().join("ckpt-1");
//! let step = RawArray::from_bytes(DataType::Int64, vec![], 7i64.to_le_bytes().to_vec())?;
//!
//! let mut writer = bundle::Writer::create(&prefix)?;
//! writer.add("step", &step)?;
//! writer.finish()?;
//!
//! assert_eq!(bundle::Reader::open(&prefix)?.read("step")?, step);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "zip")]
pub mod archive;
mod array;
pub mod atomic;
pub mod bundle;
pub mod csv;
mod dtype;
mod error;
pub mod events;
pub(crate) mod flatbuffer;
#[cfg(feature = "hdf5")]
pub mod hdf5;
mod memory;
pub mod npy;
#[cfg(feature = "zip")]
pub mod npz;
mod objects;
mod pickle;
pub mod picture;
pub mod proto;
mod regular;
mod sniff;
mod source;
pub mod text;
pub mod tflite;
pub mod tfrecord;
pub mod tokenizers;
pub mod wav;
mod wire;

pub use array::{ArrayData, Info, RawArray};
pub use dtype::DataType;
pub use error::{Error, ErrorKind, Result};
pub use memory::DEFAULT_MAX_BYTES;
pub use objects::pickled_field;
pub use prost::bytes::Bytes;
pub use regular::read_regular;
pub use sniff::{FileKind, sniff};
pub use source::{Mapper, Source, UNMAPPED};
