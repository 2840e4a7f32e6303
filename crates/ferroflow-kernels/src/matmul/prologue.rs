//! A product whose left operand is joined from parts and mapped, a band of rows at a time, so that it never reaches memory.

use super::{Product, matmul_fused};
use crate::parallel;
use crate::scratch::Scratch;
use crate::tile::{Rectangle, Row};
use crate::{Epilogue, RowMap, Weights};

/// About the elements of a band, which stays in the second-level cache.
const BAND: usize = 48 << 10;
/// With fewer rows, threads do better to share out the weights.
const FEWEST_ROWS: usize = 96;
/// Each band reads all the weights, so they have to stay near.
const MOST_WEIGHTS: usize = 256 << 10;
/// A product with this many terms may split its sums by its count of rows, which must not follow the count of threads.
const DEEP: usize = 2048;

/// The left operand of a product.
#[derive(Clone, Copy)]
pub struct Prologue<'a> {
    /// Matrices of as many rows, which lie side by side.
    pub parts: &'a [&'a [f32]],
    /// What is done to the joined matrix.
    pub map: RowMap<'a>,
}

impl Prologue<'_> {
    /// The operand times `b`, finished by `epilogue`. No size is zero.
    pub fn matmul(&self, p: Product, b: Weights, epilogue: &Epilogue, out: &mut [f32]) {
        let are_whole = self.parts.iter().all(|part| part.len().is_multiple_of(p.m));
        let len: usize = self.parts.iter().map(|part| part.len()).sum();
        assert!(are_whole && len == p.m * p.k && !p.transpose_a, "the parts do not match {p:?}");
        if p.m < FEWEST_ROWS || p.k >= DEEP || p.k * p.n > MOST_WEIGHTS {
            let mut a = Scratch::new(len);
            parallel::for_each_rows(&mut a, p.k, len / 16 * self.map.chain.cost, |first, band| {
                self.fill(p, first, band)
            });
            return matmul_fused(p, &a, b, epilogue, out);
        }
        let threads = parallel::tasks_for(len.saturating_mul(p.n + 16) / 32).min(parallel::threads());
        let bands = p.m.div_ceil((BAND / p.k).max(FEWEST_ROWS)).next_multiple_of(threads);
        parallel::for_each_chunk(out, p.m.div_ceil(bands) * p.n, |start, out| {
            let (first, m) = (start / p.n, out.len() / p.n);
            let mut a = Scratch::new(m * p.k);
            self.fill(p, first, &mut a);
            matmul_fused(Product { m, ..p }, &a, b, &epilogue.of_rows(first, p.n, out.len()), out);
        });
    }

    /// Writes the operand's rows from `first` on.
    fn fill(&self, p: Product, first: usize, band: &mut [f32]) {
        let (count, matrix) = (band.len() / p.k, band.as_mut_ptr());
        let map = RowMap { first_row: self.map.first_row + first, ..self.map };
        let (mut rows, mut left) = (Vec::with_capacity(count), 0);
        for part in self.parts {
            let width = part.len() / p.m;
            rows.clear();
            rows.extend((0..count).map(|row| Row { a: (first + row) * width, c: row * p.k }));
            let rectangle =
                Rectangle { matrix, width: p.k, rows: &rows, columns: left..left + width, source: Some(part) };
            // SAFETY: the parts' widths were checked to add up to `k`, so this lies within the borrowed band.
            unsafe { map.apply(&rectangle) };
            left += width;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matmul::general::naive;
    use crate::testing::{AnyEpilogue, AnyMap, assert_close, check, integers, output, pick};

    #[test]
    fn matches_joining_mapping_and_multiplying() {
        check(40, |rng| {
            let (m, n) = (pick(rng, &[1, 7, 100, 391]), pick(rng, &[3, 70]));
            let widths = Vec::from_iter((0..rng.usize(1..4)).map(|_| pick(rng, &[1, 19, 32, 530])));
            let parts = Vec::from_iter(widths.iter().map(|width| integers(rng, m * width)));
            let p = Product { m, n, k: widths.iter().sum(), transpose_a: false, transpose_b: rng.bool() };
            let (b, map, epilogue) =
                (integers(rng, p.k * n), AnyMap::new(rng, p.k, m * p.k), AnyEpilogue::new(rng, n, m * n));

            let row =
                |row: usize| parts.iter().zip(&widths).flat_map(move |(part, width)| &part[row * width..][..*width]);
            let mut a: Vec<f32> = (0..m).flat_map(row).copied().collect();
            map.get().naive(p.k, &mut a);
            let mut want = output(m * n, |out| naive(p, &|_| (0, 0), &a, &b, out));
            epilogue.get().naive(n, &mut want);

            let parts = Vec::from_iter(parts.iter().map(Vec::as_slice));
            let prologue = Prologue { parts: &parts, map: map.get() };
            assert_close(&output(m * n, |out| prologue.matmul(p, Weights::Plain(&b), &epilogue.get(), out)), &want, 0.);
        });
    }
}
