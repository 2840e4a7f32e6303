//! A whole LSTM sequence and its gradient. Each thread takes some of the batch through all steps, so none waits.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::math::functions::{sigmoid, tanh};
use crate::matmul::{Product, matmul_fused, pack};
use crate::parallel::{self, Disjoint, part};
use crate::scratch::Scratch;
use crate::simd::dispatch;
use crate::simd::vector::{lanes, load, splat, store};
use crate::{Epilogue, Packed, Weights};

/// The sizes of a sequence. Its arrays have the steps first, and the gates are input, forget, candidate and output.
#[derive(Clone, Copy, Debug)]
pub struct Lstm<'a> {
    /// The count of steps.
    pub steps: usize,
    /// The count of samples.
    pub batch: usize,
    /// The size of each state.
    pub units: usize,
    /// `[units, 4 * units]`.
    pub recurrent: &'a [f32],
    /// `[steps, batch]`: zero where a sample keeps its states.
    pub mask: Option<&'a [u8]>,
}

/// An array of `[steps, batch, width]`, of which each task writes its own samples.
struct BySample {
    at: Disjoint<f32>,
    len: usize,
    batch: usize,
    width: usize,
}

impl BySample {
    fn new(values: &mut [f32], batch: usize, width: usize) -> Self {
        Self { at: Disjoint(values.as_mut_ptr()), len: values.len(), batch, width }
    }

    /// # Safety
    /// The array must still be borrowed, and nothing else may use these samples of this step meanwhile.
    #[expect(clippy::mut_from_ref, reason = "tasks share the array, and take parts that lie apart")]
    unsafe fn rows(&self, step: usize, samples: &Range<usize>) -> &mut [f32] {
        let (start, len) = ((step * self.batch + samples.start) * self.width, samples.len() * self.width);
        assert!(start + len <= self.len, "an array does not match the sequence");
        // SAFETY: the range is within the array, and the caller vouches that it is unshared.
        unsafe { std::slice::from_raw_parts_mut(self.at.get().add(start), len) }
    }
}

impl Lstm<'_> {
    fn rows<'a>(&self, values: &'a [f32], width: usize, step: usize, samples: &Range<usize>) -> &'a [f32] {
        &values[(step * self.batch + samples.start) * width..][..samples.len() * width]
    }

    fn is_live(&self, step: usize, sample: usize) -> bool {
        self.mask.is_none_or(|mask| mask[step * self.batch + sample] != 0)
    }

    /// Shares out the samples, and gives each task the recurrent kernel as `product` needs it.
    fn by_samples(&self, product: Product, task: impl Fn(Range<usize>, Product, Weights) + Sync) {
        let packed: Option<Packed> = (self.steps > 2).then(|| pack(product, self.recurrent)).flatten();
        let weights = packed.as_ref().map_or(Weights::Plain(self.recurrent), Weights::Packed);
        let tasks = parallel::tasks_for(self.steps * self.batch * self.units * self.units / 4)
            .min(parallel::threads())
            .min(self.batch);
        parallel::for_each(tasks, &|index| {
            let samples = part(self.batch, tasks, index);
            task(samples.clone(), Product { m: samples.len(), ..product }, weights);
        });
    }

    /// Turns `gates` from the inputs' share into their activations. `h` and `c` have one step more, and start with the first states.
    pub fn forward(&self, gates: &mut [f32], h: &mut [f32], c: &mut [f32]) {
        let Self { steps, batch, units, .. } = *self;
        let (gates, h, c) =
            (BySample::new(gates, batch, 4 * units), BySample::new(h, batch, units), BySample::new(c, batch, units));
        let product = Product { m: batch, n: 4 * units, k: units, transpose_a: false, transpose_b: false };
        self.by_samples(product, |samples, product, weights| {
            let mut sums = Scratch::new(samples.len() * 4 * units);
            for step in 0..steps {
                // SAFETY: no other task has these samples, and the five parts differ in array or step.
                let [gates, h_before, c_before, h, c] = unsafe {
                    [
                        gates.rows(step, &samples),
                        h.rows(step, &samples),
                        c.rows(step, &samples),
                        h.rows(step + 1, &samples),
                        c.rows(step + 1, &samples),
                    ]
                };
                matmul_fused(
                    product,
                    h_before,
                    weights,
                    &Epilogue { residual: Some(gates), ..Epilogue::default() },
                    &mut sums,
                );
                for (row, sample) in samples.clone().enumerate() {
                    let (wide, narrow) = (row * 4 * units..(row + 1) * 4 * units, row * units..(row + 1) * units);
                    let (h, c, c_before) = (&mut h[narrow.clone()], &mut c[narrow.clone()], &c_before[narrow.clone()]);
                    if self.is_live(step, sample) {
                        dispatch!(simd => activate(simd, &sums[wide.clone()], c_before, &mut gates[wide], h, c));
                    } else {
                        h.copy_from_slice(&h_before[narrow]);
                        c.copy_from_slice(c_before);
                    }
                }
            }
        });
    }

    /// Turns `gates` from the activations into the gradient of their inputs, and writes the gradients of the first states.
    /// `upstream` holds those of `h` and `c`, where there are any.
    pub fn backward(
        &self,
        gates: &mut [f32],
        c: &[f32],
        upstream: [Option<&[f32]>; 2],
        dh: &mut [f32],
        dc: &mut [f32],
    ) {
        let Self { steps, batch, units, .. } = *self;
        let (gates, dh, dc) =
            (BySample::new(gates, batch, 4 * units), BySample::new(dh, batch, units), BySample::new(dc, batch, units));
        let product = Product { m: batch, n: units, k: 4 * units, transpose_a: false, transpose_b: true };
        self.by_samples(product, |samples, product, weights| {
            // SAFETY: no other task has these samples.
            let (dh, dc) = unsafe { (dh.rows(0, &samples), dc.rows(0, &samples)) };
            let mut skipped = Scratch::new(dh.len());
            let add_upstream = |step, dh: &mut [f32], dc: &mut [f32]| {
                for (sums, given) in [dh, dc].into_iter().zip(upstream) {
                    let terms = given.map_or(&[][..], |given| self.rows(given, units, step, &samples));
                    dispatch!(_ => sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term));
                }
            };
            dh.fill(0.);
            dc.fill(0.);
            for step in (0..steps).rev() {
                add_upstream(step + 1, dh, dc);
                // SAFETY: as above.
                let gates = unsafe { gates.rows(step, &samples) };
                let (c_before, c) = (self.rows(c, units, step, &samples), self.rows(c, units, step + 1, &samples));
                for ((row, sample), gates) in samples.clone().enumerate().zip(gates.chunks_mut(4 * units)) {
                    let narrow = row * units..(row + 1) * units;
                    if self.is_live(step, sample) {
                        skipped[narrow.clone()].fill(0.);
                        let states = [&c_before[narrow.clone()], &c[narrow.clone()]];
                        dispatch!(simd => differentiate(simd, states, &dh[narrow.clone()], &mut dc[narrow], gates));
                    } else {
                        skipped[narrow.clone()].copy_from_slice(&dh[narrow]);
                        gates.fill(0.);
                    }
                }
                matmul_fused(
                    product,
                    gates,
                    weights,
                    &Epilogue { residual: Some(&skipped), ..Epilogue::default() },
                    dh,
                );
            }
            add_upstream(0, dh, dc);
        });
    }
}

