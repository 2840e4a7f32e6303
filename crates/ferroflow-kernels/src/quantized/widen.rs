//! A block of the weights as `f32`, for the tiled product.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::QuantizedMatrix;
use super::codes::{Codes, Int8, with_codes};
use crate::scratch::Scratch;
use crate::simd::vector::{Vector, lanes, load, splat, store};
use crate::simd::{Level, prefetch};
use crate::tile::Matrix;

impl QuantizedMatrix<'_> {
    /// Writes a block row by row, each padded to whole vectors. Its first column must start a vector.
    pub(crate) fn widen(&self, level: Level, terms: Range<usize>, columns: Range<usize>, out: &mut [f32]) {
        if !self.layout.is_transposed {
            return with_codes!(self.layout.format, level, C, simd => self.widen_rows::<_, C>(simd, terms, columns, out));
        }
        // Lines are widened from the start of a byte, and in whole blocks.
        let (aligned, len) = (terms.start / 2 * 2..terms.end, terms.len());
        let stride = aligned.len() + 2 * level.lanes();
        let mut lines = Scratch::new(columns.len() * stride);
        with_codes!(self.layout.format, level, C, simd => {
            for (column, out) in columns.clone().zip(lines.chunks_exact_mut(stride)) {
                self.widen_column::<_, C>(simd, aligned.clone(), column, columns.len(), out);
            }
        });
        Matrix::transposed(&lines[terms.start % 2..], stride, len, 0).pack(level, 0..len, 0..columns.len(), out);
    }

    /// The scales and zero points of a group from a column on, for weights that are not transposed.
    #[inline(always)]
    pub(super) fn grids<S: Simd>(&self, simd: S, group: usize, column: usize) -> (Vector<S>, Vector<S>) {
        let start = group * self.layout.n + column;
        let scales = self.scales.get(start..).filter(|scales| !scales.is_empty());
        let zero_points = self.zero_points.get(start..).filter(|zero_points| !zero_points.is_empty());
        let (mut scale, mut zero_point) = (splat(simd, 1.), splat(simd, 0.));
        if let Some(scales) = scales {
            scale = load(simd, scales);
        }
        if let Some(zero_points) = zero_points {
            zero_point = Int8::load(simd, bytemuck::cast_slice(zero_points))[0];
        }
        (scale, zero_point)
    }

    #[inline(always)]
    fn widen_rows<S: Simd, C: Codes>(&self, simd: S, terms: Range<usize>, columns: Range<usize>, out: &mut [f32]) {
        let (width, line_bytes) = (columns.len().next_multiple_of(lanes::<S>()), self.layout.line_bytes());
        for left in (0..width).step_by(2 * lanes::<S>()) {
            let column = columns.start + left;
            for (group, own) in self.groups(terms.clone()) {
                let grids = [self.grids(simd, group, column), self.grids(simd, group, column + lanes::<S>())];
                for term in own {
                    let codes = &self.codes[term * line_bytes + column * C::BITS / 8..];
                    prefetch::<false>(codes.as_ptr().wrapping_add(64));
                    let out = &mut out[(term - terms.start) * width..][left..width];
                    let halves = C::in_order::<S>(C::load(simd, codes)).into_iter().zip(grids);
                    for ((codes, (scales, zero_points)), out) in halves.zip(out.chunks_exact_mut(lanes::<S>())) {
                        store::<S>((codes - zero_points) * scales, out);
                    }
                }
            }
        }
    }

    /// Up to a block of `out` beyond the terms is overwritten. The same terms of the column `ahead` of this are fetched.
    #[inline(always)]
    fn widen_column<S: Simd, C: Codes>(
        &self,
        simd: S,
        terms: Range<usize>,
        column: usize,
        ahead: usize,
        out: &mut [f32],
    ) {
        let line_bytes = self.layout.line_bytes();
        let first_grid = column * self.layout.groups();
        for (group, own) in self.groups(terms.clone()) {
            let (scale, zero_point) = self.grid(first_grid + group);
            for term in own.step_by(2 * lanes::<S>()) {
                let codes = &self.codes[column * line_bytes + term * C::BITS / 8..];
                prefetch::<false>(codes.as_ptr().wrapping_add(ahead * line_bytes));
                let out = &mut out[term - terms.start..][..2 * lanes::<S>()];
                for (codes, out) in
                    C::in_order::<S>(C::load(simd, codes)).into_iter().zip(out.chunks_exact_mut(lanes::<S>()))
                {
                    store::<S>((codes - zero_point) * scale, out);
                }
            }
        }
    }
}
