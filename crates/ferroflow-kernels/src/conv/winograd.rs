//! 3 by 3 convolution in fewer multiplications, by Winograd's minimal filtering (Lavin and Gray, 2015).
//!
//! Patches of the input and the filter are transformed, multiplied point by point with a sum over the channels, which is
//! one matrix product for each point, and transformed back to a tile of the output. The filter's transform is costly and
//! larger than the filter, so this is for weights that are used many times.

#![expect(
    clippy::needless_range_loop,
    reason = "loops of a constant count are unrolled, which keeps a patch in registers"
)]

use fearless_simd::prelude::*;

use super::Conv;
use crate::matmul::{Product, matmul_fused, pack};
use crate::parallel::{self, Disjoint, part};
use crate::scratch::Scratch;
use crate::simd::dispatch;
use crate::simd::vector::{Vector, at_least, at_most, lanes, load, splat, store};
use crate::tile::{Rectangle, Row};
use crate::window::Window;
use crate::{Epilogue, Packed, Weights};

/// Enough tiles for the products to run at full speed, and few enough to stay in the second-level cache.
const TILES_AT_ONCE: usize = 30;
/// Keeps the points' matrices, whose sizes are often powers of two, from falling on the same cache sets.
const SKEW: usize = 16;

/// Evaluates a filter's three taps at 0, ±1 and infinity, or at 0, ±1, ±2 and infinity, scaled for the way back.
const SMALL_FILTER: [[f32; 3]; 4] = [[1., 0., 0.], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0., 0., 1.]];
const LARGE_FILTER: [[f32; 3]; 6] = [
    [0.25, 0., 0.],
    [-1. / 6., -1. / 6., -1. / 6.],
    [-1. / 6., 1. / 6., -1. / 6.],
    [1. / 24., 1. / 12., 1. / 6.],
    [1. / 24., -1. / 12., 1. / 6.],
    [0., 0., 1.],
];

#[inline(always)]
fn transform_input<S: Simd, const PATCH: usize>(d: [Vector<S>; 6]) -> [Vector<S>; 6] {
    if PATCH == 4 {
        return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3], d[0], d[0]];
    }
    let (even, odd, wide_even, wide_odd) =
        (d[2].mul_add(-4., d[4]), d[1].mul_add(-4., d[3]), d[4] - d[2], (d[3] - d[1]) * 2.);
    let (first, last) = (d[0].mul_add(4., d[2].mul_add(-5., d[4])), d[1].mul_add(4., d[3].mul_add(-5., d[5])));
    [first, even + odd, even - odd, wide_even + wide_odd, wide_even - wide_odd, last]
}

#[inline(always)]
fn transform_output<S: Simd, const PATCH: usize>(m: [Vector<S>; 6]) -> [Vector<S>; 6] {
    let (sum, difference) = (m[1] + m[2], m[1] - m[2]);
    if PATCH == 4 {
        return [m[0] + sum, difference - m[3], sum, sum, sum, sum];
    }
    let (wide_sum, wide_difference) = (m[3] + m[4], m[3] - m[4]);
    let last = wide_difference.mul_add(8., difference) + m[5];
    [m[0] + sum + wide_sum, wide_difference.mul_add(2., difference), wide_sum.mul_add(4., sum), last, sum, sum]
}

/// A transformed filter.
pub struct Winograd {
    /// The side of an input patch: 4 for tiles of 2, or 6 for tiles of 4.
    patch: usize,
    points: Vec<Packed>,
}

/// Where a tile is: its image, and its first row and column of the output.
type Place = [usize; 3];

impl Conv {
    /// The side of the patches with which this is faster by [`Winograd`], if it is.
    pub fn winograd_patch(&self) -> Option<usize> {
        // With fewer tiles the time goes on reading the larger filter.
        let pays =
            |&patch: &usize| self.tiles(patch) >= 48 && self.rows.output.min(self.cols.output) >= 2 * (patch - 2);
        [6, 4].into_iter().find(pays).filter(|_| self.suits_winograd())
    }

    /// Whether the filter is one for which [`Winograd`] pays, given enough pixels.
    pub fn suits_winograd(&self) -> bool {
        let is_plain = |window: Window| (window.size, window.stride, window.dilation) == (3, 1, 1);
        let is_wide = self.groups == 1 && self.in_channels.min(self.out_channels) >= 32;
        is_plain(self.rows) && is_plain(self.cols) && is_wide
    }

    fn tiles(&self, patch: usize) -> usize {
        self.batch * self.rows.output.div_ceil(patch - 2) * self.cols.output.div_ceil(patch - 2)
    }

