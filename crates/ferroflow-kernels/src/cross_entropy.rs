//! The cross-entropy of a softmax, with its gradient, in one pass over the logits.

use fearless_simd::prelude::*;

use crate::math::functions::{exp, log};
use crate::parallel;
use crate::reduce::Reduction;
use crate::scratch::{LINE, Scratch};
use crate::shared::Shared;
use crate::simd::dispatch;
use crate::simd::transpose::{columns_to_rows, rows_to_columns};
use crate::simd::vector::{Vector, lanes, load, map, splat, store};

/// Short rows go through each step together, in blocks of about this many elements, so that the exponentials fill their
/// vectors.
const BLOCK: usize = 2048;

/// Rows of up to this many logits would leave vectors mostly empty, and go down their lanes instead.
const FEW_CLASSES: usize = 16;

/// The targets of the rows.
#[derive(Clone, Copy)]
pub enum Labels<'a> {
    /// One class for each row.
    Sparse(&'a [i64]),
    /// A weight for each logit.
    Dense(&'a [f32]),
}

/// Writes each row's loss, and its softmax less its target to `gradient`. Without `logits` it finds them in `gradient`.
pub fn cross_entropy(logits: Option<&[f32]>, labels: Labels, losses: &mut [f32], gradient: &mut [f32]) {
    let Some(classes) = gradient.len().checked_div(losses.len()).filter(|&classes| classes > 0) else {
        return losses.fill(0.);
    };
    let (cycles, block_rows) = (gradient.len() + 32 * losses.len(), (BLOCK / classes).max(1));
    let losses = Shared::new(losses);
    parallel::for_each_rows(gradient, classes, cycles, |first, gradient| {
        let mut scratch = Scratch::new(2 * block_rows + classes + FEW_CLASSES * LINE);
        for (first, block) in (first..).step_by(block_rows).zip(gradient.chunks_mut(block_rows * classes)) {
            let elements = first * classes..first * classes + block.len();
            let rows = first..elements.end / classes;
            if let Some(logits) = logits {
                block.copy_from_slice(&logits[elements.clone()]);
            }
            let labels = match labels {
                Labels::Sparse(classes) => Labels::Sparse(&classes[rows.clone()]),
                Labels::Dense(weights) => Labels::Dense(&weights[elements]),
            };
            // SAFETY: no other task has these rows.
            let losses = unsafe { losses.piece_mut(first, rows.len()) };
            match labels {
                Labels::Sparse(labels) if classes <= FEW_CLASSES => {
                    dispatch!(simd => run_by_columns(simd, labels, losses, block, &mut scratch));
                }
                _ => dispatch!(simd => run_block(simd, labels, losses, block, &mut scratch)),
            }
        }
    });
}

/// Takes a vector of rows at a time, with one row in each lane.
#[inline(always)]
fn run_by_columns<S: Simd>(simd: S, labels: &[i64], losses: &mut [f32], block: &mut [f32], scratch: &mut [f32]) {
    let classes = block.len() / losses.len();
    let columns = &mut scratch[..classes * lanes::<S>()];
    let bundles = labels.chunks(lanes::<S>()).zip(losses.chunks_mut(lanes::<S>()));
    for ((labels, losses), rows) in bundles.zip(block.chunks_mut(classes * lanes::<S>())) {
        let starts: [usize; LINE] = std::array::from_fn(|row| row * classes);
        rows_to_columns(simd, rows, &starts[..labels.len()], classes, 1., columns, lanes::<S>());
        let labels = Vector::<S>::from_fn(simd, |lane| labels.get(lane).map_or(0., |&label| label as f32));

        let mut greatest = load(simd, columns);
        for logits in columns.chunks_exact(lanes::<S>()) {
            greatest = greatest.max(load(simd, logits));
        }
        let (mut sum, mut chosen) = (splat(simd, 0.), splat(simd, 0.));
        for (class, logits) in columns.chunks_exact_mut(lanes::<S>()).enumerate() {
            let shifted = load(simd, logits) - greatest;
            let power = exp::<S>(shifted);
            chosen = labels.simd_eq(class as f32).select(shifted, chosen);
            sum += power;
            store::<S>(power, logits);
        }
        store::<S>(log::<S>(sum) - chosen, losses);
        let share = splat(simd, 1.) / sum;
        for (class, powers) in columns.chunks_exact_mut(lanes::<S>()).enumerate() {
            let probability = load(simd, powers) * share;
            store::<S>(labels.simd_eq(class as f32).select(probability - 1., probability), powers);
        }

        let mut targets: [&mut [f32]; LINE] = std::array::from_fn(|_| Default::default());
        targets.iter_mut().zip(rows.chunks_exact_mut(classes)).for_each(|(target, row)| *target = row);
        columns_to_rows(simd, columns, lanes::<S>(), &mut targets[..losses.len()]);
    }
}

/// A row's loss is its target's total weight times the logarithm of its sum, less the weighted logits.
#[inline(always)]
fn run_block<S: Simd>(simd: S, labels: Labels, losses: &mut [f32], block: &mut [f32], scratch: &mut [f32]) {
    let classes = block.len() / losses.len();
    let (sums, scratch) = scratch.split_at_mut(losses.len());
    let (total_weights, scratch) = scratch.split_at_mut(losses.len());
    for (index, row) in block.chunks_exact_mut(classes).enumerate() {
        let greatest = Reduction::Max.run(simd, row);
        (losses[index], total_weights[index]) = match labels {
            Labels::Sparse(labels) => (row[labels[index] as usize] - greatest, 1.),
            Labels::Dense(weights) => {
                let (logits, weights) = (&*row, &weights[index * classes..][..classes]);
                let total_weight = Reduction::Sum.run(simd, weights);
                map!(simd, &mut scratch[..classes], |logits, weights| (logits - greatest) * weights);
                (Reduction::Sum.run(simd, &scratch[..classes]), total_weight)
            }
        };
        sums[index] = greatest;
    }
    for (row, &greatest) in block.chunks_exact_mut(classes).zip(&*sums) {
        map!(simd, logit in row, logit - greatest);
    }
    map!(simd, shifted in &mut *block, exp::<S>(shifted));
    for (row, sum) in block.chunks_exact(classes).zip(&mut *sums) {
        *sum = Reduction::Sum.run(simd, row);
    }
    for (row, sum) in block.chunks_exact_mut(classes).zip(&*sums) {
        let share = sum.recip();
        map!(simd, power in row, power * share);
    }
    match labels {
        Labels::Sparse(labels) => {
            block.chunks_exact_mut(classes).zip(labels).for_each(|(row, &label)| row[label as usize] -= 1.);
        }
        Labels::Dense(weights) => map!(simd, probability in block, |weights| probability - weights),
    }
    let (sums, total_weights) = (&*sums, &*total_weights);
    map!(simd, weighted in losses, |sums, total_weights| total_weights * log::<S>(sums) - weighted);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, check, output, pick};

    /// The loss and the gradient of one row.
    fn naive(logits: &[f32], weights: &[f32]) -> (f32, Vec<f32>) {
        let greatest = f64::from(logits.iter().copied().fold(f32::MIN, f32::max));
        let log_sum = logits.iter().map(|&logit| (f64::from(logit) - greatest).exp()).sum::<f64>().ln();
        let terms =
            logits.iter().zip(weights).map(|(&x, &weight)| (f64::from(x) - greatest - log_sum, f64::from(weight)));
        let loss: f64 = terms.clone().map(|(log, weight)| -log * weight).sum();
        (loss as f32, terms.map(|(log, weight)| (log.exp() - weight) as f32).collect())
    }

    #[test]
    fn matches_the_naive_twin() {
        check(80, |rng| {
            let classes = pick(rng, &[1, 3, 16, 77, 2500]);
            let (rows, spread) = (rng.usize(..12_000 / classes.max(9)), pick(rng, &[1., 20., 1e4]));
            let logits = Vec::from_iter((0..rows * classes).map(|_| (rng.f32() - 0.5) * spread));
            let (is_sparse, chosen) = (rng.bool(), Vec::from_iter((0..rows).map(|_| rng.i64(0..classes as i64))));
            let weight = |at: usize| {
                if is_sparse { f32::from(chosen[at / classes] == (at % classes) as i64) } else { rng.f32() }
            };
            let weights = Vec::from_iter((0..logits.len()).map(weight));
            let labels = if is_sparse { Labels::Sparse(&chosen) } else { Labels::Dense(&weights) };

            let (given, mut gradient) =
                if rng.bool() { (None, logits.clone()) } else { (Some(&logits[..]), vec![f32::NAN; logits.len()]) };
            let losses = output(rows, |losses| cross_entropy(given, labels, losses, &mut gradient));
            let rows =
                logits.chunks(classes).zip(weights.chunks(classes)).map(|(logits, weights)| naive(logits, weights));
            let (want_losses, want_gradient): (Vec<_>, Vec<_>) = rows.unzip();
            assert_close(&losses, &want_losses, 2e-6);
            assert_close(&gradient, &want_gradient.concat(), 1e-6);
        });
    }
}
