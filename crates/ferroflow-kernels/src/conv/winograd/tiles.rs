//! Moving tiles between images and the points' matrices, in which a tile is one row.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::lines::{self, transform_square};
use crate::Epilogue;
use crate::conv::Conv;
use crate::simd::vector::{at_least, at_most, lanes, read, splat, write};
use crate::tile::Row;
use crate::window::Window;

/// Keeps the points' matrices, whose sizes are often powers of two, from falling on the same cache sets.
const SKEW: usize = 16;

/// The distance between the matrices of two points.
pub fn point_stride(tiles: usize, channels: usize) -> usize {
    tiles * channels + SKEW
}

/// The first channel of each vector. A last one that would be partial overlaps the one before, and repeats its work.
#[inline(always)]
pub fn vector_starts<S: Simd>(channels: usize) -> impl Iterator<Item = usize> {
    (0..channels).step_by(lanes::<S>()).map(move |start| start.min(channels - lanes::<S>()))
}

/// Where a tile is in the output.
#[derive(Clone, Copy)]
pub struct Tile {
    image: usize,
    top: usize,
    left: usize,
}

impl Conv {
    pub(super) fn tile_count(&self, patch: usize) -> usize {
        self.batch * self.rows.output.div_ceil(patch - 2) * self.cols.output.div_ceil(patch - 2)
    }

    #[inline(always)]
    pub(super) fn tiles(&self, patch: usize, numbers: Range<usize>) -> impl Iterator<Item = Tile> {
        let side = patch - 2;
        let (down, across) = (self.rows.output.div_ceil(side), self.cols.output.div_ceil(side));
        numbers.map(move |tile| Tile {
            image: tile / across / down,
            top: tile / across % down * side,
            left: tile % across * side,
        })
    }
}

impl Tile {
    /// The number of its first pixel, and its height and width within the output.
    #[inline(always)]
    fn extent(self, conv: &Conv, side: usize) -> (usize, usize, usize) {
        let first = (self.image * conv.rows.output + self.top) * conv.cols.output + self.left;
        (first, side.min(conv.rows.output - self.top), side.min(conv.cols.output - self.left))
    }

    /// Where its pixels begin in the output.
    pub fn pixels(self, conv: &Conv, side: usize) -> impl Iterator<Item = Row> {
        let (first, height, width) = self.extent(conv, side);
        let pixels = (0..height).flat_map(move |i| (0..width).map(move |j| first + i * conv.cols.output + j));
        pixels.map(|pixel| Row { a: 0, c: pixel * conv.out_channels })
    }
}

/// The places of a patch from `first` on that are not padding.
#[inline(always)]
fn inside(window: Window, first: usize) -> Range<usize> {
    window.pad_before.saturating_sub(first)..(window.pad_before + window.input).saturating_sub(first)
}

/// Transforms the patches of some tiles. Each is a row of each point's matrix, and those lie `stride` apart from `to` on.
///
/// # Safety
/// `x` must match `conv`, whose channels fill a vector, and nothing else may use those rows meanwhile.
#[inline(always)]
pub unsafe fn spread_inputs<S: Simd, const PATCH: usize>(
    simd: S,
    conv: &Conv,
    x: &[f32],
    tiles: Range<usize>,
    to: *mut f32,
    stride: usize,
) {
    let (channels, zero) = (conv.in_channels, splat(simd, 0.));
    let line_len = conv.cols.input * channels;
    for (row, tile) in conv.tiles(PATCH, tiles).enumerate() {
        let (down, across) = (inside(conv.rows, tile.top), inside(conv.cols, tile.left));
        let is_whole = down.start == 0 && across.start == 0 && down.end >= PATCH && across.end >= PATCH;
        let padded_corner = (tile.image * conv.rows.input + tile.top) * line_len + tile.left * channels;
        let corner = x
            .as_ptr()
            .wrapping_add(padded_corner)
            .wrapping_sub(conv.rows.pad_before * line_len + conv.cols.pad_before * channels);
        for channel in vector_starts::<S>(channels) {
            let (from, to) = (corner.wrapping_add(channel), to.wrapping_add(row * channels + channel));
            // SAFETY: only pixels inside the image are read, and only the tile's own rows are written.
            unsafe {
                transform_square!(zero, lines::input::<S, PATCH>, PATCH => PATCH,
                    |i, j| match is_whole || (down.contains(&i) && across.contains(&j)) {
                        true => read(simd, from.wrapping_add(i * line_len + j * channels)),
                        false => zero,
                    },
                    |point| write::<S>(point, to.add((i * PATCH + j) * stride)));
            }
        }
    }
}

/// As [`spread_inputs`], for the output's gradient and patches of 6.
///
/// # Safety
/// As there.
#[inline(always)]
pub unsafe fn spread_gradients<S: Simd>(
    simd: S,
    conv: &Conv,
    dy: &[f32],
    tiles: Range<usize>,
    to: *mut f32,
    stride: usize,
) {
    let (channels, zero) = (conv.out_channels, splat(simd, 0.));
    for (row, tile) in conv.tiles(6, tiles).enumerate() {
        let (first, height, width) = tile.extent(conv, 4);
        for channel in vector_starts::<S>(channels) {
            let (from, to) =
                (dy.as_ptr().wrapping_add(first * channels + channel), to.wrapping_add(row * channels + channel));
            // SAFETY: only pixels inside the output are read, and only the tile's own rows are written.
            unsafe {
                transform_square!(zero, lines::output_gradient::<S>, 4 => 6,
                    |i, j| if i < height && j < width { read(simd, from.add((i * conv.cols.output + j) * channels)) } else { zero },
                    |point| write::<S>(point, to.add((i * 6 + j) * stride)));
            }
        }
    }
}

/// Transforms the rows of the points' products back into tiles, and applies all of the epilogue but its map.
///
/// # Safety
/// `out` must be the output of `conv`, whose channels fill a vector, and nothing else may use these tiles of it meanwhile.
/// The epilogue must match it.
#[inline(always)]
pub unsafe fn collect_outputs<S: Simd, const PATCH: usize>(
    simd: S,
    conv: &Conv,
    products: &[f32],
    tiles: Range<usize>,
    epilogue: &Epilogue,
    out: *mut f32,
) {
    let (channels, zero) = (conv.out_channels, splat(simd, 0.));
    let (stride, residual, bounds) =
        (point_stride(tiles.len(), channels), epilogue.residual, epilogue.activation.bounds());
    assert!(products.len() >= PATCH * PATCH * stride, "the products do not match the tiles");
    for (row, tile) in conv.tiles(PATCH, tiles).enumerate() {
        let (first, height, width) = tile.extent(conv, PATCH - 2);
        for channel in vector_starts::<S>(channels) {
            let from = products.as_ptr().wrapping_add(row * channels + channel);
            // SAFETY: the products' length was checked, and only the tile's pixels inside the output are touched.
            unsafe {
                let bias = if let Some(bias) = epilogue.bias { read(simd, bias.as_ptr().add(channel)) } else { zero };
                transform_square!(zero, lines::output::<S, PATCH>, PATCH => PATCH - 2,
                |i, j| read(simd, from.add((i * PATCH + j) * stride)),
                |sum| if i < height && j < width {
                    let (at, mut value) = ((first + i * conv.cols.output + j) * channels + channel, sum + bias);
                    if let Some(residual) = residual {
                        value += read(simd, residual.as_ptr().add(at));
                    }
                    if let Some((low, high)) = bounds {
                        value = at_most::<S>(at_least::<S>(value, low), high);
                    }
                    write::<S>(value, out.add(at));
                });
            }
        }
    }
}
