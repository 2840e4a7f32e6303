//! One step of an LSTM, for graphs whose steps do not make a sequence.

use fearless_simd::prelude::*;

use crate::math::functions::{sigmoid, tanh};
use crate::parallel;
use crate::shared::Shared;
use crate::simd::dispatch;
use crate::simd::vector::map;

/// One step's new states, from the sums that go into its gates. Rows of `h` and `c` are `units` long.
pub fn advance(units: usize, sums: &[f32], c_before: &[f32], h: &mut [f32], c: &mut [f32]) {
    assert!([sums.len(), 4 * c_before.len(), 4 * c.len()] == [4 * h.len(); 3], "the slices do not match the step");
    let (cycles, c) = (12 * h.len(), Shared::new(c));
    parallel::for_each_rows(h, units, cycles, |first, h| {
        for (row, h) in (first..).zip(h.chunks_exact_mut(units)) {
            // SAFETY: no other task has this row.
            let c = unsafe { c.piece_mut(row * units, units) };
            let gates = std::array::from_fn(|gate| &sums[(4 * row + gate) * units..][..units]);
            dispatch!(simd => advance_row(simd, gates, &c_before[row * units..][..units], h, c));
        }
    });
}

#[inline(always)]
fn advance_row<S: Simd>(simd: S, gates: [&[f32]; 4], c_before: &[f32], h: &mut [f32], c: &mut [f32]) {
    let [input, forget, candidate, output] = gates;
    map!(simd, &mut *c, |input, forget, candidate, c_before| {
        sigmoid::<S>(forget).mul_add(c_before, sigmoid::<S>(input) * tanh::<S>(candidate))
    });
    let c = &*c;
    map!(simd, h, |c, output| sigmoid::<S>(output) * tanh::<S>(c));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, check, integers, pick};

    #[test]
    fn one_step_matches_the_naive_twin() {
        check(20, |rng| {
            let (rows, units) = (pick(rng, &[1, 3, 70]), pick(rng, &[1, 16, 37]));
            let (sums, before) = (integers(rng, 4 * rows * units), integers(rng, rows * units));
            let gate = |at: usize, gate: usize| sums[(4 * (at / units) + gate) * units + at % units];
            let open = |at, index| 1. / (1. + (-gate(at, index)).exp());
            let want =
                Vec::from_iter((0..before.len()).map(|at| open(at, 1) * before[at] + open(at, 0) * gate(at, 2).tanh()));
            let (mut h, mut c) = (before.clone(), before.clone());
            advance(units, &sums, &before, &mut h, &mut c);
            assert_close(&c, &want, 1e-5);
            assert_close(&h, &Vec::from_iter((0..h.len()).map(|at| open(at, 3) * want[at].tanh())), 1e-5);
        });
    }
}
