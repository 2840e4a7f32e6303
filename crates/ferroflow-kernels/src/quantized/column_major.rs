//! A few rows times weights that are stored as `[n, k]`: each result is the dot product of a row and a line.

use fearless_simd::prelude::*;

use super::codes::{Codes, with_codes};
use super::{FEW_ROWS, QuantizedMatrix};
use crate::parallel;
use crate::scratch::Scratch;
use crate::simd::vector::{Vector, lanes, load, splat, store};
use crate::simd::{self, prefetch};

/// How far ahead of the lines in hand the next bytes are asked for.
const AHEAD: usize = 1024;

pub(super) fn multiply(weights: &QuantizedMatrix, x: &[f32], out: &mut [f32]) {
    let (layout, level) = (weights.layout, simd::level());
    let rows = x.len() / layout.k;
    let held_rows = if rows == 1 { 1 } else { FEW_ROWS };
    let mut transposed = Scratch::new(layout.n * held_rows);
    parallel::for_each_rows(&mut transposed, held_rows, layout.n * layout.k * held_rows / 8, |first_line, out| {
        with_codes!(layout.format, level, C, simd => match rows {
            1 => Rows::<1>::new::<_, C>(simd, weights, x).multiply::<_, C, 4>(simd, first_line, out),
            _ => Rows::<FEW_ROWS>::new::<_, C>(simd, weights, x).multiply::<_, C, 1>(simd, first_line, out),
        });
    });
    for (row, out) in out.chunks_exact_mut(layout.n).enumerate() {
        out.iter_mut().zip(transposed.chunks_exact(held_rows)).for_each(|(out, column)| *out = column[row]);
    }
}

/// The input, laid out as the codes are read.
struct Rows<'a, const ROWS: usize> {
    weights: &'a QuantizedMatrix<'a>,
    /// For each block of each group, that block of each row. A group ends in zeros.
    blocks: Scratch<f32>,
    /// For each group, the sum of each row's terms.
    totals: Scratch<f32>,
    group_blocks: usize,
}

impl<'a, const ROWS: usize> Rows<'a, ROWS> {
    #[inline(always)]
    fn new<S: Simd, C: Codes>(simd: S, weights: &'a QuantizedMatrix, x: &[f32]) -> Self {
        let (layout, block_len) = (weights.layout, 2 * lanes::<S>());
        let group_blocks = layout.group_len.min(layout.k).div_ceil(block_len);
        let mut blocks = Scratch::new(layout.groups() * group_blocks * ROWS * block_len);
        let mut totals = Scratch::new(layout.groups() * ROWS);
        for (group, terms) in weights.groups(0..layout.k) {
            for row in 0..ROWS {
                let x = x.get(row * layout.k..).and_then(|x| x.get(terms.clone())).unwrap_or_default();
                let mut total = splat(simd, 0.);
                for block in 0..group_blocks {
                    let first = load(simd, x.get(block * block_len..).unwrap_or_default());
                    let second = load(simd, x.get(block * block_len + lanes::<S>()..).unwrap_or_default());
                    total += first + second;
                    let [first, second] = C::as_read::<S>([first, second]);
                    let out = &mut blocks[((group * group_blocks + block) * ROWS + row) * block_len..];
                    store::<S>(first, out);
                    store::<S>(second, &mut out[lanes::<S>()..]);
                }
                totals[group * ROWS + row] = total.reduce_sum();
            }
        }
        Self { weights, blocks, totals, group_blocks }
    }

    /// The results of the lines from `first_line` on, each with its rows together.
    #[inline(always)]
    fn multiply<S: Simd, C: Codes, const LINES: usize>(&self, simd: S, first_line: usize, out: &mut [f32]) {
        for (first, out) in (first_line..).step_by(LINES).zip(out.chunks_mut(LINES * ROWS)) {
            let lines = std::array::from_fn(|index| (first + index).min(self.weights.layout.n - 1));
            let results = self.dots::<S, C, LINES>(simd, lines);
            out.iter_mut().zip(results.as_flattened()).for_each(|(out, &result)| *out = result);
        }
    }

    #[inline(always)]
    fn dots<S: Simd, C: Codes, const LINES: usize>(&self, simd: S, lines: [usize; LINES]) -> [[f32; ROWS]; LINES] {
        let (weights, block_bytes) = (self.weights, C::block_bytes::<S>());
        let (layout, block_len) = (weights.layout, ROWS * 2 * lanes::<S>());
        let (groups, line_bytes) = (self.totals.len() / ROWS, layout.line_bytes());
        let group_bytes = (layout.group_len.min(layout.k) * C::BITS).div_ceil(8);
        let codes: [_; LINES] = std::array::from_fn(|index| weights.line(lines[index]));
        let mut ahead = codes[LINES - 1].as_ptr_range().end.wrapping_add(AHEAD);

        let (mut scaled, mut shifts) = ([[splat(simd, 0.); ROWS]; LINES], [[0.; ROWS]; LINES]);
        for (group, x) in self.blocks.chunks_exact(self.group_blocks * block_len).enumerate() {
            let (mut at, end) = (group * group_bytes, line_bytes.min((group + 1) * group_bytes));
            let (mut sums, mut x) = ([[[splat(simd, 0.); 2]; ROWS]; LINES], x.chunks_exact(block_len));
            while at + block_bytes <= end
                && let Some(x) = x.next()
            {
                for offset in (0..LINES * block_bytes).step_by(64) {
                    prefetch::<true>(ahead.wrapping_add(offset));
                }
                for (sums, codes) in sums.iter_mut().zip(codes) {
                    // SAFETY: the block ends within the line.
                    add_block(simd, unsafe { C::read(simd, codes.as_ptr().add(at)) }, x, sums);
                }
                ahead = ahead.wrapping_add(LINES * block_bytes);
                at += block_bytes;
            }
            if at < end
                && let Some(x) = x.next()
            {
                for (sums, codes) in sums.iter_mut().zip(codes) {
                    add_block(simd, C::load(simd, &codes[at..end]), x, sums);
                }
            }
            for index in 0..LINES {
                let (scale, zero_point) = weights.grid(lines[index] * groups + group);
                for row in 0..ROWS {
                    let [first, second] = sums[index][row];
                    scaled[index][row] =
                        first.mul_add(C::UNITS[0], second * C::UNITS[1]).mul_add(scale, scaled[index][row]);
                    if !weights.zero_points.is_empty() {
                        shifts[index][row] += zero_point * scale * self.totals[group * ROWS + row];
                    }
                }
            }
        }
        for (shift, scaled) in shifts.as_flattened_mut().iter_mut().zip(scaled.as_flattened()) {
            *shift = scaled.reduce_sum() - *shift;
        }
        shifts
    }
}

#[inline(always)]
fn add_block<S: Simd, const ROWS: usize>(simd: S, codes: [Vector<S>; 2], x: &[f32], sums: &mut [[Vector<S>; 2]; ROWS]) {
    for (sum, x) in sums.iter_mut().zip(x.chunks_exact(2 * lanes::<S>())) {
        *sum = [codes[0].mul_add(load(simd, x), sum[0]), codes[1].mul_add(load(simd, &x[lanes::<S>()..]), sum[1])];
    }
}
