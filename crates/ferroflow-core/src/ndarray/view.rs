//! What indexing an array gives: values to read, which cannot be written to by mistake.

use std::fmt;
use std::ops::Deref;

use super::NDArray;
use crate::{IntoTensor, Result, Tensor};

/// A [slice](NDArray::slice) or [row](NDArray::iter) of an array. It has every method of [`NDArray`] but those that write.
///
/// In NumPy a write to a slice changes the array that it came from. Here that is written on the array itself, as
/// `x.set(s![0, 1], v)`, and a write to a slice does not compile:
///
/// ```compile_fail,E0596
/// # use ferroflow_core::{self as tf, NDArray, s};
/// let x = NDArray::new([[1, 2], [3, 4]])?;
/// x.slice(s![0])?.set(s![1], 9)?;
/// # tf::Result::<()>::Ok(())
/// ```
///
/// ```compile_fail,E0596
/// # use ferroflow_core::{self as tf, NDArray};
/// for mut row in NDArray::new([[1, 2], [3, 4]])?.iter()? {
///     row.assign_add(1)?;
/// }
/// # tf::Result::<()>::Ok(())
/// ```
///
/// [`copy`](NDArray::copy) makes an array of its own. So does `into`, which shares the memory until either is written to.
#[derive(Clone)]
pub struct NDArrayView(pub(super) NDArray);

impl Deref for NDArrayView {
    type Target = NDArray;

    fn deref(&self) -> &NDArray {
        &self.0
    }
}

impl From<NDArrayView> for NDArray {
    fn from(view: NDArrayView) -> Self {
        view.0
    }
}

impl From<NDArrayView> for Tensor {
    fn from(view: NDArrayView) -> Self {
        view.0.into()
    }
}

impl From<&NDArrayView> for Tensor {
    fn from(view: &NDArrayView) -> Self {
        (&view.0).into()
    }
}

impl IntoTensor for NDArrayView {
    fn into_tensor(self) -> Result<Tensor> {
        Ok(self.into())
    }
}

impl IntoTensor for &NDArrayView {
    fn into_tensor(self) -> Result<Tensor> {
        Ok(self.into())
    }
}

impl<T> PartialEq<T> for NDArrayView
where
    NDArray: PartialEq<T>,
{
    fn eq(&self, other: &T) -> bool {
        self.0 == *other
    }
}

impl PartialEq<NDArrayView> for NDArray {
    fn eq(&self, other: &NDArrayView) -> bool {
        *self == other.0
    }
}

impl fmt::Display for NDArrayView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl fmt::Debug for NDArrayView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}
