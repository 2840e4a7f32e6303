//! The forward pass.

use std::ops::Range;

use fearless_simd::prelude::*;
use ferroflow_ir::recurrence::Cell;
use smallvec::SmallVec;

use super::panels::Panels;
use super::{Sequence, States, gru, lstm, runs, runs_mut};
use crate::parallel::{self, part};
use crate::scratch::{LINE, Scratch};
use crate::shared::Shared;
use crate::simd::vector::{lanes, map};
use crate::simd::{self, Level, dispatch, prefetch_all};
use crate::small_product::{Left, Right, SmallProduct};

const RESETS_EARLY: Cell = Cell::Gru { reset_after: false };

/// What the tasks read and write.
struct Arrays<'a> {
    shares: &'a [f32],
    h: Shared<'a>,
    c: Shared<'a>,
    /// Two copies of `h` after dropout. A round's products read one, while its new states go to the other.
    dropped: Shared<'a>,
    outputs: Shared<'a>,
    reserve: Shared<'a>,
}

/// Some units' columns of the recurrent kernel.
struct Weights {
    units: Range<usize>,
    /// Those of all gates, or of the two gates and then the candidate where the reset comes between. There are none if
    /// the kernel is read where it lies.
    packed: [Option<Panels>; 2],
}

/// A task's part of one step.
struct Part<'a> {
    round: usize,
    samples: Range<usize>,
    weights: &'a Weights,
}

