//! The team of threads, and how it shares out a region's tasks.

use std::any::Any;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::{alone, part};

/// A waiting thread keeps its core for this long, and after that offers it to others between looks.
const SPIN: Duration = Duration::from_micros(50);
/// A stolen task drags its data to another core, and the next region drags it back. In a shorter region that costs more
/// than waiting does.
const WORTH_STEALING: Duration = Duration::from_micros(60);
/// A thread that has waited this long for another's task naps between looks. The other has likely been put off its core,
/// and the system moves it only to a core that is idle.
const STALLED: Duration = Duration::from_micros(250);
const NAP: Duration = Duration::from_micros(20);
/// A worker parks after this long without work.
const PATIENCE: Duration = Duration::from_millis(1);

type Panic = Box<dyn Any + Send>;

/// A region, which lives on its caller's stack.
struct Job<'a> {
    task: &'a (dyn Fn(usize) + Sync),
    panic: Mutex<Option<Panic>>,
}

/// One thread's part of the current region, on a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct Share {
    /// The unclaimed tasks: the first in the low half, and the end in the high half.
    tasks: AtomicU64,
    job: AtomicPtr<()>,
    asleep: AtomicBool,
}

impl Share {
    fn has_tasks(&self) -> bool {
        let tasks = self.tasks.load(SeqCst);
        (tasks as u32) < (tasks >> 32) as u32
    }

    fn claim(&self, from_front: bool) -> Option<usize> {
        let take = |tasks: u64| {
            ((tasks as u32) < (tasks >> 32) as u32).then(|| if from_front { tasks + 1 } else { tasks - (1 << 32) })
        };
        let before = self.tasks.fetch_update(Acquire, Relaxed, take).ok()?;
        Some(if from_front { before as u32 as usize } else { (before >> 32) as usize - 1 })
    }
}

#[derive(Default)]
#[repr(align(128))]
struct Counter(AtomicUsize);

struct Team {
    shares: Box<[Share]>,
    unfinished: Counter,
    retired: AtomicBool,
}

impl Team {
    /// Runs the tasks of share `own`, then whatever is left of the others if `may_steal` says so after that long.
    fn work(&self, own: usize, may_steal: impl FnOnce(Duration) -> bool) {
        let start = Instant::now();
        self.run_shares(own, [own].into_iter());
        if may_steal(start.elapsed()) {
            self.run_shares(own, (own + 1..self.shares.len()).chain(0..own));
        }
    }

    fn run_shares(&self, own: usize, indices: impl Iterator<Item = usize>) {
        for index in indices {
            let (share, mut finished) = (&self.shares[index], 0);
            while let Some(task) = share.claim(index == own) {
                // SAFETY: the job was published before the tasks, and its caller stays in `run` until this claimed
                // task is counted as finished below.
                let job = unsafe { &*share.job.load(Relaxed).cast::<Job>() };
                if let Err(panic) = panic::catch_unwind(AssertUnwindSafe(|| (job.task)(task))) {
                    job.panic.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(panic);
                }
                finished += 1;
            }
            if finished > 0 {
                self.unfinished.0.fetch_sub(finished, Release);
            }
        }
    }

    fn serve(&self, own: usize) {
        let share = &self.shares[own];
        while !self.retired.load(SeqCst) {
            if wait(PATIENCE, || share.has_tasks()) {
                self.work(own, |worked| worked > WORTH_STEALING);
                continue;
            }
            // The caller publishes and then reads this flag, so one of the two sees the other.
            share.asleep.store(true, SeqCst);
            if !share.has_tasks() {
                thread::park();
            }
            share.asleep.store(false, SeqCst);
        }
    }
}

