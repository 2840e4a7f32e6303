//! Products of `f32`: register tiles, or dot products where one operand is a vector.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::{Pair, Product};
use crate::quantized::QuantizedMatrix;
use crate::simd::dispatch;
use crate::simd::vector::{lanes, load, splat};
use crate::tile::{Class, Gather, Matrix, Origin, Regions, Right, Row, Segment, Segments, Tiled};
use crate::{Epilogue, Weights, parallel};

pub fn batch(p: Product, pair: &Pair, a: &[f32], b: &[f32], out: &mut [f32]) {
    if p.n == 1 && p.m > 1 {
        // A column is stored as its transpose is, and a row fills the vectors.
        let p = Product { m: 1, n: p.m, k: p.k, transpose_a: false, transpose_b: !p.transpose_a };
        let swapped = |batch| {
            let (i, j) = pair(batch);
            (j, i)
        };
        return batch(p, &swapped, b, a, out);
    }
    if p.m > 1 || !(p.transpose_b || p.n == 1) {
        return tiled(p, pair, a, Weights::Plain(b), &Epilogue::default(), &[], out);
    }
    parallel::for_each_rows(out, 1, out.len() * (p.k / 8 + 8), |mut start, mut out| {
        while let Some(run) = out.split_off_mut(..out.len().min(p.n - start % p.n)).filter(|run| !run.is_empty()) {
            let (a, b) = p.operands(pair(start / p.n), a, b);
            dispatch!(simd => for (b, out) in b[start % p.n * p.k..].chunks(p.k).zip(&mut *run) {
                *out = dot(simd, a, b);
            });
            start += run.len();
        }
    });
}

#[inline(always)]
fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let mut sums = [splat(simd, 0.); 4];
    let (a, b) = (a.chunks_exact(4 * lanes::<S>()), b.chunks_exact(4 * lanes::<S>()));
    for (a, b) in a.remainder().chunks(lanes::<S>()).zip(b.remainder().chunks(lanes::<S>())) {
        sums[0] = load(simd, a).mul_add(load(simd, b), sums[0]);
    }
    for (a, b) in a.zip(b) {
        for (i, sum) in sums.iter_mut().enumerate() {
            *sum = load(simd, &a[i * lanes::<S>()..]).mul_add(load(simd, &b[i * lanes::<S>()..]), *sum);
        }
    }
    ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum()
}

pub fn matrix(p: Product, b: &[f32]) -> Matrix<'_> {
    if p.transpose_b { Matrix::transposed(b, p.k, p.k, 0) } else { Matrix::row_major(b, p.n) }
}

/// `out` must hold a whole number of results.
pub fn tiled(p: Product, pair: &Pair, a: &[f32], b: Weights, epilogue: &Epilogue, later: &[f32], out: &mut [f32]) {
    let [a_len, b_len, out_len] = p.lens();
    let origin = |batch| {
        let (i, j) = pair(batch);
        assert!(i < a.len() / a_len, "`a` has no matrix {i} for {p:?}");
        Origin { a: i * a_len, b: j * b_len, c: batch * out_len, bias: 0 }
    };
    assert!(a.len() >= a_len, "`a` does not match {p:?}");
    let b = match b {
        Weights::Plain(b) => Right::Strided(matrix(p, b)),
        Weights::Packed(b) => Right::Packed(b.view()),
    };
    // SAFETY: each origin is checked to start a whole matrix of `a`, within which the strides stay, and each product
    // has its own matrix of `out`.
    unsafe { Rows { p, a_strides: p.a_strides(), later }.multiply(&origin, a, b, epilogue, out) }
}

/// `m` rows times quantised weights.
pub fn by_quantized(m: usize, a: &[f32], b: &QuantizedMatrix, out: &mut [f32]) {
    let p = Product { m, n: b.layout.n, k: b.layout.k, transpose_a: false, transpose_b: b.layout.is_transposed };
    assert_eq!([a.len(), out.len()], [p.lens()[0], p.lens()[2]], "the operands do not match {p:?}");
    let (rows, origin) = (Rows { p, a_strides: p.a_strides(), later: &[] }, Origin { a: 0, b: 0, c: 0, bias: 0 });
    // SAFETY: `a` and `out` each hold one whole matrix.
    unsafe { rows.multiply(&|_| origin, a, Right::Quantized(b), &Epilogue::default(), out) }
}

/// A product, with the steps in `a` to the next row and to the next term.
struct Rows<'a> {
    p: Product,
    a_strides: (usize, usize),
    later: &'a [f32],
}

impl Rows<'_> {
    /// # Safety
    /// As for [`Tiled::run`].
    unsafe fn multiply(
        &self,
        origin: &(dyn Fn(usize) -> Origin + Sync),
        a: &[f32],
        b: Right,
        epilogue: &Epilogue,
        out: &mut [f32],
    ) {
        let Product { m, n, k, .. } = self.p;
        let (batches, a_step) = (out.len().checked_div(self.p.lens()[2]).unwrap_or(0), self.a_strides.1 as isize);
        let product = Tiled {
            batches,
            m,
            n,
            k,
            origin,
            a,
            gather: self,
            a_step,
            row_footprint: k,
            depthwise: false,
            b,
            epilogue,
            later: self.later,
        };
        // SAFETY: the caller's promise is passed on.
        unsafe { product.run(out, n) }
    }
}

impl Gather for Rows<'_> {
    fn rows(&self, rows: Range<usize>, regions: &mut Regions) {
        regions.rows.extend(rows.map(|row| Row { a: row * self.a_strides.0, c: row * self.p.n }));
        regions.close(Class::default());
    }

    fn segments(&self, _: Class, segments: &mut Segments) {
        segments.push(Segment { a: 0, b: 0, len: self.p.k });
    }
}