/// One step's new states, from the sums that go into its gates. Rows of `h` and `c` are `units` long.
pub fn advance(units: usize, sums: &[f32], c_before: &[f32], h: &mut [f32], c: &mut [f32]) {
    assert!([sums.len(), 4 * c_before.len(), 4 * c.len()] == [4 * h.len(); 3], "the slices do not match the step");
    let (rows, cycles) = (h.len() / units, 12 * h.len());
    let (tasks, h, c) =
        (parallel::tasks_for(cycles).min(rows), BySample::new(h, rows, units), BySample::new(c, rows, units));
    parallel::for_each(tasks, &|task| {
        let mut gates = Scratch::new(4 * units);
        for row in part(rows, tasks, task) {
            // SAFETY: no other task has this row.
            let (h, c) = unsafe { (h.rows(0, &(row..row + 1)), c.rows(0, &(row..row + 1))) };
            let (sums, c_before) = (&sums[row * 4 * units..][..4 * units], &c_before[row * units..][..units]);
            dispatch!(simd => activate(simd, sums, c_before, &mut gates, h, c));
        }
    });
}

/// One vector's worth of a gate, from `start`.
#[inline(always)]
fn span<S: Simd>(gate: usize, units: usize, start: usize) -> Range<usize> {
    gate * units + start..gate * units + units.min(start + lanes::<S>())
}

#[inline(always)]
fn activate<S: Simd>(simd: S, sums: &[f32], c_before: &[f32], gates: &mut [f32], h: &mut [f32], c: &mut [f32]) {
    let units = h.len();
    for start in (0..units).step_by(lanes::<S>()) {
        let [i, f, g, o] = [
            span::<S>(0, units, start),
            span::<S>(1, units, start),
            span::<S>(2, units, start),
            span::<S>(3, units, start),
        ];
        let (input, forget) = (sigmoid::<S>(load(simd, &sums[i.clone()])), sigmoid::<S>(load(simd, &sums[f.clone()])));
        let (candidate, output) = (tanh::<S>(load(simd, &sums[g.clone()])), sigmoid::<S>(load(simd, &sums[o.clone()])));
        store::<S>(forget.mul_add(load(simd, &c_before[i.clone()]), input * candidate), &mut c[i.clone()]);
        store::<S>(input, &mut gates[i]);
        store::<S>(forget, &mut gates[f]);
        store::<S>(candidate, &mut gates[g]);
        store::<S>(output, &mut gates[o]);
    }
    // A pass of its own keeps the chains of dependent instructions short.
    let (c, output) = (&*c, &gates[3 * units..]);
    crate::simd::vector::map!(simd, h, |c, output| output * tanh::<S>(c));
}

