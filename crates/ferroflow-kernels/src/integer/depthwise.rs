//! Depthwise convolution. It computes in `f32`, where its few terms are exact and a multiply-add is one instruction.

use fearless_simd::prelude::*;

use super::band::{Padded, Staging};
use super::{Filter, Input, Requantization};
use crate::conv::Conv;
use crate::parallel;
use crate::scratch::Scratch;
use crate::simd::dispatch;
use crate::simd::narrow::{ByteRows, MOST_BYTES, Saturator, Words, padded, read_i8};
use crate::simd::vector::{Vector, lanes, load, read, splat, store};

/// The neighbouring pixels of a tile, which share their loads.
const PIXELS: usize = 8;
/// The bytes of input that are staged at a time.
const BAND_BYTES: usize = 48 << 10;

/// Convolves each channel with its own taps, into one output channel. The filter is not transposed, and the kernels must
/// [take](super::suits) the windows.
pub fn depthwise(conv: &Conv, input: Input, filter: Filter, requantization: Requantization, out: &mut [i8]) {
    conv.check([input.values.len(), filter.values.len(), out.len()]);
    assert!(conv.groups == conv.in_channels && conv.groups == conv.out_channels, "{conv:?} is not depthwise");
    assert!(input.grids.len() == 1 && !filter.is_transposed, "the operands do not suit a depthwise convolution");
    let kernel = Depthwise { padded: Padded::new(*conv), input, filter, requantization };
    let cycles = out.len() * (conv.rows.size * conv.cols.size + 4) / 16;
    parallel::for_each_rows(out, conv.cols.output * conv.out_channels, cycles, |first_line, out| {
        dispatch!(simd => kernel.lines(simd, first_line, out));
    });
}

struct Depthwise<'a> {
    padded: Padded,
    input: Input<'a>,
    filter: Filter<'a>,
    requantization: Requantization<'a>,
}

impl Depthwise<'_> {
    /// For each vector of channels: what its sums start from, its taps, and its multipliers.
    #[inline(always)]
    fn pack<S: Simd>(&self, simd: S) -> Scratch<f32> {
        let Conv { rows, cols, in_channels: channels, .. } = self.padded.conv;
        let (taps, lanes) = (rows.size * cols.size, lanes::<S>());
        let (flip, zero_point) = self.filter.as_signed();
        let mut packed = Scratch::new(channels.next_multiple_of(lanes) * (taps + 2));
        for (first, packed) in (0..).step_by(lanes).zip(packed.chunks_exact_mut(lanes * (taps + 2))) {
            let mut initial: Words<S> = load(simd, bytemuck::cast_slice(&self.requantization.bias[first..])).bitcast();
            for tap in 0..taps {
                let mut spare = [0; MOST_BYTES];
                let bytes = padded(&self.filter.values[tap * channels + first..], lanes, &mut spare);
                // SAFETY: `padded` gives that many bytes.
                let weights = (unsafe { read_i8(simd, bytes) } ^ (flip >> 24)) - zero_point;
                initial -= weights * i32::from(self.input.grids[0].zero_point);
                store::<S>(weights.to_float(), &mut packed[(1 + tap) * lanes..]);
            }
            store::<S>(initial.to_float(), packed);
            store::<S>(load(simd, &self.requantization.multipliers[first..]), &mut packed[(taps + 1) * lanes..]);
        }
        packed
    }

    #[inline(always)]
    fn lines<S: Simd>(&self, simd: S, first_line: usize, out: &mut [i8]) {
        let Conv { rows, cols, in_channels: channels, .. } = self.padded.conv;
        let (weights, line_len) = (self.pack(simd), cols.output * channels);
        let line =
            Line { simd, padded: self.padded, weights: &weights, saturator: self.requantization.saturation.on(simd) };
        let band_lines = (BAND_BYTES / (self.padded.width * channels * rows.stride)).max(2 * rows.size * rows.dilation);
        for (band_index, out) in out.chunks_mut(band_lines * line_len).enumerate() {
            let first_pixel = (first_line + band_index * band_lines) * cols.output;
            let places = self.padded.places(&(first_pixel..first_pixel + out.len() / channels));
            // The last tile of a line reads beyond it, and the last vector of a pixel too.
            let mut band = Scratch::new((places.len() + PIXELS * cols.stride) * channels + MOST_BYTES);
            self.padded.stage(self.input, places.clone(), Staging::Lifted(0), &mut band);
            for (index, out) in out.chunks_exact_mut(line_len).enumerate() {
                let band = &band[(self.padded.place(first_pixel + index * cols.output) - places.start) * channels..];
                match (cols.size, cols.stride, cols.dilation) {
                    (3, 1, 1) => line.run::<3, 1>(band, out),
                    (3, 2, 1) => line.run::<3, 2>(band, out),
                    (5, 1, 1) => line.run::<5, 1>(band, out),
                    (5, 2, 1) => line.run::<5, 2>(band, out),
                    _ => line.run::<1, 1>(band, out),
                }
            }
        }
    }
}

