//! Convolution with 3 taps along an axis in fewer multiplications, by Winograd's minimal filtering (Lavin and Gray, 2015).
//!
//! Patches of the input and the filter are transformed, multiplied point by point with a sum over the channels, which is
//! one matrix product for each point, and transformed back to a tile of the output.

mod gradient;
mod lines;
mod patch;
#[cfg(test)]
mod tests;
mod tiles;

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;

use self::lines::transform;
pub use self::patch::Patch;
use self::patch::for_patch;
use self::tiles::{collect_outputs, point_stride, spread_inputs};
use super::Conv;
use crate::parallel::{self, Disjoint, part};
use crate::scratch::Scratch;
use crate::simd::vector::{lanes, load, splat, write};
use crate::simd::{self, Level, dispatch};
use crate::strided::{self, Layout};
use crate::tile::{Rectangle, RepeatedProduct};
use crate::{Buffer, Epilogue};

impl Conv {
    /// As [`forward_fused`](Self::forward_fused), by a [`Winograd`] that is made for this call.
    pub fn forward_by_winograd(&self, patch: Patch, x: &[f32], filter: &[f32], epilogue: &Epilogue, out: &mut [f32]) {
        let shape = Points::new(self, patch);
        let mut values = Scratch::new(shape.len());
        shape.transform(filter, &mut values);
        shape.convolve(&values, self, x, epilogue, out);
    }

    /// Without a stride, the transposed convolution is a plain one. This calls `run` with that one and its filter.
    pub fn as_plain<R>(&self, filter: &[f32], run: impl FnOnce(&Conv, &[f32]) -> R) -> Option<R> {
        let plain = self.turned_round().filter(|_| self.groups == 1)?;
        let (taps, from, to) = (self.rows.size * self.cols.size, self.in_channels, self.out_channels);
        let backwards = Layout { offset: (taps - 1) * from * to, strides: &[-((from * to) as isize), 1, to as isize] };
        let in_order = Layout { offset: 0, strides: &[(from * to) as isize, from as isize, 1] };
        let mut turned = Scratch::new(filter.len());
        strided::copy(&[taps, to, from], filter, backwards, &mut turned, in_order);
        Some(run(&plain, &turned))
    }
}

/// The shape of a transformed filter: a matrix for each point, in panels.
#[derive(Clone, Copy)]
struct Points {
    level: Level,
    patch: Patch,
    in_channels: usize,
    out_channels: usize,
}

/// A transformed filter, for one that is used many times.
pub struct Winograd {
    shape: Points,
    values: Buffer,
}

impl Winograd {
    /// Transforms the filter of a convolution that [suits](Conv::suits_winograd), if there is memory.
    pub fn new(conv: &Conv, patch: Patch, filter: &[f32]) -> Option<Self> {
        let shape = Points::new(conv, patch);
        let mut values = Buffer::zeroed(shape.len().checked_mul(size_of::<f32>())?)?;
        shape.transform(filter, cast_slice_mut(values.bytes_mut()));
        Some(Self { shape, values })
    }

    /// As [`Conv::forward_fused`], for any convolution with the filter that this was made of.
    pub fn forward(&self, conv: &Conv, x: &[f32], epilogue: &Epilogue, out: &mut [f32]) {
        self.shape.convolve(cast_slice(self.values.bytes()), conv, x, epilogue, out);
    }
}

impl Points {
    fn new(conv: &Conv, patch: Patch) -> Self {
        assert!(conv.admits(patch), "{patch:?} patches do not suit {conv:?}");
        Self { level: simd::level(), patch, in_channels: conv.in_channels, out_channels: conv.out_channels }
    }

    fn filter_len(&self) -> usize {
        self.in_channels * self.out_channels * if self.patch == Patch::Line { 3 } else { 9 }
    }

    fn matrix_len(&self) -> usize {
        self.in_channels * self.out_channels.next_multiple_of(self.level.lanes())
    }

    fn len(&self) -> usize {
        self.matrix_len().saturating_mul(self.patch.points())
    }

    fn transform(&self, filter: &[f32], values: &mut [f32]) {
        assert!(filter.len() == self.filter_len() && values.len() == self.len());
        let (tasks, values) = (parallel::tasks_for(values.len() / 4), Disjoint(values.as_mut_ptr()));
        parallel::for_each(tasks, &|task| {
            let rows = part(self.in_channels, tasks, task);
            // SAFETY: the values have the shape's length and stay borrowed, and tasks take different rows.
            dispatch!(self.level, simd => unsafe {
                for_patch!(self.patch, Self::transform_rows(self, simd, filter, rows, values.get()))
            });
        });
    }

