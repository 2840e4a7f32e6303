//! Many short rounds of work in one region, for which a fork and join each would cost more than they gain.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use smallvec::SmallVec;

use super::for_each;
use super::pool::{wait, wait_for_others};

/// A part that its owner has not begun after this long is taken over.
const PATIENCE: Duration = Duration::from_micros(10);

/// A count of rounds, on a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct Count(AtomicUsize);

/// Others read only `finished` while the owner keeps up, so a round moves one line between cores.
#[derive(Default)]
struct Progress {
    begun: Count,
    finished: Count,
}

/// Releases those who wait for a part, even if its task panics.
struct Finish<'a>(&'a Progress, usize);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.finished.0.store(self.1 + 1, Release);
    }
}

/// Calls `task` once with each round and part. No task begins before all those of the round before have ended.
pub(crate) fn in_rounds(rounds: usize, parts: usize, task: &(dyn Fn(usize, usize) + Sync)) {
    let progress: SmallVec<[Progress; 4]> = (0..parts).map(|_| Progress::default()).collect();
    for_each(parts, &|own| {
        let mut is_short_handed = false;
        for round in 0..rounds {
            let is_finished = |part: usize| progress[part].finished.0.load(Acquire) > round;
            let run = |part: usize| {
                let claim = progress[part].begun.0.compare_exchange(round, round + 1, Relaxed, Relaxed);
                claim.map(|_| Finish(&progress[part], round)).map(|_finish| task(round, part)).is_ok()
            };
            run(own);
            let is_late = |&part: &usize| is_short_handed || !wait(PATIENCE, || is_finished(part));
            is_short_handed = (own + 1..parts).chain(0..own).filter(is_late).filter(|&part| run(part)).count() > 0;
            wait_for_others(|| (0..parts).all(is_finished));
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_task_runs_once_and_after_the_round_before() {
        for parts in [1, 2, 5] {
            let ended = AtomicUsize::new(0);
            let seen: Vec<_> = (0..parts).map(|_| AtomicUsize::new(0)).collect();
            in_rounds(2000, parts, &|round, part| {
                assert_eq!(ended.load(Relaxed) / parts, round);
                assert_eq!(seen[part].fetch_add(1, Relaxed), round);
                ended.fetch_add(1, Relaxed);
            });
            assert_eq!(ended.into_inner(), 2000 * parts);
        }
    }

    #[test]
    fn a_panic_reaches_the_caller() {
        assert!(
            std::panic::catch_unwind(|| in_rounds(50, 2, &|round, part| assert_ne!((round, part), (20, 1)))).is_err()
        );
    }
}
