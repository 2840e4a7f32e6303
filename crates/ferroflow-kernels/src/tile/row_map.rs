//! A formula on a rectangle of a matrix, which a product applies to each part of its result while that is in the cache.

use std::ops::Range;

use fearless_simd::prelude::*;
use smallvec::SmallVec;

use super::Row;
use crate::chain::{BLOCK, Chain};
use crate::math::{Side, Unary, functions as f};
use crate::scratch::Scratch;
use crate::simd::dispatch;
use crate::simd::vector::{lanes, load, map, splat, store};

/// An input of a [`RowMap`]. The matrix's row `r` reads its row `r / repeat`, and starts over after its last.
#[derive(Clone, Copy, Debug)]
pub struct MapOperand<'a> {
    /// Its rows, one after another.
    pub values: &'a [f32],
    /// How many neighbouring rows of the matrix read the same row.
    pub repeat: usize,
    /// Whether a row has a value for each column, rather than one for all.
    pub is_wide: bool,
}

/// A formula whose first input is an element of a matrix, and whose one result replaces that.
#[derive(Clone, Copy, Debug)]
pub struct RowMap<'a> {
    /// The formula.
    pub chain: &'a Chain,
    /// Its further inputs.
    pub operands: &'a [MapOperand<'a>],
    /// The row of the whole matrix at which the part in hand begins.
    pub first_row: usize,
}

/// Some columns of some rows of a matrix, and where their values come from.
pub(crate) struct Rectangle<'a> {
    /// The matrix. A row begins at its `c`.
    pub matrix: *mut f32,
    pub width: usize,
    pub rows: &'a [Row],
    pub columns: Range<usize>,
    /// Holds each row's first column of the rectangle at the row's `a`. Without it, the matrix is mapped in place.
    pub source: Option<&'a [f32]>,
}

impl Rectangle<'_> {
    /// # Safety
    /// The columns of the row must be valid, and nothing else may use them while the slice lives.
    #[inline(always)]
    unsafe fn run<'r>(&self, row: &Row, columns: &Range<usize>) -> &'r mut [f32] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.matrix.add(row.c + columns.start), columns.len()) }
    }
}

impl MapOperand<'_> {
    fn row_len(&self, width: usize) -> usize {
        if self.is_wide { width } else { 1 }
    }
}

/// Finds the operand's row for each row of the matrix. Dividing takes as long as mapping a short row, so it is done seldom.
pub(super) struct Cursor<'a> {
    operand: &'a MapOperand<'a>,
    width: usize,
    /// The last row that was found, and the matrix's elements that read it.
    row: &'a [f32],
    readers: Range<usize>,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub(super) fn new(operand: &'a MapOperand<'a>, width: usize) -> Self {
        let has_one_row = operand.values.len() == operand.row_len(width);
        Self { operand, width, row: operand.values, readers: 0..if has_one_row { usize::MAX } else { 0 } }
    }

    /// What is read by the matrix's row that begins at element `start`.
    #[inline(always)]
    pub(super) fn row(&mut self, start: usize) -> &'a [f32] {
        let MapOperand { values, repeat, is_wide } = *self.operand;
        if self.readers.contains(&start) {
            return self.row;
        }
        if repeat == 1 && is_wide && start < values.len() {
            return &values[start..][..self.width];
        }
        let (len, span) = (self.operand.row_len(self.width), self.width * repeat);
        self.readers = start / span * span..(start / span + 1) * span;
        self.row = &values[start / span * len % values.len()..][..len];
        self.row
    }
}

