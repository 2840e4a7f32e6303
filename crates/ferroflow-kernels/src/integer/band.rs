//! The part of an input that some output pixels read, copied with its padding, so that no kernel meets an edge.

use std::ops::Range;

use super::{Grid, Input};
use crate::conv::Conv;
use crate::simd::dispatch;
use crate::window::Window;

/// The length of an axis with its padding, as far as windows reach.
fn extent(window: Window) -> usize {
    let last_start = window.output.saturating_sub(1).saturating_mul(window.stride);
    last_start.saturating_add((window.size - 1).saturating_mul(window.dilation) + 1)
}

/// Whether the kernels take a convolution. They copy its padding, so that must not dwarf both the image and the filter.
pub fn suits(&Conv { rows, cols, .. }: &Conv) -> bool {
    let area = |len: fn(Window) -> usize| len(rows).saturating_mul(len(cols));
    let given = area(|window| window.input.max(4)).saturating_add(area(|window| window.size));
    area(|window| extent(window).max(window.stride)) <= given.saturating_mul(16)
}

/// How the elements of a band are held.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Staging {
    /// As `i16`, without their zero point.
    Centered,
    /// As bytes, with this added.
    Lifted(u8),
}

impl Staging {
    pub fn element_bytes(self) -> usize {
        if self == Self::Centered { 2 } else { 1 }
    }

    /// What the padding holds, and so what each element is too large by.
    pub fn offset(self, grid: Grid) -> i32 {
        match self {
            Self::Centered => 0,
            Self::Lifted(lift) => i32::from(grid.zero_point) + i32::from(lift),
        }
    }

    #[inline(always)]
    fn copy(self, values: &[i8], grid: Grid, out: &mut [u8]) {
        match self {
            Self::Centered => {
                for (out, &value) in out.as_chunks_mut().0.iter_mut().zip(values) {
                    *out = (i16::from(value) - i16::from(grid.zero_point)).to_ne_bytes();
                }
            }
            Self::Lifted(lift) => {
                for (out, &value) in out.iter_mut().zip(values) {
                    *out = value.cast_unsigned().wrapping_add(lift);
                }
            }
        }
    }
}

/// A convolution's padded images, as one run of pixels through the whole batch. A *place* is a position in that run.
#[derive(Clone, Copy)]
pub(super) struct Padded {
    pub conv: Conv,
    height: usize,
    pub width: usize,
}

impl Padded {
    pub fn new(conv: Conv) -> Self {
        assert!(suits(&conv), "the padding of {conv:?} is too large");
        Self { conv, height: extent(conv.rows), width: extent(conv.cols) }
    }

    pub fn pixels_per_image(&self) -> usize {
        self.conv.rows.output * self.conv.cols.output
    }

    /// Where the window of an output pixel starts.
    #[inline]
    pub fn place(&self, pixel: usize) -> usize {
        let Conv { rows, cols, .. } = self.conv;
        let (line, col) = (pixel / cols.output, pixel % cols.output);
        (line / rows.output * self.height + line % rows.output * rows.stride) * self.width + col * cols.stride
    }

    /// How far a tap is from the start of its window.
    #[inline]
    pub fn tap(&self, row: usize, col: usize) -> usize {
        row * self.conv.rows.dilation * self.width + col * self.conv.cols.dilation
    }

    /// The places from a window's first tap to its last.
    pub fn reach(&self) -> usize {
        self.tap(self.conv.rows.size - 1, self.conv.cols.size - 1) + 1
    }

    /// The places that some output pixels read.
    pub fn places(&self, pixels: &Range<usize>) -> Range<usize> {
        self.place(pixels.start)..self.place(pixels.end - 1) + self.reach()
    }

    /// Lists where the window of each of `pixels` starts in their band, in which a pixel has `pixel_bytes`.
    pub fn list_starts(&self, pixels: Range<usize>, pixel_bytes: usize, starts: &mut [usize]) {
        let (first, cols) = (self.place(pixels.start), self.conv.cols);
        // In a matrix each row is a line, and dividing to find it would cost as much as its product.
        let line_len = if self.height * self.width == 1 { usize::MAX } else { cols.output };
        let (mut pixel, mut starts) = (pixels.start, &mut starts[..pixels.len()]);
        while let Some(line) = starts.split_off_mut(..(line_len - pixel % line_len).min(pixels.end - pixel))
            && !line.is_empty()
        {
            let step = if line_len == usize::MAX { 1 } else { cols.stride } * pixel_bytes;
            let start = (self.place(pixel) - first) * pixel_bytes;
            line.iter_mut().enumerate().for_each(|(index, place)| *place = start + index * step);
            pixel += line.len();
        }
    }

    /// Copies `places` of the input to the start of `band`.
    pub fn stage(&self, input: Input, places: Range<usize>, staging: Staging, band: &mut [u8]) {
        dispatch!(_ => self.stage_with(input, places, staging, band));
    }

    #[inline(always)]
    fn stage_with(&self, input: Input, places: Range<usize>, staging: Staging, band: &mut [u8]) {
        let Conv { rows, cols, in_channels: channels, .. } = self.conv;
        let pixel_bytes = channels * staging.element_bytes();
        let is_unpadded = (rows.pad_before, cols.pad_before, rows.input, cols.input) == (0, 0, self.height, self.width);
        if let (true, &[grid]) = (is_unpadded, input.grids) {
            return staging.copy(&input.values[places.start * channels..places.end * channels], grid, band);
        }
        let mut band = &mut band[..places.len() * pixel_bytes];
        for line in places.start / self.width..places.end.div_ceil(self.width) {
            let (image, left) = (line / self.height, line * self.width);
            let wanted = places.start.max(left) - left..places.end.min(left + self.width) - left;
            let out = band.split_off_mut(..wanted.len() * pixel_bytes).expect("the band holds each line");
            let grid = input.grid(image);
            let padding = staging.offset(grid) as u8;

            let first = cols.pad_before.clamp(wanted.start, wanted.end);
            let end = (cols.pad_before + cols.input).clamp(first, wanted.end);
            let row = (line % self.height).checked_sub(rows.pad_before).filter(|&row| row < rows.input && first < end);
            let Some(row) = row else {
                out.fill(padding);
                continue;
            };
            let source = (image * rows.input + row) * cols.input + first - cols.pad_before;
            let (before, rest) = out.split_at_mut((first - wanted.start) * pixel_bytes);
            let (inside, after) = rest.split_at_mut((end - first) * pixel_bytes);
            before.fill(padding);
            staging.copy(&input.values[source * channels..][..(end - first) * channels], grid, inside);
            after.fill(padding);
        }
    }
}

impl Input<'_> {
    #[inline]
    pub(super) fn grid(&self, image: usize) -> Grid {
        self.grids[if self.grids.len() == 1 { 0 } else { image }]
    }
}
