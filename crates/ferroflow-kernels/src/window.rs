//! The geometry of a window that slides along one spatial axis.

use std::ops::Range;

/// Tap `t` of output `o` reads input `o * stride + t * dilation - pad_before`, or padding if there is none such.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// The input's length.
    pub input: usize,
    /// The output's length.
    pub output: usize,
    /// The number of taps.
    pub size: usize,
    /// The step between outputs, at least one.
    pub stride: usize,
    /// The step between taps, at least one.
    pub dilation: usize,
    /// The padding before the first input.
    pub pad_before: usize,
}

impl Window {
    /// The input that a tap of an output reads, unless it is padding.
    #[inline]
    pub fn source(&self, output: usize, tap: usize) -> Option<usize> {
        (output * self.stride + tap * self.dilation).checked_sub(self.pad_before).filter(|&input| input < self.input)
    }

    /// The taps of an output that read an input.
    #[inline]
    pub fn taps(&self, output: usize) -> Range<usize> {
        self.inside(output * self.stride, self.dilation, self.size)
    }

    /// The outputs for which a tap reads an input.
    #[inline]
    pub fn outputs(&self, tap: usize) -> Range<usize> {
        self.inside(tap * self.dilation, self.stride, self.output)
    }

    /// The `i` below `count` for which `start + i * step`, counted from the start of the padding, is an input.
    #[inline]
    fn inside(&self, start: usize, step: usize, count: usize) -> Range<usize> {
        let steps_to = |edge: usize| match edge.saturating_sub(start) {
            distance if step == 1 => distance.min(count),
            distance => distance.div_ceil(step).min(count),
        };
        steps_to(self.pad_before)..steps_to(self.pad_before + self.input)
    }
}

/// For each tap of an output pixel that is not padding, in row-major order: the tap and the input pixel that it reads.
/// Pixels are counted through the whole batch.
pub(crate) fn pixel_taps(rows: Window, cols: Window, pixel: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    let (line, col) = (pixel / cols.output, pixel % cols.output);
    let (image, row) = (line / rows.output, line % rows.output);
    let taps = rows.taps(row).flat_map(move |i| cols.taps(col).map(move |j| (i, j)));
    taps.filter_map(move |(i, j)| {
        let (y, x) = (rows.source(row, i)?, cols.source(col, j)?);
        Some((i * cols.size + j, (image * rows.input + y) * cols.input + x))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_ranges_hold_exactly_what_is_not_padding() {
        for seed in 0..2000 {
            let w = crate::testing::window(&mut fastrand::Rng::with_seed(seed), 9);
            for (output, tap) in (0..w.output).flat_map(|output| (0..w.size).map(move |tap| (output, tap))) {
                let inside = w.source(output, tap).is_some();
                assert_eq!([w.taps(output).contains(&tap), w.outputs(tap).contains(&output)], [inside; 2], "{w:?}");
            }
        }
    }
}
