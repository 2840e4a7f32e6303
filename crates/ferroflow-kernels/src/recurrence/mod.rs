//! An LSTM or a GRU over a whole sequence, and its gradient.
//!
//! Each thread takes some of the batch through all steps, so none waits. With few samples or many units, a step's time goes
//! on reading the recurrent kernel, and in the forward pass each thread takes some of the units instead.

mod backward;
mod forward;
mod gru;
mod lstm;
mod panels;
#[cfg(test)]
mod tests;

use std::ops::Range;

use ferroflow_ir::recurrence::Recurrence;

pub use self::backward::Gradients;
use crate::parallel::{self, part};

/// One call of a [`Recurrence`]. Its `[steps, batch]` axes change places unless it is time-major.
#[derive(Clone, Copy, Debug)]
pub struct Sequence<'a> {
    /// What is computed.
    pub settings: Recurrence,
    /// The count of steps.
    pub steps: usize,
    /// The count of samples, which is not zero.
    pub batch: usize,
    /// The size of each state, which is not zero.
    pub units: usize,
    /// `[units, gates * units]`.
    pub recurrent: &'a [f32],
    /// `[gates * units]`: what a GRU adds to the recurrent product.
    pub recurrent_bias: Option<&'a [f32]>,
    /// `[steps, batch]`: zero where a sample keeps its states.
    pub mask: Option<&'a [u8]>,
    /// `[batch, units]`: what the output state is multiplied by on its way into the recurrent product.
    pub dropout: Option<&'a [f32]>,
}

/// The states, or their gradients, each of `[batch, units]`. A pass starts from them, and leaves its last ones there.
pub struct States<'a> {
    /// The output state.
    pub h: &'a mut [f32],
    /// An LSTM's carry, which for a GRU is empty.
    pub c: &'a mut [f32],
}

impl Sequence<'_> {
    /// The length of a sample's gates.
    fn width(&self) -> usize {
        self.settings.cell.gates() * self.units
    }

    /// The position of the step that runs after `round` others.
    #[inline(always)]
    fn step_of(&self, round: usize) -> usize {
        if self.settings.reverse { self.steps - 1 - round } else { round }
    }

    /// Which row of a sequence holds a sample's step.
    #[inline(always)]
    fn row(&self, step: usize, sample: usize) -> usize {
        if self.settings.time_major { step * self.batch + sample } else { sample * self.steps + step }
    }

    #[inline(always)]
    fn is_live(&self, step: usize, sample: usize) -> bool {
        self.mask.is_none_or(|mask| mask[self.row(step, sample)] != 0)
    }

    /// `samples`, without the masked ones at either end. Only these need the recurrent product.
    #[inline(always)]
    fn live_range(&self, step: usize, samples: Range<usize>) -> Range<usize> {
        let start = samples.clone().find(|&sample| self.is_live(step, sample)).unwrap_or(samples.end);
        start..(start..samples.end).rfind(|&sample| self.is_live(step, sample)).map_or(start, |last| last + 1)
    }

    /// Where a sample's units start in one of the reserve's planes.
    #[inline(always)]
    fn reserve_place(&self, plane: usize, step: usize, sample: usize) -> usize {
        (plane * self.steps * self.batch + self.row(step, sample)) * self.units
    }

    /// Calls `task` with each thread's samples.
    fn by_samples(&self, task: impl Fn(Range<usize>) + Sync) {
        let cycles = (self.steps * self.batch).saturating_mul(self.recurrent.len()) / 16;
        let tasks = parallel::tasks_for(cycles).min(parallel::threads()).min(self.batch);
        parallel::for_each(tasks, &|index| task(part(self.batch, tasks, index)));
    }
}

/// The first `N` runs of `len` elements that start `stride` apart.
#[inline(always)]
fn runs<const N: usize>(values: &[f32], stride: usize, len: usize) -> [&[f32]; N] {
    let mut runs = [&values[..0]; N];
    for (index, run) in runs.iter_mut().enumerate() {
        *run = &values[index * stride..][..len];
    }
    runs
}

/// [`runs`], to be written.
#[inline(always)]
fn runs_mut<const N: usize>(mut values: &mut [f32], stride: usize, len: usize) -> [&mut [f32]; N] {
    let mut runs: [&mut [f32]; N] = std::array::from_fn(|_| Default::default());
    for run in &mut runs {
        let (first, rest) = values.split_at_mut(stride.min(values.len()));
        (*run, values) = (&mut first[..len], rest);
    }
    runs
}
