//! Whether a short plan is faster on one thread.
//!
//! That depends on how far apart the cores are and on what else they do, which change while a program runs. So both ways are
//! timed now and then. The kernels give the same bits either way.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use ferroflow_kernels::parallel;

/// The runs from one comparison to the next, and those that are timed each way.
const ROUND: u64 = 512;
const TRIALS: u64 = 8;
/// A plan that takes more nanoseconds than this always gains from more threads.
const SHORT: u64 = 8_000_000;

#[derive(Default)]
pub(super) struct Teamwork {
    runs: AtomicU64,
    /// The nanoseconds of the later half of the trials, when the caches have settled: together, and alone.
    times: [AtomicU64; 2],
}

impl Teamwork {
    pub(super) fn run<R>(&self, work: impl FnOnce() -> R) -> R {
        let (run, [together, alone]) =
            (self.runs.fetch_add(1, Relaxed) % ROUND, self.times.each_ref().map(|time| time.load(Relaxed)));
        let is_short = together < SHORT * TRIALS / 2;
        let is_alone = run >= TRIALS && is_short && (run < 2 * TRIALS || alone < together);
        let start = (run < 2 * TRIALS).then(Instant::now);
        let result = if is_alone { parallel::alone(work) } else { work() };
        match (start, self.times.get((run / TRIALS) as usize)) {
            (Some(start), Some(time)) if run % TRIALS >= TRIALS / 2 => {
                _ = time.fetch_add(start.elapsed().as_nanos() as u64, Relaxed)
            }
            (_, Some(time)) => time.store(0, Relaxed),
            _ => {}
        }
        result
    }
}
