//! Many products of one small shape on the calling thread, for which planning each would cost as much as its sums.

use std::ops::Range;

use smallvec::SmallVec;

use super::kernel::{Ahead, Block};
use super::pack::Panels;
use super::{Row, Segment};
use crate::simd::Level;

/// An `[m, k]` matrix with any strides, times a `[k, n]` one, into a row-major result.
pub(crate) struct RepeatedProduct {
    level: Level,
    rows: SmallVec<[Row; 128]>,
    n: usize,
    k: usize,
    term_stride: usize,
}

impl RepeatedProduct {
    /// No size is zero. The strides lead to the left operand's next row and next term.
    pub fn new(level: Level, [m, n, k]: [usize; 3], [row_stride, term_stride]: [usize; 2]) -> Self {
        Self { level, rows: (0..m).map(|row| Row { a: row * row_stride, c: row * n }).collect(), n, k, term_stride }
    }

    /// The columns of each panel.
    pub fn panels(level: Level, n: usize) -> impl Iterator<Item = Range<usize>> {
        let panels = Panels::new(level, n);
        (0..panels.count).map(move |panel| panels.columns(panel))
    }

    /// `b` is its panels one after another, with their rows padded to whole vectors. What follows them is fetched meanwhile.
    pub fn multiply_panels(&self, a: &[f32], b: &[f32], out: &mut [f32]) {
        for columns in Self::panels(self.level, self.n) {
            let width = columns.len().next_multiple_of(self.level.lanes());
            let (panel, later) = b[columns.start * self.k..].split_at(width * self.k);
            let next = &later[..later.len().min(panel.len())];
            self.run(a, (panel, width), columns, false, out, Ahead::new(next, self.rows.len().div_ceil(7) * self.k));
        }
    }

    /// `b` is row-major, and readable for a vector beyond its end. With `adds`, the product is added to `out`.
    pub fn multiply_rows(&self, a: &[f32], b: &[f32], adds: bool, out: &mut [f32]) {
        for columns in Self::panels(self.level, self.n) {
            self.run(a, (&b[columns.start..], self.n), columns, adds, out, Ahead::new(&a[..0], 1));
        }
    }

    fn run(
        &self,
        a: &[f32],
        (b, b_stride): (&[f32], usize),
        columns: Range<usize>,
        adds: bool,
        out: &mut [f32],
        mut ahead: Ahead,
    ) {
        let (last_row, last_term) = (self.rows[self.rows.len() - 1], self.k - 1);
        let a_fits = last_row.a + last_term * self.term_stride < a.len();
        let b_fits = last_term * b_stride + columns.len().next_multiple_of(self.level.lanes()) <= b.len();
        assert!(a_fits && b_fits && last_row.c + self.n <= out.len(), "the slices do not match the product");
        let block = Block {
            a: a.as_ptr(),
            a_step: self.term_stride as isize,
            depthwise: false,
            b: b.as_ptr(),
            b_stride,
            c: out[columns.start..].as_mut_ptr(),
            columns: columns.len(),
            segments: &[Segment { a: 0, b: 0, len: self.k }],
            bias: None,
            accumulate: adds,
            residual: None,
            bounds: None,
        };
        // SAFETY: a panel fits a tile, the last element that each slice must hold was checked, and `out` is borrowed.
        unsafe { block.run(self.level, &self.rows, &mut ahead) };
    }
}
