//! Products inside other kernels, whose operands are in the cache and already in the layout that they need.
//!
//! Attention and recurrences multiply thousands of matrices that take a microsecond each. They lay out their own scratch
//! in whole vectors, so this product has no plan, packing, prefetching, threads or partial vectors to pay for.

use fearless_simd::prelude::*;

use crate::simd::vector::{lanes, read, splat, write};

/// So many elements are mostly found in the first-level cache.
const ABOUT_CACHED: usize = 16 << 10;

/// The left operand, which is read one element at a time and so may have any strides.
#[derive(Clone, Copy)]
pub(crate) struct Left<'a> {
    values: &'a [f32],
    row_stride: usize,
    term_stride: usize,
}

impl<'a> Left<'a> {
    /// A matrix whose rows are `stride` apart.
    #[inline(always)]
    pub fn rows(values: &'a [f32], stride: usize) -> Self {
        Self { values, row_stride: stride, term_stride: 1 }
    }

    /// The transpose of a matrix whose rows are `stride` apart.
    #[inline(always)]
    pub fn transposed(values: &'a [f32], stride: usize) -> Self {
        Self { values, row_stride: 1, term_stride: stride }
    }
}

/// The right operand, whose rows are contiguous within each panel of [`panel_width`] columns.
#[derive(Clone, Copy)]
pub(crate) struct Right<'a> {
    values: &'a [f32],
    term_stride: usize,
    /// The distance between panels, unless they lie side by side.
    panel_stride: Option<usize>,
}

impl<'a> Right<'a> {
    /// A matrix whose rows are `stride` apart.
    #[inline(always)]
    pub fn rows(values: &'a [f32], stride: usize) -> Self {
        Self { values, term_stride: stride, panel_stride: None }
    }

    /// Whole panels one after another, each of `terms` rows that are `width` long.
    #[inline(always)]
    pub fn panels(values: &'a [f32], terms: usize, width: usize) -> Self {
        Self { values, term_stride: width, panel_stride: Some(terms * width) }
    }
}

/// The columns of a register tile: four vectors with 32 registers, and two with 16.
pub(crate) const fn panel_width(lanes: usize) -> usize {
    lanes * if lanes == 16 || cfg!(target_arch = "aarch64") { 4 } else { 2 }
}

/// `left · right`, of `rows` by `columns` sums of `terms` products. The columns are whole vectors.
#[derive(Clone, Copy)]
pub(crate) struct SmallProduct<'a> {
    pub left: Left<'a>,
    pub right: Right<'a>,
    pub rows: usize,
    pub columns: usize,
    pub terms: usize,
}

/// Where a product goes.
#[derive(Clone, Copy)]
struct Destination {
    start: *mut f32,
    stride: usize,
    accumulates: bool,
}

