//! Products of other types than `f32`: the `gemm` crate on our threads, or the definition for integers.

use num_complex::{Complex32, Complex64};

use super::{Pair, Product};
use crate::Number;
use crate::parallel::{self, Disjoint};

/// The most rows and columns of the result in one task. It is fixed because `gemm` picks its order of summation by shape.
const BLOCK: usize = 256;

pub fn naive<T: Number>(p: Product, pair: &Pair, a: &[T], b: &[T], out: &mut [T]) {
    let ((a_row, a_term), (b_term, b_column)) = (p.a_strides(), p.b_strides());
    out.fill(T::ZERO);
    for (row, out) in out.chunks_mut(p.n.max(1)).enumerate() {
        let (a, b) = p.operands(pair(row / p.m), a, b);
        for term in 0..p.k {
            let scale = a[row % p.m * a_row + term * a_term];
            for (column, sum) in out.iter_mut().enumerate() {
                *sum = sum.plus(scale.times(b[term * b_term + column * b_column]));
            }
        }
    }
}

/// Entry points that are not generic, so that `gemm` is instantiated in this crate alone.
macro_rules! fronts {
    ($($name:ident: $type:ty),+) => {$(
        #[inline(never)]
        pub fn $name(p: Product, pair: &Pair, a: &[$type], b: &[$type], out: &mut [$type]) {
            in_blocks(p, pair, a, b, out);
        }
    )+};
}
fronts!(real64: f64, complex32: Complex32, complex64: Complex64);

fn in_blocks<T: Number>(p: Product, pair: &Pair, a: &[T], b: &[T], out: &mut [T]) {
    let ((a_row, a_term), (b_term, b_column)) = (p.a_strides(), p.b_strides());
    let (down, across) = (p.m.div_ceil(BLOCK), p.n.div_ceil(BLOCK));
    let blocks = out.len() / (p.m * p.n) * down * across;
    let tasks = parallel::tasks_for(out.len().saturating_mul(p.k) / 8).min(blocks);
    let out = Disjoint(out.as_mut_ptr());
    parallel::for_each(tasks, &|task| {
        for block in parallel::part(blocks, tasks, task) {
            let batch = block / across / down;
            let (a, b) = p.operands(pair(batch), a, b);
            let rows = parallel::part(p.m, down, block / across % down);
            let columns = parallel::part(p.n, across, block % across);
            // SAFETY: the strides keep the rows and columns within `a` and `b`, which hold whole matrices, and each
            // block of the output belongs to one task.
            unsafe {
                gemm::gemm(
                    rows.len(),
                    columns.len(),
                    p.k,
                    out.get().add((batch * p.m + rows.start) * p.n + columns.start),
                    1,
                    p.n as isize,
                    false,
                    a.as_ptr().add(rows.start * a_row),
                    a_term as isize,
                    a_row as isize,
                    b.as_ptr().add(columns.start * b_column),
                    b_column as isize,
                    b_term as isize,
                    T::ZERO,
                    T::ONE,
                    false,
                    false,
                    false,
                    gemm::Parallelism::None,
                );
            }
        }
    });
}