    /// # Safety
    /// `values` must have this shape, and nothing else may use these rows of its matrices meanwhile.
    #[inline(always)]
    unsafe fn transform_rows<S: Simd, const PATCH: usize, const IS_LINE: bool>(
        &self,
        simd: S,
        filter: &[f32],
        rows: Range<usize>,
        values: *mut f32,
    ) {
        let (tap_len, matrix_len) = (self.in_channels * self.out_channels, self.matrix_len());
        for panel in RepeatedProduct::panels(self.level, self.out_channels) {
            let width = panel.len().next_multiple_of(lanes::<S>());
            for row in rows.clone() {
                for column in panel.clone().step_by(lanes::<S>()) {
                    let from = &filter[row * self.out_channels + column..];
                    let to = values.wrapping_add(panel.start * self.in_channels + row * width + column - panel.start);
                    // Lanes beyond the last column are multiplied, but never stored.
                    transform!(splat(simd, 0.), lines::filter::<S, PATCH>, IS_LINE, 3 => PATCH,
                        |i, j| load(simd, &from[(i * 3 + j) * tap_len..]),
                        // SAFETY: this is a vector of the row's place in the panel.
                        |point| unsafe { write::<S>(point, to.add((i * PATCH + j) * matrix_len)) });
                }
            }
        }
    }

    /// Enough tiles for the products to run at full speed, and few enough to stay in the second-level cache.
    fn tiles_at_once(&self) -> usize {
        // A filter that does not stay there itself is read for each batch of tiles.
        if self.patch == Patch::Line || self.matrix_len() >= 64 * 64 { 48 } else { 32 }
    }

    fn convolve(&self, values: &[f32], conv: &Conv, x: &[f32], epilogue: &Epilogue, out: &mut [f32]) {
        conv.check([x.len(), self.filter_len(), out.len()]);
        assert!(conv.admits(self.patch) && conv.in_channels == self.in_channels, "the filter does not match {conv:?}");
        epilogue.check(conv.out_channels, out.len());
        let (tiles, out) = (conv.tile_count(self.patch), Disjoint(out.as_mut_ptr()));
        let tasks = tiles.div_ceil(self.tiles_at_once()).next_multiple_of(parallel::threads().min(tiles / 12).max(1));
        // SAFETY: all was checked against the convolution, `out` stays borrowed, and each tile belongs to one task.
        parallel::for_each(tasks, &|task| unsafe {
            self.convolve_tiles(values, conv, x, part(tiles, tasks, task), epilogue, out.get())
        });
    }

    /// # Safety
    /// The operands must match `conv`, and nothing else may use these tiles of `out` meanwhile.
    unsafe fn convolve_tiles(
        &self,
        values: &[f32],
        conv: &Conv,
        x: &[f32],
        tiles: Range<usize>,
        epilogue: &Epilogue,
        out: *mut f32,
    ) {
        let Self { level, patch, in_channels, out_channels } = *self;
        let [in_stride, out_stride] = [in_channels, out_channels].map(|channels| point_stride(tiles.len(), channels));
        let mut scratch = Scratch::<f32>::new(patch.points() * (in_stride + out_stride));
        let (patches, products) = scratch.split_at_mut(patch.points() * in_stride);
        // SAFETY: `patches` has a matrix of these tiles for each point.
        dispatch!(level, simd => unsafe {
            for_patch!(patch, spread_inputs(simd, conv, x, tiles.clone(), patches.as_mut_ptr(), in_stride))
        });
        let product = RepeatedProduct::new(level, [tiles.len(), out_channels, in_channels], [in_channels, 1]);
        for (point, (patches, products)) in patches.chunks(in_stride).zip(products.chunks_mut(out_stride)).enumerate() {
            product.multiply_panels(patches, &values[point * self.matrix_len()..], products);
        }
        // SAFETY: the caller's promise is passed on.
        dispatch!(level, simd => unsafe {
            for_patch!(patch, collect_outputs(simd, conv, products, tiles.clone(), epilogue, out))
        });
        if let Some(map) = epilogue.map {
            let rows = Vec::from_iter(conv.tiles(patch, tiles).flat_map(|tile| tile.pixels(conv, patch)));
            // SAFETY: these are the pixels of the tiles that lie inside the output.
            unsafe {
                map.apply(&Rectangle {
                    matrix: out,
                    width: out_channels,
                    rows: &rows,
                    columns: 0..out_channels,
                    source: None,
                })
            };
        }
    }
}