#[inline(always)]
fn differentiate<S: Simd>(simd: S, [c_before, c]: [&[f32]; 2], dh: &[f32], dc: &mut [f32], gates: &mut [f32]) {
    let (units, one) = (dh.len(), splat(simd, 1.));
    for start in (0..units).step_by(lanes::<S>()) {
        let [i, f, g, o] = [
            span::<S>(0, units, start),
            span::<S>(1, units, start),
            span::<S>(2, units, start),
            span::<S>(3, units, start),
        ];
        let (input, forget) = (load(simd, &gates[i.clone()]), load(simd, &gates[f.clone()]));
        let (candidate, output) = (load(simd, &gates[g.clone()]), load(simd, &gates[o.clone()]));
        let (squashed, dh) = (tanh::<S>(load(simd, &c[i.clone()])), load(simd, &dh[i.clone()]));
        let total = (dh * output).mul_add(one - squashed * squashed, load(simd, &dc[i.clone()]));
        store::<S>(total * forget, &mut dc[i.clone()]);
        store::<S>(total * load(simd, &c_before[i.clone()]) * forget * (one - forget), &mut gates[f]);
        store::<S>(total * candidate * input * (one - input), &mut gates[i]);
        store::<S>(total * input * (one - candidate * candidate), &mut gates[g]);
        store::<S>(dh * squashed * output * (one - output), &mut gates[o]);
    }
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

    /// The states of all steps, one number at a time.
    fn naive(lstm: &Lstm, shares: &[f64], first: [&[f64]; 2]) -> [Vec<f64>; 2] {
        let (Lstm { steps, batch, units, .. }, [mut h, mut c]) = (*lstm, first.map(<[f64]>::to_vec));
        for row in 0..steps * batch {
            for unit in 0..units {
                let gate = |gate: usize| {
                    let recalled = (0..units)
                        .map(|k| h[row * units + k] * f64::from(lstm.recurrent[(4 * k + gate) * units + unit]));
                    shares[(4 * row + gate) * units + unit] + recalled.sum::<f64>()
                };
                let (sigmoid, before) = (|x: f64| 1. / (1. + (-x).exp()), row * units + unit);
                let carry = sigmoid(gate(1)) * c[before] + sigmoid(gate(0)) * gate(2).tanh();
                let next = if lstm.is_live(row / batch, row % batch) {
                    (sigmoid(gate(3)) * carry.tanh(), carry)
                } else {
                    (h[before], c[before])
                };
                h.push(next.0);
                c.push(next.1);
            }
        }
        [h, c]
    }

    #[test]
    fn matches_the_naive_twin_and_its_differences() {
        check(24, |rng| {
            let (steps, batch, units) = (rng.usize(1..6), pick(rng, &[1, 3, 14]), pick(rng, &[1, 7, 16, 40]));
            let mask: Vec<u8> = (0..steps * batch).map(|_| rng.u8(..3).min(1)).collect();
            let mask = rng.bool().then_some(&mask[..]);
            let mut small = |len| integers(rng, len).iter().map(|value| value / 16.).collect::<Vec<f32>>();
            let (state, all) = (batch * units, (steps + 1) * batch * units);
            let [recurrent, shares, h0, c0, dh, dc] =
                [4 * units * units, 4 * steps * state, state, state, all, all].map(&mut small);
            let lstm = Lstm { steps, batch, units, recurrent: &recurrent, mask };
            let (mut gates, [mut h, mut c]) =
                (shares.clone(), [&h0, &c0].map(|first| [&first[..], &vec![f32::NAN; all - state]].concat()));
            lstm.forward(&mut gates, &mut h, &mut c);

            let directions = [shares.len(), state, state].map(&mut small);
            let moved = |by: f64| {
                let moved = |values: &[f32], along: &[f32]| {
                    values.iter().zip(along).map(|(&x, &d)| f64::from(x) + by * f64::from(d)).collect::<Vec<_>>()
                };
                naive(
                    &lstm,
                    &moved(&shares, &directions[0]),
                    [&moved(&h0, &directions[1]), &moved(&c0, &directions[2])],
                )
            };
            let narrow = |values: &[f64]| values.iter().map(|&value| value as f32).collect::<Vec<_>>();
            assert_close(&[h, c.clone()].concat(), &narrow(&moved(0.).concat()), 1e-5);

            let (mut dh0, mut dc0) = (vec![f32::NAN; state], vec![f32::NAN; state]);
            lstm.backward(&mut gates, &c, [Some(&dh), Some(&dc)], &mut dh0, &mut dc0);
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
}
