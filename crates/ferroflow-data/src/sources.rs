//! Datasets of values in memory, and of other datasets side by side or end to end.

use ferroflow_ops::internal::Rows;

use crate::prelude::*;

/// The element with values of its own, which no tape or graph has a part in.
pub(crate) fn detached(element: Tensors) -> Result<Tensors> {
    element.map(|tensor| tensor.numpy().map(Tensor::from))
}

/// The size of the first axis, which all the tensors must share.
fn row_count(tensors: &Tensors, stage: &str) -> Result<usize> {
    let count = tensors.first().and_then(|first| first.shape().get(0));
    let count = count.filter(|&count| tensors.iter().all(|tensor| tensor.shape().get(0) == Some(count)));
    count.ok_or_else(|| error!(InvalidArgument, "{stage}: {} do not share a first axis", ElementSpec::of(tensors)))
}

/// The slices along the first axis, which share the tensors' memory.
pub(crate) fn rows(tensors: Tensors, stage: &str) -> Result<Elements> {
    if tensors.has_composite() {
        let rows = Rows::of(&tensors).map_err(|error| error.context(stage))?;
        let count = rows.count().item::<i64>()?;
        return Ok(Box::new((0..count).map(move |index| rows.get(&index.into_tensor()?))));
    }
    let count = row_count(&tensors, stage)?;
    let mut columns = tensors.iter().map(|tensor| tensor.numpy()?.iter()).collect::<Result<Vec<_>>>()?;
    Ok(Box::new(
        (0..count).map(move |_| tensors.repack(columns.iter_mut().filter_map(Iterator::next).map(Tensor::from))),
    ))
}

pub(crate) fn row_shape(shape: &TensorShape) -> Result<TensorShape> {
    ensure!(shape.rank() != Some(0), "a scalar has no rows");
    Ok(shape.as_list().map_or(TensorShape::unknown(), |sizes| sizes[1..].into()))
}

impl Dataset {
    /// One element: these tensors. As in Python, a list or array of tensors is one tensor, of its items stacked.
    ///
    /// # Errors
    /// If a tensor is symbolic.
    pub fn from_tensors(tensors: impl IntoTensors) -> Result<Self> {
        tensors.into_element().and_then(detached).map(Self::of_element)
    }

    fn of_element(element: Tensors) -> Self {
        let spec = ElementSpec::of(&element);
        let open = move |_| Ok(Box::new(std::iter::once(Ok(element.clone()))) as Elements);
        Self::new(Vec::new(), Cardinality::Finite(1), move |_| Ok(spec.clone()), open)
    }

    /// An element for each row of a tensor, or of several in a tuple or by name. They may be ragged or sparse.
    ///
    /// As in Python, a list or array of tensors is one tensor, whose rows are its items. Nothing else is copied.
    ///
    /// # Errors
    /// If the tensors differ in their number of rows, or one is a scalar.
    pub fn from_tensor_slices(tensors: impl IntoTensors) -> Result<Self> {
        tensors.into_element().and_then(detached).and_then(|tensors| tf::init_scope(|| Self::of_rows(tensors)))
    }

    fn of_rows(tensors: Tensors) -> Result<Self> {
        const STAGE: &str = "from_tensor_slices";
        if tensors.has_composite() {
            let count = Rows::of(&tensors).map_err(|error| error.context(STAGE))?.count().item::<i64>()?;
            let cardinality = Cardinality::Finite(count as usize);
            return Ok(Self::new(Vec::new(), cardinality, Self::observed_spec, move |_| rows(tensors.clone(), STAGE)));
        }
        let (count, spec) = (row_count(&tensors, STAGE)?, ElementSpec::of(&tensors).reshaped(row_shape)?);
        Ok(Self::new(
            Vec::new(),
            Cardinality::Finite(count),
            move |_| Ok(spec.clone()),
            move |_| rows(tensors.clone(), STAGE),
        ))
    }

