//! A whole LSTM sequence and its gradient.
//!
//! Each thread takes some of the batch through all steps, so none waits. With too few samples for that, a step's time goes on
//! reading the recurrent kernel, and each thread takes some of the units instead.

mod gates;
mod recall;
#[cfg(test)]
mod tests;

use std::marker::PhantomData;
use std::ops::Range;

use self::gates::{activate, differentiate};
use crate::matmul::{Product, matmul_fetching, pack};
use crate::parallel::{self, Disjoint, part};
use crate::scratch::Scratch;
use crate::simd::{self, dispatch, prefetch};
use crate::{Epilogue, Packed, Weights};

/// The elements of a cache line.
const LINE: usize = 16;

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

/// An array of which each task writes its own part.
struct Shared<'a> {
    at: Disjoint<f32>,
    len: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

impl<'a> Shared<'a> {
    fn new(values: &'a mut [f32]) -> Self {
        Self { at: Disjoint(values.as_mut_ptr()), len: values.len(), borrow: PhantomData }
    }

    fn place(&self, start: usize, len: usize) -> *mut [f32] {
        assert!(start + len <= self.len, "an array does not match the sequence");
        std::ptr::slice_from_raw_parts_mut(self.at.get().wrapping_add(start), len)
    }
}

/// Asks for elements that will soon be needed. A long sequence does not fit the cache.
fn fetch(array: *const f32, start: usize, len: usize) {
    (start..start + len).step_by(LINE).for_each(|at| prefetch::<false>(array.wrapping_add(at).cast()));
}

fn add(sums: &mut [f32], terms: &[f32]) {
    dispatch!(_ => sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term));
}

fn quarters(gates: &mut [f32]) -> [&mut [f32]; 4] {
    let mut quarters = gates.chunks_exact_mut(gates.len() / 4);
    [(); 4].map(|()| quarters.next().expect("there are four gates"))
}

