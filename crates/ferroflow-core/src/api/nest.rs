//! `tf.nest`: lists and named fields of tensors, to any depth, as [`Tensors`] holds them.
//!
//! ```
//! use ferroflow::{self as tf, Tensors, nest};
//!
//! let batch = Tensors::named([("x", tf::constant(2)), ("y", tf::constant(3))])?;
//! let squares = nest::map_structure(|leaf| tf::square(leaf), &batch)?;
//! assert_eq!(squares.field("y")?.single()?.item::<i32>()?, 9);
//! # tf::Result::<()>::Ok(())
//! ```

use crate::value::tensors::Structure;
use crate::{IntoTensors, Result, Tensor, Tensors, ensure};

/// Whether it is a list or has names, rather than being one tensor.
pub fn is_nested(structure: &Tensors) -> bool {
    *structure.structure() != Structure::One
}

/// The tensors, depth first, with named fields in the order of their names.
pub fn flatten(structure: impl IntoTensors) -> Result<Vec<Tensor>> {
    structure.into_tensors().map(Vec::from_iter)
}

/// Other tensors in the same structure: the inverse of [`flatten`].
///
/// # Errors
/// If they are too few or too many.
pub fn pack_sequence_as(structure: impl IntoTensors, flat_sequence: impl IntoTensors) -> Result<Tensors> {
    structure.into_tensors()?.repack(flat_sequence.into_tensors()?)
}

/// The result of `func` for each tensor, in the same structure.
pub fn map_structure(func: impl FnMut(&Tensor) -> Result<Tensor>, structure: impl IntoTensors) -> Result<Tensors> {
    structure.into_tensors()?.map(func)
}

/// Fails unless both are nested in the same way, with the same names.
pub fn assert_same_structure(nest1: impl IntoTensors, nest2: impl IntoTensors) -> Result<()> {
    let (first, second) = (nest1.into_tensors()?, nest2.into_tensors()?);
    let (first, second) = (first.structure(), second.structure());
    ensure!(first == second, "the structures differ: one is {first:?}, and the other {second:?}");
    Ok(())
}
