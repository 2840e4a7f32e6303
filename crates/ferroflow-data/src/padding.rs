//! Padding the tensors of a batch to one shape.

use ferroflow_core::NDArray;
use ferroflow_core::internal::TensorOption;
use ferroflow_core::internal::numpy::stored_as;

use crate::prelude::*;

/// The keyword arguments of [`Dataset::padded_batch`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct PaddedBatch {
    shapes: Option<Vec<TensorShape>>,
    shapes_like: Option<Result<Tensors>>,
    values: TensorOption,
    values_like: Option<Result<Tensors>>,
    pub(crate) drop_remainder: bool,
}

impl From<()> for PaddedBatch {
    fn from((): ()) -> Self {
        Self::new()
    }
}

impl PaddedBatch {
    /// The defaults, which `()` also stands for.
    pub fn new() -> Self {
        Self::default()
    }

    /// A shape for each tensor of an element without names. An unknown size, as all are by default, is the greatest in
    /// the batch.
    pub fn padded_shapes(self, padded_shapes: impl Into<Vec<TensorShape>>) -> Self {
        Self { shapes: Some(padded_shapes.into()), shapes_like: None, ..self }
    }

    /// [`padded_shapes`](Self::padded_shapes) as vectors of sizes, with -1 for unknown ones, in the structure of an
    /// element: by name if it has names.
    pub fn padded_shapes_like(self, padded_shapes: impl IntoTensors) -> Self {
        Self { shapes: None, shapes_like: Some(padded_shapes.into_tensors()), ..self }
    }

    /// One scalar to pad with, or a vector with one for each tensor of an element without names; zero or the empty string
    /// by default.
    pub fn padding_values(self, padding_values: impl IntoTensor) -> Self {
        Self { values: Some(padding_values.into_operand()), values_like: None, ..self }
    }

    /// [`padding_values`](Self::padding_values) as scalars of any dtypes in the structure of an element: by name if it has
    /// names.
    pub fn padding_values_like(self, padding_values: impl IntoTensors) -> Self {
        Self { values: None, values_like: Some(padding_values.into_tensors()), ..self }
    }

    /// Leaves out a last batch that is smaller than the others.
    pub fn drop_remainder(self, drop_remainder: bool) -> Self {
        Self { drop_remainder, ..self }
    }

    /// How each tensor of such elements is padded.
    pub(crate) fn for_each_tensor(&self, element: &ElementSpec) -> Result<Vec<Padding>> {
        let in_context = |error: Error| error.context("padded_batch");
        let mut shapes = self.shapes_for(element).map_err(in_context)?.into_iter();
        let mut values = self.values_for(element).map_err(in_context)?.into_iter();
        let padding = |(place, spec): (usize, &TensorSpec)| {
            let (shape, own) = (shapes.next(), spec.shape());
            if let Some(shape) = shape.as_ref().filter(|shape| own.rank().is_some() && shape.rank() != own.rank()) {
                bail!("padded_batch: the padded shape {shape} does not fit tensor {place} of shape {own}");
            }
            Ok(Padding { shape, value: values.next() })
        };
        element.iter().enumerate().map(padding).collect()
    }

    /// One for each tensor, or none at all.
    fn shapes_for(&self, element: &ElementSpec) -> Result<Vec<TensorShape>> {
        if let Some(shapes) = &self.shapes {
            return check_list("padded_shapes", shapes.len(), element).map(|()| shapes.clone());
        }
        let shape = |sizes: &Tensor| Ok(stored_as(sizes.into_operand()?, DType::Int64)?.as_slice::<i64>()?.into());
        checked_like("padded_shapes_like", &self.shapes_like, element)?.iter().map(shape).collect()
    }

    /// One for each tensor, or none at all.
    fn values_for(&self, element: &ElementSpec) -> Result<Vec<NDArray>> {
        let Some(values) = self.values.clone() else {
            return checked_like("padding_values_like", &self.values_like, element)?
                .iter()
                .map(Tensor::numpy)
                .collect();
        };
        let values = NDArray::new(values)?;
        if values.ndim() == 0 {
            return Ok(vec![values; element.len()]);
        }
        check_list("padding_values", values.dims()[0], element)?;
        Ok(values.iter()?.map(NDArray::from).collect())
    }
}

fn check_list(option: &str, len: usize, element: &ElementSpec) -> Result<()> {
    // Named tensors are in the order of their sorted names, which is seldom the order that a list was written in.
    ensure!(len < 2 || !element.has_names(), "the elements have names, so give {option}_like by those names");
    ensure!(len == element.len(), "{option} has {len} items, but the elements are {element}");
    Ok(())
}

fn checked_like(option: &str, given: &Option<Result<Tensors>>, element: &ElementSpec) -> Result<Tensors> {
    let Some(given) = given.clone().transpose()? else { return Ok(Tensors::new()) };
    ensure!(element.has_structure_of(&given), "{option} is {given}, but the elements are {element}");
    Ok(given)
}

/// What one tensor of the elements is padded to and with, as far as that is given.
pub(crate) struct Padding {
    shape: Option<TensorShape>,
    value: Option<NDArray>,
}

impl Padding {
    pub(crate) fn shape(&self) -> Option<&TensorShape> {
        self.shape.as_ref()
    }

    /// The stack of tensor `place` of each element.
    pub(crate) fn stack(&self, place: usize, tensors: &[&Tensor]) -> Result<Tensor> {
        let (rank, dtype) = (tensors[0].shape().dims()?.len(), tensors[0].dtype());
        let wanted = self.shape.clone().unwrap_or_else(|| vec![None; rank].into());
        let greatest = |axis: usize| tensors.iter().filter_map(|tensor| tensor.shape().get(axis as i64)).max();
        let mut sizes = vec![tensors.len()];
        for (axis, given) in wanted.as_list()?.into_iter().enumerate() {
            sizes.push(given.or_else(|| greatest(axis)).unwrap_or(0));
        }
        let mut batch = NDArray::new(tf::zeros(&sizes, dtype))?;
        if let Some(value) = self.value.as_ref().filter(|_| rank > 0) {
            batch.set(tf::s![...], value)?;
        }
        for (row, tensor) in tensors.iter().enumerate() {
            let dims = tensor.shape().dims()?;
            let fits = dims.len() == rank && dims.iter().zip(&sizes[1..]).all(|(size, limit)| size <= limit);
            ensure!(fits, "padded_batch: tensor {place} of shape {} cannot be padded to {wanted}", tensor.shape());
            let corner = dims.iter().map(|&size| tf::Index::from(..size));
            batch.set(std::iter::once(row.into()).chain(corner).collect::<Vec<_>>(), *tensor)?;
        }
        Ok(batch.into())
    }
}