impl Lstm<'_> {
    fn is_live(&self, row: usize) -> bool {
        self.mask.is_none_or(|mask| mask[row] != 0)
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
        /// With more units than this, a step's product is long enough to share itself out.
        const MOST_UNITS: usize = 512;
        let Self { steps, batch, units, .. } = *self;
        if gates.is_empty() {
            return;
        }
        let arrays @ [gates, h, _] = &[gates, h, c].map(Shared::new);
        if batch < 3 && steps > 2 && units <= MOST_UNITS {
            return self.forward_by_units(arrays);
        }
        let product = Product { m: batch, n: 4 * units, k: units, transpose_a: false, transpose_b: false };
        self.by_samples(product, |samples, product, weights| {
            let mut sums = Scratch::new(samples.len() * 4 * units);
            for first in (0..steps).map(|step| step * batch + samples.start) {
                // SAFETY: no other task has these samples.
                let (before, shares) =
                    unsafe { (&*h.place(first * units, sums.len() / 4), &*gates.place(4 * first * units, sums.len())) };
                matmul_fetching(product, before, weights, &Epilogue::default(), shares, &mut sums);
                for (row, sums) in (first..).zip(sums.chunks_exact_mut(4 * units)) {
                    // SAFETY: as above.
                    unsafe { self.finish(arrays, row, 0..units, sums) };
                }
            }
        });
    }

    fn forward_by_units(&self, arrays @ [gates, h, _]: &[Shared; 3]) {
        /// A thread's part of a step must outweigh the threads' meeting.
        const UNITS_FOR_A_THREAD: usize = 48;
        let (Self { steps, batch, units, .. }, level) = (*self, simd::level());
        let (lines, parts) = (units.div_ceil(LINE), (units / UNITS_FOR_A_THREAD).clamp(1, parallel::threads()));
        let mut weights = Scratch::new(lines * LINE * 4 * units);
        let weights = Shared::new(&mut weights);
        parallel::in_rounds(steps, parts, &|step, index| {
            let lines = part(lines, parts, index);
            let own = lines.start * LINE..units.min(lines.end * LINE);
            // SAFETY: these are the part's own, and its rounds come one after another.
            let weights = unsafe { &mut *weights.place(own.start * 4 * units, lines.len() * LINE * 4 * units) };
            if step == 0 {
                dispatch!(level, simd => recall::pack(simd, self.recurrent, units, own.clone(), weights));
            }
            let mut sums = Scratch::new(4 * own.len());
            for row in step * batch..(step + 1) * batch {
                fetch(h.at.get(), row * units, units);
                (0..4).for_each(|gate| fetch(gates.at.get(), (4 * row + gate) * units + own.start, own.len()));
                // SAFETY: an earlier round wrote these, and no task of this one does.
                let before = unsafe { &*h.place(row * units, units) };
                dispatch!(level, simd => recall::multiply(simd, before, weights, row % 2 == 1, quarters(&mut sums)));
                // SAFETY: no other task of this round has these units.
                unsafe { self.finish(arrays, row, own.clone(), &sums) };
            }
        });
    }

    /// Ends a step for some units of a sample, given the state's share of their gates. `row` counts steps and samples.
    ///
    /// # Safety
    /// Nothing else may use these units of the row's gates and new states meanwhile, or write those of its old states.
    unsafe fn finish(&self, [gates, h, c]: &[Shared; 3], row: usize, own: Range<usize>, recalled: &[f32]) {
        let (units, step, len) = (self.units, self.batch * self.units, own.len());
        let (state, places) = (row * units + own.start, [0, 1, 2, 3].map(|gate| (4 * row + gate) * units + own.start));

        [h, c].iter().for_each(|states| fetch(states.at.get(), state + 2 * step, len));
        // SAFETY: the places are checked and lie apart, and the caller vouches for other threads.
        let (mut gates, [h_before, c_before], [h, c]) = unsafe {
            (
                places.map(|place| &mut *gates.place(place, len)),
                [h, c].map(|states| &*states.place(state, len)),
                [h, c].map(|states| &mut *states.place(state + step, len)),
            )
        };
        if self.is_live(row) {
            gates.iter_mut().zip(recalled.chunks_exact(len)).for_each(|(gate, recalled)| add(gate, recalled));
            dispatch!(simd => activate(simd, gates, c_before, h, c));
        } else {
            h.copy_from_slice(h_before);
            c.copy_from_slice(c_before);
        }
    }

    /// Turns `gates` from the activations into the gradient of their inputs, and writes the gradients of the first states.
    /// `upstream` holds those of `h` and `c` for their last steps, before which they are zero.
    pub fn backward(&self, gates: &mut [f32], c: &[f32], upstream: [&[f32]; 2], dh: &mut [f32], dc: &mut [f32]) {
        let Self { steps, batch, units, .. } = *self;
        if dh.is_empty() {
            return;
        }
        let [gates, dh, dc] = [gates, dh, dc].map(Shared::new);
        let product = Product { m: batch, n: units, k: 4 * units, transpose_a: false, transpose_b: true };
        self.by_samples(product, |samples, product, weights| {
            let len = samples.len() * units;
            // SAFETY: no other task has these samples.
            let [dh, dc] = [&dh, &dc].map(|array| unsafe { &mut *array.place(samples.start * units, len) });
            let mut skipped = Scratch::new(len);
            let add_upstream = |step: usize, dh: &mut [f32], dc: &mut [f32]| {
                for (sums, given) in [dh, dc].into_iter().zip(upstream) {
                    if let Some(start) = ((step * batch + samples.start) * units + given.len()).checked_sub(c.len()) {
                        add(sums, &given[start..][..len]);
                    }
                }
            };
            dh.fill(0.);
            dc.fill(0.);
            for step in (0..steps).rev() {
                add_upstream(step + 1, dh, dc);
                let first = step * batch + samples.start;
                // SAFETY: as above.
                let slopes = unsafe { &mut *gates.place(4 * first * units, 4 * len) };
                for (sample, slopes) in slopes.chunks_exact_mut(4 * units).enumerate() {
                    let (row, own) = (first + sample, sample * units..(sample + 1) * units);
                    fetch(c.as_ptr(), row.saturating_sub(batch) * units, units);
                    if self.is_live(row) {
                        skipped[own.clone()].fill(0.);
                        let states = [row, row + batch].map(|row| &c[row * units..][..units]);
                        dispatch!(simd => differentiate(simd, quarters(slopes), states, &dh[own.clone()], &mut dc[own]));
                    } else {
                        skipped[own.clone()].copy_from_slice(&dh[own]);
                        slopes.fill(0.);
                    }
                }
                // SAFETY: as above, and these are of another step.
let later = first.checked_sub(batch).map_or(&[][..], |next| unsafe { &*gates.place(4 * next * units, 4 * len) });
matmul_fetching(product, slopes, weights, &Epilogue { residual: Some(&skipped), ..Epilogue::default() }, later, dh);
            }
            add_upstream(0, dh, dc);
        });
    }
}

/// One step's new states, from the sums that go into its gates. Rows of `h` and `c` are `units` long.
pub fn advance(units: usize, sums: &[f32], c_before: &[f32], h: &mut [f32], c: &mut [f32]) {
    assert!([sums.len(), 4 * c_before.len(), 4 * c.len()] == [4 * h.len(); 3], "the slices do not match the step");
    let (cycles, c) = (12 * h.len(), Shared::new(c));
    parallel::for_each_rows(h, units, cycles, |first, h| {
        let mut gates = Scratch::new(4 * units);
        for (row, h) in (first..).zip(h.chunks_exact_mut(units)) {
            // SAFETY: no other task has this row.
            let c = unsafe { &mut *c.place(row * units, units) };
            gates.copy_from_slice(&sums[row * 4 * units..][..4 * units]);
            dispatch!(simd => activate(simd, quarters(&mut gates), &c_before[row * units..][..units], h, c));
        }
    });
}
