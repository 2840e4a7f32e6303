//! The sequence and one step against scalar twins.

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

/// The states of all steps, one number at a time.
fn naive(lstm: &Lstm, shares: &[f64], first: [&[f64]; 2]) -> [Vec<f64>; 2] {
    let (Lstm { steps, batch, units, .. }, [mut h, mut c]) = (*lstm, first.map(<[f64]>::to_vec));
    for row in 0..steps * batch {
        for unit in 0..units {
            let gate = |gate: usize| {
                let recalled =
                    (0..units).map(|k| h[row * units + k] * f64::from(lstm.recurrent[(4 * k + gate) * units + unit]));
                shares[(4 * row + gate) * units + unit] + recalled.sum::<f64>()
            };
            let (sigmoid, before) = (|x: f64| 1. / (1. + (-x).exp()), row * units + unit);
            let carry = sigmoid(gate(1)) * c[before] + sigmoid(gate(0)) * gate(2).tanh();
            let next =
                if lstm.is_live(row) { (sigmoid(gate(3)) * carry.tanh(), carry) } else { (h[before], c[before]) };
            h.push(next.0);
            c.push(next.1);
        }
    }
    [h, c]
}

#[test]
fn matches_the_naive_twin_and_its_differences() {
    check(30, |rng| {
        let (steps, batch, units) = (rng.usize(1..7), pick(rng, &[1, 2, 14]), pick(rng, &[1, 7, 16, 40, 100]));
        let mask: Vec<u8> = (0..steps * batch).map(|_| rng.u8(..3).min(1)).collect();
        let (mask, unused) = (rng.bool().then_some(&mask[..]), rng.usize(..=steps + 1) * batch * units);
        let mut small = |len| integers(rng, len).iter().map(|value| value / 16.).collect::<Vec<f32>>();
        let (state, all) = (batch * units, (steps + 1) * batch * units);
        let [recurrent, shares, h0, c0, dh, mut dc] =
            [4 * units * units, 4 * steps * state, state, state, all, all].map(&mut small);
        dc[..unused].fill(0.);
        let lstm = Lstm { steps, batch, units, recurrent: &recurrent, mask };
        let (mut gates, [mut h, mut c]) =
            (shares.clone(), [&h0, &c0].map(|first| [&first[..], &vec![f32::NAN; all - state]].concat()));
        lstm.forward(&mut gates, &mut h, &mut c);

        let directions = [shares.len(), state, state].map(&mut small);
        let moved = |by: f64| {
            let moved = |values: &[f32], along: &[f32]| {
                values.iter().zip(along).map(|(&x, &d)| f64::from(x) + by * f64::from(d)).collect::<Vec<_>>()
            };
            naive(&lstm, &moved(&shares, &directions[0]), [&moved(&h0, &directions[1]), &moved(&c0, &directions[2])])
        };
        let narrow = |values: &[f64]| values.iter().map(|&value| value as f32).collect::<Vec<_>>();
        assert_close(&[h, c.clone()].concat(), &narrow(&moved(0.).concat()), 1e-5);

        let (mut dh0, mut dc0) = (vec![f32::NAN; state], vec![f32::NAN; state]);
        lstm.backward(&mut gates, &c, [&dh, &dc[unused..]], &mut dh0, &mut dc0);
        let loss = |by| {
            moved(by)
                .concat()
                .iter()
                .zip(dh.iter().chain(&dc))
                .map(|(state, &weight)| state * f64::from(weight))
                .sum::<f64>()
        };
        let slope: f32 = [gates, dh0, dc0]
            .concat()
            .iter()
            .zip(directions.concat())
            .map(|(gradient, direction)| gradient * direction)
            .sum();
        assert_close(&[slope], &[((loss(1e-6) - loss(-1e-6)) / 2e-6) as f32], 1e-4);
    });
}
