//! Where training gets its batches.

use crate::engine::ragged;
use crate::prelude::*;

/// The inputs, targets and sample weights of one step.
#[derive(Clone, Debug)]
pub struct Batch {
    x: Tensors,
    y: Tensors,
    sample_weight: Tensors,
}

impl Batch {
    /// Inputs and their targets. `()` stands for no targets.
    ///
    /// # Errors
    /// If either is itself an error.
    pub fn new(x: impl IntoTensors, y: impl IntoTensors) -> Result<Self> {
        Ok(Self { x: x.into_tensors()?, y: y.into_tensors()?, sample_weight: Tensors::new() })
    }

    /// The same batch with a weight for each sample: one tensor for all outputs, or one for each.
    ///
    /// # Errors
    /// If it is itself an error.
    pub fn with_sample_weight(self, sample_weight: impl IntoTensors) -> Result<Self> {
        Ok(Self { sample_weight: sample_weight.into_tensors()?, ..self })
    }

    /// The inputs.
    pub fn x(&self) -> &Tensors {
        &self.x
    }

    /// The targets, of which there may be none.
    pub fn y(&self) -> &Tensors {
        &self.y
    }

    /// The sample weights, of which there may be none.
    pub fn sample_weight(&self) -> &Tensors {
        &self.sample_weight
    }

    /// Reads a dataset's element: `x`, `(x, y)` or `(x, y, sample_weight)`.
    pub(crate) fn from_element(element: Tensors) -> Result<Self> {
        let items =
            if element.is_list() && element.composite_kind().is_none() { element.items() } else { vec![element] };
        ensure!(
            (1..=3).contains(&items.len()),
            "a batch must be x, (x, y) or (x, y, sample_weight), but has {} parts",
            items.len()
        );
        let mut items = items.into_iter();
        let mut next = || items.next().unwrap_or_default();
        Ok(Self { x: next(), y: next(), sample_weight: next() })
    }

    pub(super) fn into_element(self) -> Tensors {
        (self.x, self.y, self.sample_weight).into()
    }

    /// The number of samples, which all tensors must agree on.
    pub(super) fn rows(&self) -> Result<usize> {
        let specs = |tensors: &Tensors| {
            ragged::pack(tensors.clone()).map(|packed| Vec::from_iter(packed.iter().map(ragged::whole_spec)))
        };
        let rows = specs(&self.x)?.first().and_then(|spec| spec.shape().get(0));
        let rows = rows.ok_or_else(|| error!(InvalidArgument, "x must have an axis of samples"))?;
        for (name, tensors) in [("x", &self.x), ("y", &self.y), ("sample_weight", &self.sample_weight)] {
            if let Some(odd) = specs(tensors)?.iter().find(|spec| spec.shape().get(0) != Some(rows)) {
                bail!("x has {rows} samples, but {name} has shape {}", odd.shape());
            }
        }
        Ok(rows)
    }

    /// The samples that `pick` takes from the first axis of a tensor.
    pub(super) fn pick(&self, pick: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Self> {
        let picked = |tensors: &Tensors| {
            ragged::unpack(ragged::pack(tensors.clone())?.map(|tensor| ragged::pick_samples(tensor, &pick))?)
        };
        Ok(Self { x: picked(&self.x)?, y: picked(&self.y)?, sample_weight: picked(&self.sample_weight)? })
    }

    /// Multiplies each sample's weight by that of its class, which is 1 unless it is listed.
    pub(super) fn weighted_by_class(mut self, class_weight: &[(usize, f64)]) -> Result<Self> {
        if class_weight.is_empty() {
            return Ok(self);
        }
        ensure!(!self.y.has_composite(), "class_weight cannot weigh ragged targets; give a ragged sample_weight");
        let y = self.y.single().map_err(|error| error.context("class_weight, which needs a model with one output"))?;
        let classes = match y.shape().get(-1).filter(|_| y.rank() > Some(1)) {
            Some(1) => tf::round(tf::cast(tf::squeeze(y, -1), DType::Float32))?,
            Some(_) => tf::argmax(y, -1)?,
            None => tf::round(tf::cast(y, DType::Float32))?,
        };
        let ones = tf::ones(classes.shape(), ());
        let weights =
            class_weight.iter().fold(ones, |rest, &(class, weight)| tf::where_(classes.equal(class), weight, rest))?;
        let given = self.sample_weight.first();
        self.sample_weight =
            crate::losses::weighting::masked(given, Some(&weights), DType::Float32)?.unwrap_or(weights).into();
        Ok(self)
    }
}

/// Batches that can be gone through again and again, such as a dataset's: Python's `PyDataset`.
pub trait BatchSource {
    /// One pass over the batches. Each is `x`, `(x, y)` or `(x, y, sample_weight)`.
    ///
    /// # Errors
    /// If the pass cannot start.
    fn batches(&self) -> Result<Box<dyn Iterator<Item = Result<Tensors>> + '_>>;