impl SmallProduct<'_> {
    /// Writes the product to rows that are `stride` apart.
    #[inline(always)]
    pub fn write<S: Simd>(&self, simd: S, out: &mut [f32], stride: usize) {
        self.run(simd, out, stride, false, false);
    }

    /// Adds the product to rows that are `stride` apart.
    #[inline(always)]
    pub fn add<S: Simd>(&self, simd: S, out: &mut [f32], stride: usize) {
        self.run(simd, out, stride, true, false);
    }

    /// [`write`](Self::write), from the last panel to the first. Taking turns with that order starts each product on the
    /// part of a large right operand that is still in the first-level cache.
    #[inline(always)]
    pub fn write_backwards<S: Simd>(&self, simd: S, out: &mut [f32], stride: usize) {
        self.run(simd, out, stride, false, true);
    }

    #[inline(always)]
    fn panel_stride<S: Simd>(&self) -> usize {
        self.right.panel_stride.unwrap_or(panel_width(lanes::<S>()))
    }

    fn check<S: Simd>(&self, out_len: usize, stride: usize) {
        let Self { left, right, rows, columns, terms } = *self;
        assert!(columns.is_multiple_of(lanes::<S>()), "the columns are not whole vectors");
        assert!(columns <= stride && (rows - 1) * stride + columns <= out_len, "the output is too short");
        if let Some(last_term) = terms.checked_sub(1) {
            let width = panel_width(lanes::<S>());
            let last_column = (columns - 1) / width * self.panel_stride::<S>() + (columns - 1) % width;
            let last_of_left = (rows - 1) * left.row_stride + last_term * left.term_stride;
            let last_of_right = last_term * right.term_stride + last_column.max(width.min(columns) - 1);
            assert!(last_of_left < left.values.len() && last_of_right < right.values.len(), "an operand is too short");
        }
    }

    #[inline(never)]
    fn run<S: Simd>(&self, simd: S, out: &mut [f32], stride: usize, accumulates: bool, backwards: bool) {
        if self.rows == 0 || self.columns == 0 {
            return;
        }
        self.check::<S>(out.len(), stride);
        let to = Destination { start: out.as_mut_ptr(), stride, accumulates };
        // One row of one panel has too few sums to hide the latency of their additions. That matters only while the right
        // operand comes from the first-level cache.
        let takes_two = self.rows == 1 && self.terms * self.columns <= ABOUT_CACHED;
        let width = panel_width(lanes::<S>()) * if takes_two { 2 } else { 1 };
        let count = self.columns.div_ceil(width);
        for index in 0..count {
            let mut column = width * if backwards { count - 1 - index } else { index };
            let end = self.columns.min(column + width);
            while column < end {
                // SAFETY: the operands and the output were checked, and `column` starts a panel.
                column += unsafe { self.strip(simd, to, column, (end - column) / lanes::<S>()) } * lanes::<S>();
            }
        }
    }

    /// Computes all rows of at most `vectors` vectors from `column` on, and says how many it took.
    ///
    /// # Safety
    /// [`check`](Self::check) must have passed, `column` must start a panel, and the vectors must exist.
    #[inline(always)]
    unsafe fn strip<S: Simd>(&self, simd: S, to: Destination, column: usize, vectors: usize) -> usize {
        let in_panel = panel_width(lanes::<S>()) / lanes::<S>();
        let vectors = if vectors == 2 * in_panel { vectors } else { vectors.min(in_panel) };
        // SAFETY: the caller's promise is passed on, and `run` gives two panels only to a single row.
        unsafe {
            match vectors {
                1 => self.tiles::<S, 1>(simd, to, column),
                2 => self.tiles::<S, 2>(simd, to, column),
                3 if in_panel == 4 => self.tiles::<S, 3>(simd, to, column),
                4 if in_panel == 4 => self.tiles::<S, 4>(simd, to, column),
                _ if in_panel == 4 => _ = self.tile::<S, 1, 8>(simd, to, 0, column),
                _ => _ = self.tile::<S, 1, 4>(simd, to, 0, column),
            }
        }
        vectors
    }

    /// # Safety
    /// As for [`strip`](Self::strip).
    #[inline(always)]
    unsafe fn tiles<S: Simd, const VECTORS: usize>(&self, simd: S, to: Destination, column: usize) {
        let mut row = 0;
        while row < self.rows {
            // SAFETY: no tile is higher than the rows that are left, and the rest is the caller's promise.
            row += unsafe {
                match self.rows - row {
                    1 => self.tile::<S, 1, VECTORS>(simd, to, row, column),
                    2 | 3 => self.tile::<S, 2, VECTORS>(simd, to, row, column),
                    // A tile of two rows waits on its loads, so eight make two of four.
                    4 | 5 | 8 => self.tile::<S, 4, VECTORS>(simd, to, row, column),
                    _ => self.tile::<S, 6, VECTORS>(simd, to, row, column),
                }
            };
        }
    }

    /// Computes one register tile, and gives its height.
    ///
    /// # Safety
    /// As for [`strip`](Self::strip), and the rows must exist.
    #[inline(never)]
    unsafe fn tile<S: Simd, const HEIGHT: usize, const VECTORS: usize>(
        &self,
        simd: S,
        to: Destination,
        row: usize,
        column: usize,
    ) -> usize {
        let (Self { left, right, terms, .. }, panel_stride) = (*self, self.panel_stride::<S>());
        let mut factors = left.values.as_ptr().wrapping_add(row * left.row_stride);
        let mut weights = right.values.as_ptr().wrapping_add(column / panel_width(lanes::<S>()) * panel_stride);
        let corner = to.start.wrapping_add(row * to.stride + column);
        simd.vectorize(
            #[inline(always)]
            move || {
                let width = const { panel_width(lanes::<S>()) };
                let mut sums = [[splat(simd, 0.); VECTORS]; HEIGHT];
                for _ in 0..terms {
                    let mut vectors = [splat(simd, 0.); VECTORS];
                    for (v, vector) in vectors.iter_mut().enumerate() {
                        let offset = v * lanes::<S>() / width * panel_stride + v * lanes::<S>() % width;
                        // SAFETY: these columns of this term are within the right operand.
                        *vector = unsafe { read(simd, weights.add(offset)) };
                    }
                    for (r, sums) in sums.iter_mut().enumerate() {
                        // SAFETY: this term of this row is within the left operand.
                        let factor = splat(simd, unsafe { *factors.add(r * left.row_stride) });
                        for v in 0..VECTORS {
                            sums[v] = factor.mul_add(vectors[v], sums[v]);
                        }
                    }
                    factors = factors.wrapping_add(left.term_stride);
                    weights = weights.wrapping_add(right.term_stride);
                }
                for (r, sums) in sums.iter().enumerate() {
                    for (v, &sum) in sums.iter().enumerate() {
                        let place = corner.wrapping_add(r * to.stride + v * lanes::<S>());
                        // SAFETY: these columns of this row are within the output.
                        unsafe { write::<S>(if to.accumulates { sum + read(simd, place) } else { sum }, place) };
                    }
                }
            },
        );
        HEIGHT
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::{self, dispatch};
    use crate::testing::{check, integers, pick};

    #[test]
    fn matches_the_naive_twin() {
        check(150, |rng| {
            let (rows, terms) = (pick(rng, &[0, 1, 1, 3, 5, 8, 13]), rng.usize(..6));
            let columns = rng.usize(..19) * simd::level().lanes();
            let (a, b) = (integers(rng, rows * terms), integers(rng, terms * columns));
            let left = if rng.bool() { Left::rows(&a, terms) } else { Left::transposed(&a, rows) };
            let product = SmallProduct { left, right: Right::rows(&b, columns), rows, columns, terms };
            let sum = |row: usize, column: usize| -> f32 {
                (0..terms).map(|k| a[row * left.row_stride + k * left.term_stride] * b[k * columns + column]).sum()
            };
            let mut out = vec![f32::NAN; rows * columns];
            dispatch!(simd => {
                product.write_backwards(simd, &mut out, columns);
                product.add(simd, &mut out, columns);
            });
            assert_eq!(out, Vec::from_iter((0..out.len()).map(|at| 2. * sum(at / columns, at % columns))));
        });
    }
}
