//! The right operand of a product, rearranged into panels that a register tile reads in order.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;

use super::kernel::{tile_vectors, zeros};
use crate::Buffer;
use crate::parallel::{self, Disjoint};
use crate::simd::vector::{Vector, lanes, load, store};
use crate::simd::{self, Level, dispatch};

/// The weights of a fused product or convolution.
#[derive(Clone, Copy)]
pub enum Weights<'a> {
    /// In their usual layout.
    Plain(&'a [f32]),
    /// Packed ahead of time for the same shape of weights.
    Packed(&'a Packed),
}

/// Weights in the order in which the kernels read them, for when they are used many times.
pub struct Packed {
    level: Level,
    shape: [usize; 3],
    buffer: Buffer,
}

impl Packed {
    /// Packs the `[groups, depth, columns]` matrices that lie side by side in `matrix`, if there is memory.
    pub(crate) fn new(matrix: Matrix, shape: [usize; 3]) -> Option<Self> {
        let level = simd::level();
        let mut buffer = Buffer::zeroed(PackedView::len(level, shape).checked_mul(size_of::<f32>())?)?;
        PackedView::new(level, matrix, shape, cast_slice_mut(buffer.bytes_mut()));
        Some(Self { level, shape, buffer })
    }

    pub(crate) fn view(&self) -> PackedView<'_> {
        PackedView { level: self.level, shape: self.shape, values: cast_slice(self.buffer.bytes()) }
    }
}

/// Matrices one after another, each as its panels one after another.
#[derive(Clone, Copy)]
pub(crate) struct PackedView<'a> {
    pub(super) level: Level,
    /// The number of matrices, and the rows and columns of each.
    pub(super) shape: [usize; 3],
    values: &'a [f32],
}

impl<'a> PackedView<'a> {
    pub(super) fn len(level: Level, [groups, depth, columns]: [usize; 3]) -> usize {
        (groups * depth).saturating_mul(columns.next_multiple_of(level.lanes()))
    }

    /// Packs into `values`, which must be as long as [`len`](Self::len) says.
    pub(super) fn new(level: Level, matrix: Matrix, shape: [usize; 3], values: &'a mut [f32]) -> Self {
        /// Few enough rows that every panel finds them in the cache.
        const BAND: usize = 32;
        let [groups, depth, columns] = shape;
        assert_eq!(values.len(), Self::len(level, shape));
        let (panels, bands) = (Panels::new(level, columns), depth.div_ceil(BAND));
        let (tasks, out) = (parallel::tasks_for(values.len() / 2), Disjoint(values.as_mut_ptr()));
        parallel::for_each(tasks, &|task| {
            for index in parallel::part(groups * bands, tasks, task) {
                let (group, top) = (index / bands, index % bands * BAND);
                for panel in (0..panels.count).map(|panel| panels.columns(panel)) {
                    let rows = top..depth.min(top + BAND);
                    let place = Self::place(level, shape, group, &rows, &panel);
                    // SAFETY: the blocks of different groups, rows or panels lie apart within `values`.
                    let out = unsafe { std::slice::from_raw_parts_mut(out.get().add(place.start), place.len()) };
                    matrix.offset(group * columns * matrix.column_stride).pack(level, rows, panel, out);
                }
            }
        });
        Self { level, shape, values }
    }

    /// The given rows of the panel that holds `columns`.
    pub(super) fn block(&self, group: usize, rows: Range<usize>, columns: Range<usize>) -> &'a [f32] {
        &self.values[Self::place(self.level, self.shape, group, &rows, &columns)]
    }

    fn place(
        level: Level,
        [_, depth, all]: [usize; 3],
        group: usize,
        rows: &Range<usize>,
        columns: &Range<usize>,
    ) -> Range<usize> {
        let start = Self::len(level, [group, depth, all]) + columns.start * depth;
        let width = columns.len().next_multiple_of(level.lanes());
        start + rows.start * width..start + rows.end * width
    }
}

/// How columns fall into panels: whole vectors, as evenly as possible, and no more than a tile holds.
#[derive(Clone, Copy)]
pub(super) struct Panels {
    pub count: usize,
    pub lanes: usize,
    vectors: usize,
    columns: usize,
}