/// Whether `ready` came true within `limit`.
pub(super) fn wait(limit: Duration, ready: impl Fn() -> bool) -> bool {
    let mut start = None;
    loop {
        for _ in 0..64 {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        match start.get_or_insert_with(Instant::now).elapsed() {
            waited if waited > limit => return false,
            waited if waited > SPIN => thread::yield_now(),
            _ => {}
        }
    }
}

/// Waits for other threads' tasks.
pub(super) fn wait_for_others(are_done: impl Fn() -> bool) {
    if !wait(STALLED, &are_done) {
        while !are_done() {
            thread::sleep(NAP);
        }
    }
}

pub(super) struct Pool {
    team: Arc<Team>,
    /// The owners of the shares after the caller's.
    workers: Vec<Thread>,
}

impl Pool {
    pub(super) fn new(threads: usize) -> Self {
        let shares = (0..threads).map(|_| Share::default()).collect();
        let team = Arc::new(Team { shares, unfinished: Counter::default(), retired: AtomicBool::new(false) });
        // If the system refuses a thread, its share is simply stolen.
        let workers = (1..threads).map_while(|index| {
            let team = Arc::clone(&team);
            let spawned =
                thread::Builder::new().name(format!("ferroflow-{index}")).spawn(move || alone(|| team.serve(index)));
            Some(spawned.ok()?.thread().clone())
        });
        Self { workers: workers.collect(), team }
    }

    pub(super) fn capacity(&self) -> usize {
        self.team.shares.len()
    }

    /// Runs the tasks on `threads` of the team. The others stay idle, and soon asleep.
    pub(super) fn run(&self, threads: usize, tasks: usize, task: &(dyn Fn(usize) + Sync)) -> Option<Panic> {
        let (team, job) = (&*self.team, Job { task, panic: Mutex::new(None) });
        let shares = &team.shares[..tasks.min(threads)];
        team.unfinished.0.store(tasks, Relaxed);
        for (index, share) in shares.iter().enumerate().rev() {
            let Range { start, end } = part(tasks, shares.len(), index);
            share.job.store((&raw const job).cast_mut().cast(), Relaxed);
            share.tasks.store((end as u64) << 32 | start as u64, SeqCst);
        }
        for (_, worker) in shares[1..].iter().zip(&self.workers).filter(|(share, _)| share.asleep.load(SeqCst)) {
            worker.unpark();
        }
        let is_done = || team.unfinished.0.load(Acquire) == 0;
        // A worker that has not even begun is asleep or off its core.
        let has_begun =
            |index: usize| shares[index].tasks.load(Relaxed) as u32 as usize > part(tasks, shares.len(), index).start;
        let are_at_work = || (1..shares.len()).all(has_begun);
        team.work(0, |worked| worked > WORTH_STEALING || !are_at_work() || !wait(WORTH_STEALING, is_done));
        wait_for_others(is_done);
        job.panic.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.team.retired.store(true, SeqCst);
        self.workers.iter().for_each(Thread::unpark);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parallel::for_each;

    #[test]
    fn parked_workers_wake_and_their_panics_reach_the_caller() {
        let (pool, all_in) = (Pool::new(3), std::sync::Barrier::new(3));
        for culprit in 0..3 {
            thread::sleep(3 * PATIENCE);
            let panic = pool.run(3, 3, &|task| {
                all_in.wait();
                assert!(task != culprit, "task failed");
            });
            assert_eq!(panic.unwrap().downcast_ref(), Some(&"task failed"));
        }
        assert!(panic::catch_unwind(|| for_each(8, &|task| assert_ne!(task, 7))).is_err());
    }

    #[test]
    fn the_caller_does_the_share_of_an_absent_worker() {
        let shares = (0..4).map(|_| Share::default()).collect();
        let team = Arc::new(Team { shares, unfinished: Counter::default(), retired: AtomicBool::new(false) });
        let sum = AtomicUsize::new(0);
        Pool { team, workers: Vec::new() }.run(4, 10, &|task| _ = sum.fetch_add(task, Relaxed));
        assert_eq!(sum.into_inner(), 45);
    }
}
