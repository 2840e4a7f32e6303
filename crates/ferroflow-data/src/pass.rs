//! One run through one stage, and what it needs to know: its random numbers, and when to stop.
//!
//! Epochs are counted when an iteration starts, on the caller's thread, and repetitions within it by position. So what
//! is drawn never depends on how far a background thread had run ahead when an earlier iteration was dropped.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};

use ferroflow_core::internal::PassNumbers;

use crate::Options;
use crate::prelude::*;
use crate::threads::{STAGES_PER_STACK, prefetch};

pub(crate) type Elements = Box<dyn Iterator<Item = Result<Tensors>> + Send>;

/// The elements that `next` gives until it gives `None`.
pub(crate) fn stream(mut next: impl FnMut() -> Result<Option<Tensors>> + Send + 'static) -> Result<Elements> {
    Ok(Box::new(std::iter::from_fn(move || next().transpose())))
}

/// A stage's part in one iteration.
struct Part {
    dataset: Dataset,
    epoch: u64,
    /// How many earlier parts have the same stage, as when a dataset is zipped with itself. Each draws anew.
    earlier_uses: u64,
    /// Where the parts of its inputs start, in the list of all.
    first_input: usize,
}

impl Part {
    /// The parts of a dataset and of all the stages before it, its own first.
    fn all_of(dataset: &Dataset, epoch: Option<u64>) -> Arc<[Self]> {
        let mut waiting = VecDeque::from([dataset]);
        let mut parts = Vec::new();
        let mut epochs_and_uses = HashMap::new();
        while let Some(dataset) = waiting.pop_front() {
            let first_use = || (epoch.unwrap_or_else(|| dataset.0.epochs.fetch_add(1, Ordering::Relaxed)), 0);
            let (epoch, uses) = epochs_and_uses.entry(Arc::as_ptr(&dataset.0)).or_insert_with(first_use);
            let first_input = parts.len() + 1 + waiting.len();
            parts.push(Self { dataset: dataset.clone(), epoch: *epoch, earlier_uses: *uses, first_input });
            *uses += 1;
            waiting.extend(&dataset.0.inputs);
        }
        parts.into()
    }
}

#[derive(Clone)]
pub(crate) struct Pass {
    parts: Arc<[Part]>,
    /// Which of the parts is this stage's.
    position: usize,
    /// The greatest epoch of any stage in this iteration. Datasets that are zipped agree on it, even if one of them has
    /// been iterated over more often.
    shared_epoch: u64,
    /// Tells apart the passes that later stages make through this one in one iteration.
    repetition: u64,
    /// How many stages on this thread's stack are waiting for this one.
    depth: usize,
    /// One for each background thread that reads from this stage.
    stop_flags: Vec<Arc<AtomicBool>>,
    pub options: Options,
}

impl Pass {
    pub(crate) fn start(dataset: &Dataset, epoch: Option<u64>) -> Self {
        let parts = Part::all_of(dataset, epoch);
        Self {
            shared_epoch: parts.iter().map(|part| part.epoch).max().unwrap_or(0),
            parts,
            position: 0,
            repetition: 0,
            depth: 0,
            stop_flags: Vec::new(),
            options: dataset.0.options.clone(),
        }
    }

    fn part(&self) -> &Part {
        &self.parts[self.position]
    }

    /// The pass through one of this stage's inputs.
    pub(crate) fn input(&self, index: usize) -> Self {
        Self { position: self.part().first_input + index, depth: self.depth + 1, ..self.clone() }
    }

    /// The passes through the datasets that a concatenation joins, however its own calls are nested. Each element then
    /// goes through one stage, rather than one for each call.
    pub(crate) fn concatenated(self) -> impl Iterator<Item = Self> {
        let mut pending = vec![self.position];
        std::iter::from_fn(move || {
            loop {
                let position = pending.pop()?;
                let Part { dataset, first_input, .. } = &self.parts[position];
                if !dataset.0.is_concatenation {
                    return Some(Self { position, depth: self.depth + 1, ..self.clone() });
                }
                pending.extend((*first_input..first_input + dataset.0.inputs.len()).rev());
            }
        })
    }

    /// The pass through the dataset that this stage made of its element at `position`.
    pub(crate) fn nested(&self, dataset: &Dataset, position: u64) -> Self {
        let parts = Part::all_of(dataset, Some(self.part().epoch));
        Self { parts, position: 0, depth: self.depth + 1, ..self.clone() }.repeated(position)
    }

    pub(crate) fn repeated(self, count: u64) -> Self {
        Self { repetition: mix(self.repetition, count), ..self }
    }

    /// The pass for a background thread, which ends once the flag is set.
    pub(crate) fn on_thread_until(mut self, stop_flag: Arc<AtomicBool>) -> Self {
        self.stop_flags.push(stop_flag);
        Self { depth: 0, ..self }
    }

    /// What decides the random values of this pass's closures.
    pub(crate) fn numbers(&self) -> PassNumbers {
        PassNumbers { own: self.seed(0), shared: mix(mix(0, self.shared_epoch), self.repetition) }
    }

    /// A seed for this pass alone, from the stage's.
    pub(crate) fn seed(&self, seed: u64) -> u64 {
        let Part { epoch, earlier_uses, .. } = *self.part();
        let seed = if earlier_uses == 0 { seed } else { mix(!seed, earlier_uses) };
        mix(mix(seed, epoch), self.repetition)
    }

    /// The stage's elements. It starts when the first is asked for, and is released after the last or an error.
    pub(crate) fn open(self) -> Elements {
        let mut state: Option<(Self, Option<Elements>)> = Some((self, None));
        Box::new(std::iter::from_fn(move || {
            let (pass, elements) = state.as_mut()?;
            let next = pass.advance(elements).transpose();
            if !matches!(next, Some(Ok(_))) {
                state = None;
            }
            next
        }))
    }

    fn advance(&self, elements: &mut Option<Elements>) -> Result<Option<Tensors>> {
        // An error rather than an end, so that a cache does not take part of its input for the whole.
        if self.stop_flags.iter().any(|flag| flag.load(Ordering::Relaxed)) {
            return Err(error!(Cancelled, "the iterator was dropped"));
        }
        match elements {
            Some(elements) => elements.next().transpose(),
            None if self.depth >= STAGES_PER_STACK => elements.insert(prefetch(self.clone(), 1)?).next().transpose(),
            None => elements.insert((self.part().dataset.0.open)(self.clone())?).next().transpose(),
        }
    }
}

/// Value number `position` of the SplitMix64 generator (Steele, Lea and Flood, 2014) that starts from `seed`.
pub(crate) fn mix(seed: u64, position: u64) -> u64 {
    let bits = seed.wrapping_add(position.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    let bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ bits >> 31
}

/// A seed for a new stage, which `tf::random::set_seed` decides.
pub(crate) fn fresh_seed() -> u64 {
    let options = tf::random::Uniform::new().maxval(i64::MAX).dtype(DType::Int64);
    tf::init_scope(|| tf::random::uniform((), options)?.item::<i64>()).expect("one number can be drawn").cast_unsigned()
}
