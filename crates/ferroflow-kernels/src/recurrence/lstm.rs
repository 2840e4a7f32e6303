//! The arithmetic of one sample's step in an LSTM. All slices are equally long.

use fearless_simd::prelude::*;

use crate::math::functions::{sigmoid, tanh};
use crate::simd::vector::{lanes, load, map, splat, store};

/// Turns `gates` from the recurrent products into the activations, and advances the states.
#[inline(always)]
pub fn advance<S: Simd>(simd: S, shares: [&[f32]; 4], gates: [&mut [f32]; 4], h: &mut [f32], c: &mut [f32]) {
    let [input, forget, candidate, output] = gates;
    // A pass for each function keeps the chains of dependent instructions short enough to overlap.
    for (gate, share) in [(&mut *input, shares[0]), (&mut *forget, shares[1]), (&mut *output, shares[3])] {
        map!(simd, recalled in gate, |share| sigmoid::<S>(share + recalled));
    }
    let share = shares[2];
    map!(simd, recalled in &mut *candidate, |share| tanh::<S>(share + recalled));
    let (input, forget, candidate, output) = (&*input, &*forget, &*candidate, &*output);
    map!(simd, before in &mut *c, |input, forget, candidate| forget.mul_add(before, input * candidate));
    let c = &*c;
    map!(simd, h, |c, output| output * tanh::<S>(c));
}

/// Writes the gradients of the gates' sums. Those of the states become what does not pass through the recurrent product.
#[inline(always)]
pub fn differentiate<S: Simd>(simd: S, reserved: [&[f32]; 6], dh: &mut [f32], dc: &mut [f32], dgates: [&mut [f32]; 4]) {
    let [_, inputs, forgets, candidates, outputs, carries] = reserved;
    let [dinput, dforget, dcandidate, doutput] = dgates;
    let one = splat(simd, 1.);
    for at in (0..dh.len()).step_by(lanes::<S>()) {
        let (input, forget) = (load(simd, &inputs[at..]), load(simd, &forgets[at..]));
        let (candidate, output) = (load(simd, &candidates[at..]), load(simd, &outputs[at..]));
        let before = load(simd, &carries[at..]);
        let squashed = tanh::<S>(forget.mul_add(before, input * candidate));
        let through_output = load(simd, &dh[at..]) * output;
        let total = through_output.mul_add(one - squashed * squashed, load(simd, &dc[at..]));
        store::<S>(total * candidate * input * (one - input), &mut dinput[at..]);
        store::<S>(total * before * forget * (one - forget), &mut dforget[at..]);
        store::<S>(total * input * (one - candidate * candidate), &mut dcandidate[at..]);
        store::<S>(through_output * squashed * (one - output), &mut doutput[at..]);
        store::<S>(total * forget, &mut dc[at..]);
        store::<S>(splat(simd, 0.), &mut dh[at..]);
    }
}
