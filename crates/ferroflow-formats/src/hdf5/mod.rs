//! HDF5, as Keras and h5py use it: groups, datasets and attributes.
//!
//! Only the file itself is ever read. Soft and external links are neither listed nor followed, and datasets stored in
//! other files are refused.
//!
//! ```
//! use ferroflow_formats::{DEFAULT_MAX_BYTES, DataType, RawArray, hdf5};
//!
//! let mask = RawArray::from_bytes(DataType::Bool, vec![2], vec![1, 0])?;
//! let mut tree = hdf5::Tree::new();
//! tree.group("layers/dense").set_attr("name", "head").set_dataset("vars/0", mask.clone());
//!
//! let root = hdf5::Group::from_bytes(tree.into_bytes()?, "weights.h5", DEFAULT_MAX_BYTES)?;
//! assert_eq!(root.group("layers/dense")?.attrs()?["name"].as_str(), Some("head"));
//! assert_eq!(root.dataset("layers/dense/vars/0")?, mask);
//! # Ok::<(), ferroflow_formats::Error>(())
//! ```

mod attr;
mod dataset;
mod guard;
mod lookup3;
mod reader;
mod skeleton;
mod soft_links;
mod types;
mod writer;

pub use attr::Attr;
pub use reader::Group;
pub use writer::Tree;

/// The attribute with which Keras marks a dataset of opaque pairs of bytes as `bfloat16`.
const DTYPE_ATTR: &str = "dtype";
