//! The streams that a dataset's closures draw from. They follow from the pass and the element, not from the thread.

use super::numpy;
use super::streams::{self, Streams};
use crate::dispatch::copies::mix;

/// What decides the random values of one stage, from the seeds that were set when it was made.
#[derive(Clone, Copy)]
pub struct StageSeeds {
    unseeded_ops: u64,
    /// The same for all stages, so that ops with one seed draw alike in two datasets that are zipped.
    seeded_ops: u64,
    numpy: u64,
}

/// Which pass through a stage this is.
#[derive(Clone, Copy)]
pub struct PassNumbers {
    /// Tells it from every other pass through the stage.
    pub own: u64,
    /// The same for the passes that run side by side, so that their ops with one seed draw alike.
    pub shared: u64,
}

/// The streams for one closure, which go on from one call to the next.
pub struct PassStreams {
    tensorflow: Option<Streams>,
    numpy: numpy::Stream,
}

impl StageSeeds {
    /// The seeds of a new stage.
    pub fn draw() -> Self {
        let unseeded_ops = super::Draws::unseeded().uniform().to_bits();
        Self { unseeded_ops, seeded_ops: streams::op_key(), numpy: numpy::stage_seed() }
    }

    /// The streams for a closure's call on the element at `position` of a numbered pass.
    pub fn for_element(self, pass: PassNumbers, position: u64) -> PassStreams {
        self.streams(pass, position, true)
    }

    /// The streams for a generator, which runs as any eager code does, through a numbered pass.
    pub fn for_generator(self, pass: PassNumbers) -> PassStreams {
        self.streams(pass, 0, false)
    }

    fn streams(self, pass: PassNumbers, position: u64, is_for_element: bool) -> PassStreams {
        let key = mix(self.unseeded_ops, [pass.own, position]);
        let op_key = mix(self.seeded_ops, [pass.shared, position]);
        PassStreams {
            tensorflow: Some(Streams::new(key, op_key, is_for_element)),
            numpy: numpy::Stream::new(mix(self.numpy, [pass.own, position])),
        }
    }
}

impl PassStreams {
    /// Runs `work` on these streams instead of the thread's.
    pub fn lend<R>(&mut self, work: impl FnOnce() -> R) -> R {
        self.numpy.lend(|| streams::lend(&mut self.tensorflow, work))
    }
}
