//! Which of a submission's temporary arrays share a buffer.
//!
//! They share whole buffers, and not parts of one arena, because wgpu lets no launch both read and write one buffer.

use std::collections::BTreeSet;

/// An array that nothing needs after the submission.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lifetime {
    pub bytes: usize,
    /// The first launch that uses it, and the last.
    pub first: usize,
    pub last: usize,
}

pub(crate) struct MemoryPlan {
    /// The size of each buffer.
    pub buffers: Vec<usize>,
    /// The buffer of each array.
    pub places: Vec<usize>,
}

impl MemoryPlan {
    /// The arrays are in the order of their first launches.
    pub(crate) fn of(arrays: &[Lifetime]) -> Self {
        /// A small array in a large buffer would keep the next large array out of it.
        const MOST_WASTE: usize = 16;
        let mut plan = Self { buffers: Vec::new(), places: Vec::with_capacity(arrays.len()) };
        // Buffers by their sizes, and by their last launches.
        let (mut free, mut busy) = (BTreeSet::<(usize, usize)>::new(), BTreeSet::<(usize, usize)>::new());
        for array in arrays {
            while let Some(&(_, buffer)) = busy.first().filter(|&&(last, _)| last < array.first) {
                busy.pop_first();
                free.insert((plan.buffers[buffer], buffer));
            }
            let fitting = free.range((array.bytes, 0)..(array.bytes.saturating_mul(MOST_WASTE), 0)).next();
            let to_grow = || free.range(..(array.bytes, 0)).next_back();
            let chosen = fitting.or_else(to_grow).copied().inspect(|key| _ = free.remove(key));
            let buffer = chosen.map_or(plan.buffers.len(), |(_, buffer)| buffer);
            match plan.buffers.get_mut(buffer) {
                Some(bytes) => *bytes = array.bytes.max(*bytes),
                None => plan.buffers.push(array.bytes),
            }
            busy.insert((array.last, buffer));
            plan.places.push(buffer);
        }
        plan
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_of_any_length_takes_two_buffers() {
        let chain = Vec::from_iter((0..50).map(|first| Lifetime { bytes: 100 + first, first, last: first + 1 }));
        assert_eq!(MemoryPlan::of(&chain).buffers, [148, 149]);
    }

    #[test]
    fn arrays_that_live_together_lie_apart() {
        let mut rng = fastrand::Rng::with_seed(1);
        let lifetime = |index: usize| {
            let first = index / 3;
            Lifetime { bytes: 4 << rng.usize(..12), first, last: first + rng.usize(..20) }
        };
        let arrays = Vec::from_iter((0..600).map(lifetime));
        let plan = MemoryPlan::of(&arrays);
        for (index, array) in arrays.iter().enumerate() {
            assert!(plan.buffers[plan.places[index]] >= array.bytes);
            let mut overlapping = (0..index).filter(|&earlier| arrays[earlier].last >= array.first);
            assert!(overlapping.all(|earlier| plan.places[earlier] != plan.places[index]));
        }
    }
}
