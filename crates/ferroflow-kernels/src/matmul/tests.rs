//! The fast products against their naive twin.

use fastrand::Rng;
use num_complex::{Complex32, Complex64};

use super::*;
use crate::testing::{AnyEpilogue, assert_close, check, integers, output, pick};

fn product(rng: &mut Rng) -> Product {
    let mut sizes = [pick(rng, &[2, 20, 80]), pick(rng, &[3, 20, 80]), pick(rng, &[3, 80, 600, 3000])];
    rng.shuffle(&mut sizes);
    let [m, n, k] = sizes.map(|size| if rng.u8(..8) == 0 { 1 } else { rng.usize(..=size) });
    Product { m, n, k, transpose_a: rng.bool(), transpose_b: rng.bool() }
}

fn compare<T: Number>(rng: &mut Rng, element: impl Fn(i16, i16) -> T) {
    let (p, batches, pair) = (product(rng), pick(rng, &[0, 1, 1, 1, 3]), &|batch| (batch % 2, batch / 2));
    let [a, b, _] = p.lens().map(|len| Vec::from_iter((0..2 * len).map(|_| element(rng.i16(-4..5), rng.i16(-4..5)))));
    let [mut got, mut want] = [(); 2].map(|()| vec![element(99, 99); batches * p.m * p.n]);
    batch_matmul(p, batches, pair, &a, &b, &mut got);
    general::naive(p, pair, &a, &b, &mut want);
    assert!(got == want, "{batches} of {p:?}");
}

#[test]
fn integers_wrap() {
    let mut out = [7u8; 2];
    matmul(Product { m: 1, n: 2, k: 2, transpose_a: false, transpose_b: true }, &[2, 3], &[1, 10, 100, 20], &mut out);
    assert_eq!(out, [32, 4]);
}

#[test]
fn every_float_type_matches_the_naive_twin() {
    check(500, |rng| compare(rng, |x, _| f32::from(x)));
    for rng in &mut Vec::from_iter((0..60).map(Rng::with_seed)) {
        compare(rng, |x, _| f64::from(x));
        compare(rng, |x, y| Complex32::new(x.into(), y.into()));
        compare(rng, |x, y| Complex64::new(x.into(), y.into()));
    }
}

#[test]
fn products_that_are_cut_into_blocks_match() {
    check(1, |rng| {
        for (m, n, k, transpose) in [(530, 250, 800, false), (530, 250, 800, true), (20, 70, 9000, true)] {
            let p = Product { m, n, k, transpose_a: transpose, transpose_b: transpose };
            let [a, b, _] = p.lens().map(|len| integers(rng, len));
            let want = output(m * n, |out| general::naive(p, &|_| (0, 0), &a, &b, out));
            assert_close(&output(m * n, |out| matmul(p, &a, &b, out)), &want, 0.);
        }
    });
}

#[test]
fn fused_products_match_the_naive_twin() {
    check(200, |rng| {
        let p = product(rng);
        let [mut a, b, _] = p.lens().map(|len| integers(rng, len));
        a.iter_mut().take(1).for_each(|a| *a = pick(rng, &[1., f32::NAN]));
        let (owner, packed) = (AnyEpilogue::new(rng, p.n, p.m * p.n), pack(p, &b).unwrap());
        let epilogue = owner.get();
        let mut want = output(p.m * p.n, |out| general::naive(p, &|_| (0, 0), &a, &b, out));
        epilogue.naive(p.n, &mut want);
        for weights in [Weights::Plain(&b), Weights::Packed(&packed)] {
            assert_close(&output(want.len(), |out| matmul_fused(p, &a, weights, &epilogue, out)), &want, 0.);
        }
    });
}