    /// The items of the iterator that `generator` makes for each pass. An item is tensors, or a `Result` of them.
    ///
    /// ```
    /// # use {ferroflow_core::{self as tf, NDArray}, ferroflow_data::Dataset};
    /// let growing = Dataset::from_generator(|| (1..).map(tf::range));
    /// assert_eq!(growing.padded_batch(2, ()).iter_as::<NDArray>().next().unwrap()?, [[0, 0], [0, 1]]);
    /// # tf::Result::<()>::Ok(())
    /// ```
    pub fn from_generator<I>(generator: impl Fn() -> I + Send + Sync + 'static) -> Self
    where
        I: IntoIterator<Item: IntoTensors + 'static, IntoIter: Send + 'static>,
    {
        Self::generated(Box::new(move || Box::new(generator().into_iter().map(IntoTensors::into_tensors))))
    }

    fn generated(generator: Box<dyn Fn() -> Elements + Send + Sync>) -> Self {
        let seeds = tf::internal::StageSeeds::draw();
        Self::new(Vec::new(), Cardinality::Unknown, Self::observed_spec, move |pass| {
            let mut streams = seeds.for_generator(pass.numbers());
            let mut items = streams.lend(&generator);
            stream(move || streams.lend(|| items.next()).transpose()?.map(detached).transpose())
        })
    }

    /// The int64 scalars from a start up to but without a stop: `stop`, `start..stop`, `(start, stop)` or
    /// `(start, stop, step)`.
    ///
    /// # Errors
    /// If a bound is not an integer, or the step is zero.
    pub fn range(bounds: impl tf::RangeArgs) -> Result<Self> {
        let integer = |bound| tf::internal::numpy::stored_as(bound, DType::Int64)?.item::<i64>();
        let [start, stop, step] = bounds.into_bounds()?.map(integer);
        Self::counting(start?, stop?, step?)
    }

    fn counting(start: i64, stop: i64, step: i64) -> Result<Self> {
        ensure!(step != 0, "range: the step must not be zero");
        let count = if (stop > start) == (step > 0) { stop.abs_diff(start).div_ceil(step.unsigned_abs()) } else { 0 };
        let cardinality = usize::try_from(count).map_or(Cardinality::Unknown, Cardinality::Finite);
        let value = move |position: u64| {
            start.wrapping_add(step.wrapping_mul(position.cast_signed())).into_tensor().into_tensors()
        };
        Ok(Self::new(Vec::new(), cardinality, Self::scalar_spec::<i64>, move |_| Ok(Box::new((0..count).map(value)))))
    }

    pub(crate) fn scalar_spec<T: tf::Element>(&self) -> Result<ElementSpec> {
        Ok(ElementSpec::of(&tf::zeros((), T::DTYPE)?.into()))
    }

    /// Lists of an element from each dataset, until one of them ends.
    pub fn zip<'a>(datasets: impl IntoIterator<Item = &'a Self>) -> Self {
        Self::side_by_side(datasets.into_iter().cloned().collect())
    }

    fn side_by_side(inputs: Vec<Self>) -> Self {
        let Some(cardinality) = inputs.iter().map(Self::cardinality).reduce(Cardinality::min) else {
            return Self::refusing(error!(InvalidArgument, "zip: at least one dataset is needed"));
        };
        let count = inputs.len();
        let spec =
            |zip: &Self| zip.0.inputs.iter().map(Self::element_spec).collect::<Result<_>>().map(ElementSpec::list);
        Self::new(inputs, cardinality, spec, move |pass| {
            let mut inputs: Vec<_> = (0..count).map(|index| pass.input(index).open()).collect();
            stream(move || inputs.iter_mut().map(|input| input.next().transpose()).collect())
        })
    }

    /// Pairs of an int64 count from `start` and an element.
    #[must_use]
    pub fn enumerate(&self, start: i64) -> Self {
        let spec = |stage: &Self| Ok(ElementSpec::list(vec![stage.scalar_spec::<i64>()?, stage.input_spec()?]));
        Self::new(vec![self.clone()], self.cardinality(), spec, move |pass| {
            let pair = move |(position, element)| (start.wrapping_add(position).into_tensor(), element).into_tensors();
            Ok(Box::new((0..).zip(pass.input(0).open()).map(pair)))
        })
    }

    /// This dataset's elements and then those of another, which must have the same structure and dtypes.
    #[must_use]
    pub fn concatenate(&self, dataset: &Self) -> Self {
        let spec = |stage: &Self| {
            let (first, second) = (stage.input_spec()?, stage.0.inputs[1].element_spec()?);
            first.check_alike(&second, "concatenate")?;
            let mut others = second.iter().map(TensorSpec::shape);
            first.reshaped(|shape| Ok(shape.most_specific_compatible_shape(others.next().unwrap_or(shape))))
        };
        let open = |pass: Pass| {
            let mut first = None;
            Ok(Box::new(pass.concatenated().flat_map(Pass::open).map(move |element| {
                let spec = ElementSpec::of(element.as_ref().map_err(Error::clone)?);
                first.get_or_insert_with(|| spec.clone()).check_alike(&spec, "concatenate").and(element)
            })) as Elements)
        };
        let cardinality = self.cardinality().plus(dataset.cardinality());
        let mut joined = Self::new(vec![self.clone(), dataset.clone()], cardinality, spec, open);
        joined.new_stage().is_concatenation = true;
        joined
    }
}
