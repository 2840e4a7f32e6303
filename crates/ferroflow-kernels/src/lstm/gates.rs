//! The arithmetic of one sample's gates, or of some of their units.

use fearless_simd::prelude::*;

use crate::math::functions::{sigmoid, tanh};
use crate::simd::vector::{lanes, load, map, splat, store};

/// Turns the gates' sums into their activations, and writes the new states.
#[inline(always)]
pub fn activate<S: Simd>(simd: S, [i, f, g, o]: [&mut [f32]; 4], c_before: &[f32], h: &mut [f32], c: &mut [f32]) {
    // A pass for each function keeps the chains of dependent instructions short enough to overlap.
    for gate in [&mut *i, &mut *f, &mut *o] {
        map!(simd, sum in gate, sigmoid::<S>(sum));
    }
    map!(simd, sum in &mut *g, tanh::<S>(sum));
    let (i, f, g, o) = (&*i, &*f, &*g, &*o);
    map!(simd, &mut *c, |i, f, g, c_before| f.mul_add(c_before, i * g));
    let c = &*c;
    map!(simd, h, |c, o| o * tanh::<S>(c));
}

/// Turns the activations into the gradient of their sums, and `dc` into that of the state before.
#[inline(always)]
pub fn differentiate<S: Simd>(
    simd: S,
    [i, f, g, o]: [&mut [f32]; 4],
    [c_before, c]: [&[f32]; 2],
    dh: &[f32],
    dc: &mut [f32],
) {
    let one = splat(simd, 1.);
    for at in (0..dh.len()).step_by(lanes::<S>()) {
        let (input, forget) = (load(simd, &i[at..]), load(simd, &f[at..]));
        let (candidate, output) = (load(simd, &g[at..]), load(simd, &o[at..]));
        let (squashed, dh) = (tanh::<S>(load(simd, &c[at..])), load(simd, &dh[at..]));
        let total = (dh * output).mul_add(one - squashed * squashed, load(simd, &dc[at..]));
        store::<S>(total * forget, &mut dc[at..]);
        store::<S>(total * load(simd, &c_before[at..]) * forget * (one - forget), &mut f[at..]);
        store::<S>(total * candidate * input * (one - input), &mut i[at..]);
        store::<S>(total * input * (one - candidate * candidate), &mut g[at..]);
        store::<S>(dh * squashed * output * (one - output), &mut o[at..]);
    }
}
