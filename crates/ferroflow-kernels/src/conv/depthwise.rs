//! Depthwise convolution with the usual filters.
//!
//! A vector holds neighbouring channels. A tile is a run of pixels along a line, so each input vector is loaded once
//! for all the taps that read it, where the tiled product would load it once for each.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::Conv;
use crate::Epilogue;
use crate::parallel::{self, Disjoint, part};
use crate::simd::dispatch;
use crate::simd::vector::{Vector, at_least, at_most, lanes, read, splat, write};
use crate::tile::{Rectangle, Row};

/// The pixels of a tile.
const TILE: usize = 8;
/// The channels that go down the lines together. The inputs of their tile fit the first-level cache.
const CHANNELS: usize = 64;
/// The most lines that a task takes at once.
const LINES: usize = 16;

/// Writes a loop out, since an array stays in registers only if every index into it is a constant.
macro_rules! unroll {
    ($i:ident in 0..$count:expr, $body:block) => {
        unroll!($i, $count, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20)
    };
    ($i:ident, $count:expr, $body:block, $($index:literal)+) => {{
        $(if const { $index < $count } {
            let $i: usize = $index;
            $body
        })+
    }};
}

/// Slices that have been checked against a convolution.
struct Operands<'a> {
    conv: &'a Conv,
    x: &'a [f32],
    filter: &'a [f32],
    epilogue: &'a Epilogue<'a>,
    out: Disjoint<f32>,
}

/// Some channels of some lines of one image.
struct Part {
    image: usize,
    lines: Range<usize>,
    channels: Range<usize>,
}

impl Conv {
    /// Whether [`forward`] can run this.
    pub(super) fn suits_depthwise_kernel(&self) -> bool {
        let has_usual_window = matches!((self.cols.size, self.cols.stride, self.cols.dilation), (3 | 5 | 7, 1 | 2, 1));
        let has_whole_vector = self.in_channels >= 16;
        self.is_depthwise() && self.out_channels == self.in_channels && has_usual_window && has_whole_vector
    }
}

/// The slices must have been checked against `conv`, which must [suit](Conv::suits_depthwise_kernel).
pub(super) fn forward(conv: &Conv, x: &[f32], filter: &[f32], epilogue: &Epilogue, out: &mut [f32]) {
    let (channels, height) = (conv.out_channels, conv.rows.output);
    epilogue.check(channels, out.len());
    if out.is_empty() {
        return;
    }
    let mapping = epilogue.map.map_or(0, |map| map.chain.cost);
    let wanted = parallel::tasks_for(out.len() / 16 * (conv.rows.size * conv.cols.size / 2 + 4 + mapping));
    let (vectors, blocks) = (channels.div_ceil(16), channels.div_ceil(CHANNELS));
    let mut bands = height.div_ceil(LINES).max(wanted.div_ceil(conv.batch * blocks)).min(height);
    if wanted > 1 && conv.batch * bands * blocks < 8 * parallel::threads() {
        bands = bands.next_multiple_of(2).min(height);
    }
    let (items, operands) =
        (conv.batch * bands * blocks, Operands { conv, x, filter, epilogue, out: Disjoint(out.as_mut_ptr()) });
    let tasks = if wanted > 1 { items.min(8 * parallel::threads()) } else { 1 };
    parallel::for_each(tasks, &|task| {
        for item in part(items, tasks, task) {
            let block = part(vectors, blocks, item % blocks);
            let own = Part {
                image: item / blocks / bands,
                lines: part(height, bands, item / blocks % bands),
                channels: block.start * 16..channels.min(block.end * 16),
            };
            // SAFETY: parts differ in image, lines or channels. A block that ends in a partial vector has several.
            unsafe { operands.compute(&own) };
        }
    });
}

