//! Between arrays, tensors and Rust's own data.

use super::{NDArray, NDArrayView};
use crate::{ByteString, DType, Element, Error, IntoTensor, Nested, Result, Tensor, ensure};

/// Rust data that an array can [become](NDArray::tolist): an element or a `String`, in `Vec`s and arrays of any depth.
pub trait FromNested: Sized {
    #[doc(hidden)]
    type Leaf: Element;
    #[doc(hidden)]
    const RANK: usize;

    /// `dims` has `RANK` sizes, and `values` fills them.
    #[doc(hidden)]
    fn from_values(dims: &[usize], values: &[Self::Leaf]) -> Result<Self>;
}

impl<T: Element> FromNested for T {
    type Leaf = T;
    const RANK: usize = 0;

    fn from_values(_: &[usize], values: &[T]) -> Result<T> {
        Ok(values[0].clone())
    }
}

impl FromNested for String {
    type Leaf = ByteString;
    const RANK: usize = 0;

    fn from_values(_: &[usize], values: &[ByteString]) -> Result<Self> {
        values[0].to_str().map(str::to_owned)
    }
}

impl<T: FromNested> FromNested for Vec<T> {
    type Leaf = T::Leaf;
    const RANK: usize = T::RANK + 1;

    fn from_values(dims: &[usize], values: &[T::Leaf]) -> Result<Self> {
        let (mut items, len) = (super::indexing::reserved(dims[0])?, dims[1..].iter().product());
        for item in 0..dims[0] {
            items.push(T::from_values(&dims[1..], &values[item * len..][..len])?);
        }
        Ok(items)
    }
}

impl<T: FromNested, const N: usize> FromNested for [T; N] {
    type Leaf = T::Leaf;
    const RANK: usize = T::RANK + 1;

    fn from_values(dims: &[usize], values: &[T::Leaf]) -> Result<Self> {
        let misfit = |_| crate::error!(InvalidArgument, "tolist: an axis of size {} is not an array of {N}", dims[0]);
        Vec::from_values(dims, values)?.try_into().map_err(misfit)
    }
}

impl NDArray {
    /// The elements as nested `Vec`s or arrays, one level for each axis.
    ///
    /// ```
    /// # use ferroflow_core::{self as tf, NDArray};
    /// let rows: Vec<[f32; 2]> = NDArray::new([[1f32, 2.], [3., 4.]])?.tolist()?;
    /// assert_eq!(rows, [[1., 2.], [3., 4.]]);
    /// # tf::Result::<()>::Ok(())
    /// ```
    ///
    /// # Errors
    /// If the element type, the depth or the length of an array does not match.
    pub fn tolist<T: FromNested>(&self) -> Result<T> {
        ensure!(T::RANK == self.ndim(), "tolist: shape {} does not fit lists of depth {}", self.shape(), T::RANK);
        T::from_values(self.dims(), self.as_slice()?)
    }

    /// A copy of the elements' little-endian bytes in row-major order. [`as_bytes`](Tensor::as_bytes) borrows them.
    ///
    /// # Errors
    /// For strings, which have no fixed size.
    pub fn tobytes(&self) -> Result<Vec<u8>> {
        self.as_bytes()?;
        self.copied_bytes()
    }

    /// An array of little-endian elements in row-major order: the inverse of [`tobytes`](Self::tobytes).
    ///
    /// # Errors
    /// As [`Tensor::from_bytes`].
    pub fn from_bytes(bytes: Vec<u8>, dtype: DType, shape: impl Into<crate::TensorShape>) -> Result<Self> {
        Tensor::from_bytes(bytes, dtype, shape).map(Self)
    }
}

impl TryFrom<Tensor> for NDArray {
    type Error = Error;

    fn try_from(mut tensor: Tensor) -> Result<Self> {
        tensor.check_readable_as(tensor.dtype())?;
        tensor.make_fresh();
        Ok(Self(tensor))
    }
}

macro_rules! try_from_data {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<T: Nested, $($generics)*> TryFrom<$type> for NDArray {
            type Error = Error;

            fn try_from(data: $type) -> Result<Self> {
                data.into_tensor().map(Self)
            }
        }
    )*};
}

try_from_data!([] Vec<T>, [] &[T], [const N: usize] [T; N]);

/// Each tensor that is made of an array has an identity of its own, so a tape that watches one does not watch the rest.
impl From<NDArray> for Tensor {
    fn from(mut array: NDArray) -> Self {
        array.0.make_fresh();
        array.0
    }
}

impl From<&NDArray> for Tensor {
    fn from(array: &NDArray) -> Self {
        array.0.alias()
    }
}

impl IntoTensor for NDArray {
    fn into_tensor(self) -> Result<Tensor> {
        Ok(self.into())
    }
}

impl IntoTensor for &NDArray {
    fn into_tensor(self) -> Result<Tensor> {
        Ok(self.into())
    }
}

macro_rules! stacked_lists {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<$($generics)*> IntoTensor for $type {
            #[track_caller]
            fn into_tensor(self) -> Result<Tensor> {
                super::compute(|| crate::stack(super::promotion::promote_all(self)?, 0)).map(Tensor::from)
            }
        }
    )*};
}

stacked_lists!([] Vec<NDArray>, [] &[NDArray], [const N: usize] [NDArray; N], [const N: usize] [&NDArray; N]);
stacked_lists!([] Vec<NDArrayView>, [] &[NDArrayView], [const N: usize] [NDArrayView; N]);
stacked_lists!([const N: usize] [&NDArrayView; N]);
