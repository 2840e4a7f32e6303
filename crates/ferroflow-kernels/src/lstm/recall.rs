//! The state's share of some units' gates, for one sample at a time. It runs as fast as the weights can be read.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::simd::vector::{lanes, load, splat, store};

/// Copies the columns of the `own` units so that they are read in order: by vector of units, by term, and by gate.
#[inline(always)]
pub fn pack<S: Simd>(simd: S, recurrent: &[f32], units: usize, own: Range<usize>, out: &mut [f32]) {
    for (term, row) in recurrent.chunks_exact(4 * units).enumerate() {
        for (gate, row) in row.chunks_exact(units).enumerate() {
            for (vector, values) in row[own.clone()].chunks(lanes::<S>()).enumerate() {
                store::<S>(load(simd, values), &mut out[((vector * units + term) * 4 + gate) * lanes::<S>()..]);
            }
        }
    }
}

/// Writes each gate's sums. Going `backwards` every other time starts with the weights that are still in the first-level cache.
#[inline(always)]
pub fn multiply<S: Simd>(simd: S, h: &[f32], packed: &[f32], backwards: bool, mut sums: [&mut [f32]; 4]) {
    let (vectors, term_len) = (sums[0].len().div_ceil(lanes::<S>()), 4 * lanes::<S>());
    for vector in (0..vectors).map(|index| if backwards { vectors - 1 - index } else { index }) {
        let mut totals = [splat(simd, 0.); 4];
        for (&state, weights) in h.iter().zip(packed[vector * h.len() * term_len..].chunks_exact(term_len)) {
            for (gate, total) in totals.iter_mut().enumerate() {
                *total = splat(simd, state).mul_add(load(simd, &weights[gate * lanes::<S>()..]), *total);
            }
        }
        for (sums, total) in sums.iter_mut().zip(totals) {
            store::<S>(total, &mut sums[vector * lanes::<S>()..]);
        }
    }
}
