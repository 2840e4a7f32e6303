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

use bytemuck::{Pod, Zeroable};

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

/// Evenly spaced positions that have the same terms.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Run {
    first_term: usize,
    term_count: usize,
    first_position: usize,
    len: usize,
    /// Where the first position's first term is read.
    source: usize,
}

/// A pass along one spatial axis.
struct Axis {
    runs: Scratch<Run>,
    run_count: usize,
    positions: usize,
    terms: usize,
    sources: usize,
    /// How the term and the source move from one of a position's terms to the next.
    term_step: usize,
    source_step: isize,
    /// How the position and the source move from one of a run's positions to the next.
    position_step: usize,
    source_advance: usize,
}

impl Axis {
    fn new(window: Window, pass: Pass) -> Self {
        let Window { input, output, size, stride, dilation, .. } = window;
        let (positions, terms, sources) = match pass {
            Pass::Forward => (output, size, input),
            Pass::BackwardFilter => (size, output, input),
            Pass::BackwardInput => (input, size, output),
        };
        let (term_step, source_step, position_step, source_advance) = match pass {
            Pass::Forward => (1, dilation as isize, 1, stride),
            Pass::BackwardFilter => (1, stride as isize, 1, dilation),
            Pass::BackwardInput => {
                // Taps that reach the same input lie a whole number of strides apart.
                let step = (1..size).find(|step| (step * dilation).is_multiple_of(stride)).unwrap_or(size);
                (step, -((step * dilation / stride) as isize), stride, 1)
            }
        };
        let runs = Scratch::new(positions);
        let mut axis = Self {
            runs,
            run_count: 0,
            positions,
            terms,
            sources,
            term_step,
            source_step,
            position_step,
            source_advance,
        };
        for mut position in 0..position_step.min(positions) {
            while position < positions {
                let run = axis.run_from(window, pass, position);
                axis.runs[axis.run_count] = run;
                axis.run_count += 1;
                position += run.len * position_step;
            }
        }
        axis
    }

    /// A term is inside the image for one interval of positions, so two positions with the same terms share those with all
    /// between them, and the end of a run can be found by doubling and halving. Positions with no terms go one by one.
    fn run_from(&self, window: Window, pass: Pass, first_position: usize) -> Run {
        let (first_term, term_count, source) = terms_of(window, pass, first_position).unwrap_or_default();
        let has_same_terms = |len: usize| {
            let last = first_position + (len - 1) * self.position_step;
            last < self.positions
                && terms_of(window, pass, last)
                    .is_some_and(|(term, count, _)| (term, count) == (first_term, term_count))
        };
        let (mut len, mut step) = (1, 1);
        while term_count > 0 && has_same_terms(len + step) {
            (len, step) = (len + step, 2 * step);
        }
        while step > 1 {
            step /= 2;
            len += if has_same_terms(len + step) { step } else { 0 };
        }
        let is_empty = |len: &usize| {
            first_position + len * self.position_step < self.positions
                && terms_of(window, pass, first_position + len * self.position_step).is_none()
        };
        if term_count == 0 {
            len += (1..).take_while(is_empty).count();
        }
        Run { first_term, term_count, first_position, len, source }
    }

    fn runs(&self) -> &[Run] {
        &self.runs[..self.run_count]
    }

    /// The positions of a run whose rows meet `rows`, each with its source, if position `p` has those from `start + p * len`.
    fn meeting(
        &self,
        run: &Run,
        start: usize,
        len: usize,
        rows: &Range<usize>,
    ) -> impl Iterator<Item = (usize, usize)> + use<> {
        let (Run { first_position, source, .. }, step, advance) = (*run, self.position_step, self.source_advance);
        let indices = if rows.start <= start && start + self.positions * len <= rows.end {
            0..run.len
        } else {
            let index = |position: usize| position.saturating_sub(first_position).div_ceil(step).min(run.len);
            index(rows.start.saturating_sub(start) / len)..index(rows.end.saturating_sub(start).div_ceil(len))
        };
        indices.map(move |index| (first_position + index * step, source + index * advance))
    }
}

/// A position's first term, its count of terms, and where the first is read, unless it has none.
fn terms_of(window: Window, pass: Pass, position: usize) -> Option<(usize, usize, usize)> {
    let Window { output, size, stride, dilation, pad_before, .. } = window;
    let (terms, source) = match pass {
        Pass::Forward => {
            let taps = window.taps(position);
            (taps.clone(), window.source(position, taps.start)?)
        }
        Pass::BackwardFilter => {
            let outputs = window.outputs(position);
            (outputs.clone(), window.source(outputs.start, position)?)
        }
        Pass::BackwardInput => {
            let mut readers = (0..size).filter_map(|tap| {
                let start = (position + pad_before).checked_sub(tap * dilation)?;
                (start.is_multiple_of(stride) && start / stride < output).then(|| (tap, start / stride))
            });
            return readers.next().map(|(tap, source)| (tap, 1 + readers.count(), source));
        }
    };
    (!terms.is_empty()).then(|| (terms.start, terms.len(), source))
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
        for down in self.down.runs() {
            for across in self.across.runs() {
                for image in images.clone() {
                    for (y, source_y) in self.down.meeting(down, image * image_rows, line_rows, &rows) {
                        let start = image * image_rows + y * line_rows;
                        let line = (image * self.down.sources + source_y) * self.line_len();
                        let pixels = self.across.meeting(across, start, pixel_rows, &rows);
                        let pixels = pixels.map(|(x, source_x)| (line + source_x * channels, start + x * pixel_rows));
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
                regions.close([down.first_term, down.term_count, across.first_term, across.term_count]);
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
