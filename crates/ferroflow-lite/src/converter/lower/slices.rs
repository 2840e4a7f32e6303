//! Strided slices with one entry for each axis, which old interpreters and the delegates need.

use tf::internal::Op;

use super::{Lowered, one};
use crate::prelude::*;

/// Spells out an ellipsis, and adds new axes after the slice.
pub(super) fn without_ellipsis(slice: &Op, inputs: &[Tensor]) -> Lowered {
    let x = &inputs[0];
    let (Some(rank), Some(len)) = (x.rank(), inputs[1].shape().get(0)) else { return Ok(None) };
    let has = |mask: &str, entry: usize| slice.int(mask).checked_shr(entry as u32).is_some_and(|bits| bits & 1 == 1);
    let is_special = |entry| has("ellipsis_mask", entry) || has("new_axis_mask", entry);
    let plain_count = (0..len).filter(|&entry| !is_special(entry)).count();
    if plain_count == len && len == rank {
        return Ok(None);
    }

    // The entry that slices each axis, if any does.
    let mut entries = Vec::new();
    let mut new_axes = Vec::new();
    let mut output_rank = 0;
    for entry in 0..len {
        if has("ellipsis_mask", entry) {
            entries.resize(entries.len() + rank - plain_count, None);
            output_rank += rank - plain_count;
        } else if has("new_axis_mask", entry) {
            new_axes.push(output_rank as i32);
            output_rank += 1;
        } else {
            entries.push(Some(entry));
            output_rank += usize::from(!has("shrink_axis_mask", entry));
        }
    }
    entries.resize(rank, None);

    let strides = inputs[3].hinted_ints().unwrap_or_default();
    let takes_all = |&entry: &usize| {
        let is_open = has("begin_mask", entry) && has("end_mask", entry) && !has("shrink_axis_mask", entry);
        is_open && strides.get(entry) == Some(&1)
    };
    let mut sliced = x.clone();
    if !entries.iter().flatten().all(takes_all) {
        let spread = |vector: &Tensor, default: i32| {
            let element = |entry: &Option<usize>| match *entry {
                Some(entry) => vector.slice(s![entry]),
                None => tf::cast(default, vector.dtype()),
            };
            tf::stack(entries.iter().map(element), 0)
        };
        let mask = |name: &str, default: bool| {
            let bits = entries.iter().map(|entry| entry.map_or(default, |entry| has(name, entry)));
            bits.rev().fold(0i64, |mask, bit| (mask << 1) | i64::from(bit))
        };
        sliced = op("StridedSlice")
            .input(x)
            .inputs([spread(&inputs[1], 0), spread(&inputs[2], 0), spread(&inputs[3], 1)])
            .attr("begin_mask", mask("begin_mask", true))
            .attr("end_mask", mask("end_mask", true))
            .attr("shrink_axis_mask", mask("shrink_axis_mask", false))
            .output()?;
    }
    one(new_axes.into_iter().try_fold(sliced, tf::expand_dims))
}
