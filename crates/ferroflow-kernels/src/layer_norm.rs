//! Normalising each row, and the gradient of that.

use fearless_simd::prelude::*;

use crate::parallel::{self, Disjoint, part};
use crate::reduce::{Reduction, reduce};
use crate::scratch::Scratch;
use crate::simd::dispatch;
use crate::simd::vector::{Vector, lanes, load, map, splat};

/// The rows whose share of the weights' gradients is summed together. It is fixed, so that the order of the sum is.
const GROUP: usize = 64;

/// `(x - mean) / sqrt(variance + epsilon) * gamma + beta`, over rows as long as `gamma`.
#[derive(Clone, Copy, Debug)]
pub struct LayerNorm<'a> {
    /// The scale.
    pub gamma: &'a [f32],
    /// What is added to the variance.
    pub epsilon: f32,
}

/// The mean of `a * b`, where a missing `b` is ones.
#[inline(always)]
fn mean_product<S: Simd>(simd: S, a: &[f32], b: Option<&[f32]>) -> f32 {
    let mut sum: Vector<S> = splat(simd, 0.);
    for start in (0..a.len()).step_by(lanes::<S>()) {
        let term = load(simd, &a[start..]);
        sum = if let Some(b) = b { term.mul_add(load(simd, &b[start..]), sum) } else { sum + term };
    }
    sum.reduce_sum() / a.len() as f32
}

