//! Both passes against a scalar twin and its differences.

use ferroflow_ir::recurrence::Cell;

use super::*;
use crate::parallel::with_threads;
use crate::testing::{assert_close, check, integers, pick};

/// The shares, the recurrent kernel, its bias, and the first `h` and `c`.
type Operands<T> = [Vec<T>; 5];

/// One sample's new states.
fn naive_step(sequence: &Sequence, operands: &Operands<f64>, row: usize, h: &[f64], c: &[f64]) -> [Vec<f64>; 2] {
    let (Sequence { batch, units, .. }, [shares, recurrent, bias, ..]) = (*sequence, operands);
    let sigmoid = |x: f64| 1. / (1. + (-x).exp());
    let share = |gate: usize, unit: usize| shares[row * sequence.width() + gate * units + unit];
    let recall = |state: &[f64], gate: usize, unit: usize| {
        let product: f64 = (0..units).map(|k| state[k] * recurrent[k * sequence.width() + gate * units + unit]).sum();
        product + bias.get(gate * units + unit).unwrap_or(&0.)
    };
    let sample = if sequence.settings.time_major { row % batch } else { row / sequence.steps };
    let factor = |unit| sequence.dropout.map_or(1., |dropout| f64::from(dropout[sample * units + unit]));
    let each = |value: &dyn Fn(usize) -> f64| Vec::from_iter((0..units).map(value));
    let dropped = each(&|unit| h[unit] * factor(unit));
    let sum = |gate, unit| share(gate, unit) + recall(&dropped, gate, unit);
    let Cell::Gru { reset_after } = sequence.settings.cell else {
        let c = each(&|unit| sigmoid(sum(1, unit)) * c[unit] + sigmoid(sum(0, unit)) * sum(2, unit).tanh());
        return [each(&|unit| sigmoid(sum(3, unit)) * c[unit].tanh()), c];
    };
    let (update, reset) = (each(&|unit| sigmoid(sum(0, unit))), each(&|unit| sigmoid(sum(1, unit))));
    let scaled = each(&|unit| reset[unit] * dropped[unit]);
    let recalled =
        |unit: usize| if reset_after { reset[unit] * recall(&dropped, 2, unit) } else { recall(&scaled, 2, unit) };
    [each(&|unit| update[unit] * h[unit] + (1. - update[unit]) * (share(2, unit) + recalled(unit)).tanh()), Vec::new()]
}

/// The outputs and the last states, one after another.
fn naive(sequence: &Sequence, operands: &Operands<f64>) -> Vec<f64> {
    let Sequence { steps, batch, units, .. } = *sequence;
    let rows =
        |states: &[f64]| Vec::from_iter((0..batch).map(|at| states.chunks(units).nth(at).unwrap_or(&[]).to_vec()));
    let (mut h, mut c, mut outputs) = (rows(&operands[3]), rows(&operands[4]), vec![0.; steps * batch * units]);
    for step in (0..steps).map(|round| sequence.step_of(round)) {
        for sample in 0..batch {
            let (row, is_live) = (sequence.row(step, sample), sequence.is_live(step, sample));
            if is_live {
                [h[sample], c[sample]] = naive_step(sequence, operands, row, &h[sample], &c[sample]);
            }
            if is_live || !sequence.settings.zeroes_masked {
                outputs[row * units..][..units].copy_from_slice(&h[sample]);
            }
        }
    }
    [outputs, h.concat(), c.concat()].concat()
}

/// What [`naive`] gives, and the operands' gradients from those of the outputs and the last states.
fn tuned(sequence: &Sequence, operands: &Operands<f32>, upstream: &[Vec<f32>; 3]) -> (Vec<f32>, Operands<f32>) {
    let run = |planes: usize| {
        let (mut h, mut c) = (operands[3].clone(), operands[4].clone());
        let [mut outputs, mut reserve] = [1, planes].map(|planes| vec![f32::NAN; planes * upstream[0].len()]);
        sequence.forward(&operands[0], States { h: &mut h, c: &mut c }, &mut outputs, &mut reserve);
        ([outputs, h, c].concat(), reserve)
    };
    let (results, reserve) = run(sequence.settings.cell.reserved());
    assert_eq!(run(0).0, results);
    let stale = |index: usize| vec![f32::NAN; operands[index].len()];
    let mut gradients = [stale(0), stale(1), stale(2), upstream[1].clone(), upstream[2].clone()];
    let [shares, recurrent, recurrent_bias, h, c] = &mut gradients;
    sequence.backward(
        &reserve,
        Some(&upstream[0]),
        States { h, c },
        Gradients { shares, recurrent, recurrent_bias, products: &mut stale(0) },
    );
    (results, gradients)
}

#[test]
fn matches_the_naive_twin_and_its_differences_on_any_number_of_threads() {
    check(90, |rng| {
        let (steps, batch, units) = (rng.usize(..6), pick(rng, &[1, 2, 9]), pick(rng, &[1, 7, 16, 40, 100]));
        let cell = pick(rng, &[Cell::Lstm, Cell::Gru { reset_after: true }, Cell::Gru { reset_after: false }]);
        let settings = Recurrence { cell, time_major: rng.bool(), reverse: rng.bool(), zeroes_masked: rng.bool() };
        let (state, width) = (batch * units, cell.gates() * units);
        let mask: Option<Vec<u8>> = rng.bool().then(|| (0..steps * batch).map(|_| rng.u8(..3).min(1)).collect());
        let dropout: Option<Vec<f32>> = rng.bool().then(|| (0..state).map(|_| pick(rng, &[0., 1.5, 1.5])).collect());
        let (carry, bias) = if cell == Cell::Lstm { (state, 0) } else { (0, pick(rng, &[0, width])) };
        let lens = [steps * batch * width, units * width, bias, state, carry];
        let mut small = |len| integers(rng, len).iter().map(|value| value / 16.).collect::<Vec<f32>>();
        let (operands, directions) = (lens.map(&mut small), lens.map(&mut small));
        let upstream = [steps * state, state, carry].map(&mut small);
        let sequence = Sequence {
            settings,
            steps,
            batch,
            units,
            recurrent: &operands[1],
            recurrent_bias: (bias > 0).then_some(&operands[2][..]),
            mask: mask.as_deref(),
            dropout: dropout.as_deref(),
        };
        let (results, gradients) = with_threads(1, || tuned(&sequence, &operands, &upstream));
        assert_eq!(with_threads(2, || tuned(&sequence, &operands, &upstream)), (results.clone(), gradients.clone()));

        let moved = |operand: usize, by: f64| {
            let mut wide = operands.each_ref().map(|values| Vec::from_iter(values.iter().copied().map(f64::from)));
            wide[operand]
                .iter_mut()
                .zip(&directions[operand])
                .for_each(|(value, &step)| *value += by * f64::from(step));
            naive(&sequence, &wide)
        };
        assert_close(&results, &Vec::from_iter(moved(0, 0.).into_iter().map(|value| value as f32)), 1e-5);
        for (operand, gradient) in gradients.iter().enumerate() {
            let loss =
                |by| moved(operand, by).iter().zip(upstream.concat()).map(|(a, b)| a * f64::from(b)).sum::<f64>();
            let slope: f64 = gradient.iter().zip(&directions[operand]).map(|(&a, &b)| f64::from(a * b)).sum();
            assert_close(&[slope as f32], &[((loss(1e-6) - loss(-1e-6)) / 2e-6) as f32], 1e-4);
        }
    });
}
