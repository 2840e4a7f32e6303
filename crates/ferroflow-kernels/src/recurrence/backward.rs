//! The gradients of a sequence's inputs, weights and first states.

use std::ops::Range;

use fearless_simd::prelude::*;
use ferroflow_ir::recurrence::Cell;

use super::panels::Panels;
use super::{Sequence, States, gru, lstm, runs, runs_mut};
use crate::matmul::{Product, matmul};
use crate::reduce::{Reduction, reduce};
use crate::scratch::{LINE, Scratch};
use crate::shared::Shared;
use crate::simd::vector::map;
use crate::simd::{self, dispatch, prefetch_all};
use crate::small_product::{Left, SmallProduct};

/// Where the gradients go. Each is shaped like its operand.
pub struct Gradients<'a> {
    /// That of the inputs' share of the gates.
    pub shares: &'a mut [f32],
    /// The recurrent kernel's.
    pub recurrent: &'a mut [f32],
    /// The recurrent bias's, or nothing.
    pub recurrent_bias: &'a mut [f32],
    /// That of the recurrent products, like `shares`, for a GRU whose reset gate comes after them. Other cells ignore it.
    pub products: &'a mut [f32],
}

/// What all tasks read.
struct Given<'a> {
    reserve: &'a [f32],
    doutputs: Option<&'a [f32]>,
    /// The transposed columns of the gates whose product reads the state itself.
    weights: Panels,
    /// Those of the candidate, where its product reads the state after the reset.
    candidate_weights: Option<Panels>,
}

/// A task's part of one step. Each slice starts with its first sample's row, and ends with its last one's.
struct Part<'a> {
    step: usize,
    samples: Range<usize>,
    dh: &'a mut [f32],
    dc: &'a mut [f32],
    dgates: &'a mut [f32],
    /// The gradients of the recurrent products. They are empty unless a late reset makes them differ from the gates'.
    dproducts: &'a mut [f32],
    /// Room for a product with the transposed kernel.
    recalled: &'a mut [f32],
}