impl RowMap<'_> {
    /// Maps a rectangle.
    ///
    /// # Safety
    /// The rectangle's elements must be valid and apart from each other, and nothing else may use them meanwhile.
    pub(crate) unsafe fn apply(&self, rectangle: &Rectangle) {
        if let Some(affine) = self.chain.affine.filter(|_| self.operands.iter().all(|operand| operand.is_wide)) {
            // SAFETY: the caller's promise is passed on, and the operands are wide.
            return dispatch!(simd => unsafe { affine.apply(simd, self, rectangle) });
        }
        let activation = self.chain.formula.as_unary().filter(|_| rectangle.source.is_none());
        // SAFETY: the caller's promise is passed on.
        if activation.is_some_and(|function| dispatch!(simd => unsafe { activate(simd, function, rectangle) })) {
            return;
        }
        for start in rectangle.columns.clone().step_by(BLOCK) {
            // SAFETY: these columns are among the rectangle's.
            unsafe { self.interpret(rectangle, start..rectangle.columns.end.min(start + BLOCK)) };
        }
    }

    /// Gathers as many rows as fill the chain's registers, runs it, and puts the results back.
    ///
    /// # Safety
    /// As for [`apply`](Self::apply), and `columns` must be among the rectangle's.
    unsafe fn interpret(&self, rectangle: &Rectangle, columns: Range<usize>) {
        /// Twice a chain's usual block, as few values are alive at once.
        const REGISTER: usize = 2 * BLOCK;
        let (len, width) = (columns.len(), rectangle.width);
        let mut scratch = Scratch::<f32>::new(self.chain.register_count * REGISTER);
        let side = |operand: &MapOperand| if let &[value] = operand.values { Some(Side::All(value)) } else { None };
        let sides: SmallVec<[_; 8]> = [None].into_iter().chain(self.operands.iter().map(side)).collect();

        for (block, rows) in rectangle.rows.chunks(REGISTER / len).enumerate() {
            let mut registers: SmallVec<[&mut [f32]; 16]> =
                scratch.chunks_exact_mut(REGISTER).map(|register| &mut register[..rows.len() * len]).collect();
            dispatch!(simd => for (row, to) in rows.iter().zip(registers[self.chain.registers[0]].chunks_exact_mut(len)) {
                match rectangle.source {
                    Some(source) => copy(simd, &source[row.a + columns.start - rectangle.columns.start..][..len], to),
                    // SAFETY: the caller vouches for the row.
                    None => copy(simd, unsafe { rectangle.run(row, &columns) }, to),
                }
            });
            for (operand, &register) in self.operands.iter().zip(&self.chain.registers[1..]) {
                let has_one_row = operand.values.len() == operand.row_len(width);
                // A register that holds the only row keeps it from the first block on.
                if operand.values.len() == 1 || (has_one_row && block > 0) {
                    continue;
                }
                let mut cursor = Cursor::new(operand, width);
                dispatch!(simd => for (row, to) in rows.iter().zip(registers[register].chunks_exact_mut(len)) {
                    let values = cursor.row(self.first_row * width + row.c);
                    if operand.is_wide { copy(simd, &values[columns.clone()], to) } else { fill(simd, values[0], to) }
                });
            }
            self.chain.run_block(&sides, &mut registers, &[]);
            dispatch!(simd => for (row, results) in rows.iter().zip(registers[0].chunks_exact(len)) {
                // SAFETY: the caller vouches for the row.
                copy(simd, results, unsafe { rectangle.run(row, &columns) });
            });
        }
    }

    /// Maps all of a matrix in place.
    pub(crate) fn apply_to_all(&self, width: usize, matrix: &mut [f32]) {
        let rows: Vec<_> =
            (0..matrix.len().checked_div(width).unwrap_or(0)).map(|row| Row { a: 0, c: row * width }).collect();
        let whole = Rectangle { matrix: matrix.as_mut_ptr(), width, rows: &rows, columns: 0..width, source: None };
        // SAFETY: the rows lie one after another within the borrowed matrix.
        unsafe { self.apply(&whole) }
    }
}

/// Rows are short, so a call of `memcpy` for each would cost more than its copy.
#[inline(always)]
fn copy<S: Simd>(simd: S, from: &[f32], to: &mut [f32]) {
    for start in (0..to.len()).step_by(lanes::<S>()) {
        store::<S>(load(simd, &from[start..]), &mut to[start..]);
    }
}

#[inline(always)]
fn fill<S: Simd>(simd: S, value: f32, to: &mut [f32]) {
    to.chunks_mut(lanes::<S>()).for_each(|to| store::<S>(splat(simd, value), to));
}

/// Applies one of the usual activations where the elements lie, and says whether it was one.
///
/// # Safety
/// As for [`RowMap::apply`].
#[inline(always)]
unsafe fn activate<S: Simd>(simd: S, function: Unary, rectangle: &Rectangle) -> bool {
    let columns = &rectangle.columns;
    macro_rules! each_row {
        ($function:ident) => {
            for rows in rectangle.rows.chunk_by(|row, next| next.c == row.c + columns.len()) {
                // SAFETY: the caller vouches for the rows, of which each ends where the next begins.
                let run = unsafe { rectangle.run(&rows[0], &(columns.start..columns.start + rows.len() * columns.len())) };
                map!(simd, x in run, f::$function::<S>(x));
            }
        };
    }
    match function {
        Unary::Swish => each_row!(swish),
        Unary::HardSwish => each_row!(hard_swish),
        Unary::Gelu => each_row!(gelu),
        Unary::GeluTanh => each_row!(gelu_tanh),
        _ => return false,
    }
    true
}

#[cfg(test)]
impl RowMap<'_> {
    /// The naive twin: the whole chain on operands that have been spread out.
    pub(crate) fn naive(&self, width: usize, matrix: &mut [f32]) {
        use crate::chain::{Input, Output};
        let spread = |operand: &MapOperand| {
            let rows = operand.values.len() / operand.row_len(width).max(1);
            let at = |index: usize| {
                let row = (self.first_row + index / width) / operand.repeat % rows;
                operand.values[if operand.is_wide { row * width + index % width } else { row }]
            };
            Vec::from_iter((0..matrix.len()).map(at))
        };
        let (operands, dims) = (Vec::from_iter(self.operands.iter().map(spread)), [matrix.len()]);
        let inputs =
            [Input::Output(0)].into_iter().chain(operands.iter().map(|values| Input::Floats(values, &dims, &dims)));
        self.chain.run(dims[0], &Vec::from_iter(inputs), &mut [Output::Floats(matrix)]);
    }
}
