//! The dataset: one stage of a pipeline, with the stages that it reads from.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;

use ferroflow_core::FromTensors;

use crate::prelude::*;
use crate::threads;

/// A recipe for a stream of elements, each a [`Tensors`]. Cloning one is cheap, and it is `Send + Sync`.
///
/// A transformation gives a new dataset and cannot fail. If its argument is wrong, as a batch size of 0 is, iterating
/// gives the error.
#[derive(Clone)]
pub struct Dataset(pub(crate) Arc<Stage>);

type Open = dyn Fn(Pass) -> Result<Elements> + Send + Sync;
type SpecRule = dyn Fn(&Dataset) -> Result<ElementSpec> + Send + Sync;

pub(crate) struct Stage {
    pub inputs: Vec<Dataset>,
    pub open: Box<Open>,
    pub options: Options,
    /// Whether its elements are just those of its inputs, one input after another.
    pub is_concatenation: bool,
    /// The sum of the seeds that it and the stages before it shuffle by.
    pub order_key: u64,
    /// How many iterations have started that this stage is part of.
    pub epochs: AtomicU64,
    cardinality: Cardinality,
    spec_rule: Box<SpecRule>,
    spec: OnceLock<ElementSpec>,
}

/// Unlinks the stages behind this one in a loop, since dropping each inside the next would overflow the stack.
impl Drop for Stage {
    fn drop(&mut self) {
        let mut pending = std::mem::take(&mut self.inputs);
        while let Some(input) = pending.pop() {
            if let Some(mut stage) = Arc::into_inner(input.0) {
                pending.append(&mut stage.inputs);
            }
        }
    }
}

options! {
    /// Settings for a whole pipeline. See [`Dataset::with_options`].
    Options {
        /// The most threads that one parallel `map` may use.
        private_threadpool_size: usize as some = None,
    }
}

impl Dataset {
    pub(crate) fn new(
        inputs: Vec<Self>,
        cardinality: Cardinality,
        spec_rule: impl Fn(&Self) -> Result<ElementSpec> + Send + Sync + 'static,
        open: impl Fn(Pass) -> Result<Elements> + Send + Sync + 'static,
    ) -> Self {
        let options = inputs.first().map_or_else(Options::new, |input| input.0.options.clone());
        let (open, spec_rule) = (Box::new(open), Box::new(spec_rule));
        let (epochs, spec) = Default::default();
        let order_key = inputs.iter().map(Self::order_key).fold(0, u64::wrapping_add);
        let is_concatenation = false;
        Self(Arc::new(Stage {
            inputs,
            open,
            options,
            is_concatenation,
            order_key,
            epochs,
            cardinality,
            spec_rule,
            spec,
        }))
    }

    /// A number that is the same for two pipelines only if they shuffle alike.
    #[doc(hidden)]
    pub fn order_key(&self) -> u64 {
        self.0.order_key
    }

    /// The stage of a dataset that has just been made.
    pub(crate) fn new_stage(&mut self) -> &mut Stage {
        Arc::get_mut(&mut self.0).expect("a new stage is not shared")
    }

    /// A stage after this one, whose elements are some of this one's.
    pub(crate) fn then(
        &self,
        cardinality: Cardinality,
        open: impl Fn(Pass) -> Result<Elements> + Send + Sync + 'static,
    ) -> Self {
        Self::new(vec![self.clone()], cardinality, Self::input_spec, open)
    }

    /// A stage that only reports a wrong argument.
    pub(crate) fn refusing(error: Error) -> Self {
        let same = error.clone();
        Self::new(Vec::new(), Cardinality::Unknown, move |_| Err(same.clone()), move |_| Err(error.clone()))
    }

    pub(crate) fn input_spec(&self) -> Result<ElementSpec> {
        self.0.inputs[0].element_spec()
    }