    /// A pass for training. Each has another number, usually that of the steps taken so far. If its order depends on that number alone, a
    /// resumed run sees the batches that an unbroken one does.
    ///
    /// # Errors
    /// As for [`batches`](Self::batches), which it calls by default.
    fn training_batches(&self, steps_done: u64) -> Result<Box<dyn Iterator<Item = Result<Tensors>> + '_>> {
        let _ = steps_done;
        self.batches()
    }

    /// The number of batches in a pass, if it is known.
    fn batch_count(&self) -> Option<usize> {
        None
    }

    /// A number that differs between two sources that shuffle differently.
    #[doc(hidden)]
    fn order_key(&self) -> u64 {
        0
    }

    /// Whether a pass never ends, so that the number of steps must be given.
    fn is_endless(&self) -> bool {
        false
    }
}

impl BatchSource for ferroflow_data::Dataset {
    fn batches(&self) -> Result<Box<dyn Iterator<Item = Result<Tensors>> + '_>> {
        Ok(Box::new(self.iter()))
    }

    fn training_batches(&self, steps_done: u64) -> Result<Box<dyn Iterator<Item = Result<Tensors>> + '_>> {
        Ok(Box::new(self.iter_epoch(steps_done)))
    }

    fn batch_count(&self) -> Option<usize> {
        self.cardinality().finite()
    }

    fn order_key(&self) -> u64 {
        Self::order_key(self)
    }

    fn is_endless(&self) -> bool {
        matches!(self.cardinality(), ferroflow_data::Cardinality::Infinite)
    }
}

impl<S: BatchSource + ?Sized> BatchSource for &S {
    fn training_batches(&self, steps_done: u64) -> Result<Box<dyn Iterator<Item = Result<Tensors>> + '_>> {
        S::training_batches(self, steps_done)
    }
    fn batches(&self) -> Result<Box<dyn Iterator<Item = Result<Tensors>> + '_>> {
        S::batches(self)
    }

    fn batch_count(&self) -> Option<usize> {
        S::batch_count(self)
    }

    fn order_key(&self) -> u64 {
        S::order_key(self)
    }

    fn is_endless(&self) -> bool {
        S::is_endless(self)
    }
}

impl BatchSource for Vec<Tensors> {
    fn batches(&self) -> Result<Box<dyn Iterator<Item = Result<Tensors>> + '_>> {
        Ok(Box::new(self.iter().cloned().map(Ok)))
    }

    fn batch_count(&self) -> Option<usize> {
        Some(self.len())
    }
}

/// Whole arrays, cut into batches.
pub(super) struct Arrays {
    all: Batch,
    rows: usize,
    batch_size: usize,
    shuffles: bool,
}

impl Arrays {
    /// Without a batch size, the samples are spread over the steps if those are given.
    pub(super) fn new(all: Batch, batch_size: Option<usize>, steps: Option<usize>, shuffles: bool) -> Result<Self> {
        let rows = all.rows()?;
        let spread = steps.map(|steps| rows.div_ceil(steps.max(1)).max(1));
        let batch_size = batch_size.or(spread).unwrap_or(32);
        ensure!(batch_size > 0, "batch_size must be positive");
        Ok(Self { all, rows, batch_size, shuffles })
    }
}

impl BatchSource for Arrays {
    fn batches(&self) -> Result<Box<dyn Iterator<Item = Result<Tensors>> + '_>> {
        let order = self.shuffles.then(|| tf::random::shuffle(tf::range(self.rows), ())).transpose()?;
        // Even no samples make one batch, so that predictions for them have their shape.
        Ok(Box::new((0..self.rows.max(1)).step_by(self.batch_size).map(move |start| {
            let rows = s![start..start.saturating_add(self.batch_size)];
            let batch = match order.as_ref().map(|order| order.slice(&rows[..])).transpose()? {
                Some(picked) => self.all.pick(|tensor| tf::gather(tensor, &picked, ())),
                None => self.all.pick(|tensor| tensor.slice(&rows[..])),
            };
            batch.map(Batch::into_element)
        })))
    }

    fn batch_count(&self) -> Option<usize> {
        Some(self.rows.max(1).div_ceil(self.batch_size))
    }
}

/// How many steps a pass takes at most, and how many it is known to take.
pub(super) fn steps_of(source: &dyn BatchSource, limit: Option<usize>, option: &str) -> Result<(usize, Option<usize>)> {
    ensure!(limit.is_some() || !source.is_endless(), "the dataset never ends, so {option} must be given");
    ensure!(limit != Some(0), "{option} must be positive");
    Ok((limit.unwrap_or(usize::MAX), limit.into_iter().chain(source.batch_count()).min()))
}

pub(super) type Batches<'a> = Box<dyn Iterator<Item = Result<Tensors>> + 'a>;

/// Keeps the making of batches off the model's device, which would otherwise be sent all the data for each.
pub(super) fn read_on_host(mut batches: Batches<'_>) -> impl Iterator<Item = Result<Tensors>> {
    std::iter::from_fn(move || tf::internal::on_host(|| batches.next()))
}
