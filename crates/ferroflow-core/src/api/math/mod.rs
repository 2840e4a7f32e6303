//! `tf.math`.
//!
//! Functions of two tensors broadcast them as NumPy does. Their dtypes must agree, and a bare number takes the other
//! operand's. A dtype or shape that does not fit is an `InvalidArgument` error that names the op and what it got.

mod counting;
mod elementwise;
mod reduction;
mod segments;

pub use counting::*;
pub use elementwise::*;
pub use reduction::*;
pub use segments::*;
