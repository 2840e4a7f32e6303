//! The ops of XLA that functions written for `jit_compile` call directly, such as a text generator's cache updates.

use ferroflow_core::internal::ops::rows::{self, NOWHERE, Update};
use ferroflow_core::internal::ops::{creation, region};

use crate::prelude::*;

pub(crate) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new("XlaDynamicSlice", "(input: T, start_indices: Tindices, size_indices: Tindices) -> (output: T)")
            .attrs("T in data; Tindices in index")
            .shape(|args| {
                let sizes = args.shape_input(2)?;
                check_block(args, 1, &sizes)?;
                Ok(sizes)
            })
            .composed(|call| {
                let sizes = call.output_dims(0);
                tf::slice(call.input(0), clamped_starts(call.input(0), call.input(1), sizes), sizes.to_vec())
            })
            .moves(&["input"], "output"),
        OpDef::new("XlaDynamicUpdateSlice", "(input: T, update: T, indices: Tindices) -> (output: T)")
            .attrs("T in data; Tindices in index")
            .shape(|args| {
                check_block(args, 2, args.dims(1)?)?;
                Ok(args.input(0).shape().clone())
            })
            .kernel(update_slice)
            .moves(&["input", "update"], "output"),
        OpDef::new(
            "XlaPad",
            "(input: T, padding_value: T, padding_low: Tindices, padding_high: Tindices, padding_interior: Tindices)
                -> (output: T)",
        )
        .attrs("T in data; Tindices in index")
        .shape(padded_dims)
        .kernel(pad)
        .moves(&["input", "padding_value"], "output"),
        OpDef::new("XlaSort", "(input: T) -> (output: T)")
            .attrs("T in real")
            .shape(|args| Ok(Dims::from_slice(args.at_least(0, 1)?)))
            .composed(|call| tf::sort(call.input(0), ())),
    ]
}

/// Checks that a block of `sizes` fits into the first input, and that input `starts` has a number for each axis.
fn check_block(args: &Args, starts: usize, sizes: &[usize]) -> Result<()> {
    let [count] = args.ranked(starts)?;
    let whole = args.input(0).shape();
    let fits = |(&size, &limit): (&usize, &usize)| size == dim::UNKNOWN || size <= limit;
    let is_inside = whole.rank().is_none_or(|rank| rank == sizes.len()) && sizes.iter().zip(whole.raw()).all(fits);
    ensure!(is_inside, "a block of shape {} does not fit in {whole}", Show(sizes));
    ensure!(dim::agree(count, sizes.len()), "there are {count} starts for {} axes", sizes.len());
    Ok(())
}

/// XLA moves a block that would stick out back inside.
fn clamped_starts(whole: &Tensor, starts: &Tensor, sizes: &[usize]) -> Vec<usize> {
    let slack = whole.dims().iter().zip(sizes).map(|(limit, size)| limit - size);
    starts.ints().into_iter().zip(slack).map(|(start, slack)| start.clamp(0, slack as i64) as usize).collect()
}

/// The row-major position in `dims` of each point of a grid, which is given by its coordinates along each axis.
fn grid_positions(dims: &[usize], coordinates: &[Vec<usize>]) -> Result<Vec<usize>> {
    coordinates.iter().zip(dims).try_fold(vec![0], |outer, (along, &size)| {
        let position = |row: usize, at: usize| if row == NOWHERE || at == NOWHERE { NOWHERE } else { row * size + at };
        let mut positions = rows::with_capacity(dim::mul(outer.len(), along.len()))?;
        positions.extend(outer.iter().flat_map(|&row| along.iter().map(move |&at| position(row, at))));
        Ok(positions)
    })
}

/// Writes in place if the input is unshared, so that a step of a loop costs only as much as its update.
fn update_slice(call: &mut Call) -> Result<Tensor> {
    let update = call.input(1).clone();
    let dims = call.output_dims(0);
    if update.count() == 0 {
        return Ok(call.input(0).clone());
    }
    let starts = clamped_starts(call.input(0), call.input(2), update.dims());
    // The last axes, which the update spans in full, move as one row.
    let outer = (0..dims.len()).rposition(|axis| update.dims()[axis] != dims[axis]).map_or(0, |axis| axis + 1);
    let coordinates: Vec<_> = (0..outer).map(|axis| (starts[axis]..).take(update.dims()[axis]).collect()).collect();
    let positions = grid_positions(dims, &coordinates)?;
    call.inputs[0].unshare()?;
    let mut output = std::mem::replace(&mut call.inputs[0], update.clone());
    rows::scatter(Update::Replace, &mut output, &positions, &update)?;
    Ok(output)
}

fn padded_dims(args: &Args) -> Inferred<Dims> {
    let dims = args.dims(0)?;
    let [] = args.ranked(1)?;
    args.same_shape(2..5)?.merge_with(&[dims.len()].into())?;
    let [Some(low), Some(high), Some(interior)] = [2, 3, 4].map(|index| args.ints(index)) else {
        return Err(Stop::of_rank(dims.len()));
    };
    let padded = |axis: usize| {
        ensure!(interior[axis] >= 0, "padding_interior must not be negative, but holds {}", interior[axis]);
        let Some(size) = dim::known(dims[axis]) else { return Ok(dim::UNKNOWN) };
        let gaps = size.saturating_sub(1) as i128 * i128::from(interior[axis]);
        let total = size as i128 + gaps + i128::from(low[axis]) + i128::from(high[axis]);
        ensure!((0..=i64::MAX.into()).contains(&total), "the padding leaves {total} elements along axis {axis}");
        Result::Ok(total as usize)
    };
    Ok((0..dims.len()).map(padded).collect::<Result<_>>()?)
}

fn pad(call: &mut Call) -> Result<Tensor> {
    let input = call.input(0);
    let dims = call.output_dims(0);
    if input.count() == 0 {
        return region::broadcast(call.input(1), dims);
    }
    let [low, interior] = [2, 4].map(|index| call.input(index).ints());
    let place = |axis: usize, index: usize| {
        let at = i128::from(low[axis]) + index as i128 * (i128::from(interior[axis]) + 1);
        usize::try_from(at).ok().filter(|&at| at < dims[axis]).unwrap_or(NOWHERE)
    };
    let along = |(axis, &size): (usize, &usize)| (0..size).map(|index| place(axis, index)).collect();
    let coordinates: Vec<_> = input.dims().iter().enumerate().map(along).collect();
    let mut output = creation::filled(call.input(1), dims)?;
    rows::scatter(Update::Replace, &mut output, &grid_positions(dims, &coordinates)?, input)?;
    Ok(output)
}
