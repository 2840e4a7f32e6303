//! Numbering a model's epochs, for their shuffling and their other random draws.

use parking_lot::Mutex;

/// An epoch goes by the steps that were taken before it, which a saved model keeps. Where those stand still, as in a GAN
/// that never steps the compiled optimizer, the count goes on all the same.
#[derive(Default)]
pub(super) struct EpochCounter(Mutex<Option<LastEpoch>>);

#[derive(Clone, Copy)]
struct LastEpoch {
    steps_before: u64,
    number: u64,
}

impl EpochCounter {
    /// The number of the epoch that is about to start.
    pub(super) fn next(&self, epoch: usize, steps_done: u64) -> u64 {
        let idle = self.0.lock().filter(|last| last.steps_before == steps_done);
        idle.map_or(steps_done, |last| last.number + 1).max(epoch as u64)
    }

    pub(super) fn end(&self, number: u64, steps_before: u64, steps_after: u64) {
        *self.0.lock() = (steps_before == steps_after).then_some(LastEpoch { steps_before, number });
    }
}
