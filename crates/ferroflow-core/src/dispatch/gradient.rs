//! The gradient for one source: dense, sparse, or none.

use std::fmt;

use super::op;
use crate::value::tensors::converts_to_one_tensor;
use crate::{DType, Element, IndexedSlices, IntoTensor, Result, Tensor, error};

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
    #[doc(hidden)]
    pub fn or_zeros_like(&self, value: &Tensor) -> Result<Tensor> {
        if self.is_none() { op("ZerosLike").input(value).output() } else { self.to_tensor() }
    }

    /// The sum, which is sparse if all terms are.
    pub(crate) fn sum(mut terms: Vec<Self>) -> Result<Self> {
        if terms.len() <= 1 {
            return Ok(terms.pop().unwrap_or_default());
        }
        let Some(slices) = terms.iter().map(Self::as_indexed_slices).collect::<Option<Vec<_>>>() else {
            return op("AddN").inputs(terms).output().map(Self::from);
        };
        let values = op("ConcatV2").inputs(slices.iter().map(|slices| &slices.values)).input(0).output()?;
        let indices = op("ConcatV2").inputs(slices.iter().map(|slices| as_int64(&slices.indices))).input(0).output()?;
        Ok(IndexedSlices { values, indices, dense_shape: slices[0].dense_shape.clone() }.into())
    }
}

fn as_int64(indices: &Tensor) -> Result<Tensor> {
    if indices.dtype() == DType::Int64 {
        return Ok(indices.clone());
    }
    op("Cast").input(indices).attr("DstT", DType::Int64).output()
}

converts_to_one_tensor!(Gradient, &Gradient);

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

impl IntoTensor for IndexedSlices {
    fn indexed_slices(&self) -> Option<&IndexedSlices> {
        Some(self)
    }

    fn into_tensor(self) -> Result<Tensor> {
        let first_size = op("StridedSlice").input(self.dense_shape).inputs([[0i64], [1], [1]]);
        let row_count = first_size.attr("shrink_axis_mask", 1).output();
        op("UnsortedSegmentSum").input(self.values).input(self.indices).input(row_count).output()
    }
}
