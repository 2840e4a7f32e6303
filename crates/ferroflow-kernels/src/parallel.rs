//! Fork and join over a team of threads that spin between regions, then park.
//!
//! Each thread starts on its own contiguous share of the tasks, so consecutive kernels find their part of a tensor in
//! the same core's cache, and then steals from the far end of the others' shares. A task is claimed only when it is
//! about to run, so the caller never waits for a worker that is asleep or off its core.
//!
//! Rayon was measured and is too slow for the short regions of a training step (`cargo bench -- threads`). On two Zen 4
//! cores, 6.5 µs of work between stretches of serial code took 4 µs here, 16 µs through Rayon, and 5 µs when the serial
//! code also ran inside Rayon's pool, which an eager op cannot arrange.

use std::any::Any;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// A waiting thread keeps its core for this long, and after that offers it to others between looks.
const SPIN: Duration = Duration::from_micros(50);
/// A stolen task drags its data to another core, and the next region drags it back. In a shorter region that costs more
/// than waiting does.
const WORTH_STEALING: Duration = Duration::from_micros(60);
/// A worker parks after this long without work.
const PATIENCE: Duration = Duration::from_millis(1);
/// Over a microsecond: less work than this is not worth handing to another core.
const SMALLEST_TASK_CYCLES: usize = 5_000;

static THREADS: LazyLock<AtomicUsize> = LazyLock::new(|| {
    let asked = std::env::var("FERROFLOW_THREADS").ok().and_then(|count| count.parse().ok());
    AtomicUsize::new(asked.filter(|&count| count > 0).unwrap_or_else(cores))
});

/// Held for the length of a region. Whoever finds it taken, nested or from another thread, works alone.
static POOL: Mutex<Option<Pool>> = Mutex::new(None);

fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// How many threads share a kernel, the caller included: `FERROFLOW_THREADS` or all cores, until it is set.
#[inline]
pub fn threads() -> usize {
    if IS_ALONE.get() { 1 } else { THREADS.load(Relaxed) }
}

thread_local! {
    static IS_ALONE: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// Runs the kernels of `work` on this thread only.
pub fn alone<R>(work: impl FnOnce() -> R) -> R {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_ALONE.set(self.0);
        }
    }
    let _restore = Restore(IS_ALONE.replace(true));
    work()
}

/// Sets the number of threads for later kernels. Zero means all cores.
pub fn set_threads(n: usize) {
    THREADS.store(if n == 0 { cores() } else { n }, Relaxed);
}

/// How many tasks to cut work of about `cycles` into: one, or a small multiple of the number of threads.
#[inline]
pub fn tasks_for(cycles: usize) -> usize {
    let worthwhile = cycles / SMALLEST_TASK_CYCLES;
    if worthwhile < 2 {
        return 1;
    }
    match threads() {
        1 => 1,
        threads if worthwhile < threads => worthwhile,
        threads => threads * (worthwhile / threads / 4).clamp(1, 4),
    }
}

/// Calls `f` once with each of `0..tasks`, and returns when all have finished. A task's panic resumes in the caller.
pub fn for_each(tasks: usize, f: &(dyn Fn(usize) + Sync)) {
    let threads = threads();
    let shareable = tasks > 1 && threads > 1 && u32::try_from(tasks).is_ok();
    let Some(mut guard) = shareable.then(|| POOL.try_lock().ok()).flatten() else {
        return (0..tasks).for_each(f);
    };
    guard.take_if(|pool| pool.team.shares.len() != threads);
    let panic = guard.get_or_insert_with(|| Pool::new(threads)).run(tasks, f);
    drop(guard);
    if let Some(panic) = panic {
        panic::resume_unwind(panic);
    }
}

/// Calls `f` with each chunk of `out` and the index at which it starts. The last chunk may be shorter.
pub fn for_each_chunk<T: Send>(out: &mut [T], chunk_len: usize, f: impl Fn(usize, &mut [T]) + Sync) {
    let (len, chunk_len) = (out.len(), chunk_len.max(1));
    if (1..=chunk_len).contains(&len) {
        return f(0, out);
    }
    let out = Disjoint(out.as_mut_ptr());
    for_each(len.div_ceil(chunk_len), &|task| {
        let start = task * chunk_len;
        // SAFETY: each task runs once, and the chunks lie apart within `out`, which stays borrowed.
        f(start, unsafe { std::slice::from_raw_parts_mut(out.get().add(start), chunk_len.min(len - start)) });
    });
}

/// Shares out the rows of `out` as work of about `cycles` deserves, calling `f` with a first row's index and the rows.
pub fn for_each_rows<T: Send>(out: &mut [T], row_len: usize, cycles: usize, f: impl Fn(usize, &mut [T]) + Sync) {
    if let Some(rows) = out.len().checked_div(row_len) {
        for_each_chunk(out, rows.div_ceil(tasks_for(cycles)) * row_len, |start, rows| f(start / row_len, rows));
    }
}

/// The `index`th of `parts` nearly equal parts of `0..len`.
#[inline]
pub(crate) fn part(len: usize, parts: usize, index: usize) -> Range<usize> {
    len * index / parts..len * (index + 1) / parts
}

/// A pointer to an output of which each task writes different elements.
pub(crate) struct Disjoint<T>(pub *mut T);

// SAFETY: sharing the address is harmless; whoever writes through it shows that no other task touches those elements.
unsafe impl<T: Send> Sync for Disjoint<T> {}

impl<T> Disjoint<T> {
    #[inline]
    pub fn get(&self) -> *mut T {
        self.0
    }
}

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
fn wait(limit: Duration, ready: impl Fn() -> bool) -> bool {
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

struct Pool {
    team: Arc<Team>,
    /// The owners of the shares after the caller's.
    workers: Vec<Thread>,
}

impl Pool {
    fn new(threads: usize) -> Self {
        let shares = (0..threads).map(|_| Share::default()).collect();
        let team = Arc::new(Team { shares, unfinished: Counter::default(), retired: AtomicBool::new(false) });
        // If the system refuses a thread, its share is simply stolen.
        let workers = (1..threads).map_while(|index| {
            let team = Arc::clone(&team);
            let spawned = thread::Builder::new().name(format!("ferroflow-{index}")).spawn(move || team.serve(index));
            Some(spawned.ok()?.thread().clone())
        });
        Self { workers: workers.collect(), team }
    }

    fn run(&self, tasks: usize, task: &(dyn Fn(usize) + Sync)) -> Option<Panic> {
        let (team, job) = (&*self.team, Job { task, panic: Mutex::new(None) });
        let shares = &team.shares[..tasks.min(team.shares.len())];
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
        wait(Duration::MAX, is_done);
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

    #[test]
    fn every_task_runs_once_when_nested_and_from_many_threads() {
        let user = || {
            for len in 0..300 {
                let mut out = vec![0; len];
                for_each_chunk(&mut out, 7, |start, chunk| {
                    for_each_chunk(chunk, 2, |at, pair| (start + at..).zip(pair).for_each(|(i, x)| *x += i + 1));
                });
                assert!(out.into_iter().eq(1..=len));
            }
        };
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(user))));
    }

    #[test]
    fn parked_workers_wake_and_their_panics_reach_the_caller() {
        let (pool, all_in) = (Pool::new(3), std::sync::Barrier::new(3));
        for culprit in 0..3 {
            thread::sleep(3 * PATIENCE);
            let panic = pool.run(3, &|task| {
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
        Pool { team, workers: Vec::new() }.run(10, &|task| _ = sum.fetch_add(task, Relaxed));
        assert_eq!(sum.into_inner(), 45);
    }
}
