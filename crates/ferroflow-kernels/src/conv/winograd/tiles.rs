//! Moving tiles between images and the points' matrices, in which a tile is one row.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::lines::{self, transform};
use super::patch::Patch;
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
    /// The tiles down an image, and those across it. With a dilation, that many tiles interleave.
    #[inline(always)]
    fn tile_grid(&self, patch: Patch) -> (usize, usize) {
        let ((height, width), spacing) = (patch.tile(), self.cols.dilation);
        (self.rows.output.div_ceil(height), self.cols.output.div_ceil(width * spacing) * spacing)
    }

    pub(super) fn tile_count(&self, patch: Patch) -> usize {
        let (down, across) = self.tile_grid(patch);
        self.batch * down * across
    }

    #[inline(always)]
    pub(super) fn tiles(&self, patch: Patch, numbers: Range<usize>) -> impl Iterator<Item = Tile> {
        let ((height, width), (down, across), spacing) = (patch.tile(), self.tile_grid(patch), self.cols.dilation);
        numbers.map(move |tile| {
            let (line, place) = (tile / across, tile % across);
            Tile {
                image: line / down,
                top: line % down * height,
                left: place / spacing * spacing * width + place % spacing,
            }
        })
    }
}

impl Tile {
    /// The number of its first pixel, and its height and width within the output.
    #[inline(always)]
    fn extent(self, conv: &Conv, patch: Patch) -> (usize, usize, usize) {
        let first = (self.image * conv.rows.output + self.top) * conv.cols.output + self.left;
        let (height, width) = patch.tile();
        let room = conv.cols.output.saturating_sub(self.left).div_ceil(conv.cols.dilation);
        (first, height.min(conv.rows.output - self.top), width.min(room))
    }

    /// Where its pixels begin in the output.
    pub fn pixels(self, conv: &Conv, patch: Patch) -> impl Iterator<Item = Row> {
        let (first, height, width) = self.extent(conv, patch);
        let line = move |i: usize| (0..width).map(move |j| first + i * conv.cols.output + j * conv.cols.dilation);
        (0..height).flat_map(line).map(|pixel| Row { a: 0, c: pixel * conv.out_channels })
    }
}

/// The places of a patch from `first` on that are not padding.
#[inline(always)]
fn inside(window: Window, first: usize) -> Range<usize> {
    let places_before = |edge: usize| match edge.saturating_sub(first) {
        distance if window.dilation == 1 => distance,
        distance => distance.div_ceil(window.dilation),
    };
    places_before(window.pad_before)..places_before(window.pad_before + window.input)
}

/// Transforms the patches of some tiles. Each is a row of each point's matrix, and those lie `stride` apart from `to` on.
///
/// # Safety
/// `x` must match `conv`, whose channels fill a vector, and nothing else may use those rows meanwhile.
#[inline(always)]
pub unsafe fn spread_inputs<S: Simd, const PATCH: usize, const IS_LINE: bool>(
    simd: S,
    conv: &Conv,
    x: &[f32],
    tiles: Range<usize>,
    to: *mut f32,
    stride: usize,
) {
    let (channels, zero) = (conv.in_channels, splat(simd, 0.));
    let line_len = conv.cols.input * channels;
    for (row, tile) in conv.tiles(Patch::of(PATCH, IS_LINE), tiles).enumerate() {
        let (down, across) = (inside(conv.rows, tile.top), inside(conv.cols, tile.left));
        let is_whole = down.start == 0 && across.start == 0 && (IS_LINE || down.end >= PATCH) && across.end >= PATCH;
        let padded_corner = (tile.image * conv.rows.input + tile.top) * line_len + tile.left * channels;
        let corner = x
            .as_ptr()
            .wrapping_add(padded_corner)
            .wrapping_sub(conv.rows.pad_before * line_len + conv.cols.pad_before * channels);
        for channel in vector_starts::<S>(channels) {
            let (from, to) = (corner.wrapping_add(channel), to.wrapping_add(row * channels + channel));
            // SAFETY: only pixels inside the image are read, and only the tile's own rows are written.
            unsafe {
                transform!(zero, lines::input::<S, PATCH>, IS_LINE, PATCH => PATCH,
                    |i, j| match is_whole || (down.contains(&i) && across.contains(&j)) {
                        true => read(simd, from.wrapping_add(i * line_len + j * conv.cols.dilation * channels)),
                        false => zero,
                    },
                    |point| write::<S>(point, to.add((i * PATCH + j) * stride)));
            }
        }
    }
}

/// As [`spread_inputs`], for the output's gradient and patches that are 6 wide.
///
/// # Safety
/// As there.
#[inline(always)]
pub unsafe fn spread_gradients<S: Simd, const IS_LINE: bool>(
    simd: S,
    conv: &Conv,
    dy: &[f32],
    tiles: Range<usize>,
    to: *mut f32,
    stride: usize,
) {
    let (channels, zero) = (conv.out_channels, splat(simd, 0.));
    for (row, tile) in conv.tiles(Patch::of(6, IS_LINE), tiles).enumerate() {
        let (first, height, width) = tile.extent(conv, Patch::of(6, IS_LINE));
        for channel in vector_starts::<S>(channels) {
            let (from, to) =
                (dy.as_ptr().wrapping_add(first * channels + channel), to.wrapping_add(row * channels + channel));
            // SAFETY: only pixels inside the output are read, and only the tile's own rows are written.
            unsafe {
                transform!(zero, lines::output_gradient::<S>, IS_LINE, 4 => 6,
                    |i, j| if i < height && j < width { read(simd, from.add((i * conv.cols.output + j * conv.cols.dilation) * channels)) } else { zero },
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
pub unsafe fn collect_outputs<S: Simd, const PATCH: usize, const IS_LINE: bool>(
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
    assert!(products.len() >= Patch::of(PATCH, IS_LINE).points() * stride, "the products do not match the tiles");
    for (row, tile) in conv.tiles(Patch::of(PATCH, IS_LINE), tiles).enumerate() {
        let (first, height, width) = tile.extent(conv, Patch::of(PATCH, IS_LINE));
        for channel in vector_starts::<S>(channels) {
            let from = products.as_ptr().wrapping_add(row * channels + channel);
            // SAFETY: the products' length was checked, and only the tile's pixels inside the output are touched.
            unsafe {
                let bias = if let Some(bias) = epilogue.bias { read(simd, bias.as_ptr().add(channel)) } else { zero };
                transform!(zero, lines::output::<S, PATCH>, IS_LINE, PATCH => PATCH - 2,
                |i, j| read(simd, from.add((i * PATCH + j) * stride)),
                |sum| if i < height && j < width {
                    let (at, mut value) = ((first + i * conv.cols.output + j * conv.cols.dilation) * channels + channel, sum + bias);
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
