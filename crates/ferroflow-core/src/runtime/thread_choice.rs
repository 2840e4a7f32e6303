//! Whether a short plan is faster on one thread.
//!
//! That depends on how far apart the cores are and on what else they do, which change while a program runs. So both ways are
//! timed now and then. The kernels give the same bits either way.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use ferroflow_kernels::parallel;

/// The runs from one comparison to the next, and those that are timed each way.
const ROUND: usize = 512;
const TRIALS: usize = 7;
/// A plan that takes more nanoseconds than this always gains from more threads.
const SHORT: u64 = 2_000_000;

#[derive(Default)]
pub(super) struct ThreadChoice {
    runs: AtomicUsize,
    /// Each trial's nanoseconds: together, and alone.
    trials: [[AtomicU64; TRIALS]; 2],
}

impl ThreadChoice {
    pub(super) fn run<R>(&self, work: impl FnOnce() -> R) -> R {
        // With one thread there is no choice, and no clock is read: a target without threads may have none.
        if parallel::threads() == 1 {
            return work();
        }
        // New threads take a while to settle on their cores, so the first comparisons come sooner.
        let run = self.runs.fetch_add(1, Relaxed);
        let run = run % if run < ROUND { ROUND / 8 } else { ROUND };
        let is_alone = run >= TRIALS && {
            let together = self.median(0);
            together < SHORT && (run < 2 * TRIALS || self.median(1) < together)
        };
        let trial = self.trials.as_flattened().get(run).map(|trial| (trial, Instant::now()));
        let result = if is_alone { parallel::alone(work) } else { work() };
        trial.into_iter().for_each(|(trial, start)| trial.store(start.elapsed().as_nanos() as u64, Relaxed));
        result
    }

    /// Neither the first trials, whose caches are cold, nor an interruption should decide.
    fn median(&self, way: usize) -> u64 {
        let mut times = self.trials[way].each_ref().map(|time| time.load(Relaxed));
        *times.select_nth_unstable(TRIALS / 2).1
    }
}
