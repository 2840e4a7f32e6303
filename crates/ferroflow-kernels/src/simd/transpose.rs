//! Transposing between rows that lie anywhere and the columns of a dense block.

use fearless_simd::prelude::*;

use super::vector::{Vector, lanes, load, splat, store};

/// As many vectors as the widest has lanes. Narrower levels use the first ones.
type Square<S> = [Vector<S>; 16];

/// A perfect shuffle, which moves one bit of the vector's index into the lane's.
#[inline(always)]
fn shuffle<S: Simd>(square: Square<S>) -> Square<S> {
    let mut next = square;
    for i in 0..lanes::<S>() / 2 {
        (next[2 * i], next[2 * i + 1]) = square[i].interleave(square[i + lanes::<S>() / 2]);
    }
    next
}

#[inline(always)]
pub fn transposed<S: Simd>(square: Square<S>) -> Square<S> {
    let mut square = shuffle::<S>(shuffle::<S>(square));
    if lanes::<S>() >= 8 {
        square = shuffle::<S>(square);
    }
    if lanes::<S>() >= 16 {
        square = shuffle::<S>(square);
    }
    square
}

/// Writes `factor` times the `len` elements from each of `starts` down a column of `block`, whose rows are `stride` apart.
/// The columns up to the next whole vector become zeros.
#[inline(always)]
pub fn rows_to_columns<S: Simd>(
    simd: S,
    values: &[f32],
    starts: &[usize],
    len: usize,
    factor: f32,
    block: &mut [f32],
    stride: usize,
) {
    for (index, starts) in starts.chunks(lanes::<S>()).enumerate() {
        for top in (0..len).step_by(lanes::<S>()) {
            let height = lanes::<S>().min(len - top);
            let mut square = [splat(simd, 0.); 16];
            for (vector, start) in square.iter_mut().zip(starts) {
                *vector = load(simd, &values[start + top..][..height]) * factor;
            }
            for (row, &vector) in (top..).zip(&transposed::<S>(square)[..height]) {
                store::<S>(vector, &mut block[row * stride + index * lanes::<S>()..][..lanes::<S>()]);
            }
        }
    }
}

/// Writes each of the first columns of `block`, whose rows are whole vectors and `stride` apart, to one of `rows`, which
/// are equally long.
#[inline(always)]
pub fn columns_to_rows<S: Simd>(simd: S, block: &[f32], stride: usize, rows: &mut [&mut [f32]]) {
    for (index, rows) in rows.chunks_mut(lanes::<S>()).enumerate() {
        let len = rows[0].len();
        for top in (0..len).step_by(lanes::<S>()) {
            let mut square = [splat(simd, 0.); 16];
            for (vector, row) in square[..lanes::<S>()].iter_mut().zip(top..len) {
                *vector = load(simd, &block[row * stride + index * lanes::<S>()..][..lanes::<S>()]);
            }
            for (row, &vector) in rows.iter_mut().zip(&transposed::<S>(square)) {
                store::<S>(vector, &mut row[top..]);
            }
        }
    }
}
