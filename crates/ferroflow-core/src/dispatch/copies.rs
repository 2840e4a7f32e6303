//! Which calls of a seeded random op are one op, and so go on along one stream.
//!
//! In a graph each node is an op of its own, so two crops with one seed cut a picture and its mask alike on every run. A
//! node keeps its stream through every plan that is made of it. Two things make copies of a call: inlining a function,
//! whose copies are separate ops that draw alike, and running a loop round by round, whose copies stand for one op and so
//! must draw differently.

use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering};

use ferroflow_kernels::random::Philox;

use crate::AttrValue;
use crate::dispatch::{Op, context};

/// Where a call stands among the copies of itself. Zeros are the original.
#[derive(Clone, Copy, Default)]
pub struct OpCopy {
    /// Numbers the rounds of the loops around it, all in one.
    pub(crate) round: u64,
    /// Numbers the call of the function that is being inlined.
    inlining: u64,
    /// The stream of the object that makes the call, if it has one.
    pub(crate) owner: Option<NonZeroU64>,
}

/// A stream that belongs to an object, such as a layer. The seeded ops that it calls go on along that stream, eagerly and
/// in every trace, whatever other objects with the same seed draw.
#[derive(Clone, Copy)]
pub struct OwnStream(Option<NonZeroU64>);

impl OwnStream {
    /// A stream that nothing has drawn from.
    pub fn unused() -> Self {
        Self(NonZeroU64::new(unused_number()))
    }

    /// Runs `work`, whose seeded ops draw from this stream.
    pub fn during<R>(self, work: impl FnOnce() -> R) -> R {
        OpCopy { owner: self.0, ..OpCopy::current() }.during(work)
    }
}

fn unused_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl OpCopy {
    pub(crate) fn current() -> Self {
        context::with(|context| context.copy)
    }

    /// The copy in one round of a further loop.
    pub(crate) fn in_round(self, round: usize) -> Self {
        const ODD_MULTIPLIER: u64 = 0x9E37_79B9_7F4A_7C15;
        Self { round: self.round.wrapping_mul(ODD_MULTIPLIER).wrapping_add(round as u64 + 1), ..self }
    }

    /// The copy in a function that is inlined once more.
    pub(crate) fn inlined(self) -> Self {
        Self { inlining: unused_number(), ..self }
    }

    /// Runs `work`, whose calls are this copy.
    pub(crate) fn during<R>(self, work: impl FnOnce() -> R) -> R {
        let outer = context::with(|context| std::mem::replace(&mut context.copy, self));
        context::restoring(|context| context.copy = outer, work)
    }
}

/// The op's own seed. As in TensorFlow, two zeros mean that it has none.
pub(crate) fn seed_of(op: &Op) -> Option<[u64; 2]> {
    let word = |name| if let Some(AttrValue::Int(word)) = op.given(name) { word.cast_unsigned() } else { 0 };
    Some([word("seed"), word("seed2")]).filter(|seed| *seed != [0, 0])
}

/// Gives an op that is becoming a node its stream, if it has a seed.
pub(crate) fn assign_stream(op: &mut Op) {
    let Some([_, seed2]) = seed_of(op).filter(|_| op.attr("seed2").is_some()) else { return };
    let OpCopy { round, inlining, owner } = OpCopy::current();
    op.stream = match op.stream {
        None => owner.or_else(|| NonZeroU64::new(unused_number())),
        Some(original) if inlining != 0 => NonZeroU64::new(mix(inlining, [0, original.get()]) | 1 << 63),
        kept => kept,
    };
    if round != 0 {
        // Another seed, rather than a shared stream, because a saved graph can say that too.
        op.attrs.retain(|(name, _)| *name != "seed2");
        op.attrs.push(("seed2", AttrValue::Int(mix(seed2, [0, round]).cast_signed())));
    }
}

/// Scrambles words into a key, with the generator itself.
pub(crate) fn mix(key: u64, words: [u64; 2]) -> u64 {
    let mut block = [0; 2];
    Philox { key, counter: u128::from(words[0]) << 64 | u128::from(words[1]) }.fill(&mut block);
    u64::from(block[0]) << 32 | u64::from(block[1])
}