impl Operands<'_> {
    /// # Safety
    /// The part must lie within the output and be at least a vector wide, and nothing else may use it meanwhile.
    unsafe fn compute(&self, part: &Part) {
        let Conv { rows, cols, out_channels: width, .. } = *self.conv;
        // SAFETY: the caller's promise is passed on, and each arm has the window's own size and stride.
        dispatch!(simd => unsafe {
            match (cols.size, cols.stride) {
                (3, 1) => self.convolve::<_, 3, 1>(simd, part),
                (3, _) => self.convolve::<_, 3, 2>(simd, part),
                (5, 1) => self.convolve::<_, 5, 1>(simd, part),
                (5, _) => self.convolve::<_, 5, 2>(simd, part),
                (_, 1) => self.convolve::<_, 7, 1>(simd, part),
                _ => self.convolve::<_, 7, 2>(simd, part),
            }
        });
        if let Some(map) = self.epilogue.map {
            let first_pixel = |line: usize| (part.image * rows.output + line) * cols.output;
            let pixels = first_pixel(part.lines.start)..first_pixel(part.lines.end);
            let rows: Vec<_> = pixels.map(|pixel| Row { a: 0, c: pixel * width }).collect();
            let columns = part.channels.clone();
            // SAFETY: these are the part's elements.
            unsafe { map.apply(&Rectangle { matrix: self.out.get(), width, rows: &rows, columns, source: None }) };
        }
    }

    /// # Safety
    /// As for [`compute`](Self::compute), and the constants must be those of the window across.
    #[inline(always)]
    unsafe fn convolve<S: Simd, const TAPS: usize, const STRIDE: usize>(&self, simd: S, part: &Part) {
        let Conv { rows, cols, out_channels: width, .. } = *self.conv;
        let line_len = cols.input * width;
        for left in (0..cols.output).step_by(TILE) {
            // Bit `i` says whether the tile's input `i` is a pixel rather than padding.
            let is_inside =
                |i: &usize| (left * STRIDE + i).checked_sub(cols.pad_before).is_some_and(|x| x < cols.input);
            let inside = (0..(TILE - 1) * STRIDE + TAPS).filter(is_inside).fold(0u32, |bits, i| bits | 1 << i);
            let across = ((left * STRIDE) as isize - cols.pad_before as isize) * width as isize;
            let pixels = TILE.min(cols.output - left);
            for line in part.lines.clone() {
                let taps = rows.taps(line);
                let top = rows.source(line, taps.start).unwrap_or(0);
                let inputs =
                    self.x.as_ptr().wrapping_add((part.image * rows.input + top) * line_len).wrapping_offset(across);
                let weights = self.filter.as_ptr().wrapping_add(taps.start * TAPS * width);
                let first = ((part.image * rows.output + line) * cols.output + left) * width;
                for start in part.channels.clone().step_by(lanes::<S>()) {
                    // A last vector that would be partial overlaps the one before, and writes the same values again.
                    let channel = start.min(part.channels.end - lanes::<S>());
                    let bias = match self.epilogue.bias {
                        // SAFETY: the bias has a value for each channel.
                        Some(bias) => unsafe { read(simd, bias.as_ptr().add(channel)) },
                        None => splat(simd, 0.),
                    };
                    let mut sums = [bias, bias, bias, bias, bias, bias, bias, bias];
                    for tap in 0..taps.len() {
                        let inputs = inputs.wrapping_add(tap * rows.dilation * line_len + channel);
                        let weights = weights.wrapping_add(tap * TAPS * width + channel);
                        // SAFETY: the tap reads a line of the image, of which `inside` marks the pixels that exist.
                        unsafe { add_line::<S, TAPS, STRIDE>(simd, inputs, weights, width, inside, &mut sums) };
                    }
                    // SAFETY: these are the tile's pixels that lie within the line, and channels of the part.
                    unsafe { self.finish(simd, sums, first + channel, pixels) };
                }
            }
        }
    }

    /// # Safety
    /// `pixels` vectors from `first` on, a pixel apart, must be within the caller's part of the output.
    #[inline(always)]
    unsafe fn finish<S: Simd>(&self, simd: S, sums: [Vector<S>; TILE], first: usize, pixels: usize) {
        let (residual, bounds) = (self.epilogue.residual, self.epilogue.activation.bounds());
        unroll!(pixel in 0..TILE, {
            if pixel < pixels {
                let (at, mut value) = (first + pixel * self.conv.out_channels, sums[pixel % TILE]);
                if let Some(residual) = residual {
                    // SAFETY: the residual is as long as the output.
                    value += unsafe { read(simd, residual.as_ptr().add(at)) };
                }
                if let Some((low, high)) = bounds {
                    value = at_most::<S>(at_least::<S>(value, low), high);
                }
                // SAFETY: the caller's promise.
                unsafe { write::<S>(value, self.out.get().add(at)) };
            }
        });
    }
}

/// Adds one line of the filter to a tile.
///
/// # Safety
/// `TAPS` vectors of weights must be readable, `width` apart, and likewise the inputs whose bits are set in `inside`.
#[inline(always)]
unsafe fn add_line<S: Simd, const TAPS: usize, const STRIDE: usize>(
    simd: S,
    inputs: *const f32,
    weights: *const f32,
    width: usize,
    inside: u32,
    sums: &mut [Vector<S>; TILE],
) {
    let zero = splat(simd, 0.);
    let mut taps = [zero, zero, zero, zero, zero, zero, zero];
    unroll!(tap in 0..TAPS, {
        // SAFETY: the caller vouches for the weights.
        taps[tap % 7] = unsafe { read(simd, weights.add(tap * width)) };
    });
    unroll!(i in 0..(TILE - 1) * STRIDE + TAPS, {
        if inside >> i & 1 == 1 {
            // SAFETY: the caller vouches for the inputs that are marked.
            let input = unsafe { read(simd, inputs.wrapping_add(i * width)) };
            for tap in 0..TAPS {
                if i >= tap && (i - tap).is_multiple_of(STRIDE) && (i - tap) / STRIDE < TILE {
                    sums[(i - tap) / STRIDE] = input.mul_add(taps[tap], sums[(i - tap) / STRIDE]);
                }
            }
        }
    });
}