    /// Where the pixels of a tile begin in the output.
    fn tile_pixels(&self, [image, top, left]: Place, side: usize) -> impl Iterator<Item = Row> {
        let lines =
            (top..self.rows.output.min(top + side)).map(move |y| (image * self.rows.output + y) * self.cols.output);
        let pixels = lines.flat_map(move |line| line + left..line + self.cols.output.min(left + side));
        pixels.map(|pixel| Row { a: 0, c: pixel * self.out_channels })
    }

    fn point_product(&self, tiles: usize) -> Product {
        Product { m: tiles, n: self.out_channels, k: self.in_channels, transpose_a: false, transpose_b: false }
    }
}

impl Winograd {
    /// Transforms the filter of a 3 by 3 convolution with one group and no stride or dilation, if there is memory.
    pub fn new(conv: &Conv, patch: usize, filter: &[f32]) -> Option<Self> {
        let (matrix, len) =
            (if patch == 4 { &SMALL_FILTER[..] } else { &LARGE_FILTER }, conv.in_channels * conv.out_channels);
        assert!(filter.len() == 9 * len && matrix.len() == patch, "the filter does not match {conv:?}");
        let mut sums = Scratch::<f32>::new(len);
        let point = |point: usize| {
            sums.fill(0.);
            for (tap, taps) in filter.chunks(len).enumerate() {
                let weight = matrix[point / patch][tap / 3] * matrix[point % patch][tap % 3];
                if weight != 0. {
                    dispatch!(_ => sums.iter_mut().zip(taps).for_each(|(sum, tap)| *sum += weight * tap));
                }
            }
            pack(conv.point_product(1), &sums)
        };
        Some(Self { patch, points: (0..patch * patch).map(point).collect::<Option<_>>()? })
    }

    /// As [`Conv::forward_fused`], for the convolution that this was made for.
    pub fn forward(&self, conv: &Conv, x: &[f32], epilogue: &Epilogue, out: &mut [f32]) {
        conv.check([x.len(), conv.lens()[1], out.len()]);
        let (side, tiles, out) = (self.patch - 2, conv.tiles(self.patch), Disjoint(out.as_mut_ptr()));
        let (down, across) = (conv.rows.output.div_ceil(side), conv.cols.output.div_ceil(side));
        let place = |tile: usize| [tile / across / down, tile / across % down * side, tile % across * side];
        let tasks = tiles.div_ceil(TILES_AT_ONCE).next_multiple_of(parallel::threads().min(tiles / 12).max(1));
        parallel::for_each(tasks, &|task| {
            let own = part(tiles, tasks, task);
            let [in_len, out_len] = [conv.in_channels, conv.out_channels].map(|channels| own.len() * channels);
            let mut scratch = Scratch::<f32>::new(self.points.len() * (in_len + out_len + 2 * SKEW));
            let (patches, products) = scratch.split_at_mut(self.points.len() * (in_len + SKEW));
            for (row, tile) in own.clone().enumerate() {
                let (to, stride) = (&mut patches[row * conv.in_channels..], in_len + SKEW);
                dispatch!(simd => if side == 2 { spread::<_, 4>(simd, conv, x, place(tile), to, stride) } else { spread::<_, 6>(simd, conv, x, place(tile), to, stride) });
            }
            for ((weights, patches), products) in
                self.points.iter().zip(patches.chunks(in_len + SKEW)).zip(products.chunks_mut(out_len + SKEW))
            {
                matmul_fused(
                    conv.point_product(own.len()),
                    &patches[..in_len],
                    Weights::Packed(weights),
                    &Epilogue::default(),
                    &mut products[..out_len],
                );
            }
            let mut pixels = Vec::new();
            for (row, tile) in own.enumerate() {
                let from = (&products[row * conv.out_channels..], out_len + SKEW);
                // SAFETY: `out` matches the convolution and stays borrowed, and each tile belongs to one task.
                dispatch!(simd => unsafe {
                    if side == 2 { collect::<_, 4>(simd, conv, from, place(tile), epilogue, &out) } else { collect::<_, 6>(simd, conv, from, place(tile), epilogue, &out) }
                });
                if epilogue.map.is_some() {
                    pixels.extend(conv.tile_pixels(place(tile), side));
                }
            }
            if let Some(map) = epilogue.map {
                let width = conv.out_channels;
                // SAFETY: these are the pixels of this task's tiles that lie inside the output.
                unsafe {
                    map.apply(&Rectangle { matrix: out.get(), width, rows: &pixels, columns: 0..width, source: None })
                };
            }
        });
    }
}

