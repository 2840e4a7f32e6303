//! Matrix products of row-major matrices.

mod general;
mod prologue;
#[cfg(test)]
mod tests;
mod tuned;

use bytemuck::{cast_slice, cast_slice_mut};
use num_complex::{Complex32, Complex64};

pub use self::prologue::Prologue;
pub(crate) use self::tuned::by_quantized;
use crate::number::is;
use crate::{Epilogue, Number, Packed, Weights};

/// The shape of a product: `a` is `[m, k]` and `b` is `[k, n]`, each after its transposition, and the result `[m, n]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    /// The result's rows.
    pub m: usize,
    /// The result's columns.
    pub n: usize,
    /// The number of terms in each sum.
    pub k: usize,
    /// Whether `a` is stored as `[k, m]`.
    pub transpose_a: bool,
    /// Whether `b` is stored as `[n, k]`. Complex elements are not conjugated.
    pub transpose_b: bool,
}

impl Product {
    /// The steps in `a` to the next row and to the next term.
    fn a_strides(self) -> (usize, usize) {
        if self.transpose_a { (1, self.m) } else { (self.k, 1) }
    }

    /// The steps in `b` to the next term and to the next column.
    fn b_strides(self) -> (usize, usize) {
        if self.transpose_b { (1, self.k) } else { (self.n, 1) }
    }

    /// The lengths of `a`, `b` and the result.
    fn lens(self) -> [usize; 3] {
        [self.m.saturating_mul(self.k), self.k.saturating_mul(self.n), self.m.saturating_mul(self.n)]
    }

    /// The matrices of `a` and `b` that a pair names.
    fn operands<'a, T>(self, (i, j): (usize, usize), a: &'a [T], b: &'a [T]) -> (&'a [T], &'a [T]) {
        let [a_len, b_len, _] = self.lens();
        (&a[i * a_len..][..a_len], &b[j * b_len..][..b_len])
    }
}

/// For each product of a batch, which matrix of `a` and which of `b` it takes.
pub type Pair<'a> = dyn Fn(usize) -> (usize, usize) + Sync + 'a;

/// `a` times `b`.
pub fn matmul<T: Number>(p: Product, a: &[T], b: &[T], out: &mut [T]) {
    batch_matmul(p, 1, &|_| (0, 0), a, b, out);
}

/// `batches` products, one after another in `out`.
pub fn batch_matmul<T: Number>(p: Product, batches: usize, pair: &Pair, a: &[T], b: &[T], out: &mut [T]) {
    assert_eq!(out.len(), batches.saturating_mul(p.lens()[2]), "the output does not match {batches} of {p:?}");
    if out.is_empty() || p.k == 0 {
        out.fill(T::ZERO);
    } else if is::<T, f32>() {
        tuned::batch(p, pair, cast_slice(a), cast_slice(b), cast_slice_mut(out));
    } else if is::<T, f64>() {
        general::real64(p, pair, cast_slice(a), cast_slice(b), cast_slice_mut(out));
    } else if is::<T, Complex32>() {
        general::complex32(p, pair, cast_slice(a), cast_slice(b), cast_slice_mut(out));
    } else if is::<T, Complex64>() {
        general::complex64(p, pair, cast_slice(a), cast_slice(b), cast_slice_mut(out));
    } else {
        general::naive(p, pair, a, b, out);
    }
}

/// `a` times `b`, finished by `epilogue`.
pub fn matmul_fused(p: Product, a: &[f32], b: Weights, epilogue: &Epilogue, out: &mut [f32]) {
    matmul_fetching(p, a, b, epilogue, &[], out);
}

/// [`matmul_fused`] on operands that are in the cache, which meanwhile brings `later` there.
pub(crate) fn matmul_fetching(p: Product, a: &[f32], b: Weights, epilogue: &Epilogue, later: &[f32], out: &mut [f32]) {
    assert_eq!(out.len(), p.lens()[2], "the output does not match {p:?}");
    tuned::tiled(p, &|_| (0, 0), a, b, epilogue, later, out);
}

/// Packs `b` for [`matmul_fused`] with any `m`, or gives `None` if there is no memory for it.
pub fn pack(p: Product, b: &[f32]) -> Option<Packed> {
    assert_eq!(b.len(), p.lens()[1], "the weights do not match {p:?}");
    Packed::new(tuned::matrix(p, b), [1, p.k, p.n])
}
