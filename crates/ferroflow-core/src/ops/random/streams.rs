//! Where stateful random ops get their bits.
//!
//! Each thread has streams of its own, so what one thread draws never depends on another's timing. Ops without a seed
//! share one stream. An op with a seed has its own, which starts where that of any other op with this seed does; see
//! [`copies`](crate::dispatch::copies) for what counts as one op. A draw takes the next 2⁶⁴ blocks of its stream, which no single
//! draw can use up.

use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};

use ferroflow_kernels::random::Philox;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::dispatch::copies::{OpCopy, mix, seed_of};
use crate::dispatch::{Op, context};

static SHARED_SEED: SharedSeed = SharedSeed::new();

/// The last seed that any thread set, and how many threads have started from it since.
pub(super) struct SharedSeed(Mutex<Option<(u64, u64)>>);

impl SharedSeed {
    pub(super) const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub(super) fn set(&self, seed: u64) {
        *self.0.lock() = Some((seed, 0));
    }

    /// The seed, if one was set, and a key that no other thread has.
    pub(super) fn for_new_thread(&self) -> (Option<u64>, u64) {
        let mut shared = self.0.lock();
        let Some((seed, threads)) = shared.as_mut() else { return (None, RandomState::new().hash_one(())) };
        *threads += 1;
        (Some(*seed), mix(*seed, [u64::MAX, *threads]))
    }
}

/// Who a stream belongs to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Owner {
    Unseeded,
    /// As in TensorFlow, eager calls of one kind of op with one seed are calls of one op.
    Eager(&'static str, [u64; 2]),
    Node(u64),
}

pub(super) struct Streams {
    /// `None` until a seed is set.
    seed: Option<u64>,
    /// The key of the stream for ops without a seed.
    key: u64,
    /// What an op's own seed is mixed with. It is never random, so such an op repeats from run to run.
    op_key: u64,
    /// Whether the streams serve a dataset's closure for one element. Python traces such a closure, so each call in it is
    /// an op of its own.
    is_for_element: bool,
    /// The number of draws so far.
    draws: FxHashMap<Owner, u64>,
}

thread_local! {
    static STREAMS: RefCell<Option<Streams>> = const { RefCell::new(None) };
}

impl Streams {
    pub(super) fn new(key: u64, op_key: u64, is_for_element: bool) -> Self {
        Self { seed: Some(key), key, op_key, is_for_element, draws: FxHashMap::default() }
    }

    fn for_new_thread() -> Self {
        let (seed, key) = SHARED_SEED.for_new_thread();
        Self { seed, ..Self::new(key, seed.unwrap_or(0), false) }
    }

    fn next(&mut self, owner: Owner, key: u64) -> Philox {
        let draws = self.draws.entry(owner).or_default();
        *draws += 1;
        Philox { key, counter: u128::from(*draws) << 64 }
    }
}

fn with_current<R>(action: impl FnOnce(&mut Streams) -> R) -> R {
    STREAMS.with_borrow_mut(|streams| action(streams.get_or_insert_with(Streams::for_new_thread)))
}

/// Runs `work` on the streams in `slot`, and leaves them there as `work` left them.
pub(super) fn lend<R>(slot: &mut Option<Streams>, work: impl FnOnce() -> R) -> R {
    let outer = STREAMS.replace(slot.take());
    context::restoring(|_| *slot = STREAMS.replace(outer), work)
}

pub(crate) fn restart(seed: u64) {
    SHARED_SEED.set(seed);
    STREAMS.set(Some(Streams::new(seed, seed, false)));
}

/// Runs `work` on streams that depend only on the seed and `number`, so that a training run that is resumed draws what
/// it would have drawn. Without a seed it changes nothing.
pub fn with_numbered_stream<R>(number: u64, work: impl FnOnce() -> R) -> R {
    let Some(seed) = with_current(|streams| streams.seed) else { return work() };
    with_seeded_stream(seed, number, work)
}

/// Runs `work` on streams that depend only on `seed` and `number`, on whichever thread.
pub fn with_seeded_stream<R>(seed: u64, number: u64, work: impl FnOnce() -> R) -> R {
    let key = mix(seed, [u64::MAX - 1, number]);
    lend(&mut Some(Streams::new(key, key, false)), work)
}

/// The seed behind this thread's streams, or a random number if none was set.
pub fn stream_seed() -> u64 {
    with_current(|streams| streams.seed).unwrap_or_else(|| RandomState::new().hash_one(()))
}

/// What this thread mixes the seeds of ops with.
pub(super) fn op_key() -> u64 {
    with_current(|streams| streams.op_key)
}

/// The generator for the next draw of an op without a seed.
pub(super) fn next_unseeded() -> Philox {
    with_current(|streams| streams.next(Owner::Unseeded, streams.key))
}

/// The generator for the next draw of an op that has the attributes `seed` and `seed2`.
pub(crate) fn next(op: &Op) -> Philox {
    let Some(op_seed) = seed_of(op) else { return next_unseeded() };
    let OpCopy { round, owner, .. } = OpCopy::current();
    with_current(|streams| {
        let key = mix(streams.op_key, op_seed);
        let key = if streams.is_for_element { mix(key, [0, round]) } else { key };
        match op.stream.or(owner) {
            Some(node) => streams.next(Owner::Node(node.get()), key),
            None if streams.is_for_element => Philox { key, counter: 1 << 64 },
            None => streams.next(Owner::Eager(op.name(), op_seed), key),
        }
    })
}

/// Tells the streams that a traced function is about to run. In a dataset's closure each call has ops of its own.
pub(crate) fn begin_function() {
    STREAMS.with_borrow_mut(|streams| {
        if let Some(streams) = streams.as_mut().filter(|streams| streams.is_for_element) {
            streams.draws.retain(|owner, _| *owner == Owner::Unseeded);
        }
    });
}
