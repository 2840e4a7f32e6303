//! Ragged tensors between layers.
//!
//! Users give and get a ragged tensor as several tensors: its values and its splits. Inside the engine it is *packed*
//! into one, so that it counts as one input or output. That tensor holds the flat values, with its [`Rows`] as a note.
//! Ops drop notes, so a layer sees a packed tensor only if its [`RaggedRule`] asks for that.

mod rows;
mod rule;

pub(crate) use rows::{Pooling, Rows, concat_samples, pick_samples};
pub use rule::RaggedRule;
pub(crate) use rule::ragged_rule;
use tf::internal::ops::Composite;

use super::notes::{rows_of, with_rows};
use crate::prelude::*;

pub(crate) fn is_ragged(tensor: &Tensor) -> bool {
    rows_of(tensor).is_some()
}

/// The number of ragged axes of a packed tensor, and 0 for a dense one.
pub(crate) fn ragged_rank(tensor: &Tensor) -> usize {
    rows_of(tensor).map_or(0, Rows::rank)
}

/// Makes one tensor of each ragged one.
pub(crate) fn pack(tensors: Tensors) -> Result<Tensors> {
    if !tensors.has_composite() {
        return Ok(tensors);
    }
    let packed = |value: Tensors| match (value.composite_kind(), value.split_first()) {
        (Some(Composite::Ragged), Some((values, splits))) => with_rows(values, Rows::new(splits)).into_tensors(),
        _ => Ok(value),
    };
    Ok(tensors.with_values(tensors.values().into_iter().map(packed).collect::<Result<_>>()?))
}

/// The reverse of [`pack`].
pub(crate) fn unpack(tensors: Tensors) -> Result<Tensors> {
    if !tensors.iter().any(is_ragged) {
        return Ok(tensors);
    }
    let unpacked = |value: Tensors| match value.first().and_then(rows_of) {
        Some(rows) => Ok(of_parts([&[with_rows(&value[0], None)?], rows.splits()].concat())),
        None => Ok(value),
    };
    Ok(tensors.with_values(tensors.values().into_iter().map(unpacked).collect::<Result<_>>()?))
}

/// The value that is made of flat values and any splits after them.
pub(crate) fn of_parts(mut parts: Vec<Tensor>) -> Tensors {
    if parts.len() == 1 { parts.remove(0).into() } else { Tensors::composite(Composite::Ragged, parts) }
}

/// The spec that a tensor has for Keras, in which each ragged axis has an unknown size.
pub(crate) fn whole_spec(tensor: &Tensor) -> TensorSpec {
    rows_of(tensor).map_or_else(|| tensor.spec().clone(), |rows| rows.spec_around(tensor.spec()))
}

/// The specs of the flat values and the splits that make up a tensor of this [`whole_spec`].
pub(crate) fn part_specs(whole: &TensorSpec, ragged_rank: usize) -> Result<Vec<TensorSpec>> {
    if ragged_rank == 0 {
        return Ok(vec![whole.clone()]);
    }
    let shape = whole.shape();
    ensure!(shape.rank() > Some(ragged_rank), "a ragged input needs an axis after the batch, but has shape {shape}");
    let flat: TensorShape = [None].into_iter().chain(shape.as_list()?.into_iter().skip(1 + ragged_rank)).collect();
    let splits = |axis: usize| {
        let count = shape.get(0).filter(|_| axis == 0).map(|samples| samples.saturating_add(1));
        TensorSpec::new([count], DType::Int64)
    };
    Ok([TensorSpec::new(flat, whole.dtype())].into_iter().chain((0..ragged_rank).map(splits)).collect())
}