impl Sequence<'_> {
    /// Runs the steps on `shares`, the inputs' `[steps, batch, gates * units]` share of the gates, and writes the
    /// `[steps, batch, units]` outputs. `reserve` is empty, or has such an array for each of [`Cell::reserved`].
    pub fn forward(&self, shares: &[f32], states: States, outputs: &mut [f32], reserve: &mut [f32]) {
        let (Self { steps, batch, units, .. }, level) = (*self, simd::level());
        let mut dropped = Scratch::new(2 * batch * units);
        for (at, (dropped, state)) in dropped.iter_mut().zip(&*states.h).enumerate() {
            *dropped = self.dropout.map_or(*state, |dropout| state * dropout[at]);
        }
        let [h, c, dropped, outputs, reserve] = [states.h, states.c, &mut dropped, outputs, reserve].map(Shared::new);
        let arrays = Arrays { shares, h, c, dropped, outputs, reserve };
        let sums_len = |samples: usize, units: usize| samples * 4 * units.next_multiple_of(LINE);

        let parts = self.parts_of_units();
        if parts == 1 {
            let weights = self.weights(level, 0..units);
            return self.by_samples(|samples| {
                let mut sums = Scratch::new(sums_len(samples.len(), units));
                for round in 0..steps {
                    let part = Part { round, samples: samples.clone(), weights: &weights };
                    // SAFETY: no other task has these samples.
                    dispatch!(level, simd => unsafe { self.step(simd, &arrays, part, &mut sums) });
                }
            });
        }
        let own_units = |index| {
            let lines = part(units.div_ceil(LINE), parts, index);
            lines.start * LINE..units.min(lines.end * LINE)
        };
        let weights = SmallVec::<[_; 4]>::from_iter((0..parts).map(|index| self.weights(level, own_units(index))));
        parallel::in_rounds(steps, parts, &|round, index| {
            let mut sums = Scratch::new(sums_len(batch, weights[index].units.len()));
            let part = Part { round, samples: 0..batch, weights: &weights[index] };
            // SAFETY: no other task of this round has these units, and all those of the round before have ended.
            dispatch!(level, simd => unsafe { self.step(simd, &arrays, part, &mut sums) });
        });
    }

    /// Among how many threads the units are shared out, which is one if it is the samples that are.
    fn parts_of_units(&self) -> usize {
        /// A thread's part of a step must outweigh the threads' meeting.
        const UNITS_FOR_A_THREAD: usize = 48;
        /// About what the second-level cache holds.
        const CACHED: usize = 128 << 10;
        let is_bound_by_weights = self.batch < 3 || self.recurrent.len() > CACHED;
        // An early reset would need the threads to meet twice in a step.
        let suits = is_bound_by_weights && self.settings.cell != RESETS_EARLY;
        if suits { (self.units / UNITS_FOR_A_THREAD).clamp(1, parallel::threads()) } else { 1 }
    }

    fn weights(&self, level: Level, units: Range<usize>) -> Weights {
        let pack = |gates| Some(Panels::of_gates(level, self, gates, units.clone()));
        let packed = match self.settings.cell {
            _ if self.steps * self.batch <= 2 && self.units.is_multiple_of(level.lanes()) => [None, None],
            RESETS_EARLY => [pack(0..2), pack(2..3)],
            cell => [pack(0..cell.gates()), None],
        };
        Weights { units, packed }
    }

    /// Writes some gates' recurrent products with their bias to `sums`, which has a row of four padded gates for each of
    /// the `rows` of `states`.
    #[inline(always)]
    fn recall<S: Simd>(&self, simd: S, part: &Part, gates: Range<usize>, states: Left, rows: usize, sums: &mut [f32]) {
        let units = &part.weights.units;
        let padded = units.len().next_multiple_of(lanes::<S>());
        let product = |right, columns| SmallProduct { left: states, right, rows, columns, terms: self.units };
        match &part.weights.packed[usize::from(gates.start > 0)] {
            Some(panels) if part.round % 2 == 1 => product(panels.right(), panels.columns).write_backwards(
                simd,
                &mut sums[gates.start * padded..],
                4 * padded,
            ),
            Some(panels) => {
                product(panels.right(), panels.columns).write(simd, &mut sums[gates.start * padded..], 4 * padded)
            }
            None => {
                for gate in gates.clone() {
                    let right = Right::rows(&self.recurrent[gate * self.units + units.start..], self.width());
                    product(right, padded).write(simd, &mut sums[gate * padded..], 4 * padded);
                }
            }
        }
        let Some(bias) = self.recurrent_bias else { return };
        for sums in sums.chunks_exact_mut(4 * padded).take(rows) {
            for gate in gates.clone() {
                let bias = &bias[gate * self.units..][units.clone()];
                map!(simd, sum in &mut sums[gate * padded..][..units.len()], |bias| sum + bias);
            }
        }
    }

    /// # Safety
    /// Nothing else may use the part's units of its samples meanwhile, or write any of their units of the round before.
    #[inline(always)]
    unsafe fn step<S: Simd>(&self, simd: S, arrays: &Arrays, part: Part, sums: &mut [f32]) {
        let (step, own) = (self.step_of(part.round), part.weights.units.clone());
        let (live, padded) = (self.live_range(step, part.samples.clone()), own.len().next_multiple_of(lanes::<S>()));
        let cell = self.settings.cell;
        if !live.is_empty() {
            let start = (part.round % 2 * self.batch + live.start) * self.units;
            // SAFETY: the round before wrote this copy, and this round writes the other.
            let dropped = unsafe { arrays.dropped.piece(start, live.len() * self.units) };
            if own.len() < self.units {
                // Other cores hold these lines. Asking for all at once, and early for those to write, overlaps the waits.
                prefetch_all(&dropped[..self.units]);
                let next = ((part.round + 1) % 2 * self.batch + live.start) * self.units + own.start;
                // SAFETY: these are the part's units of the copy that this round writes.
                unsafe { arrays.dropped.piece_mut(next, own.len()) }.fill(0.);
            }
            let gates = 0..if cell == RESETS_EARLY { 2 } else { cell.gates() };
            self.recall(simd, &part, gates, Left::rows(dropped, self.units), live.len(), sums);
            if cell == RESETS_EARLY {
                self.reset_early(simd, &part, arrays.shares, live.clone(), dropped, sums);
            }
        }
        for sample in part.samples.clone() {
            let sums =
                self.is_live(step, sample).then(|| &mut sums[(sample - live.start) * 4 * padded..][..4 * padded]);
            // SAFETY: the caller's promise is passed on.
            unsafe { self.finish(simd, arrays, &part, sample, sums) };
        }
    }

    /// Opens both gates, writes the scaled state after the three gates in each row of `sums`, and recalls the candidate.
    #[inline(always)]
    fn reset_early<S: Simd>(
        &self,
        simd: S,
        part: &Part,
        shares: &[f32],
        live: Range<usize>,
        dropped: &[f32],
        sums: &mut [f32],
    ) {
        let (units, padded) = (self.units, self.units.next_multiple_of(lanes::<S>()));
        let mut all_scaled = Scratch::new(dropped.len());
        let states = dropped.chunks_exact(units).zip(all_scaled.chunks_exact_mut(units));
        for ((sample, sums), (dropped, scaled)) in live.zip(sums.chunks_exact_mut(4 * padded)).zip(states) {
            let shares = &shares[self.row(self.step_of(part.round), sample) * self.width()..];
            let [update, reset, _, kept] = runs_mut(sums, padded, units);
            gru::open(simd, runs(shares, units, units), [update, &mut *reset]);
            let reset = &*reset;
            map!(simd, &mut *scaled, |reset, dropped| reset * dropped);
            copy(simd, scaled, kept);
        }
        self.recall(simd, part, 2..3, Left::rows(&all_scaled, units), dropped.len() / units, sums);
    }

    /// Asks for what a sample's step will read and write. A long sequence does not fit the cache, and the samples and
    /// planes make too many streams for the processor to follow.
    #[inline(always)]
    fn fetch_step(&self, arrays: &Arrays, step: usize, sample: usize, units: &Range<usize>) {
        let (cell, row) = (self.settings.cell, self.row(step, sample));
        for gate in 0..cell.gates() {
            prefetch_all(&arrays.shares[row * self.width() + gate * self.units..][units.clone()]);
        }
        arrays.outputs.prefetch(row * self.units + units.start, units.len());
        for plane in 0..if arrays.reserve.is_empty() { 0 } else { cell.reserved() } {
            arrays.reserve.prefetch(self.reserve_place(plane, step, sample) + units.start, units.len());
        }
    }

    /// Ends a sample's step, from its recurrent products unless it is masked.
    ///
    /// # Safety
    /// As for [`step`](Self::step).
    #[inline(always)]
    unsafe fn finish<S: Simd>(&self, simd: S, arrays: &Arrays, part: &Part, sample: usize, sums: Option<&mut [f32]>) {
        let (step, own) = (self.step_of(part.round), &part.weights.units);
        let (len, state) = (own.len(), sample * self.units + own.start);
        let (padded, cell) = (len.next_multiple_of(lanes::<S>()), self.settings.cell);
        let shares = &arrays.shares[self.row(step, sample) * self.width() + own.start..];
        // SAFETY: these are the part's units of one of its samples, in three arrays.
        let (h, output, dropped) = unsafe {
            (
                arrays.h.piece_mut(state, len),
                arrays.outputs.piece_mut(self.row(step, sample) * self.units + own.start, len),
                arrays.dropped.piece_mut((part.round + 1) % 2 * self.batch * self.units + state, len),
            )
        };
        let reserves = !arrays.reserve.is_empty();
        // SAFETY: as above, and each piece is dropped before the next is taken.
        let reserved =
            |plane| unsafe { arrays.reserve.piece_mut(self.reserve_place(plane, step, sample) + own.start, len) };
        if part.round + 1 < self.steps {
            self.fetch_step(arrays, self.step_of(part.round + 1), sample, own);
        }
        if reserves {
            copy(simd, h, reserved(0));
        }

        let is_live = sums.is_some();
        match sums {
            Some(sums) => {
                if cell == Cell::Lstm {
                    // SAFETY: as above.
                    let c = unsafe { arrays.c.piece_mut(state, len) };
                    if reserves {
                        copy(simd, c, reserved(5));
                    }
                    lstm::advance(simd, runs(shares, self.units, len), runs_mut(sums, padded, len), h, c);
                } else {
                    let [update, reset, candidate, kept] = runs_mut(sums, padded, len);
                    if cell != RESETS_EARLY {
                        gru::open(simd, runs(shares, self.units, len), [&mut *update, &mut *reset]);
                        copy(simd, candidate, kept);
                        let reset = &*reset;
                        map!(simd, product in &mut *candidate, |reset| product * reset);
                    }
                    gru::advance(simd, &shares[2 * self.units..][..len], update, candidate, h);
                }
                if reserves {
                    for (index, values) in runs::<4>(sums, padded, len).into_iter().enumerate() {
                        copy(simd, values, reserved(1 + index));
                    }
                }
            }
            None if reserves => (1..cell.reserved()).for_each(|plane| reserved(plane).fill(0.)),
            None => {}
        }

        let h = &*h;
        if is_live || !self.settings.zeroes_masked {
            copy(simd, h, output)
        } else {
            output.fill(0.)
        }
        match self.dropout.map(|dropout| &dropout[state..][..len]) {
            Some(dropout) => map!(simd, dropped, |h, dropout| h * dropout),
            None => copy(simd, h, dropped),
        }
    }
}

/// For runs so short that calling the library's copy would cost more than copying.
#[inline(always)]
fn copy<S: Simd>(simd: S, from: &[f32], to: &mut [f32]) {
    map!(simd, to, |from| from);
}
