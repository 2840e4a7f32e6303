//! Fork and join over a team of threads that spin between regions, then park.
//!
//! Each thread starts on its own contiguous share of the tasks, so consecutive kernels find their part of a tensor in
//! the same core's cache, and then steals from the far end of the others' shares. A task is claimed only when it is
//! about to run, so the caller never waits for a worker that is asleep or off its core.
//!
//! Callers that run at the same time divide the cores between them, each with a team of its own.
//!
//! Rayon was measured and is too slow for the short regions of a training step (`cargo bench -- threads`). On two Zen 4
//! cores, 6.5 µs of work between stretches of serial code took 4 µs here, 16 µs through Rayon, and 5 µs when the serial
//! code also ran inside Rayon's pool, which an eager op cannot arrange.

mod pool;
mod rounds;

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::{panic, thread};

use self::pool::Pool;
pub(crate) use self::rounds::in_rounds;

/// Over a microsecond: less work than this is not worth handing to another core.
const SMALLEST_TASK_CYCLES: usize = 5_000;

static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

static CONFIGURED: LazyLock<AtomicUsize> = LazyLock::new(|| {
    let asked = std::env::var("FERROFLOW_THREADS").ok().and_then(|count| count.parse().ok());
    AtomicUsize::new(asked.filter(|&count| count > 0).unwrap_or(*CORES))
});

/// How many threads are [callers](as_caller) now.
static CALLERS: AtomicUsize = AtomicUsize::new(0);

/// Each is held for the length of a region. There are as many as can have two cores each, and whoever finds them all
/// taken works alone.
static POOLS: LazyLock<Vec<Mutex<Option<Pool>>>> =
    LazyLock::new(|| (0..CORES.div_ceil(2)).map(|_| Mutex::default()).collect());

/// How a thread's kernels are shared.
#[derive(Clone, Copy)]
enum Sharing {
    /// Among its part of the cores, but by no more threads than this, or else than the process is set to.
    Fairly(Option<usize>),
    Exactly(usize),
}

thread_local! {
    static SHARING: Cell<Sharing> = const { Cell::new(Sharing::Fairly(None)) };
    static IS_CALLER: Cell<bool> = const { Cell::new(false) };
    /// The pool that this thread last used, whose cores hold its data.
    static LAST_POOL: Cell<usize> = const { Cell::new(0) };
}

/// The most threads for a kernel that the process is set to: `FERROFLOW_THREADS` or all cores, until it is set.
pub fn configured_threads() -> usize {
    CONFIGURED.load(Relaxed)
}

/// How many threads would share a kernel now, the caller included. More than there are cores would only get in each
/// other's way.
#[inline]
pub fn threads() -> usize {
    match SHARING.get() {
        Sharing::Exactly(threads) => threads,
        Sharing::Fairly(most) => {
            let callers = CALLERS.load(Relaxed) + usize::from(!IS_CALLER.get());
            let own_cores = if callers == 1 { *CORES } else { (*CORES / callers).max(1) };
            own_cores.min(most.unwrap_or_else(configured_threads))
        }
    }
}

/// Counts this thread among those that divide the cores, for as long as `work` takes.
pub fn as_caller<R>(work: impl FnOnce() -> R) -> R {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            IS_CALLER.set(false);
            CALLERS.fetch_sub(1, Relaxed);
        }
    }
    let _leave = (!IS_CALLER.replace(true)).then(|| {
        CALLERS.fetch_add(1, Relaxed);
        Leave
    });
    work()
}

/// Runs the kernels of `work` on this thread only.
pub fn alone<R>(work: impl FnOnce() -> R) -> R {
    with_threads(1, work)
}

/// Shares the kernels of `work` among at most so many threads, or with 0 as many as the process uses.
pub fn with_at_most<R>(threads: usize, work: impl FnOnce() -> R) -> R {
    with_sharing(Sharing::Fairly((threads > 0).then_some(threads)), work)
}

/// Shares the kernels of `work` among so many threads, however many cores there are.
pub fn with_threads<R>(threads: usize, work: impl FnOnce() -> R) -> R {
    with_sharing(Sharing::Exactly(threads.max(1)), work)
}

fn with_sharing<R>(sharing: Sharing, work: impl FnOnce() -> R) -> R {
    struct Restore(Sharing);
    impl Drop for Restore {
        fn drop(&mut self) {
            SHARING.set(self.0);
        }
    }
    let _restore = Restore(SHARING.replace(sharing));
    work()
}

/// Sets the most threads for later kernels. Zero means all cores.
pub fn set_threads(n: usize) {
    CONFIGURED.store(if n == 0 { *CORES } else { n }, Relaxed);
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
    let Some(mut guard) = shareable.then(free_pool).flatten() else {
        return (0..tasks).for_each(f);
    };
    guard.take_if(|pool| pool.capacity() < threads);
    // A kernel inside a task then cuts its work for one thread, and leaves the lock's cache line where it is.
    let panic = alone(|| guard.get_or_insert_with(|| Pool::new(threads)).run(threads, tasks, f));
    drop(guard);
    if let Some(panic) = panic {
        panic::resume_unwind(panic);
    }
}

fn free_pool() -> Option<MutexGuard<'static, Option<Pool>>> {
    let mut indices = (LAST_POOL.get()..POOLS.len()).chain(0..LAST_POOL.get());
    indices.find_map(|index| POOLS[index].try_lock().ok().inspect(|_| LAST_POOL.set(index)))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn callers_divide_the_cores_and_no_setting_exceeds_them() {
        assert!(with_at_most(1000, threads) <= *CORES);
        let both_in = std::sync::Barrier::new(2);
        let caller = || {
            as_caller(|| {
                both_in.wait();
                let own = as_caller(threads);
                both_in.wait();
                assert!(own <= (*CORES / 2).max(1));
            });
        };
        thread::scope(|scope| (0..2).for_each(|_| drop(scope.spawn(caller))));
    }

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
}
