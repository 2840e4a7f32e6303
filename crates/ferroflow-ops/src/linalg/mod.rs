//! `tf.linalg`. Each function works on the last two axes, and treats any before them as a batch.
//!
//! Those that solve or decompose need the cargo feature `linalg`, which is on by default.

mod decompositions;
mod norms;
pub(crate) mod ops;
mod solving;

pub use decompositions::*;
#[doc(inline)]
pub use ferroflow_core::linalg::*;
pub use norms::*;
pub use solving::*;