/// Transforms one patch into one row of each point's matrix, which lie `stride` apart.
#[inline(always)]
fn spread<S: Simd, const PATCH: usize>(
    simd: S,
    conv: &Conv,
    x: &[f32],
    [image, top, left]: Place,
    to: &mut [f32],
    stride: usize,
) {
    let (channels, zero) = (conv.in_channels, splat(simd, 0.));
    let source = |window: Window, first: usize, offset: usize| {
        (first + offset).checked_sub(window.pad_before).filter(|&at| at < window.input)
    };
    let rows: [_; PATCH] =
        std::array::from_fn(|i| source(conv.rows, top, i).map(|y| (image * conv.rows.input + y) * conv.cols.input));
    let cols: [_; PATCH] = std::array::from_fn(|j| source(conv.cols, left, j));
    for start in (0..channels).step_by(lanes::<S>()) {
        let (count, mut halfway) = (lanes::<S>().min(channels - start), [[zero; 6]; PATCH]);
        for i in 0..PATCH {
            let mut line = [zero; 6];
            for j in 0..PATCH {
                if let (Some(row), Some(col)) = (rows[i], cols[j]) {
                    line[j] = load(simd, &x[(row + col) * channels + start..][..count]);
                }
            }
            halfway[i] = transform_input::<S, PATCH>(line);
        }
        for j in 0..PATCH {
            let points = transform_input::<S, PATCH>(column::<S, PATCH>(&halfway, j));
            for i in 0..PATCH {
                store::<S>(points[i], &mut to[(i * PATCH + j) * stride + start..][..count]);
            }
        }
    }
}

#[inline(always)]
fn column<S: Simd, const PATCH: usize>(square: &[[Vector<S>; 6]; PATCH], j: usize) -> [Vector<S>; 6] {
    [square[0][j], square[1][j], square[2][j], square[3][j], square[4 % PATCH][j], square[5 % PATCH][j]]
}

/// Transforms one row of each point's product back into a tile, and finishes that.
///
/// # Safety
/// `out` must be the convolution's output, in which nothing else uses this tile.
#[inline(always)]
unsafe fn collect<S: Simd, const PATCH: usize>(
    simd: S,
    conv: &Conv,
    (from, stride): (&[f32], usize),
    [image, top, left]: Place,
    epilogue: &Epilogue,
    out: &Disjoint<f32>,
) {
    let (channels, zero) = (conv.out_channels, splat(simd, 0.));
    for start in (0..channels).step_by(lanes::<S>()) {
        let (count, mut halfway) = (lanes::<S>().min(channels - start), [[zero; 6]; PATCH]);
        for i in 0..PATCH {
            let mut line = [zero; 6];
            for j in 0..PATCH {
                line[j] = load(simd, &from[(i * PATCH + j) * stride + start..][..count]);
            }
            halfway[i] = transform_output::<S, PATCH>(line);
        }
        let bias = if let Some(bias) = epilogue.bias { load(simd, &bias[start..]) } else { zero };
        for j in 0..(PATCH - 2).min(conv.cols.output - left) {
            let pixels = transform_output::<S, PATCH>(column::<S, PATCH>(&halfway, j));
            for i in 0..(PATCH - 2).min(conv.rows.output - top) {
                let (at, mut value) = (
                    ((image * conv.rows.output + top + i) * conv.cols.output + left + j) * channels + start,
                    pixels[i] + bias,
                );
                if let Some(residual) = epilogue.residual {
                    value += load(simd, &residual[at..at + count]);
                }
                if let Some((low, high)) = epilogue.activation.bounds() {
                    value = at_most::<S>(at_least::<S>(value, low), high);
                }
                // SAFETY: these are some channels of a pixel of the tile that lies inside the output.
                store::<S>(value, unsafe { std::slice::from_raw_parts_mut(out.get().add(at), count) });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{AnyEpilogue, assert_close, check, integers, output, pick};

    #[test]
    fn matches_the_naive_twin() {
        check(40, |rng| {
            let mut window = || {
                let (input, pad_before) = (rng.usize(3..20), rng.usize(..3));
                Window {
                    input,
                    output: input + pad_before + rng.usize(..3) - 2,
                    size: 3,
                    stride: 1,
                    dilation: 1,
                    pad_before,
                }
            };
            let (rows, cols) = (window(), window());
            let conv = Conv {
                batch: rng.usize(1..3),
                rows,
                cols,
                in_channels: pick(rng, &[1, 16, 21]),
                out_channels: pick(rng, &[3, 32]),
                groups: 1,
            };
            let [x, filter, _] = conv.lens().map(|len| integers(rng, len));
            let owner = AnyEpilogue::new(rng, conv.out_channels, conv.lens()[2]);
            let epilogue = owner.get();
            let mut want = output(conv.lens()[2], |out| super::super::naive::forward(&conv, &x, &filter, out));
            epilogue.naive(conv.out_channels, &mut want);
            let winograd = Winograd::new(&conv, pick(rng, &[4, 6]), &filter).unwrap();
            assert_close(&output(want.len(), |out| winograd.forward(&conv, &x, &epilogue, out)), &want, 2e-3);
        });
    }
}
