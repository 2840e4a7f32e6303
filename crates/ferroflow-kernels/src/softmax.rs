//! Softmax and its logarithm, by rows.

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;

use crate::math::functions::exp;
use crate::number::is;
use crate::reduce::Reduction;
use crate::scratch::Scratch;
use crate::simd::dispatch;
use crate::simd::vector::map;
use crate::{Float, parallel};

/// Short rows go through each pass together, in blocks of about this many elements, so that the exponentials fill
/// their vectors.
const BLOCK: usize = 2048;

/// `exp(x) / sum(exp(x))` over each row of `classes` elements.
pub fn softmax<T: Float>(x: &[T], classes: usize, out: &mut [T]) {
    by_type(x, classes, false, out);
}

/// `x - log(sum(exp(x)))` over each row of `classes` elements.
pub fn log_softmax<T: Float>(x: &[T], classes: usize, out: &mut [T]) {
    by_type(x, classes, true, out);
}

fn by_type<T: Float>(x: &[T], classes: usize, log: bool, out: &mut [T]) {
    assert!(x.len() == out.len() && x.len().is_multiple_of(classes), "the slices are not rows of {classes}");
    if is::<T, f32>() { tuned(cast_slice(x), classes, log, cast_slice_mut(out)) } else { naive(x, classes, log, out) }
}

fn naive<T: Float>(x: &[T], classes: usize, log: bool, out: &mut [T]) {
    for (x, out) in x.chunks(classes.max(1)).zip(out.chunks_mut(classes.max(1))) {
        let max = x.iter().copied().fold(T::neg_infinity(), T::max);
        let sum = x.iter().fold(T::ZERO, |sum, &x| sum + (x - max).exp());
        for (&x, out) in x.iter().zip(out) {
            *out = if log { x - max - sum.ln() } else { (x - max).exp() / sum };
        }
    }
}

fn tuned(x: &[f32], classes: usize, log: bool, out: &mut [f32]) {
    parallel::for_each_rows(out, classes, x.len() * 2, |first, out| {
        let block_len = (BLOCK / classes).max(1) * classes;
        let mut scratch = Scratch::new(block_len);
        for (x, out) in x[first * classes..].chunks(block_len).zip(out.chunks_mut(block_len)) {
            dispatch!(simd => block(simd, &x[..out.len()], classes, log, &mut scratch[..out.len()], out));
        }
    });
}

#[inline(always)]
fn block<S: Simd>(simd: S, x: &[f32], classes: usize, log: bool, powers: &mut [f32], out: &mut [f32]) {
    for (x, out) in x.chunks(classes).zip(out.chunks_mut(classes)) {
        let max = Reduction::Max.run(simd, x);
        map!(simd, out, |x| x - max);
    }
    let shifted = &*out;
    map!(simd, powers, |shifted| exp::<S>(shifted));
    for ((x, powers), out) in x.chunks(classes).zip(powers.chunks(classes)).zip(out.chunks_mut(classes)) {
        let sum = Reduction::Sum.run(simd, powers);
        if log {
            // Reading `out` back would stall on the masked store of the row before.
            let (max, log_sum) = (Reduction::Max.run(simd, x), sum.ln());
            map!(simd, out, |x| x - max - log_sum);
        } else {
            let share = sum.recip();
            map!(simd, out, |powers| powers * share);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, check, output, pick};

    #[test]
    fn matches_the_naive_twin() {
        check(120, |rng| {
            let (classes, log) = (pick(rng, &[0, 1, 2, 10, 16, 77, 1000, 2500]), rng.bool());
            let (len, scale) = (classes * rng.usize(..12_000 / classes.max(9)), pick(rng, &[1., 20., 1e4]));
            let mut x: Vec<_> = (0..len).map(|_| (rng.f32() - 0.5) * scale).collect();
            if let Some(i) = rng.choice(0..len) {
                x[i] = pick(rng, &[f32::NAN, f32::INFINITY, f32::NEG_INFINITY]);
            }
            let mut want = vec![0.; len];
            naive(&Vec::from_iter(x.iter().map(|&x| f64::from(x))), classes, log, &mut want);
            let want: Vec<_> = want.into_iter().map(|x| x as f32).collect();
            assert_close(&output(len, |out| by_type(&x, classes, log, out)), &want, 1e-6);
        });
    }
}
