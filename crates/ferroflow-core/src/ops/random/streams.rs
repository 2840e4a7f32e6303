//! Where stateful random ops get their bits.
//!
//! Each thread has streams of its own, so what one thread draws never depends on another's timing. A draw takes the
//! next 2⁶⁴ blocks of its stream, which no single draw can use up.

use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};

use ferroflow_kernels::random::Philox;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

/// The last seed that any thread set, and how many threads have started from it since.
static SHARED_SEED: Mutex<Option<(u64, u64)>> = Mutex::new(None);

struct Streams {
    /// `None` until a seed is set, in which case ops with seeds of their own still repeat from run to run.
    seed: Option<u64>,
    /// The key of the stream for ops without a seed.
    key: u64,
    /// The number of draws so far for each op seed.
    draws: FxHashMap<[i64; 2], u64>,
}

thread_local! {
    static STREAMS: RefCell<Option<Streams>> = const { RefCell::new(None) };
}

/// Scrambles words into a key, with the generator itself.
fn mix(key: u64, words: [u64; 2]) -> u64 {
    let mut block = [0; 2];
    Philox { key, counter: u128::from(words[0]) << 64 | u128::from(words[1]) }.fill(&mut block);
    u64::from(block[0]) << 32 | u64::from(block[1])
}

impl Streams {
    fn for_new_thread() -> Self {
        let mut shared = SHARED_SEED.lock();
        let key = shared.as_mut().map(|(seed, threads)| {
            *threads += 1;
            mix(*seed, [u64::MAX, *threads])
        });
        let key = key.unwrap_or_else(|| RandomState::new().hash_one(()));
        Self { seed: shared.map(|(seed, _)| seed), key, draws: FxHashMap::default() }
    }
}

pub(crate) fn restart(seed: u64) {
    *SHARED_SEED.lock() = Some((seed, 0));
    STREAMS.set(Some(Streams { seed: Some(seed), key: seed, draws: FxHashMap::default() }));
}

/// Runs `work` on streams that depend only on the seed and `number`, so that a training run that is resumed draws what
/// it would have drawn. Without a seed it changes nothing.
pub fn with_numbered_stream<R>(number: u64, work: impl FnOnce() -> R) -> R {
    let seed = STREAMS.with_borrow_mut(|streams| streams.get_or_insert_with(Streams::for_new_thread).seed);
    let Some(seed) = seed else { return work() };
    with_seeded_stream(seed, number, work)
}

/// Runs `work` on streams that depend only on `seed` and `number`, on whichever thread.
pub fn with_seeded_stream<R>(seed: u64, number: u64, work: impl FnOnce() -> R) -> R {
    let seed = mix(seed, [u64::MAX - 1, number]);
    let outer = STREAMS.replace(Some(Streams { seed: Some(seed), key: seed, draws: FxHashMap::default() }));
    crate::context::restoring(|_| STREAMS.set(outer), work)
}

/// The generator for the next draw of an op with these `seed` and `seed2` attributes.
pub(super) fn next(op_seed: [i64; 2]) -> Philox {
    STREAMS.with_borrow_mut(|streams| {
        let streams = streams.get_or_insert_with(Streams::for_new_thread);
        let key = if op_seed == [0, 0] {
            streams.key
        } else {
            mix(streams.seed.unwrap_or(0), op_seed.map(i64::cast_unsigned))
        };
        let draws = streams.draws.entry(op_seed).or_default();
        *draws += 1;
        Philox { key, counter: u128::from(*draws) << 64 }
    })
}

/// The seed behind this thread's streams, or a random number if none was set.
pub fn stream_seed() -> u64 {
    let seed = STREAMS.with_borrow_mut(|streams| streams.get_or_insert_with(Streams::for_new_thread).seed);
    seed.unwrap_or_else(|| RandomState::new().hash_one(()))
}
