//! A row or two times weights whose columns lie together. Each weight is used so seldom that packing it would not pay.

use fearless_simd::prelude::*;

use super::dot::{Dot, Pairs};
use super::{Filter, Grid, Requantization};
use crate::parallel;
use crate::scratch::Scratch;
use crate::simd::narrow::{MOST_BYTES, Words, padded, read_words};
use crate::simd::vector::lanes;
use crate::simd::{dispatch, prefetch};

/// The most rows for which this is faster than tiles.
pub(super) const FEW_ROWS: usize = 2;
/// How far ahead of the weights in hand the next are asked for.
const AHEAD: usize = 2048;

/// One row, whose length is that of each column of the filter.
pub(super) fn multiply_row(x: &[i8], grid: Grid, filter: Filter, requantization: Requantization, out: &mut [i8]) {
    let centered = |&x: &i8| i16::from(x) - i16::from(grid.zero_point);
    let total = x.iter().fold(0i32, |total, x| total.wrapping_add(centered(x).into()));
    let (flip, zero_point) = filter.as_signed();
    parallel::for_each_rows(out, 1, filter.values.len() / 16, |first_column, out| {
        dispatch!(simd => {
            let row = split_pairs(simd, x.iter().map(centered));
            for (column, out) in (first_column..).zip(out) {
                let sum = dot(simd, &row, &filter.values[column * x.len()..], flip);
                let sum = sum.wrapping_sub(total.wrapping_mul(zero_point)).wrapping_add(requantization.bias[column]);
                *out = requantization.saturation.byte(sum as f32 * requantization.multipliers[column]);
            }
        });
    });
}

/// For each vector of bytes, its even terms and then its odd ones. The last ends in zeros.
#[inline(always)]
fn split_pairs<S: Simd>(_: S, terms: impl ExactSizeIterator<Item = i16>) -> Scratch<i16> {
    let len = 4 * lanes::<S>();
    let mut row = Scratch::new(terms.len().next_multiple_of(len));
    row.fill(0);
    for (index, term) in terms.enumerate() {
        row[index / len * len + index % 2 * (len / 2) + index % len / 2] = term;
    }
    row
}

/// The weights may go on beyond the column, since the row's zeros cancel those.
#[inline(always)]
fn dot<S: Simd>(simd: S, row: &[i16], weights: &[u8], flip: i32) -> i32 {
    let (len, mut sums) = (4 * lanes::<S>(), [Words::<S>::splat(simd, 0); 2]);
    let mut spare = [0; MOST_BYTES];
    for (terms, start) in row.chunks_exact(len).zip((0..).step_by(len)) {
        let bytes = padded(&weights[start..], len, &mut spare);
        prefetch::<true>(bytes.wrapping_add(AHEAD));
        // SAFETY: `padded` gives that many bytes.
        let pairs = (unsafe { read_words(simd, bytes) } ^ flip).bitcast::<S::i16s>();
        for ((sum, weights), terms) in
            sums.iter_mut().zip([pairs << 8 >> 8, pairs >> 8]).zip(terms.chunks_exact(len / 2))
        {
            *sum = Pairs(simd).add(*sum, S::i16s::from_slice(simd, terms).bitcast(), weights.bitcast());
        }
    }
    (sums[0] + sums[1]).reduce_sum()
}