    /// For a stage that cannot tell beforehand: the first element's dtypes and ranks.
    pub(crate) fn observed_spec(&self) -> Result<ElementSpec> {
        let first = self.iter_epoch(0).next();
        let first =
            first.ok_or_else(|| error!(FailedPrecondition, "the dataset has no element to take a spec from"))??;
        ElementSpec::of(&first).reshaped(|shape| Ok(vec![None; shape.dims()?.len()].into()))
    }

    /// The number of elements, if it is known without reading them.
    pub fn cardinality(&self) -> Cardinality {
        self.0.cardinality
    }

    /// The structure, dtypes and shapes that the elements have.
    ///
    /// To find what a `map` gives, its closure is called once on symbolic tensors. If that is an error, and after a
    /// generator, `flat_map` or `interleave`, the first element is read, and the sizes of the axes count as unknown.
    ///
    /// # Errors
    /// If the stages do not fit together, or a first element is needed and there is none.
    pub fn element_spec(&self) -> Result<ElementSpec> {
        let work_out = || threads::one_stage_deeper(|| tf::init_scope(|| (self.0.spec_rule)(self)));
        let spec = self.0.spec.get().cloned().map_or_else(work_out, Ok)?;
        Ok(self.0.spec.get_or_init(|| spec).clone())
    }

    /// The same elements, with settings for all the stages before and after.
    #[must_use]
    pub fn with_options(&self, options: Options) -> Self {
        let mut dataset = self.then(self.cardinality(), |pass| Ok(pass.input(0).open()));
        dataset.new_stage().options = options;
        dataset
    }

    /// Starts the next epoch: shuffles and random maps draw anew for each.
    pub fn iter(&self) -> Iter {
        Iter(Pass::start(self, None).open())
    }

    /// Starts the epoch of this number, from 0, however many came before. This lets training resume where it stopped.
    pub fn iter_epoch(&self, epoch: u64) -> Iter {
        Iter(Pass::start(self, Some(epoch)).open())
    }

    /// As [`iter`](Self::iter), with each element unpacked into tensors, arrays, or tuples or maps of them.
    #[doc(alias = "as_numpy_iterator")]
    pub fn iter_as<T: FromTensors>(&self) -> impl Iterator<Item = Result<T>> + Send + use<T> {
        self.iter().map(|element| element?.unpack())
    }

    /// Folds the elements into one value.
    ///
    /// ```
    /// # use {ferroflow_core::{self as tf, Tensor}, ferroflow_data::Dataset};
    /// assert_eq!(Dataset::range(5)?.reduce(0, |sum, x: Tensor| Ok(sum + x.item::<i64>()?))?, 10);
    /// # tf::Result::<()>::Ok(())
    /// ```
    ///
    /// # Errors
    /// The first of the pipeline or of `reduce_func`.
    pub fn reduce<S, T: FromTensors>(
        &self,
        initial_state: S,
        mut reduce_func: impl FnMut(S, T) -> Result<S>,
    ) -> Result<S> {
        self.iter_as().try_fold(initial_state, |state, element| reduce_func(state, element?))
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dataset").field("cardinality", &self.cardinality()).finish_non_exhaustive()
    }
}

/// One iteration over a dataset. It ends after the first error. Dropping it stops its threads, and waits for the calls
/// that they have begun.
pub struct Iter(Elements);

impl Iterator for Iter {
    type Item = Result<Tensors>;

    fn next(&mut self) -> Option<Self::Item> {
        tf::init_scope(|| self.0.next())
    }
}

impl std::iter::FusedIterator for Iter {}

impl fmt::Debug for Iter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").finish_non_exhaustive()
    }
}

impl IntoIterator for &Dataset {
    type Item = Result<Tensors>;
    type IntoIter = Iter;

    fn into_iter(self) -> Iter {
        self.iter()
    }
}

impl IntoIterator for Dataset {
    type Item = Result<Tensors>;
    type IntoIter = Iter;

    fn into_iter(self) -> Iter {
        self.iter()
    }
}
