//! `tf.sets`: the last axis of a dense or sparse tensor of integers or strings, as a set.
//!
//! ```
//! # use ferroflow as tf;
//! let common = tf::sets::intersection(tf::constant([[1, 2, 3]]), tf::constant([[3, 1, 9]]), ())?;
//! assert_eq!(common.values().to_vec::<i32>()?, [1, 3]);
//! # tf::Result::<()>::Ok(())
//! ```

pub(crate) mod ops;

use ferroflow_core::raw_ops::op;
use ferroflow_core::{IntoTensors, Result, Tensor, bail, options};

use crate::SparseTensor;

options! {
    /// Python's lone `validate_indices` keyword.
    Validate {
        /// Whether sparse indices that are out of order or repeated are an error, which is the default.
        validate_indices: bool = true,
    }
}

options! {
    /// The keyword arguments of [`difference`].
    Difference {
        /// Whether `b` is taken from `a`, which is the default, and not `a` from `b`.
        aminusb: bool = true,
        /// Whether sparse indices that are out of order or repeated are an error, which is the default.
        validate_indices: bool = true,
    }
}

/// The number of distinct values in each set.
#[track_caller]
pub fn size(a: &SparseTensor, options: impl Into<Validate>) -> Result<Tensor> {
    a.call("SetSize").attr("validate_indices", options.into().validate_indices).output()
}

/// The values that are in both sets, in rising order. Each of `a` and `b` is a tensor or a [`SparseTensor`].
#[track_caller]
pub fn intersection(a: impl IntoTensors, b: impl IntoTensors, options: impl Into<Validate>) -> Result<SparseTensor> {
    combine(a, b, ["intersection"; 2], options.into().validate_indices)
}

/// The values that are in either set, in rising order.
#[track_caller]
pub fn union(a: impl IntoTensors, b: impl IntoTensors, options: impl Into<Validate>) -> Result<SparseTensor> {
    combine(a, b, ["union"; 2], options.into().validate_indices)
}

/// The values of `a` that are not in `b`, in rising order.
#[track_caller]
pub fn difference(a: impl IntoTensors, b: impl IntoTensors, options: impl Into<Difference>) -> Result<SparseTensor> {
    let Difference { aminusb, validate_indices } = options.into();
    combine(a, b, if aminusb { ["a-b", "b-a"] } else { ["b-a", "a-b"] }, validate_indices)
}

/// `operations` are for the operands as given, and for them swapped, since no op takes a dense one after a sparse one.
#[track_caller]
fn combine(a: impl IntoTensors, b: impl IntoTensors, operations: [&str; 2], validate: bool) -> Result<SparseTensor> {
    let a = a.into_tensors()?;
    let b = b.into_tensors()?;
    let (name, is_swapped) = match (a.len(), b.len()) {
        (1, 1) => ("DenseToDenseSetOperation", false),
        (1, 3) => ("DenseToSparseSetOperation", false),
        (3, 1) => ("DenseToSparseSetOperation", true),
        (3, 3) => ("SparseToSparseSetOperation", false),
        _ => bail!("each operand of a set operation must be a tensor or a sparse tensor"),
    };
    let call = if is_swapped { op(name).inputs(b).inputs(a) } else { op(name).inputs(a).inputs(b) };
    let call = call.attr("set_operation", operations[usize::from(is_swapped)]);
    SparseTensor::from_call(call.attr("validate_indices", validate))
}
