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

/// XNNPACK reads an end of 0 as the end of the axis, so such an empty slice goes from 1 to 1 instead.
pub(super) fn without_zero_ends(slice: &Op, inputs: &[Tensor]) -> Lowered {
    let [Some(ends), Some(strides)] = [&inputs[2], &inputs[3]].map(Tensor::hinted_ints) else { return Ok(None) };
    let others =
        slice.int("end_mask") | slice.int("shrink_axis_mask") | slice.int("ellipsis_mask") | slice.int("new_axis_mask");
    let entries = ends.iter().zip(&strides).zip(0..i64::BITS);
    let is_empty =
        Vec::from_iter(entries.map(|((&end, &stride), entry)| end == 0 && stride > 0 && others >> entry & 1 == 0));
    let empty_bits = is_empty.iter().rev().fold(0i64, |bits, &is_empty| (bits << 1) | i64::from(is_empty));
    if empty_bits == 0 {
        return Ok(None);
    }
    let bounds = [&inputs[1], &inputs[2]].map(|bound| tf::where_(&is_empty[..], tf::ones_like(bound), bound));
    let call = op("StridedSlice").input(&inputs[0]).inputs(bounds).input(&inputs[3]).attrs_of(slice);
    one(call.attr("begin_mask", slice.int("begin_mask") & !empty_bits).output())
}
