//! Products and convolutions, cut into tasks, blocks of rows and panels of columns.

use std::ops::Range;

use super::band::{Padded, Staging};
use super::dot::Method;
use super::few_rows::{FEW_ROWS, multiply_row};
use super::pack::{Pack, Runs};
use super::tile::{Block, Destination, Place, tile_vectors};
use super::{Filter, Input, Output, Residual};
use crate::conv::Conv;
use crate::parallel::{self, Disjoint, part};
use crate::scratch::Scratch;
use crate::simd;
use crate::window::Window;

/// The bytes of input and output that a block of rows keeps in the first-level cache.
const BLOCK_BYTES: usize = 24 << 10;
/// Whole tiles of every height.
const TILE_ROWS: usize = 24;
/// The bytes of panels that a task keeps in the second-level cache while its blocks go by.
const PANEL_BYTES: usize = 256 << 10;

/// The convolution that multiplies an `[m, k]` matrix by a `[k, n]` one. Each row is an image.
pub fn pointwise(m: usize, k: usize, n: usize) -> Conv {
    let pixel = Window { input: 1, output: 1, size: 1, stride: 1, dilation: 1, pad_before: 0 };
    Conv { batch: m, rows: pixel, cols: pixel, in_channels: k, out_channels: n, groups: 1 }
}

/// Convolves in one group. There must be an input channel, and the kernels must [take](super::suits) the windows.
pub fn convolve(conv: &Conv, input: Input, filter: Filter, output: Output) {
    let Conv { batch, in_channels, out_channels, .. } = *conv;
    let has_few_rows = *conv == pointwise(batch, in_channels, out_channels) && batch <= FEW_ROWS && out_channels > 0;
    match output {
        Output::Int8(out, requantization) if has_few_rows && filter.is_transposed => {
            conv.check([input.values.len(), filter.values.len(), out.len()]);
            for (x, out) in input.values.chunks(in_channels).zip(out.chunks_mut(out_channels)) {
                multiply_row(x, input.grids[0], filter, requantization, out);
            }
        }
        _ => convolve_by(Method::of(simd::level(), filter.as_signed().1 == 0), conv, input, filter, output),
    }
}

pub(super) fn convolve_by(method: Method, conv: &Conv, input: Input, filter: Filter, output: Output) {
    let is_float = matches!(output, Output::Float32(..));
    let residual = if let Output::Summed(_, _, residual) = output { Some(residual) } else { None };
    let (destination, len) = match output {
        Output::Int32(out) => (Destination::Int32(Disjoint(out.as_mut_ptr())), out.len()),
        Output::Float32(out, scales) => (Destination::Float32(Disjoint(out.as_mut_ptr()), scales), out.len()),
        Output::Int8(out, requantization) | Output::Summed(out, requantization, _) => {
            (Destination::Int8(Disjoint(out.as_mut_ptr()), requantization), out.len())
        }
    };
    conv.check([input.values.len(), filter.values.len(), len]);
    assert!(conv.groups == 1 && conv.in_channels > 0, "{conv:?} is not a plain convolution");
    assert!(input.grids.len() == 1 || (is_float && input.grids.len() == conv.batch), "the grids do not match");
    assert!(residual.is_none_or(|residual| residual.values.len() == len), "the residual does not match");
    if len == 0 {
        return;
    }
    let product = Product { residual, ..Product::new(method, *conv, input, filter, &destination) };
    let [row_parts, column_parts] = product.parts();
    parallel::for_each(row_parts * column_parts, &|task| {
        let rows = part(product.rows, row_parts, task / column_parts);
        // SAFETY: the output's length has been checked, and tasks differ in their rows or their vectors of columns.
        unsafe { product.run(rows, part(product.vectors(), column_parts, task % column_parts)) };
    });
}

struct Product<'a> {
    method: Method,
    lanes: usize,
    staging: Staging,
    padded: Padded,
    rows: usize,
    runs: Runs,
    input: Input<'a>,
    filter: Filter<'a>,
    destination: &'a Destination<'a>,
    residual: Option<Residual<'a>>,
}

impl<'a> Product<'a> {
    fn new(method: Method, conv: Conv, input: Input<'a>, filter: Filter<'a>, destination: &'a Destination) -> Self {
        let ((lanes, staging), padded) = (method.layout(), Padded::new(conv));
        // Without dilation, the taps of one row of the filter read neighbouring pixels.
        let taps_per_run = if conv.cols.dilation == 1 { conv.cols.size } else { 1 };
        let terms = taps_per_run * conv.in_channels;
        let words = (terms * staging.element_bytes()).div_ceil(4);
        let runs = Runs { count: conv.rows.size * conv.cols.size / taps_per_run, terms, words };
        let rows = conv.batch * padded.pixels_per_image();
        Self { method, lanes, staging, padded, rows, runs, input, filter, destination, residual: None }
    }

    fn columns(&self) -> usize {
        self.padded.conv.out_channels
    }

    fn vectors(&self) -> usize {
        self.columns().div_ceil(self.lanes)
    }

