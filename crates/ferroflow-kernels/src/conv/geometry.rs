//! The three passes of a convolution, as gathers for the tiled product.
//!
//! Each pass ties together an input position, an output position and a tap. One of the three is the position of a row
//! of the result, one is summed over, and one is where `A` is read:
//!
//! | Pass            | Row    | Term   | Source |
//! |-----------------|--------|--------|--------|
//! | forward         | output | tap    | input  |
//! | backward input  | input  | tap    | output |
//! | backward filter | tap    | output | input  |

use std::ops::Range;

use super::Conv;
use crate::scratch::Scratch;
use crate::tile::{Class, Gather, Regions, Row, Segment, Segments};
use crate::window::Window;

#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    Forward,
    BackwardInput,
    BackwardFilter,
}

/// `[first term, number of terms, position, source of the first term]`, so that sorting brings classes together.
type Entry = [usize; 4];

/// A pass along one spatial axis.
struct Axis {
    entries: Scratch<Entry>,
    positions: usize,
    terms: usize,
    sources: usize,
    /// How the term and the source move from one of a position's terms to the next.
    term_step: usize,
    source_step: isize,
}

impl Axis {
    fn new(window: Window, pass: Pass) -> Self {
        let Window { input, output, size, stride, dilation, pad_before } = window;
        let (positions, terms, sources, term_step, source_step) = match pass {
            Pass::Forward => (output, size, input, 1, dilation as isize),
            Pass::BackwardFilter => (size, output, input, 1, stride as isize),
            Pass::BackwardInput => {
                // Taps that reach the same input lie a whole number of strides apart.
                let step = (1..size).find(|step| (step * dilation).is_multiple_of(stride)).unwrap_or(size);
                (input, size, output, step, -((step * dilation / stride) as isize))
            }
        };
        let mut entries = Scratch::<Entry>::new(positions);
        for (position, entry) in entries.iter_mut().enumerate() {
            let first = match pass {
                Pass::Forward => {
                    let taps = window.taps(position);
                    window.source(position, taps.start).map(|source| (taps.start, taps.len(), source))
                }
                Pass::BackwardFilter => {
                    let outputs = window.outputs(position);
                    window.source(outputs.start, position).map(|source| (outputs.start, outputs.len(), source))
                }
                Pass::BackwardInput => {
                    let mut readers = (0..size).filter_map(|tap| {
                        let start = (position + pad_before).checked_sub(tap * dilation)?;
                        (start.is_multiple_of(stride) && start / stride < output).then(|| (tap, start / stride))
                    });
                    readers.next().map(|(tap, source)| (tap, 1 + readers.count(), source))
                }
            };
            let (term, count, source) = first.unwrap_or_default();
            *entry = [term, count, position, source];
        }
        entries.sort_unstable();
        Self { entries, positions, terms, sources, term_step, source_step }
    }

    /// The runs of positions that have the same terms.
    fn classes(&self) -> impl Iterator<Item = &[Entry]> {
        let mut rest = &self.entries[..];
        std::iter::from_fn(move || {
            let class = &rest.first()?[..2];
            rest.split_off(..rest.partition_point(|entry| entry[0] == class[0] && entry[1] == class[1]))
        })
    }
}

/// The entries of a class whose rows meet `rows`, if position `p` has those from `start + p * len`.
fn meeting<'a>(class: &'a [Entry], start: usize, len: usize, rows: &Range<usize>) -> &'a [Entry] {
    if rows.start <= start && start + (class[class.len() - 1][2] + 1) * len <= rows.end {
        return class;
    }
    let class = &class[class.partition_point(|entry| start + (entry[2] + 1) * len <= rows.start)..];
    &class[..class.partition_point(|entry| start + entry[2] * len < rows.end)]
}

/// A pass over one group of a convolution.
pub struct Geometry {
    // Scratch is a stack, so the axis that is made last comes first, to be dropped first.
    across: Axis,
    down: Axis,
    pass: Pass,
    batch: usize,
    /// The source's channels in a group, which are rows for the filter's gradient and terms otherwise.
    depth: usize,
    source_channels: usize,
    /// The length of a row of the result.
    pub result_channels: usize,
}

