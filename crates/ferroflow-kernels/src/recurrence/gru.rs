//! The arithmetic of one sample's step in a GRU. All slices are equally long.

use fearless_simd::prelude::*;

use crate::math::functions::{sigmoid, tanh};
use crate::simd::vector::{lanes, load, map, splat, store};

/// Turns the recurrent products of the update and reset gates into their activations.
#[inline(always)]
pub fn open<S: Simd>(simd: S, shares: [&[f32]; 2], gates: [&mut [f32]; 2]) {
    for (gate, share) in gates.into_iter().zip(shares) {
        map!(simd, recalled in gate, |share| sigmoid::<S>(share + recalled));
    }
}

/// Turns `candidate` from the state's share into the activation, and mixes it into the state.
#[inline(always)]
pub fn advance<S: Simd>(simd: S, share: &[f32], update: &[f32], candidate: &mut [f32], h: &mut [f32]) {
    map!(simd, recalled in &mut *candidate, |share| tanh::<S>(share + recalled));
    let candidate = &*candidate;
    map!(simd, before in h, |update, candidate| update.mul_add(before, (-update + 1.) * candidate));
}

/// Writes the gradients of the sums in the update gate and the candidate. `dh` becomes what passes by both.
#[inline(always)]
pub fn differentiate_mix<S: Simd>(
    simd: S,
    reserved: [&[f32]; 5],
    dh: &mut [f32],
    dupdate: &mut [f32],
    dcandidate: &mut [f32],
) {
    let ([states, updates, _, candidates, _], one) = (reserved, splat(simd, 1.));
    for at in (0..dh.len()).step_by(lanes::<S>()) {
        let (update, candidate) = (load(simd, &updates[at..]), load(simd, &candidates[at..]));
        let (before, total) = (load(simd, &states[at..]), load(simd, &dh[at..]));
        let replaced = total * (one - update);
        store::<S>(replaced * (before - candidate) * update, &mut dupdate[at..]);
        store::<S>(replaced * (one - candidate * candidate), &mut dcandidate[at..]);
        store::<S>(total * update, &mut dh[at..]);
    }
}

/// For a reset gate after the product: completes `dgates`, and writes the gradients of the three recurrent products.
#[inline(always)]
pub fn differentiate_late_reset<S: Simd>(
    simd: S,
    reserved: [&[f32]; 5],
    dgates: [&mut [f32]; 3],
    dproducts: [&mut [f32]; 3],
) {
    let ([_, _, resets, _, products], [dupdate, dreset, dcandidate]) = (reserved, dgates);
    let [of_update, of_reset, of_candidate] = dproducts;
    for at in (0..resets.len()).step_by(lanes::<S>()) {
        let reset = load(simd, &resets[at..]);
        let dproduct = load(simd, &dcandidate[at..]) * reset;
        let dsum = dproduct * load(simd, &products[at..]) * (-reset + 1.);
        store::<S>(dsum, &mut dreset[at..]);
        store::<S>(load(simd, &dupdate[at..]), &mut of_update[at..]);
        store::<S>(dsum, &mut of_reset[at..]);
        store::<S>(dproduct, &mut of_candidate[at..]);
    }
}

/// For a reset gate before the product: writes its sum's gradient, and turns `dscaled` from the gradient of the state that
/// it has scaled into that of the state before.
#[inline(always)]
pub fn differentiate_early_reset<S: Simd>(simd: S, reserved: [&[f32]; 5], dscaled: &mut [f32], dreset: &mut [f32]) {
    let ([_, _, reset, _, scaled], slope) = (reserved, &*dscaled);
    map!(simd, dreset, |slope, scaled, reset| slope * scaled * (-reset + 1.));
    map!(simd, slope in dscaled, |reset| slope * reset);
}
