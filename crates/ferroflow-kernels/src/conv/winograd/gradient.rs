//! The filter's gradient, by the transposes of the same transforms.
//!
//! For each point, the gradient of the filter's matrix is a product whose terms are the tiles.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::lines::{self, transform_square};
use super::tiles::{point_stride, spread_gradients, spread_inputs, vector_starts};
use crate::conv::Conv;
use crate::parallel::{self, Disjoint, part};
use crate::scratch::Scratch;
use crate::simd::vector::{load, splat, write};
use crate::simd::{self, Level, dispatch};
use crate::tile::RepeatedProduct;

const POINTS: usize = 36;
/// Up to this many weights for a tap, a task's own sums stay in its second-level cache.
const CACHED_WEIGHTS: usize = 64 * 64;

/// A convolution with its input and its output's gradient, which have been checked against it.
#[derive(Clone, Copy)]
struct Operands<'a> {
    level: Level,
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
        let operands = Operands { level: simd::level(), conv: self, x, dy };
        let (tiles, matrix_len) = (self.tile_count(6), self.in_channels * self.out_channels);
        // How the tiles are cut sets the order of summation, so it depends on the shape alone.
        let parts = if matrix_len <= CACHED_WEIGHTS { 1 << (tiles / 256).clamp(2, 8).ilog2() } else { 1 }.min(tiles);
        let mut sums = Scratch::<f32>::new(parts * POINTS * matrix_len);
        parallel::for_each_chunk(&mut sums, POINTS * matrix_len, |start, sums| {
            operands.sum_tiles(part(tiles, parts, start / sums.len()), parts == 1, sums);
        });

        let (tasks, dfilter) = (parallel::tasks_for(sums.len() / 4), Disjoint(dfilter.as_mut_ptr()));
        let sums = &*sums;
        parallel::for_each(tasks, &|task| {
            // SAFETY: the gradient has the filter's length and stays borrowed, and tasks take different input channels.
            dispatch!(operands.level, simd => unsafe { collect_taps(simd, self, sums, part(self.in_channels, tasks, task), dfilter.get()) });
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
            let (patches, gradients) = transformed.values.split_at(POINTS * in_stride);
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
        let Self { level, conv, x, dy } = *self;
        let (in_stride, out_stride) = self.strides(tiles.len());
        let mut values = Scratch::<f32>::new(POINTS * (in_stride + out_stride));
        let tasks = if is_shared { parallel::tasks_for(values.len() / 4) } else { 1 };
        let start = Disjoint(values.as_mut_ptr());
        parallel::for_each(tasks, &|task| {
            let rows = part(tiles.len(), tasks, task);
            let own = tiles.start + rows.start..tiles.start + rows.end;
            // SAFETY: the values hold a row of each tile for each point, and tasks take different tiles.
            dispatch!(level, simd => unsafe {
                let (patches, gradients) = (start.get(), start.get().add(POINTS * in_stride));
                spread_inputs::<_, 6>(simd, conv, x, own.clone(), patches.add(rows.start * conv.in_channels), in_stride);
                spread_gradients(simd, conv, dy, own, gradients.add(rows.start * conv.out_channels), out_stride);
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
unsafe fn collect_taps<S: Simd>(simd: S, conv: &Conv, sums: &[f32], rows: Range<usize>, dfilter: *mut f32) {
    let (matrix_len, zero) = (conv.in_channels * conv.out_channels, splat(simd, 0.));
    for row in rows {
        for column in vector_starts::<S>(conv.out_channels) {
            let (at, mut points) = (row * conv.out_channels + column, [zero; POINTS]);
            for part in sums.chunks(POINTS * matrix_len) {
                for point in 0..POINTS {
                    points[point] += load(simd, &part[point * matrix_len + at..]);
                }
            }
            transform_square!(zero, lines::filter_gradient::<S>, 6 => 3,
                |i, j| points[i * 6 + j],
                // SAFETY: this is a vector of the row's own columns in a tap.
                |tap| unsafe { write::<S>(tap, dfilter.add((i * 3 + j) * matrix_len + at)) });
        }
    }
}