impl Geometry {
    pub fn new(conv: &Conv, pass: Pass) -> Self {
        let (group_in, group_out) = conv.group_channels();
        let (depth, source_channels, result_channels) = match pass {
            Pass::BackwardInput => (group_out, conv.out_channels, conv.in_channels),
            _ => (group_in, conv.in_channels, conv.out_channels),
        };
        let (down, across) = (Axis::new(conv.rows, pass), Axis::new(conv.cols, pass));
        Self { across, down, pass, batch: conv.batch, depth, source_channels, result_channels }
    }

    /// The product's rows and terms.
    pub fn m_and_k(&self) -> (usize, usize) {
        let (positions, terms) = (self.down.positions * self.across.positions, self.down.terms * self.across.terms);
        match self.pass {
            Pass::BackwardFilter => (positions * self.depth, self.batch * terms),
            _ => (self.batch * positions, terms * self.depth),
        }
    }

    /// The distance between a segment's terms: the next channel where those are summed, and else the next pixel.
    pub fn a_step(&self) -> isize {
        if self.pass != Pass::BackwardFilter && self.depth > 1 { 1 } else { self.pixel_step() }
    }

    pub fn row_footprint(&self) -> usize {
        if self.pass == Pass::BackwardFilter { 1 } else { self.depth }
    }

    fn pixel_step(&self) -> isize {
        self.across.source_step * self.source_channels as isize
    }

    fn line_len(&self) -> usize {
        self.across.sources * self.source_channels
    }
}

impl Gather for Geometry {
    fn rows(&self, rows: Range<usize>, regions: &mut Regions) {
        let (channels, row_len) = (self.source_channels, self.result_channels);
        let pixel_rows = if self.pass == Pass::BackwardFilter { self.depth } else { 1 };
        let line_rows = self.across.positions * pixel_rows;
        let image_rows = self.down.positions * line_rows;
        let images = rows.start / image_rows..rows.end.div_ceil(image_rows);
        for down in self.down.classes() {
            for across in self.across.classes() {
                for image in images.clone() {
                    for &[_, _, y, source_y] in meeting(down, image * image_rows, line_rows, &rows) {
                        let start = image * image_rows + y * line_rows;
                        let line = (image * self.down.sources + source_y) * self.line_len();
                        let pixels = meeting(across, start, pixel_rows, &rows).iter();
                        let pixels =
                            pixels.map(|&[_, _, x, source_x]| (line + source_x * channels, start + x * pixel_rows));
                        if pixel_rows == 1 {
                            regions.rows.extend(pixels.map(|(a, row)| Row { a, c: row * row_len }));
                            continue;
                        }
                        for (a, first) in pixels {
                            let own = first.max(rows.start)..rows.end.min(first + pixel_rows);
                            regions.rows.extend(own.map(|row| Row { a: a + row - first, c: row * row_len }));
                        }
                    }
                }
                regions.close([down[0][0], down[0][1], across[0][0], across[0][1]]);
            }
        }
    }

    fn segments(&self, [top, height, left, width]: Class, segments: &mut Segments) {
        let (down, across) = (&self.down, &self.across);
        let line_step = down.source_step * self.line_len() as isize;
        if self.pass == Pass::BackwardFilter {
            let lines = segments.terms.start / across.terms..segments.terms.end.div_ceil(across.terms);
            for image in lines.start / down.terms..lines.end.div_ceil(down.terms) {
                let (first, a) = (image * down.terms + top, (image * down.sources * self.line_len()) as isize);
                for line in first.max(lines.start)..lines.end.min(first + height) {
                    let a = a + (line - first) as isize * line_step;
                    segments.push(Segment { a, b: line * across.terms + left, len: width });
                }
            }
            return;
        }
        for i in 0..height {
            for j in 0..width {
                let tap = (top + i * down.term_step) * across.terms + left + j * across.term_step;
                let a = i as isize * line_step + j as isize * self.pixel_step();
                segments.push(Segment { a, b: tap * self.depth, len: self.depth });
            }
        }
    }
}