impl LayerNorm<'_> {
    /// Writes each row less its mean, and gives the factor that then normalises it. Each pass covers all rows, so that the
    /// processor can overlap their sums.
    #[inline(always)]
    fn center<S: Simd>(&self, simd: S, x: &[f32], centered: &mut [f32], factors: &mut [f32; GROUP]) {
        let width = self.gamma.len();
        for (x, mean) in x.chunks(width).zip(&mut *factors) {
            *mean = mean_product(simd, x, None);
        }
        for ((x, centered), &mean) in x.chunks(width).zip(centered.chunks_mut(width)).zip(&*factors) {
            map!(simd, centered, |x| x - mean);
        }
        for (centered, factor) in centered.chunks(width).zip(factors) {
            *factor = 1. / (mean_product(simd, centered, Some(centered)) + self.epsilon).sqrt();
        }
    }

    /// Normalises `x` into `out`.
    pub fn forward(&self, x: &[f32], beta: &[f32], out: &mut [f32]) {
        let width = self.gamma.len();
        assert!(x.len() == out.len() && x.len().is_multiple_of(width), "the slices are not rows of {width}");
        parallel::for_each_rows(out, width, 2 * x.len(), |first, out| {
            for (x, out) in x[first * width..].chunks(GROUP / 4 * width).zip(out.chunks_mut(GROUP / 4 * width)) {
                dispatch!(simd => self.forward_group(simd, &x[..out.len()], beta, out));
            }
        });
    }

    #[inline(always)]
    fn forward_group<S: Simd>(&self, simd: S, x: &[f32], beta: &[f32], out: &mut [f32]) {
        let (mut factors, gamma) = ([0.; GROUP], self.gamma);
        self.center(simd, x, out, &mut factors);
        for (out, factor) in out.chunks_mut(gamma.len()).zip(factors) {
            map!(simd, centered in out, |gamma, beta| (centered * factor).mul_add(gamma, beta));
        }
    }

    /// Writes the gradient of `x`, and those of gamma and beta one after the other.
    pub fn backward(&self, x: &[f32], dy: &[f32], dx: &mut [f32], dweights: &mut [f32]) {
        let width = self.gamma.len();
        assert!(
            x.len() == dy.len() && x.len() == dx.len() && x.len().is_multiple_of(width),
            "the slices are not rows of {width}"
        );
        let groups = x.len().div_ceil((GROUP * width).max(1));
        let (mut shares, tasks) =
            (Scratch::<f32>::new(groups * 2 * width), parallel::tasks_for(2 * x.len()).min(groups));
        let (dx, all_shares) = (Disjoint(dx.as_mut_ptr()), Disjoint(shares.as_mut_ptr()));
        parallel::for_each(tasks, &|task| {
            let mut scaled = Scratch::new(width);
            for group in part(groups, tasks, task) {
                let rows = group * GROUP * width..x.len().min((group + 1) * GROUP * width);
                // SAFETY: each group has its own rows of `dx`, which is as long as `x`, and its own share.
                let (dx, share) = unsafe {
                    let share = std::slice::from_raw_parts_mut(all_shares.get().add(group * 2 * width), 2 * width);
                    (std::slice::from_raw_parts_mut(dx.get().add(rows.start), rows.len()), share)
                };
                dispatch!(simd => self.backward_group(simd, [&x[rows.clone()], &dy[rows.clone()]], dx, share, &mut scaled));
            }
        });
        reduce(Reduction::Sum, &shares, [1, groups, 2 * width], dweights);
    }

    #[inline(always)]
    fn backward_group<S: Simd>(
        &self,
        simd: S,
        [x, dy]: [&[f32]; 2],
        dx: &mut [f32],
        share: &mut [f32],
        scaled: &mut [f32],
    ) {
        let (mut factors, gamma) = ([0.; GROUP], self.gamma);
        self.center(simd, x, dx, &mut factors);
        share.fill(0.);
        let (dgamma, dbeta) = share.split_at_mut(gamma.len());
        for ((row, dy), factor) in dx.chunks_mut(gamma.len()).zip(dy.chunks(gamma.len())).zip(factors) {
            let centered = &*row;
            map!(simd, sum in dgamma, |dy, centered| (centered * factor).mul_add(dy, sum));
            map!(simd, sum in dbeta, |dy| sum + dy);
            map!(simd, scaled, |dy, gamma| dy * gamma * factor);
            let scaled = &*scaled;
            let (mean, slope) =
                (mean_product(simd, scaled, None), mean_product(simd, scaled, Some(centered)) * factor * factor);
            map!(simd, centered in row, |scaled| scaled - mean - centered * slope);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, check, integers, output, pick};

    fn naive(x: &[f64], gamma: &[f64], beta: &[f64]) -> Vec<f64> {
        let normalize = |row: &[f64]| {
            let mean = row.iter().sum::<f64>() / row.len() as f64;
            let deviation = (row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / row.len() as f64 + 0.25).sqrt();
            (0..row.len()).map(|i| (row[i] - mean) / deviation * gamma[i] + beta[i]).collect::<Vec<_>>()
        };
        x.chunks(gamma.len()).flat_map(normalize).collect()
    }

    #[test]
    fn matches_the_naive_twin_and_its_differences() {
        check(40, |rng| {
            let (rows, width) = (pick(rng, &[0, 1, 20, 150]), pick(rng, &[1, 5, 32, 77]));
            let [x, gamma, beta, dy] = [rows * width, width, width, rows * width].map(|len| integers(rng, len));
            let (norm, direction) = (LayerNorm { gamma: &gamma, epsilon: 0.25 }, integers(rng, x.len() + 2 * width));
            let moved = |by: f64| {
                let all: Vec<_> = x
                    .iter()
                    .chain(&gamma)
                    .chain(&beta)
                    .zip(&direction)
                    .map(|(&x, &d)| f64::from(x) + by * f64::from(d))
                    .collect();
                naive(&all[..x.len()], &all[x.len()..][..width], &all[x.len() + width..])
            };
            let want: Vec<_> = moved(0.).iter().map(|&y| y as f32).collect();
            assert_close(&output(x.len(), |out| norm.forward(&x, &beta, out)), &want, 1e-5);

            let mut dweights = vec![f32::NAN; 2 * width];
            let dx = output(x.len(), |dx| norm.backward(&x, &dy, dx, &mut dweights));
            let slope: f64 =
                dx.iter().chain(&dweights).zip(&direction).map(|(&gradient, &d)| f64::from(gradient * d)).sum();
            let loss = |by| moved(by).iter().zip(&dy).map(|(y, &weight)| y * f64::from(weight)).sum::<f64>();
            assert_close(&[slope as f32], &[((loss(1e-6) - loss(-1e-6)) / 2e-6) as f32], 1e-3);
        });
    }
}