impl Sequence<'_> {
    /// Writes the gradients, from the reserve of [`forward`](Self::forward), the gradient of its outputs if there is one,
    /// and that of its last states, which becomes that of the first.
    pub fn backward(&self, reserve: &[f32], doutputs: Option<&[f32]>, dstates: States, gradients: Gradients) {
        let (cell, rows) = (self.settings.cell, self.steps * self.batch);
        let is_reset_late = cell == Cell::Gru { reset_after: true };
        let dproducts = if is_reset_late { gradients.products } else { &mut [] };
        self.through_time(reserve, doutputs, dstates, gradients.shares, dproducts);

        let dproducts = if is_reset_late { &*dproducts } else { &*gradients.shares };
        let plane = |index| &reserve[self.reserve_place(index, 0, 0)..][..rows * self.units];
        let dropped = self.dropout.map(|dropout| {
            let mut dropped = Scratch::new(rows * self.units);
            dispatch!(simd => for (sample, dropout) in dropout.chunks_exact(self.units).enumerate() {
                for start in (0..self.steps).map(|step| self.row(step, sample) * self.units) {
                    multiply(simd, &plane(0)[start..][..self.units], dropout, &mut dropped[start..][..self.units]);
                }
            });
            dropped
        });
        let states = dropped.as_deref().unwrap_or(plane(0));
        if cell == (Cell::Gru { reset_after: false }) {
            self.columns_gradient(states, dproducts, 0..2 * self.units, gradients.recurrent);
            self.columns_gradient(plane(4), dproducts, 2 * self.units..3 * self.units, gradients.recurrent);
        } else {
            matmul(self.over_rows(self.width()), states, dproducts, gradients.recurrent);
        }
        if !gradients.recurrent_bias.is_empty() {
            reduce(Reduction::Sum, dproducts, [1, rows, self.width()], gradients.recurrent_bias);
        }
    }

    /// The product that sums a kernel's gradient over all steps and samples.
    fn over_rows(&self, columns: usize) -> Product {
        Product { m: self.units, n: columns, k: self.steps * self.batch, transpose_a: true, transpose_b: false }
    }

    /// Writes the gradient of some of the kernel's columns, from the states that they multiplied.
    fn columns_gradient(&self, states: &[f32], dproducts: &[f32], columns: Range<usize>, drecurrent: &mut [f32]) {
        let mut slopes = Scratch::new(self.steps * self.batch * columns.len());
        for (own, all) in slopes.chunks_exact_mut(columns.len()).zip(dproducts.chunks_exact(self.width())) {
            own.copy_from_slice(&all[columns.clone()]);
        }
        let mut gradient = Scratch::new(self.units * columns.len());
        matmul(self.over_rows(columns.len()), states, &slopes, &mut gradient);
        for (own, all) in gradient.chunks_exact(columns.len()).zip(drecurrent.chunks_exact_mut(self.width())) {
            all[columns.clone()].copy_from_slice(own);
        }
    }

    fn through_time(
        &self,
        reserve: &[f32],
        doutputs: Option<&[f32]>,
        dstates: States,
        dgates: &mut [f32],
        dproducts: &mut [f32],
    ) {
        let (cell, level) = (self.settings.cell, simd::level());
        let is_reset_early = cell == Cell::Gru { reset_after: false };
        let weights = Panels::transposed(level, self, 0..if is_reset_early { 2 } else { cell.gates() });
        let candidate_weights = is_reset_early.then(|| Panels::transposed(level, self, 2..3));
        let given = Given { reserve, doutputs, weights, candidate_weights };
        let [dh, dc, dgates, dproducts] = [dstates.h, dstates.c, dgates, dproducts].map(Shared::new);
        self.by_samples(|samples| {
            let mut recalled = Scratch::new(samples.len() * self.units.next_multiple_of(LINE));
            for step in (0..self.steps).rev().map(|round| self.step_of(round)) {
                let rows = self.row(step, samples.start)..self.row(step, samples.end - 1) + 1;
                let pieces = [
                    (&dh, &samples, self.units),
                    (&dc, &samples, self.units),
                    (&dgates, &rows, self.width()),
                    (&dproducts, &rows, self.width()),
                ];
                let [dh, dc, dgates, dproducts] = pieces.map(|(array, rows, len)| match array.is_empty() {
                    true => &mut [][..],
                    // SAFETY: in either layout all these rows are of the task's own samples.
                    false => unsafe { array.piece_mut(rows.start * len, rows.len() * len) },
                });
                let part = Part { step, samples: samples.clone(), dh, dc, dgates, dproducts, recalled: &mut recalled };
                dispatch!(level, simd => self.step_back(simd, &given, part));
            }
        });
    }

    /// A sample's units in the reserve's planes.
    #[inline(always)]
    fn reserved<'a, const PLANES: usize>(&self, given: &Given<'a>, step: usize, sample: usize) -> [&'a [f32]; PLANES] {
        runs(&given.reserve[self.reserve_place(0, step, sample)..], self.reserve_place(1, 0, 0), self.units)
    }

    /// The distance between the gates of neighbouring samples.
    #[inline(always)]
    fn sample_stride(&self) -> usize {
        self.row(0, 1) * self.width()
    }

    #[inline(always)]
    fn step_back<S: Simd>(&self, simd: S, given: &Given, mut part: Part) {
        for sample in part.samples.clone() {
            self.fetch_earlier(given, part.step, sample);
            self.differentiate(simd, given, &mut part, sample);
        }
        let live = self.live_range(part.step, part.samples.clone());
        if live.is_empty() {
            return;
        }
        let (units, first) = (self.units, live.start - part.samples.start);
        let (dh, dgates) = (&mut part.dh[first * units..], &mut part.dgates[first * self.sample_stride()..]);
        let columns = given.weights.columns;
        let through = |slopes: &[f32], weights: &Panels, out: &mut [f32]| {
            let (left, right) = (Left::rows(slopes, self.sample_stride()), weights.right());
            SmallProduct { left, right, rows: live.len(), columns, terms: weights.terms }.write(simd, out, columns);
        };
        if let Some(weights) = &given.candidate_weights {
            through(&dgates[2 * units..], weights, part.recalled);
            let rows = part.recalled.chunks_exact_mut(columns).zip(dgates.chunks_mut(self.sample_stride()));
            for (sample, (dscaled, dgates)) in live.clone().zip(rows) {
                let reserved = self.reserved(given, part.step, sample);
                gru::differentiate_early_reset(simd, reserved, &mut dscaled[..units], &mut dgates[units..2 * units]);
            }
            self.add_recalled(simd, live.clone(), part.recalled, columns, dh);
        }
        let dproducts =
            if part.dproducts.is_empty() { dgates } else { &mut part.dproducts[first * self.sample_stride()..] };
        through(dproducts, &given.weights, part.recalled);
        self.add_recalled(simd, live.clone(), part.recalled, columns, dh);
    }

    /// Asks for what the next step back will read of a sample.
    #[inline(always)]
    fn fetch_earlier(&self, given: &Given, step: usize, sample: usize) {
        let earlier = if self.settings.reverse { step + 1 } else { step.wrapping_sub(1) };
        if earlier < self.steps {
            for plane in 0..self.settings.cell.reserved() {
                prefetch_all(&given.reserve[self.reserve_place(plane, earlier, sample)..][..self.units]);
            }
            if let Some(doutputs) = given.doutputs {
                prefetch_all(&doutputs[self.row(earlier, sample) * self.units..][..self.units]);
            }
        }
    }

    /// Does for one sample all that needs no product.
    #[inline(always)]
    fn differentiate<S: Simd>(&self, simd: S, given: &Given, part: &mut Part, sample: usize) {
        let (units, row) = (self.units, sample - part.samples.start);
        let gates = row * self.sample_stride()..row * self.sample_stride() + self.width();
        let (dh, dgates) = (&mut part.dh[row * units..][..units], &mut part.dgates[gates.clone()]);
        let dproducts = part.dproducts.get_mut(gates);
        let is_live = self.is_live(part.step, sample);
        if let Some(doutputs) = given.doutputs.filter(|_| is_live || !self.settings.zeroes_masked) {
            let doutput = &doutputs[self.row(part.step, sample) * units..][..units];
            map!(simd, sum in &mut *dh, |doutput| sum + doutput);
        }
        if !is_live {
            dgates.fill(0.);
            dproducts.unwrap_or_default().fill(0.);
        } else if self.settings.cell == Cell::Lstm {
            let dc = &mut part.dc[row * units..][..units];
            lstm::differentiate(simd, self.reserved(given, part.step, sample), dh, dc, runs_mut(dgates, units, units));
        } else {
            let reserved = self.reserved(given, part.step, sample);
            let [dupdate, dreset, dcandidate] = runs_mut(dgates, units, units);
            gru::differentiate_mix(simd, reserved, dh, dupdate, dcandidate);
            if let Some(dproducts) = dproducts {
                let dgates = [dupdate, dreset, dcandidate];
                gru::differentiate_late_reset(simd, reserved, dgates, runs_mut(dproducts, units, units));
            }
        }
    }

    /// Adds the gradients of some samples' states after dropout to those of the states.
    #[inline(always)]
    fn add_recalled<S: Simd>(&self, simd: S, samples: Range<usize>, recalled: &[f32], stride: usize, dh: &mut [f32]) {
        for (sample, (recalled, dh)) in samples.zip(recalled.chunks_exact(stride).zip(dh.chunks_exact_mut(self.units)))
        {
            let recalled = &recalled[..self.units];
            match self.dropout.map(|dropout| &dropout[sample * self.units..][..self.units]) {
                Some(dropout) => map!(simd, sum in dh, |recalled, dropout| recalled.mul_add(dropout, sum)),
                None => map!(simd, sum in dh, |recalled| sum + recalled),
            }
        }
    }
}

#[inline(always)]
fn multiply<S: Simd>(simd: S, a: &[f32], b: &[f32], out: &mut [f32]) {
    map!(simd, out, |a, b| a * b);
}
