//! The stream of `np::random`, which is apart from TensorFlow's as it is in Python.

use std::cell::Cell;

use super::streams::{SharedSeed, with_seeded_stream};
use crate::dispatch::context;
use crate::dispatch::copies::mix;

static SHARED_SEED: SharedSeed = SharedSeed::new();

/// A place in a stream of NumPy's.
#[derive(Clone, Copy, Debug)]
pub struct Stream {
    key: u64,
    draws: u64,
    /// How many stages of datasets have taken their streams from this one.
    stages: u64,
}

thread_local! {
    static STREAM: Cell<Option<Stream>> = const { Cell::new(None) };
}

impl Stream {
    /// The start of a seed's stream, which is not the one that TensorFlow's ops have for that seed.
    pub fn new(seed: u64) -> Self {
        Self { key: mix(seed, [u64::MAX - 2, 0]), draws: 0, stages: 0 }
    }

    /// Runs `work` with this as the thread's stream, and moves on as far as `work` draws.
    pub fn lend<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let outer = STREAM.replace(Some(*self));
        context::restoring(|_| *self = STREAM.replace(outer).unwrap_or(*self), work)
    }

    fn current() -> Self {
        STREAM.get().unwrap_or_else(|| Self::new(SHARED_SEED.for_new_thread().1))
    }
}

/// Restarts this thread's stream, and gives threads that have not drawn yet theirs.
pub fn seed(seed: u64) {
    SHARED_SEED.set(seed);
    STREAM.set(Some(Stream::new(seed)));
}

/// Runs `draw` so that its random ops take the next stretch of this stream, and leave TensorFlow's alone.
pub fn with_numpy_stream<R>(draw: impl FnOnce() -> R) -> R {
    let mut stream = Stream::current();
    stream.draws += 1;
    STREAM.set(Some(stream));
    with_seeded_stream(stream.key, stream.draws, draw)
}

/// A seed for a new stage of a dataset. Taking it does not change what the thread draws next.
pub(super) fn stage_seed() -> u64 {
    let mut stream = Stream::current();
    stream.stages += 1;
    STREAM.set(Some(stream));
    mix(stream.key, [u64::MAX - 3, stream.stages])
}
