//! The gradient for one source: dense, sparse, or none.

use std::fmt;

use crate::{Element, IntoTensor, NDArray, Result, Tensor, concat, error, math, zeros_like};

/// The gradient of a target with respect to one source.
///
/// Functions and operators take it as they take a tensor. It is Python's `None` where the target does not depend on the
/// source, and using it is then an error. Through a gather it is sparse, and stays so until it is used as a tensor.
#[derive(Clone, Default)]
pub struct Gradient(Repr);

#[derive(Clone, Default)]
enum Repr {
    #[default]
    None,
    Dense(Tensor),
    Sparse(Box<IndexedSlices>),
}

impl Gradient {
    /// No gradient.
    pub const NONE: Self = Self(Repr::None);

    /// Whether the target does not depend on the source.
    pub fn is_none(&self) -> bool {
        matches!(self.0, Repr::None)
    }

    /// The rows of a sparse gradient.
    pub fn as_indexed_slices(&self) -> Option<&IndexedSlices> {
        match &self.0 {
            Repr::Sparse(slices) => Some(slices),
            _ => None,
        }
    }

    /// The gradient as a dense tensor.
    ///
    /// # Errors
    /// If there is none.
    pub fn to_tensor(&self) -> Result<Tensor> {
        self.clone().into_tensor()
    }

    /// See [`Tensor::numpy`].
    pub fn numpy(&self) -> Result<NDArray> {
        self.to_tensor()?.numpy()
    }

    /// See [`Tensor::item`].
    pub fn item<T: Element>(&self) -> Result<T> {
        self.to_tensor()?.item()
    }

    /// See [`Tensor::to_vec`].
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.to_tensor()?.to_vec()
    }

    /// Applies an element-by-element `map` that keeps zeros zero, such as scaling or clipping, to the values that are
    /// there. A sparse gradient stays sparse, and none stays none.
    ///
    /// # Errors
    /// What `map` returns.
    pub fn map(self, map: impl FnOnce(Tensor) -> Result<Tensor>) -> Result<Self> {
        Ok(match self.0 {
            Repr::None => Self::NONE,
            Repr::Dense(tensor) => map(tensor)?.into(),
            Repr::Sparse(slices) => IndexedSlices { values: map(slices.values)?, ..*slices }.into(),
        })
    }

    /// The dense gradient, or zeros like `value` if there is none.
    pub(crate) fn or_zeros_like(&self, value: &Tensor) -> Result<Tensor> {
        if self.is_none() { zeros_like(value) } else { self.to_tensor() }
    }

    /// The sum, which is sparse if all terms are.
    pub(crate) fn sum(mut terms: Vec<Self>) -> Result<Self> {
        if terms.len() <= 1 {
            return Ok(terms.pop().unwrap_or_default());
        }
        let Some(slices) = terms.iter().map(Self::as_indexed_slices).collect::<Option<Vec<_>>>() else {
            return math::add_n(terms).map(Self::from);
        };
        let values = concat(slices.iter().map(|slices| &slices.values), 0)?;
        let indices = concat(slices.iter().map(|slices| crate::cast(&slices.indices, crate::DType::Int64)), 0)?;
        Ok(IndexedSlices { values, indices, dense_shape: slices[0].dense_shape.clone() }.into())
    }
}

impl From<Tensor> for Gradient {
    fn from(tensor: Tensor) -> Self {
        Self(Repr::Dense(tensor))
    }
}

impl From<&Tensor> for Gradient {
    fn from(tensor: &Tensor) -> Self {
        tensor.clone().into()
    }
}

impl From<&Gradient> for Gradient {
    fn from(gradient: &Gradient) -> Self {
        gradient.clone()
    }
}

impl From<IndexedSlices> for Gradient {
    fn from(slices: IndexedSlices) -> Self {
        Self(Repr::Sparse(Box::new(slices)))
    }
}

impl<T: Into<Gradient>> From<Option<T>> for Gradient {
    fn from(gradient: Option<T>) -> Self {
        gradient.map_or(Self::NONE, T::into)
    }
}

impl IntoTensor for Gradient {
    const IS_TENSOR: bool = true;

    fn indexed_slices(&self) -> Option<&IndexedSlices> {
        self.as_indexed_slices()
    }

    #[inline]
    fn into_tensor(self) -> Result<Tensor> {
        match self.0 {
            Repr::Dense(tensor) => Ok(tensor),
            Repr::Sparse(slices) => slices.into_tensor(),
            Repr::None => Err(error!(
                InvalidArgument,
                "the gradient is None: the target does not depend on this source, or the tape did not watch it"
            )),
        }
    }
}

impl IntoTensor for &Gradient {
    const IS_TENSOR: bool = true;

    fn indexed_slices(&self) -> Option<&IndexedSlices> {
        self.as_indexed_slices()
    }

    fn into_tensor(self) -> Result<Tensor> {
        self.to_tensor()
    }
}

impl fmt::Display for Gradient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Repr::None => f.write_str("None"),
            Repr::Dense(tensor) => tensor.fmt(f),
            Repr::Sparse(slices) => write!(f, "{slices:?}"),
        }
    }
}

impl fmt::Debug for Gradient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Some rows of a tensor whose other rows are zero. Rows with the same index add up.
#[derive(Clone, Debug)]
pub struct IndexedSlices {
    values: Tensor,
    indices: Tensor,
    dense_shape: Tensor,
}

impl IndexedSlices {
    /// `values[i]` belongs at row `indices[i]` of a tensor of `dense_shape`.
    ///
    /// # Errors
    /// If the indices are not a vector with one entry for each row of the values.
    pub fn new(values: impl IntoTensor, indices: impl IntoTensor, dense_shape: impl IntoTensor) -> Result<Self> {
        let (values, indices, dense_shape) =
            (values.into_tensor()?, indices.into_tensor()?, dense_shape.into_tensor()?);
        let fits = indices.shape().is_compatible_with(&[values.shape().get(0)].into()) && values.rank() != Some(0);
        crate::ensure!(
            fits,
            "IndexedSlices: indices of shape {} do not number the rows of shape {}",
            indices.shape(),
            values.shape()
        );
        Ok(Self { values, indices, dense_shape })
    }

    /// The rows.
    pub fn values(&self) -> &Tensor {
        &self.values
    }

    /// Where each row belongs.
    pub fn indices(&self) -> &Tensor {
        &self.indices
    }

    /// The shape of the whole tensor.
    pub fn dense_shape(&self) -> &Tensor {
        &self.dense_shape
    }
}

impl IntoTensor for IndexedSlices {
    fn indexed_slices(&self) -> Option<&IndexedSlices> {
        Some(self)
    }

    fn into_tensor(self) -> Result<Tensor> {
        math::unsorted_segment_sum(self.values, self.indices, self.dense_shape.slice(crate::s![0]))
    }
}
