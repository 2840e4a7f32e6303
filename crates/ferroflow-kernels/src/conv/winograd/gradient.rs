//! The filter's gradient, by the transposes of the same transforms.
//!
//! For each point, the gradient of the filter's matrix is a product whose terms are the tiles.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::lines::{self, transform};
use super::patch::{Patch, for_patch};
use super::tiles::{point_stride, spread_gradients, spread_inputs, vector_starts};
use crate::conv::Conv;
use crate::parallel::{self, Disjoint, part};
use crate::scratch::Scratch;
use crate::simd::vector::{load, splat, write};
use crate::simd::{self, Level, dispatch};
use crate::tile::RepeatedProduct;

/// Up to this many, a task's own sums stay in its second-level cache.
const CACHED_SUMS: usize = 36 * 64 * 64;

/// A convolution with its input and its output's gradient, which have been checked against it.
#[derive(Clone, Copy)]
struct Operands<'a> {
    level: Level,
    patch: Patch,
    conv: &'a Conv,
    x: &'a [f32],
    dy: &'a [f32],
}

/// The transformed patches and gradients of some tiles.
struct Transformed {
    tiles: usize,
    values: Scratch<f32>,
}

impl Conv {
    /// As [`backward_filter`](Self::backward_filter), for a convolution that [suits](Self::suits_winograd) and has outputs.
    pub fn backward_filter_by_winograd(&self, x: &[f32], dy: &[f32], dfilter: &mut [f32]) {
        self.check([x.len(), dfilter.len(), dy.len()]);
        assert!(self.suits_winograd() && !dy.is_empty(), "the transforms do not suit {self:?}");
        let patch = if self.admits(Patch::Line) { Patch::Line } else { Patch::Large };
        let operands = Operands { level: simd::level(), patch, conv: self, x, dy };
        let (tiles, sums_len) = (self.tile_count(patch), patch.points() * self.in_channels * self.out_channels);
        // How the tiles are cut sets the order of summation, so it depends on the shape alone.
        let parts = if sums_len <= CACHED_SUMS { 1 << (tiles / 256).clamp(2, 8).ilog2() } else { 1 }.min(tiles);
        let mut sums = Scratch::<f32>::new(parts * sums_len);
        parallel::for_each_chunk(&mut sums, sums_len, |start, sums| {
            operands.sum_tiles(part(tiles, parts, start / sums.len()), parts == 1, sums);
        });

        let (tasks, dfilter) = (parallel::tasks_for(sums.len() / 4), Disjoint(dfilter.as_mut_ptr()));
        let sums = &*sums;
        parallel::for_each(tasks, &|task| {
            let rows = part(self.in_channels, tasks, task);
            // SAFETY: the gradient has the filter's length and stays borrowed, and tasks take different input channels.
            dispatch!(operands.level, simd => unsafe {
                match patch {
                    Patch::Line => collect_taps::<_, true>(simd, self, sums, rows, dfilter.get()),
                    _ => collect_taps::<_, false>(simd, self, sums, rows, dfilter.get()),
                }
            });
        });
    }
}

impl Operands<'_> {
    /// Sums over some tiles for each point. If `is_shared`, all threads take part in each batch of them.
    fn sum_tiles(&self, tiles: Range<usize>, is_shared: bool, sums: &mut [f32]) {
        let Conv { in_channels, out_channels, .. } = *self.conv;
        let batches = tiles.len().div_ceil(if is_shared { 256 } else { 48 });
        for batch in 0..batches {
            let own = part(tiles.len(), batches, batch);
            let transformed = self.transform(tiles.start + own.start..tiles.start + own.end, is_shared);
            let (in_stride, out_stride) = self.strides(transformed.tiles);
            let (patches, gradients) = transformed.values.split_at(self.patch.points() * in_stride);
            let product =
                RepeatedProduct::new(self.level, [in_channels, out_channels, transformed.tiles], [1, in_channels]);
            let cycles = if is_shared { sums.len() * transformed.tiles / 32 } else { 0 };
            parallel::for_each_rows(sums, in_channels * out_channels, cycles, |first, sums| {
                for (point, sums) in (first..).zip(sums.chunks_mut(in_channels * out_channels)) {
                    product.multiply_rows(
                        &patches[point * in_stride..],
                        &gradients[point * out_stride..],
                        batch > 0,
                        sums,
                    );
                }
            });
        }
    }

    fn strides(&self, tiles: usize) -> (usize, usize) {
        (point_stride(tiles, self.conv.in_channels), point_stride(tiles, self.conv.out_channels))
    }

    fn transform(&self, tiles: Range<usize>, is_shared: bool) -> Transformed {
        let Self { level, patch, conv, x, dy } = *self;
        let (in_stride, out_stride) = self.strides(tiles.len());
        let mut values = Scratch::<f32>::new(patch.points() * (in_stride + out_stride));
        let tasks = if is_shared { parallel::tasks_for(values.len() / 4) } else { 1 };
        let start = Disjoint(values.as_mut_ptr());
        parallel::for_each(tasks, &|task| {
            let rows = part(tiles.len(), tasks, task);
            let own = tiles.start + rows.start..tiles.start + rows.end;
            // SAFETY: the values hold a row of each tile for each point, and tasks take different tiles.
            dispatch!(level, simd => unsafe {
                let (patches, gradients) = (start.get(), start.get().add(patch.points() * in_stride));
                for_patch!(patch, spread_inputs(simd, conv, x, own.clone(), patches.add(rows.start * conv.in_channels), in_stride));
                let gradients = gradients.add(rows.start * conv.out_channels);
                match patch {
                    Patch::Line => spread_gradients::<_, true>(simd, conv, dy, own, gradients, out_stride),
                    _ => spread_gradients::<_, false>(simd, conv, dy, own, gradients, out_stride),
                }
            });
        });
        Transformed { tiles: tiles.len(), values }
    }
}

/// Adds up the parts' sums, and transforms those of some input channels to taps.
///
/// # Safety
/// `dfilter` must be as long as the filter, and nothing else may use these channels of it meanwhile.
#[inline(always)]
unsafe fn collect_taps<S: Simd, const IS_LINE: bool>(
    simd: S,
    conv: &Conv,
    sums: &[f32],
    rows: Range<usize>,
    dfilter: *mut f32,
) {
    let (matrix_len, zero) = (conv.in_channels * conv.out_channels, splat(simd, 0.));
    let count = Patch::of(6, IS_LINE).points();
    for row in rows {
        for column in vector_starts::<S>(conv.out_channels) {
            let (at, mut points) = (row * conv.out_channels + column, [zero; 36]);
            for part in sums.chunks(count * matrix_len) {
                for point in 0..count {
                    points[point] += load(simd, &part[point * matrix_len + at..]);
                }
            }
            transform!(zero, lines::filter_gradient::<S>, IS_LINE, 6 => 3,
                |i, j| points[i * 6 + j],
                // SAFETY: this is a vector of the row's own columns in a tap.
                |tap| unsafe { write::<S>(tap, dfilter.add((i * 3 + j) * matrix_len + at)) });
        }
    }
}
