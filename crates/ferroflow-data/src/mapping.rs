//! Transformations that call a closure on each element.

use crate::closure::{ElementFn, Function, numbered};
use crate::prelude::*;
use crate::sources::detached;
use crate::{AUTOTUNE, threads};

options! {
    /// The keyword arguments of [`Dataset::map`]. A number of parallel calls converts into it.
    Map {
        /// How many threads call the closure, or [`AUTOTUNE`]. By default it runs on the thread that asks for elements.
        num_parallel_calls: usize = 1,
    }
    from usize => num_parallel_calls
}

options! {
    /// The keyword arguments of [`Dataset::interleave`]. A cycle length converts into it.
    Interleave {
        /// How many datasets are open at a time. The default and [`AUTOTUNE`] mean 4, so that the order is the same on
        /// every machine.
        cycle_length: usize = AUTOTUNE,
        /// How many elements are taken from one before it is the next one's turn; 1 by default.
        block_length: usize = 1,
    }
    from usize => cycle_length
}

impl Dataset {
    /// What `map_func` gives for each element. Parallel calls change neither the order nor what random ops draw.
    #[must_use]
    pub fn map<A, R: IntoTensors>(&self, map_func: impl ElementFn<A, R>, options: impl Into<Map>) -> Self {
        self.map_with(Arc::new(move |element| map_func.call(element).into_tensors()), options.into())
    }

    fn map_with(&self, function: Function<Tensors>, Map { num_parallel_calls }: Map) -> Self {
        let traced = function.clone();
        let spec = move |stage: &Self| stage.input_spec()?.through(&*traced).or_else(|_| stage.observed_spec());
        let for_pass = numbered("map", Arc::new(move |element| detached(function(element)?)));
        Self::new(vec![self.clone()], self.cardinality(), spec, move |pass| {
            ensure!(num_parallel_calls > 0, "map: num_parallel_calls must be at least 1");
            let (function, input) = (for_pass(&pass), pass.input(0).open());
            let cores = || std::thread::available_parallelism().map_or(1, usize::from);
            let wanted = if num_parallel_calls == AUTOTUNE { cores() } else { num_parallel_calls };
            match wanted.min(pass.options.private_threadpool_size.unwrap_or(wanted)) {
                0 | 1 => Ok(Box::new((0..).zip(input).map(move |(position, element)| function(position, element?)))),
                count => threads::map(input, function, count),
            }
        })
    }

    /// The elements for which `predicate` gives true, as a `bool` or a scalar tensor.
    #[must_use]
    pub fn filter<A, R: IntoTensor>(&self, predicate: impl ElementFn<A, R>) -> Self {
        self.filter_with(Arc::new(move |element| predicate.call(element).into_tensor()?.item()))
    }

    fn filter_with(&self, predicate: Function<bool>) -> Self {
        let for_pass = numbered("filter", predicate);
        self.then(Cardinality::Unknown, move |pass| {
            let keeps = for_pass(&pass);
            let kept = move |position, element: Tensors| Ok(keeps(position, element.clone())?.then_some(element));
            let input = (0..).zip(pass.input(0).open());
            Ok(Box::new(input.filter_map(move |(position, element)| {
                element.and_then(|element| kept(position, element)).transpose()
            })))
        })
    }

    /// The elements of the dataset that `map_func` gives for each element, one dataset after another.
    #[must_use]
    pub fn flat_map<A>(&self, map_func: impl ElementFn<A, Self>) -> Self {
        self.interleave_with("flat_map", Arc::new(move |element| map_func.call(element)), 1.into())
    }

    /// As [`flat_map`](Self::flat_map), with several datasets open at a time, which take turns.
    ///
    /// To read them in parallel, end each with [`prefetch`](Self::prefetch).
    #[must_use]
    pub fn interleave<A>(&self, map_func: impl ElementFn<A, Self>, options: impl Into<Interleave>) -> Self {
        self.interleave_with("interleave", Arc::new(move |element| map_func.call(element)), options.into())
    }

    fn interleave_with(&self, stage: &'static str, function: Function<Self>, options: Interleave) -> Self {
        let Interleave { cycle_length, block_length } = options;
        let (cycle_length, for_pass) =
            (if cycle_length == AUTOTUNE { 4 } else { cycle_length }, numbered(stage, function));
        Self::new(vec![self.clone()], Cardinality::Unknown, Self::observed_spec, move |pass| {
            ensure!(
                cycle_length > 0 && block_length > 0,
                "interleave: cycle_length and block_length must be at least 1"
            );
            let function = for_pass(&pass);
            let mut waiting = (0..).zip(pass.input(0).open()).map(move |(position, element)| {
                Result::<_>::Ok(pass.nested(&function(position, element?)?, position).open())
            });
            // The front of the queue has the turn. `None` is a place whose dataset has ended, and `unused` places have
            // not had one yet.
            let (mut queue, mut unused, mut taken) =
                (std::collections::VecDeque::<Option<Elements>>::new(), cycle_length, 0);
            stream(move || {
                loop {
                    if taken == 0 && unused > 0 {
                        unused -= 1;
                        queue.push_front(None);
                    }
                    let Some(place) = queue.pop_front() else { return Ok(None) };
                    let Some(mut current) = place.map(Ok).or_else(|| waiting.next()).transpose()? else {
                        unused = 0;
                        continue;
                    };
                    let element = current.next().transpose()?;
                    taken = if element.is_some() { (taken + 1) % block_length } else { 0 };
                    let place = element.is_some().then_some(current);
                    if taken > 0 {
                        queue.push_front(place)
                    } else {
                        queue.push_back(place)
                    }
                    if element.is_some() {
                        return Ok(element);
                    }
                }
            })
        })
    }
}
