//! Transformations that choose, repeat and reorder elements without looking at them.

use std::sync::OnceLock;

use crate::pass::{fresh_seed, mix};
use crate::prelude::*;
use crate::{AUTOTUNE, threads};

options! {
    /// The keyword arguments of [`Dataset::shuffle`]. A seed converts into it.
    Shuffle {
        /// Decides the orders. By default `tf::random::set_seed` does, if it is called before the dataset is made.
        seed: u64 as some = None,
        /// Whether each epoch and repetition has an order of its own, as it has by default.
        reshuffle_each_iteration: bool = true,
    }
    from u64 => seed
}

options! {
    /// The keyword argument of [`Dataset::repeat`]: a count, or `()` for no end.
    Repeat {
        /// The number of passes.
        count: usize as some = None,
    }
    from usize => count
}

impl Dataset {
    /// The first `count` elements, or all if there are fewer.
    #[must_use]
    pub fn take(&self, count: usize) -> Self {
        self.then(self.cardinality().min(Cardinality::Finite(count)), move |pass| {
            Ok(Box::new(pass.input(0).open().take(count)))
        })
    }

    /// All but the first `count` elements.
    #[must_use]
    pub fn skip(&self, count: usize) -> Self {
        self.at_positions(self.cardinality().map(|len| Some(len.saturating_sub(count))), move |position| {
            position >= count
        })
    }

    /// One element in every `num_shards`, from the one at `index` on.
    #[must_use]
    pub fn shard(&self, num_shards: usize, index: usize) -> Self {
        if index >= num_shards {
            return Self::refusing(error!(InvalidArgument, "shard: index {index} is not among {num_shards} shards"));
        }
        let cardinality = self.cardinality().map(|len| Some(len.saturating_sub(index).div_ceil(num_shards)));
        self.at_positions(cardinality, move |position| position % num_shards == index)
    }

    /// An error is never passed over.
    fn at_positions(
        &self,
        cardinality: Cardinality,
        keeps: impl Fn(usize) -> bool + Copy + Send + Sync + 'static,
    ) -> Self {
        self.then(cardinality, move |pass| {
            let kept =
                move |(position, element): (_, Result<_>)| (element.is_err() || keeps(position)).then_some(element);
            Ok(Box::new(pass.input(0).open().enumerate().filter_map(kept)))
        })
    }

    /// The elements `count` times over, or with `()` without end. It does end after a pass without elements.
    #[must_use]
    pub fn repeat(&self, count: impl Into<Repeat>) -> Self {
        self.repeated(count.into().count)
    }

    fn repeated(&self, count: Option<usize>) -> Self {
        let cardinality = match (count, self.cardinality()) {
            (Some(0), _) | (_, Cardinality::Finite(0)) => Cardinality::Finite(0),
            (Some(count), once) => once.map(|len| len.checked_mul(count)),
            (None, _) => Cardinality::Infinite,
        };
        self.then(cardinality, move |pass| {
            let passes = (0..count.unwrap_or(usize::MAX)).map_while(move |number| {
                let mut elements = pass.input(0).repeated(number as u64).open();
                elements.next().map(|first| std::iter::once(first).chain(elements))
            });
            Ok(Box::new(passes.flatten()))
        })
    }

    /// The elements in a random order: each is drawn from the next `buffer_size`, which are held in memory.
    ///
    /// Only a buffer as large as the dataset makes every order equally likely.
    #[must_use]
    pub fn shuffle(&self, buffer_size: usize, options: impl Into<Shuffle>) -> Self {
        self.shuffled(buffer_size, options.into())
    }

    fn shuffled(&self, buffer_size: usize, options: Shuffle) -> Self {
        let seed = options.seed.unwrap_or_else(fresh_seed);
        let mut shuffled = self.then(self.cardinality(), move |pass| {
            ensure!(buffer_size > 0, "shuffle: buffer_size must be at least 1");
            let seed = if options.reshuffle_each_iteration { pass.seed(seed) } else { seed };
            let (mut input, mut buffer, mut draws) = (pass.input(0).open(), Vec::new(), 0);
            stream(move || {
                for element in input.by_ref().take(buffer_size - buffer.len()) {
                    buffer.push(element?);
                }
                draws += 1;
                let chosen = (u128::from(mix(seed, draws)) * buffer.len() as u128) >> 64;
                Ok((!buffer.is_empty()).then(|| buffer.swap_remove(chosen as usize)))
            })
        });
        shuffled.new_stage().order_key = self.order_key().wrapping_add(seed);
        shuffled
    }

    /// The same elements, which are kept in memory once a pass has reached the end, and never computed again.
    #[must_use]
    pub fn cache(&self) -> Self {
        let cache = Arc::new(OnceLock::<Vec<Tensors>>::new());
        self.then(self.cardinality(), move |pass| {
            let cache = cache.clone();
            if cache.get().is_some() {
                return Ok(Box::new((0..).map_while(move |position| cache.get()?.get(position).cloned().map(Ok))));
            }
            let (mut input, mut seen) = (pass.input(0).open(), Vec::new());
            stream(move || {
                let element = input.next().transpose()?;
                match &element {
                    Some(element) => seen.push(element.clone()),
                    None => drop(cache.set(std::mem::take(&mut seen))),
                }
                Ok(element)
            })
        })
    }

    /// The same elements, computed on a background thread that works up to `buffer_size` of them ahead.
    #[must_use]
    pub fn prefetch(&self, buffer_size: usize) -> Self {
        let buffer_size = if buffer_size == AUTOTUNE { 4 } else { buffer_size };
        self.then(self.cardinality(), move |pass| threads::prefetch(pass.input(0), buffer_size))
    }
}