/// What it takes to compute a line of the output.
#[derive(Clone, Copy)]
struct Line<'a, S: Simd> {
    simd: S,
    padded: Padded,
    weights: &'a [f32],
    saturator: Saturator<S>,
}

impl<S: Simd> Line<'_, S> {
    /// `WIDTH` taps at a time share their loads. With 1, any window will do.
    #[inline(always)]
    fn run<const WIDTH: usize, const STRIDE: usize>(self, band: &[u8], out: &mut [i8]) {
        let (Conv { rows, cols, in_channels: channels, .. }, lanes) = (self.padded.conv, lanes::<S>());
        let last_place = (cols.output.next_multiple_of(PIXELS) - 1) * cols.stride + self.padded.reach() - 1;
        assert!(last_place * channels + channels.next_multiple_of(lanes) <= band.len(), "the band is too short");
        let (vector_len, mut bytes) = (lanes * (rows.size * cols.size + 2), [0; PIXELS / 4 * MOST_BYTES]);
        for (tile, out) in out.chunks_mut(PIXELS * channels).enumerate() {
            let windows = band[tile * PIXELS * cols.stride * channels..].as_ptr();
            let (count, out) = (PIXELS.min(cols.output - tile * PIXELS), out.as_mut_ptr());
            for (first, weights) in (0..).step_by(lanes).zip(self.weights.chunks_exact(vector_len)) {
                // SAFETY: the assertion covers the last vector of the last tap of the last tile.
                let steps = unsafe { self.tile::<WIDTH, STRIDE>(windows.add(first), weights) };
                for (&four, bytes) in steps.as_chunks().0.iter().zip(bytes.chunks_exact_mut(4 * lanes)) {
                    self.saturator.bytes(four).store_slice(bytes);
                }
                let pixels = ByteRows {
                    first: out.wrapping_add(first),
                    stride: channels,
                    count,
                    len: lanes.min(channels - first),
                };
                // SAFETY: the tile has that many pixels in `out`, and each has that many channels left.
                unsafe { pixels.write::<S, PIXELS, 1>(self.simd, &bytes) };
            }
        }
    }

    /// The results of [`PIXELS`] windows for one vector of channels, in steps of the output's grid.
    ///
    /// # Safety
    /// A vector must be readable at each of their taps, and `weights` must be whole.
    #[inline(always)]
    unsafe fn tile<const WIDTH: usize, const STRIDE: usize>(
        &self,
        windows: *const u8,
        weights: &[f32],
    ) -> [Vector<S>; PIXELS] {
        let Conv { rows, cols, in_channels: channels, .. } = self.padded.conv;
        let step = if WIDTH == 1 { cols.stride * channels } else { channels };
        let (mut next, simd) = (weights.as_ptr(), self.simd);
        // SAFETY: the caller vouches for the taps, and for the weights, which are read in the order of their packing.
        unsafe {
            let mut sums = [read(simd, next); PIXELS];
            for row in 0..rows.size {
                for col in 0..if WIDTH == 1 { cols.size } else { 1 } {
                    let mut taps = [splat(simd, 0.); WIDTH];
                    for tap in &mut taps {
                        next = next.add(lanes::<S>());
                        *tap = read(simd, next);
                    }
                    let first = windows.add(self.padded.tap(row, col) * channels);
                    // The compiler loads each pixel once, however many windows hold it.
                    for (pixel, sum) in sums.iter_mut().enumerate() {
                        for (index, &tap) in taps.iter().enumerate() {
                            let x = read_i8(simd, first.add((pixel * STRIDE + index) * step));
                            *sum = x.to_float::<Vector<S>>().mul_add(tap, *sum);
                        }
                    }
                }
            }
            let multipliers = read(simd, next.add(lanes::<S>()));
            for sum in &mut sums {
                *sum *= multipliers;
            }
            sums
        }
    }
}