    fn pixel_bytes(&self) -> usize {
        self.padded.conv.in_channels * self.staging.element_bytes()
    }

    /// Into how many parts the rows and the columns are cut. Each part of the rows packs all the weights again, and each
    /// part of the columns stages all the input again.
    fn parts(&self) -> [usize; 2] {
        let cycles = ((self.rows + 8) * self.vectors()).saturating_mul(self.runs.panel_len() + 4) / 2;
        let wanted = parallel::tasks_for(cycles);
        let enough = wanted.min(parallel::threads());
        let panels = self.vectors().div_ceil(tile_vectors(self.lanes));
        if 3 * self.rows >= self.columns() && self.rows >= 2 * TILE_ROWS * enough {
            let row_parts = (self.rows / 512 / enough).clamp(1, wanted / enough) * enough;
            return [row_parts, 1];
        }
        let column_parts = enough.min(panels);
        [(enough / column_parts).min(self.rows.div_ceil(TILE_ROWS)), column_parts]
    }

    /// The rows of a block. It is several times as long as a window, since each block stages its own margin.
    fn block_rows(&self) -> usize {
        let Conv { rows, cols, .. } = self.padded.conv;
        let places_per_row = rows.stride * cols.stride;
        let cached = BLOCK_BYTES / (places_per_row * self.pixel_bytes() + self.columns());
        cached.max(2 * self.padded.reach() / places_per_row).max(4 * TILE_ROWS).next_multiple_of(TILE_ROWS)
    }

    /// # Safety
    /// Nobody else may use these rows and vectors of the output.
    unsafe fn run(&self, rows: Range<usize>, vectors: Range<usize>) {
        let Self { padded, runs, lanes, .. } = *self;
        let (block_rows, tile_vectors) = (self.block_rows(), tile_vectors(lanes));
        let blocks = rows.clone().step_by(block_rows).map(|start| start..rows.end.min(start + block_rows));
        let runs_per_row = runs.count / padded.conv.rows.size;
        let offset = |run: usize| padded.tap(run / runs_per_row, run % runs_per_row) * self.pixel_bytes();
        let run_offsets = Scratch::collect(runs.count, (0..runs.count).map(offset));

        // A lone block uses each panel once, so they can all take turns in one slot.
        let panel_count = vectors.len().div_ceil(tile_vectors);
        let panel_len = runs.panel_len() * tile_vectors * lanes;
        let (slots, kept) = match (PANEL_BYTES / 4 / panel_len).clamp(1, panel_count) {
            _ if rows.len() <= block_rows => (1, panel_count),
            fitting => (fitting, fitting),
        };
        let most_places = blocks.clone().map(|block| padded.places(&block).len()).max().unwrap_or(0);
        let mut panels = Scratch::new(slots * panel_len);
        let mut band = Scratch::new(most_places * self.pixel_bytes() + size_of::<i32>());
        let mut starts = Scratch::new(block_rows.min(rows.len()));

        for first_panel in (0..panel_count).step_by(kept) {
            for block in blocks.clone() {
                padded.stage(self.input, padded.places(&block), self.staging, &mut band);
                padded.list_starts(block.clone(), self.pixel_bytes(), &mut starts);
                for index in first_panel..panel_count.min(first_panel + kept) {
                    let first = vectors.start + index * tile_vectors;
                    let columns = first * lanes..self.columns().min(vectors.end.min(first + tile_vectors) * lanes);
                    let (panel, all_columns) = (&mut panels[index % slots * panel_len..][..panel_len], self.columns());
                    if block.start == rows.start {
                        self.method.run(Pack {
                            filter: self.filter,
                            runs,
                            columns: columns.clone(),
                            all_columns,
                            panel,
                        });
                    }
                    let place = Place {
                        input: self.input,
                        pixels_per_image: padded.pixels_per_image(),
                        first_row: block.start,
                        columns,
                        all_columns,
                        destination: self.destination,
                    };
                    // SAFETY: the place is among the caller's rows and vectors.
                    self.method
                        .run(unsafe { Block::new(&band, [&starts[..block.len()], &run_offsets], runs, panel, place) });
                }
                if first_panel + kept >= panel_count {
                    // SAFETY: as above.
                    unsafe { self.add_residual(block, vectors.start * lanes..self.columns().min(vectors.end * lanes)) };
                }
            }
        }
    }

    /// # Safety
    /// Nobody else may use these rows and columns of the output.
    unsafe fn add_residual(&self, rows: Range<usize>, columns: Range<usize>) {
        let (Some(residual), Destination::Int8(out, _)) = (self.residual, self.destination) else { return };
        // Whole rows are one run of memory.
        let rows_per_run = if columns.len() == self.columns() { rows.len() } else { 1 };
        for start in rows.step_by(rows_per_run).map(|row| row * self.columns() + columns.start) {
            // SAFETY: the run is among the caller's rows and columns.
            residual.add_to(start, unsafe {
                std::slice::from_raw_parts_mut(out.get().add(start), rows_per_run * columns.len())
            });
        }
    }
}
