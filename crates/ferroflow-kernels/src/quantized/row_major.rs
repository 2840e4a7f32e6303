//! A few rows times weights that are stored as `[k, n]`: each line, times its term of a row, is added to that row's sums.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::codes::{Codes, with_codes};
use super::{FEW_ROWS, QuantizedMatrix};
use crate::parallel::{self, part};
use crate::reduce::{Reduction, reduce};
use crate::scratch::Scratch;
use crate::simd::vector::{Vector, lanes, load, read, splat, store, write};
use crate::simd::{self, prefetch};

/// The least bytes of weights that are worth a sum of their own.
const SPLIT_BYTES: usize = 32 << 10;

/// Tasks take whole lines, so that each reads one run of memory. That sets the order of summation, so how many there are
/// depends on the shape alone.
pub(super) fn multiply(weights: &QuantizedMatrix, x: &[f32], out: &mut [f32]) {
    let (k, len, level) = (weights.layout.k, out.len(), simd::level());
    let splits = 1 << (weights.codes.len() / SPLIT_BYTES).min(k / 128).clamp(1, 16).ilog2();
    let mut partial = Scratch::new(splits * len);
    parallel::for_each_chunk(&mut partial, len, |start, out| {
        let terms = part(k, splits, start / len);
        with_codes!(weights.layout.format, level, C, simd => match x.len() / k {
            1 => sum_terms::<_, C, 1, 8>(simd, weights, x, terms, out),
            _ => sum_terms::<_, C, FEW_ROWS, 2>(simd, weights, x, terms, out),
        });
    });
    reduce(Reduction::Sum, &partial, [1, splits, len], out);
}

/// The part of the product that comes from `terms`, for up to `ROWS` rows and `LINES` lines at a time.
#[inline(always)]
fn sum_terms<S: Simd, C: Codes, const ROWS: usize, const LINES: usize>(
    simd: S,
    weights: &QuantizedMatrix,
    x: &[f32],
    terms: Range<usize>,
    out: &mut [f32],
) {
    let (k, n, block_len) = (weights.layout.k, weights.layout.n, 2 * lanes::<S>());
    // For each block of columns, that block's sums for each row.
    let mut sums = Scratch::new(n.next_multiple_of(block_len) * ROWS);
    out.fill(0.);
    for (group, terms) in weights.groups(terms) {
        sums.fill(0.);
        let whole = terms.start + terms.len() / LINES * LINES;
        for term in (terms.start..whole).step_by(LINES) {
            add_lines::<S, C, ROWS, LINES>(simd, weights, x, term, &mut sums);
        }
        for term in whole..terms.end {
            add_lines::<S, C, ROWS, 1>(simd, weights, x, term, &mut sums);
        }
        for (row, (x, out)) in x.chunks_exact(k).zip(out.chunks_exact_mut(n)).enumerate() {
            let total = if weights.zero_points.is_empty() { 0. } else { x[terms.clone()].iter().sum() };
            for (block, out) in out.chunks_mut(block_len).enumerate() {
                let sums = &sums[(block * ROWS + row) * block_len..][..block_len];
                let sums = C::in_order::<S>([load(simd, sums), load(simd, &sums[lanes::<S>()..])]);
                for (half, (sum, out)) in sums.into_iter().zip(out.chunks_mut(lanes::<S>())).enumerate() {
                    let (scales, zero_points) = weights.grids(simd, group, block * block_len + half * lanes::<S>());
                    store::<S>((sum - zero_points * total).mul_add(scales, load(simd, out)), out);
                }
            }
        }
    }
}

#[inline(always)]
fn add_lines<S: Simd, C: Codes, const ROWS: usize, const LINES: usize>(
    simd: S,
    weights: &QuantizedMatrix,
    x: &[f32],
    first_term: usize,
    sums: &mut [f32],
) {
    let (line_bytes, block_bytes) = (weights.layout.line_bytes(), C::block_bytes::<S>());
    let lines = &weights.codes[first_term * line_bytes..][..LINES * line_bytes];
    let mut factors = [[splat(simd, 0.); ROWS]; LINES];
    for (line, factors) in factors.iter_mut().enumerate() {
        for (row, factor) in factors.iter_mut().enumerate() {
            *factor = splat(simd, x.get(row * weights.layout.k + first_term + line).copied().unwrap_or(0.));
        }
    }
    let (mut blocks, whole) = (sums.chunks_exact_mut(ROWS * 2 * lanes::<S>()), line_bytes / block_bytes);
    for (block, sums) in blocks.by_ref().take(whole).enumerate() {
        // The lines are too short for the CPU to see them coming, so the next ones are asked for at the same pace.
        for offset in (0..LINES * block_bytes).step_by(64) {
            prefetch::<true>(lines.as_ptr_range().end.wrapping_add(block * LINES * block_bytes + offset));
        }
        let mut tile = Tile::<S, ROWS>::load(simd, sums);
        for (line, factors) in factors.iter().enumerate() {
            // SAFETY: the block lies whole within its line.
            tile.add(unsafe { C::read(simd, lines.as_ptr().add(line * line_bytes + block * block_bytes)) }, factors);
        }
        tile.store(sums);
    }
    if let Some(sums) = blocks.next() {
        let mut tile = Tile::<S, ROWS>::load(simd, sums);
        for (line, factors) in lines.chunks_exact(line_bytes).zip(&factors) {
            tile.add(C::load(simd, &line[whole * block_bytes..]), factors);
        }
        tile.store(sums);
    }
}

/// The sums of one block of columns.
struct Tile<S: Simd, const ROWS: usize>([[Vector<S>; 2]; ROWS]);

impl<S: Simd, const ROWS: usize> Tile<S, ROWS> {
    #[inline(always)]
    fn load(simd: S, sums: &[f32]) -> Self {
        let mut tile = [[splat(simd, 0.); 2]; ROWS];
        for (vector, sums) in tile.as_flattened_mut().iter_mut().zip(sums.chunks_exact(lanes::<S>())) {
            // SAFETY: the chunk is a whole vector.
            *vector = unsafe { read(simd, sums.as_ptr()) };
        }
        Self(tile)
    }

    #[inline(always)]
    fn add(&mut self, codes: [Vector<S>; 2], factors: &[Vector<S>; ROWS]) {
        for (sums, &factor) in self.0.iter_mut().zip(factors) {
            *sums = [codes[0].mul_add(factor, sums[0]), codes[1].mul_add(factor, sums[1])];
        }
    }

    #[inline(always)]
    fn store(&self, sums: &mut [f32]) {
        for (&vector, sums) in self.0.as_flattened().iter().zip(sums.chunks_exact_mut(lanes::<S>())) {
            // SAFETY: the chunk is a whole vector.
            unsafe { write::<S>(vector, sums.as_mut_ptr()) };
        }
    }
}
