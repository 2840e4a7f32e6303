//! Layer and RMS norms, which treat each row by itself.

use fearless_simd::prelude::*;
use ferroflow_ir::norm::Norm;

use super::Gradients;
use crate::parallel::{self, part};
use crate::reduce::{Reduction, reduce};
use crate::scratch::Scratch;
use crate::shared::Shared;
use crate::simd::dispatch;
use crate::simd::vector::{lanes, load, map, splat};

/// The rows that go through each pass together, so that the processor can overlap their sums.
const BUNDLE: usize = 8;
/// The rows whose share of the weights' gradients is summed together. It is fixed, so that the order of the sum is.
const GROUP: usize = 8 * BUNDLE;

/// A [`Norm`] over rows as long as `scale`.
#[derive(Clone, Copy, Debug)]
pub struct RowNorm<'a> {
    /// What is computed.
    pub settings: Norm,
    /// What the normalised rows are multiplied by.
    pub scale: &'a [f32],
}

/// The mean of `a * b`, where a missing `b` is ones.
#[inline(always)]
fn mean_product<S: Simd>(simd: S, a: &[f32], b: Option<&[f32]>) -> f32 {
    let (mut even, mut odd) = (splat(simd, 0.), splat(simd, 0.));
    for start in (0..a.len()).step_by(lanes::<S>()) {
        let term = load(simd, &a[start..]);
        let sum = if let Some(b) = b { term.mul_add(load(simd, &b[start..]), even) } else { even + term };
        // Two sums take turns, so that neither waits for its last addition.
        (even, odd) = (odd, sum);
    }
    (even + odd).reduce_sum() / a.len() as f32
}

impl RowNorm<'_> {
    /// Writes a bundle's rows less their means, if the norm centres them, and gives the factors that then normalise them.
    #[inline(always)]
    fn center<S: Simd>(&self, simd: S, x: &[f32], centered: &mut [f32]) -> [f32; BUNDLE] {
        let width = self.scale.len();
        if self.settings.centers {
            let mut means = [0.; BUNDLE];
            for (x, mean) in x.chunks_exact(width).zip(&mut means) {
                *mean = mean_product(simd, x, None);
            }
            for ((x, centered), mean) in x.chunks_exact(width).zip(centered.chunks_exact_mut(width)).zip(means) {
                map!(simd, centered, |x| x - mean);
            }
        }
        let mut variances = [0.; BUNDLE];
        let rows = if self.settings.centers { &*centered } else { x };
        for (row, variance) in rows.chunks_exact(width).zip(&mut variances) {
            *variance = mean_product(simd, row, Some(row));
        }
        variances.map(|variance| 1. / (variance + self.settings.epsilon).sqrt())
    }

    /// Normalises `x` into `out`. `offset` is read only if the norm centres.
    pub fn forward(&self, x: &[f32], offset: &[f32], out: &mut [f32]) {
        let width = self.scale.len();
        assert!(x.len() == out.len() && x.len().is_multiple_of(width), "the slices are not rows of {width}");
        parallel::for_each_rows(out, width, x.len() / 2, |first, out| {
            dispatch!(simd => for (x, out) in x[first * width..].chunks(BUNDLE * width).zip(out.chunks_mut(BUNDLE * width)) {
                self.forward_bundle(simd, &x[..out.len()], offset, out);
            });
        });
    }

    #[inline(always)]
    fn forward_bundle<S: Simd>(&self, simd: S, x: &[f32], offset: &[f32], out: &mut [f32]) {
        let (factors, scale) = (self.center(simd, x, out), self.scale);
        for ((x, out), factor) in x.chunks_exact(scale.len()).zip(out.chunks_exact_mut(scale.len())).zip(factors) {
            if self.settings.centers {
                map!(simd, centered in out, |scale, offset| (centered * factor).mul_add(scale, offset));
            } else {
                map!(simd, out, |x, scale| x * factor * scale);
            }
        }
    }

    /// Writes the gradients, from that of the output.
    pub fn backward(&self, x: &[f32], dy: &[f32], gradients: Gradients) {
        let (width, share_len) = (self.scale.len(), gradients.weights.len());
        let fits = [dy.len(), gradients.x.len()] == [x.len(); 2] && x.len().is_multiple_of(width);
        assert!(fits, "the slices are not rows of {width}");
        let groups = x.len().div_ceil((GROUP * width).max(1));
        let tasks = parallel::tasks_for(x.len()).min(groups);
        let mut shares = Scratch::<f32>::new(groups * share_len);
        let (dx, all_shares) = (Shared::new(gradients.x), Shared::new(&mut shares));
        parallel::for_each(tasks, &|task| {
            let mut centered = Scratch::new(BUNDLE * width);
            for group in part(groups, tasks, task) {
                let rows = group * GROUP * width..x.len().min((group + 1) * GROUP * width);
                // SAFETY: each group has its own rows and its own share.
                let (dx, share) = unsafe {
                    (dx.piece_mut(rows.start, rows.len()), all_shares.piece_mut(group * share_len, share_len))
                };
                share.fill(0.);
                let bundles = x[rows.clone()].chunks(BUNDLE * width).zip(dy[rows].chunks(BUNDLE * width));
                dispatch!(simd => for ((x, dy), dx) in bundles.zip(dx.chunks_mut(BUNDLE * width)) {
                    self.backward_bundle(simd, x, dy, &mut centered[..x.len()], dx, share);
                });
            }
        });
        reduce(Reduction::Sum, &shares, [1, groups, share_len], gradients.weights);
    }

    #[inline(always)]
    fn backward_bundle<S: Simd>(
        &self,
        simd: S,
        x: &[f32],
        dy: &[f32],
        centered: &mut [f32],
        dx: &mut [f32],
        share: &mut [f32],
    ) {
        let (factors, scale, width) = (self.center(simd, x, centered), self.scale, self.scale.len());
        let centered = if self.settings.centers { &*centered } else { x };
        let (dscale, doffset) = share.split_at_mut(width);
        let rows = || centered.chunks_exact(width).zip(dy.chunks_exact(width)).zip(factors);
        for (((centered, dy), factor), dx) in rows().zip(dx.chunks_exact_mut(width)) {
            map!(simd, sum in dscale, |dy, centered| (centered * factor).mul_add(dy, sum));
            if self.settings.centers {
                map!(simd, sum in doffset, |dy| sum + dy);
            }
            map!(simd, dx, |dy, scale| dy * scale * factor);
        }
        // So far the statistics were taken as constants. Their own gradients take away a mean and a slope.
        for (((centered, _), factor), dx) in rows().zip(dx.chunks_exact_mut(width)) {
            let mean = if self.settings.centers { mean_product(simd, dx, None) } else { 0. };
            let slope = mean_product(simd, dx, Some(centered)) * factor * factor;
            map!(simd, direct in dx, |centered| direct - mean - centered * slope);
        }
    }
}