impl Panels {
    pub fn new(level: Level, columns: usize) -> Self {
        let (lanes, vectors) = (level.lanes(), columns.div_ceil(level.lanes()));
        Self { count: vectors.div_ceil(tile_vectors(lanes)), lanes, vectors, columns }
    }

    pub fn columns(&self, panel: usize) -> Range<usize> {
        let vectors = parallel::part(self.vectors, self.count, panel);
        vectors.start * self.lanes..self.columns.min(vectors.end * self.lanes)
    }
}

/// A strided matrix, whose rows or else whose columns are contiguous.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a> {
    pub values: &'a [f32],
    /// With contiguous columns this is the step between bands, within which the step between rows is one.
    pub row_stride: usize,
    pub column_stride: usize,
    /// The rows in a band, if it is the columns that are contiguous.
    pub band: Option<usize>,
}

impl<'a> Matrix<'a> {
    pub fn row_major(values: &'a [f32], row_stride: usize) -> Self {
        Self { values, row_stride, column_stride: 1, band: None }
    }

    /// The transposes of the row-major matrices of `len` elements in `values`, stacked, with `band` rows from each.
    pub fn transposed(values: &'a [f32], column_stride: usize, band: usize, len: usize) -> Self {
        Self { values, row_stride: len, column_stride, band: Some(band) }
    }

    pub(super) fn offset(self, offset: usize) -> Self {
        Self { values: &self.values[offset..], ..self }
    }

    /// Writes a block row by row, each padded with zeros to whole vectors.
    pub fn pack(&self, level: Level, rows: Range<usize>, columns: Range<usize>, out: &mut [f32]) {
        dispatch!(level, simd => self.pack_with(simd, rows, columns, out));
    }

    #[inline(always)]
    fn pack_with<S: Simd>(self, simd: S, rows: Range<usize>, columns: Range<usize>, out: &mut [f32]) {
        let width = columns.len().next_multiple_of(lanes::<S>());
        let out = &mut out[..rows.len() * width];
        let Some(band) = self.band else {
            for (row, out) in rows.zip(out.chunks_exact_mut(width)) {
                let row = &self.values[row * self.row_stride..][columns.clone()];
                for (values, out) in row.chunks(lanes::<S>()).zip(out.chunks_exact_mut(lanes::<S>())) {
                    store::<S>(load(simd, values), out);
                }
            }
            return;
        };
        for left in columns.clone().step_by(lanes::<S>()) {
            let (count, mut top) = (lanes::<S>().min(columns.end - left), rows.start);
            while top < rows.end {
                let height = lanes::<S>().min(rows.end - top).min(band - top % band);
                let values = &self.values[top / band * self.row_stride + top % band + left * self.column_stride..];
                let out = &mut out[(top - rows.start) * width + left - columns.start..];
                if count == lanes::<S>() && height == lanes::<S>() {
                    transpose(simd, values, self.column_stride, [lanes::<S>(); 2], out, width);
                } else {
                    transpose(simd, values, self.column_stride, [count, height], out, width);
                }
                top += height;
            }
        }
    }
}

/// Turns `count` runs of `len` elements into `len` vectors.
#[inline(always)]
fn transpose<S: Simd>(
    simd: S,
    from: &[f32],
    from_stride: usize,
    [count, len]: [usize; 2],
    to: &mut [f32],
    to_stride: usize,
) {
    #[inline(always)]
    fn shuffle<S: Simd>(square: [Vector<S>; 16]) -> [Vector<S>; 16] {
        let mut next = square;
        for i in 0..lanes::<S>() / 2 {
            (next[2 * i], next[2 * i + 1]) = square[i].interleave(square[i + lanes::<S>() / 2]);
        }
        next
    }
    let [mut square] = zeros::<S, 1, 16>(simd);
    for (i, vector) in square[..count].iter_mut().enumerate() {
        *vector = load(simd, &from[i * from_stride..][..len]);
    }
    // Each perfect shuffle moves one bit of the row's index into the lane's.
    square = shuffle::<S>(shuffle::<S>(square));
    if lanes::<S>() >= 8 {
        square = shuffle::<S>(square);
    }
    if lanes::<S>() >= 16 {
        square = shuffle::<S>(square);
    }
    for (i, &vector) in square[..len].iter().enumerate() {
        store::<S>(vector, &mut to[i * to_stride..][..lanes::<S>()]);
    }
}
