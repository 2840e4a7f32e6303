//! NumPy's array.

use std::fmt;
use std::ops::Deref;

use crate::{Error, IntoTensor, Result, Tensor};

/// An always-eager array with NumPy's behaviour. It dereferences to [`Tensor`], and converts either way without a copy.
#[derive(Clone)]
pub struct NDArray(Tensor);

impl Deref for NDArray {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        &self.0
    }
}

impl TryFrom<Tensor> for NDArray {
    type Error = Error;

    fn try_from(tensor: Tensor) -> Result<Self> {
        tensor.check_readable_as(tensor.dtype())?;
        Ok(Self(tensor))
    }
}

impl From<NDArray> for Tensor {
    fn from(array: NDArray) -> Self {
        array.0
    }
}

impl From<&NDArray> for Tensor {
    fn from(array: &NDArray) -> Self {
        array.0.clone()
    }
}

impl IntoTensor for NDArray {
    fn into_tensor(self) -> Result<Tensor> {
        Ok(self.0)
    }
}

impl IntoTensor for &NDArray {
    fn into_tensor(self) -> Result<Tensor> {
        Ok(self.into())
    }
}

impl fmt::Display for NDArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::dtype::with_type!(self.dtype(), numbers | halves | bool | string, T => write!(f, "{:?}", self.data::<T>()), else Ok(()))
    }
}

impl fmt::Debug for NDArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "array({self})")
    }
}
