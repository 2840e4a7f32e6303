//! Moving whole rows by their positions, which is all that gathers, scatters, segments and partitions do.

use ferroflow_kernels::{Number, parallel};

use super::cast::cast;
use super::combine::{Combine, with_combiner};
use super::prelude::*;
use crate::value::element::Stored;

/// The position of a row that a gather fills with zeros, and a scatter leaves out.
pub const NOWHERE: usize = usize::MAX;

/// Which indices out of range stand for [`NOWHERE`] rather than being errors.
#[derive(Clone, Copy, PartialEq)]
pub enum Skip {
    /// Every index must be in range.
    Nothing,
    /// Those below zero.
    Negative,
    /// Those past the last row.
    TooLarge,
    /// Both of those.
    Both,
}

/// Checks indices, which come in tuples of one for each of `sizes`, and gives each tuple's row-major position.
pub fn positions(indices: &Tensor, sizes: &[usize], skip: Skip) -> Result<Vec<usize>> {
    let indices = cast(indices, DType::Int64)?;
    let position = |tuple: &[i64]| {
        let step = |position: usize, (&index, &size): (&i64, &usize)| {
            usize::try_from(index).ok().filter(|&index| index < size).map(|index| position * size + index).ok_or(index)
        };
        match (tuple.iter().zip(sizes).try_fold(0, step), skip) {
            (Ok(position), _) => Ok(position),
            (Err(_), Skip::Both) | (Err(..0), Skip::Negative) | (Err(0..), Skip::TooLarge) => Ok(NOWHERE),
            (Err(index), _) => match sizes {
                [size] => Err(error!(InvalidArgument, "index {index} is not in [0, {size})")),
                _ => Err(error!(InvalidArgument, "index {tuple:?} is out of range for shape {}", Show(sizes))),
            },
        }
    };
    let tuples = indices.data::<i64>().chunks_exact(sizes.len());
    let mut positions = with_capacity(tuples.len())?;
    for tuple in tuples {
        positions.push(position(tuple)?);
    }
    Ok(positions)
}

/// An empty list with room for a number of items that the user decides.
pub fn with_capacity<T>(len: usize) -> Result<Vec<T>> {
    let mut list = Vec::new();
    list.try_reserve_exact(len).map_err(|_| error!(ResourceExhausted, "cannot allocate {len} positions"))?;
    Ok(list)
}

/// The rows of `source`, seen as `[batch, outer, rows, inner]`, at each batch's share of `positions`.
pub(super) fn gather(source: &Tensor, sizes: [usize; 4], positions: &[usize], dims: &[usize]) -> Result<Tensor> {
    let mut output = Tensor::allocate(source.dtype(), dims)?;
    if output.count() > 0 {
        with_width!(source.dtype(), T => gather_into::<T>(source.data(), sizes, positions, output.data_mut()));
    }
    Ok(output)
}

/// The slices of `source` at `positions` along one axis.
pub fn gather_along(source: &Tensor, axis: usize, positions: &[usize]) -> Result<Tensor> {
    let ([outer, rows, inner], mut dims) =
        (super::region::around(source.dims(), axis), Dims::from_slice(source.dims()));
    dims[axis] = positions.len();
    gather(source, [1, outer, rows, inner], positions, &dims)
}

fn gather_into<T: Stored>(source: &[T], [batch, outer, rows, inner]: [usize; 4], positions: &[usize], out: &mut [T]) {
    let picks = positions.len() / batch;
    let cycles = out.len() / inner * 8 + size_of_val(out) / 16;
    parallel::for_each_rows(out, inner, cycles, |first, mut out| {
        let (mut block, mut pick) = (first / picks, first % picks);
        while !out.is_empty() {
            let source = &source[block * rows * inner..][..rows * inner];
            let positions = &positions[block / outer * picks..][pick..picks];
            let targets;
            (targets, out) = out.split_at_mut(out.len().min(positions.len() * inner));
            if inner == 1 {
                targets
                    .iter_mut()
                    .zip(positions)
                    .for_each(|(target, &at)| *target = source.get(at).cloned().unwrap_or_default());
            } else {
                for (target, &at) in targets.chunks_exact_mut(inner).zip(positions) {
                    match at {
                        NOWHERE => target.fill(T::default()),
                        _ => target.clone_from_slice(&source[at * inner..][..inner]),
                    }
                }
            }
            (block, pick) = (block + 1, 0);
        }
    });
}

/// What a scatter does to a row.
#[derive(Clone, Copy, PartialEq)]
pub enum Update {
    /// The new row takes its place.
    Replace,
    /// The new row is subtracted from it.
    Subtract,
    /// The two are combined, as by a sum or a maximum.
    Combine(Combine),
}

impl Update {
    /// The two are added.
    pub const ADD: Self = Self::Combine(Combine::Add);
}

/// Updates the row of `target` at each position with the matching row of `updates`, in order. It works in place if the
/// target is unshared, and changes nothing if it fails.
pub fn scatter(how: Update, target: &mut Tensor, positions: &[usize], updates: &Tensor) -> Result<()> {
    let dtype = target.dtype();
    if updates.count() == 0 {
        return Ok(());
    }
    if dtype.is_half() && how != Update::Replace {
        let mut wide = cast(target, DType::Float32)?;
        scatter(how, &mut wide, positions, &cast(updates, DType::Float32)?)?;
        *target = cast(&wide, dtype)?;
        return Ok(());
    }
    target.unshare()?;
    match if how == Update::ADD && dtype == DType::Bool { Update::Combine(Combine::Max) } else { how } {
        Update::Replace => with_width!(dtype, T => scatter_into::<T>(target, positions, updates, T::clone_from)),
        Update::Subtract => {
            with_type!(dtype, numbers, T => scatter_into::<T>(target, positions, updates, |old, &new| *old = old.minus(new)));
        }
        Update::Combine(how) => with_combiner!(how, dtype, T, combine => {
            scatter_into::<T>(target, positions, updates, |old, &new| *old = combine(*old, new))
        }),
    }
    Ok(())
}

fn scatter_into<T: Stored>(
    target: &mut Tensor,
    positions: &[usize],
    updates: &Tensor,
    update: impl Fn(&mut T, &T) + Sync,
) {
    /// Each task reads all positions and acts on those of its own rows, which pays only when rows are long.
    const LONG_ROW: usize = 32;
    let (updates, inner) = (updates.data::<T>(), updates.count() / positions.len());
    let task: &(dyn Fn(usize, &mut [T]) + Sync) = &|first, rows| {
        let count = rows.len() / inner;
        for (&position, news) in positions.iter().zip(updates.chunks_exact(inner)) {
            let row = position.wrapping_sub(first);
            if row < count {
                rows[row * inner..][..inner].iter_mut().zip(news).for_each(|(old, new)| update(old, new));
            }
        }
    };
    parallel::for_each_rows(target.data_mut(), inner, if inner < LONG_ROW { 0 } else { updates.len() / 2 }, task);
}
