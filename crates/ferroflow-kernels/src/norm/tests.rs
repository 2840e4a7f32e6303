//! Each norm against one scalar twin and its differences.

use fastrand::Rng;
use ferroflow_ir::norm::Norm;

use super::*;
use crate::parallel::with_threads;
use crate::testing::{assert_close, check, integers, output, pick};

const EPSILON: f32 = 0.25;

/// A norm of `[samples, rows, channels]`. A layer norm has one row and one group.
#[derive(Clone, Copy)]
struct Twin {
    rows: usize,
    channels: usize,
    groups: usize,
    centers: bool,
}

impl Twin {
    /// `weights` are the scale and then any offset.
    fn forward(self, x: &[f64], weights: &[f64]) -> Vec<f64> {
        let Self { rows, channels, groups, centers } = self;
        let group_of = |at: usize| at / (rows * channels) * groups + at % channels / (channels / groups);
        let means_of = |term: &dyn Fn(usize) -> f64| {
            let mut means = vec![0.; x.len() / (rows * channels) * groups];
            (0..x.len()).for_each(|at| means[group_of(at)] += term(at) / (rows * channels / groups) as f64);
            means
        };
        let means = means_of(&|at| if centers { x[at] } else { 0. });
        let variances = means_of(&|at| (x[at] - means[group_of(at)]).powi(2));
        let normal = |at: usize| (x[at] - means[group_of(at)]) / (variances[group_of(at)] + f64::from(EPSILON)).sqrt();
        let offset = |at: usize| weights.get(channels + at % channels).unwrap_or(&0.);
        (0..x.len()).map(|at| normal(at) * weights[at % channels] + offset(at)).collect()
    }

    /// Checks `tuned`, which takes `x`, the weights and the output's gradient, writes the gradients and gives the output.
    fn compare(self, rng: &mut Rng, samples: usize, tuned: impl Fn([&[f32]; 3], Gradients) -> Vec<f32>) {
        let lens = [samples * self.rows * self.channels, self.channels * (1 + usize::from(self.centers))];
        let ([mut x, weights], dy) = (lens.map(|len| integers(rng, len)), integers(rng, lens[0]));
        // Far from zero, a variance that is summed from plain squares goes wrong.
        let shift = pick(rng, &[0., 100.]);
        x.iter_mut().for_each(|value| *value += shift);
        let run = |threads| {
            let [mut dx, mut dweights] = lens.map(|len| vec![f32::NAN; len]);
            let y =
                with_threads(threads, || tuned([&x, &weights, &dy], Gradients { x: &mut dx, weights: &mut dweights }));
            (y, [dx, dweights])
        };
        let (y, gradients) = run(1);
        assert_eq!(run(3), (y.clone(), gradients.clone()));

        let directions = lens.map(|len| integers(rng, len));
        let moved = |operand: usize, by: f64| {
            let mut wide = [&x, &weights].map(|values| Vec::from_iter(values.iter().copied().map(f64::from)));
            wide[operand]
                .iter_mut()
                .zip(&directions[operand])
                .for_each(|(value, &step)| *value += by * f64::from(step));
            self.forward(&wide[0], &wide[1])
        };
        assert_close(&y, &Vec::from_iter(moved(0, 0.).into_iter().map(|y| y as f32)), 1e-5 + shift * 1e-6);
        for (operand, gradient) in gradients.iter().enumerate() {
            let loss = |by| moved(operand, by).iter().zip(&dy).map(|(y, &dy)| y * f64::from(dy)).sum::<f64>();
            let slope: f64 = gradient.iter().zip(&directions[operand]).map(|(&a, &b)| f64::from(a * b)).sum();
            assert_close(&[slope as f32], &[((loss(1e-5) - loss(-1e-5)) / 2e-5) as f32], 1e-3);
        }
    }
}

#[test]
fn rows_match_the_naive_twin_and_its_differences() {
    check(50, |rng| {
        let (channels, centers) = (pick(rng, &[1, 5, 32, 77]), rng.bool());
        let samples = pick(rng, &[0, 1, 20, 150]);
        Twin { rows: 1, channels, groups: 1, centers }.compare(rng, samples, |[x, weights, dy], gradients| {
            let (scale, offset) = weights.split_at(channels);
            let norm = RowNorm { settings: Norm { centers, epsilon: EPSILON }, scale };
            norm.backward(x, dy, gradients);
            output(x.len(), |out| norm.forward(x, offset, out))
        });
    });
}

#[test]
fn groups_match_the_naive_twin_and_its_differences() {
    check(40, |rng| {
        let (groups, samples) = (pick(rng, &[1, 3, 16]), rng.usize(1..3));
        let channels = groups * pick(rng, &[1, 1, 2, 19]);
        let rows = pick(rng, &[1, 7, 100, 70_000 / channels]);
        Twin { rows, channels, groups, centers: true }.compare(rng, samples, |[x, weights, dy], gradients| {
            let (scale, offset) = weights.split_at(channels);
            let norm = GroupNorm { samples, rows, groups, scale, epsilon: EPSILON };
            let [mut mean, mut variance] = [(); 2].map(|()| vec![f32::NAN; samples * groups]);
            let y = output(x.len(), |out| {
                norm.forward(x, offset, out, Moments { mean: &mut mean, variance: &mut variance })
            });
            norm.backward(x, dy, Moments { mean: &mean, variance: &variance }, gradients);
            y
        });
    });
}
