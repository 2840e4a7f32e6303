//! NumPy's array.

pub(crate) mod arithmetic;
mod convert;
pub(crate) mod eager;
mod indexing;
mod operators;
mod print;
pub(crate) mod promotion;
pub(crate) mod reduction;
mod tensors;
mod view;

use std::ops::Deref;

pub use convert::FromNested;
use eager::{compute, eagerly};
pub use operators::{ArrayLike, ArrayOperand};
pub use view::NDArrayView;

use crate::ops::random::numpy::with_numpy_stream;
use crate::{self as tf, DType, Element, IntoTensor, Result, Tensor, TensorShape, ensure};

/// An always-eager array with NumPy's behaviour. It dereferences to [`Tensor`], and converts either way without a copy.
///
/// Its methods and operators promote dtypes as NumPy 2 does, and run at once even inside a traced function. With a
/// tensor or variable, arithmetic gives a tensor instead, so that gradients flow. Clones share memory until one of them is
/// written to.
///
/// `==` asks whether shapes and values are exactly the same, as `np.array_equal` does.
///
/// ```
/// # use ferroflow_core::{self as tf, NDArray, s};
/// let mut x = NDArray::new([[1, 2, 3], [4, 5, 6]])?;
/// x.set(s![x.greater(4)], 0)?;
/// assert_eq!(x.slice(s![.., ..;-1])?, [[3, 2, 1], [0, 0, 4]]);
/// assert_eq!((x.sum(0)? / 2).eval()?.to_string(), "[2.5 1.  1.5]");
/// # tf::Result::<()>::Ok(())
/// ```
#[derive(Clone)]
pub struct NDArray(Tensor);

/// Zeros in memory that the system provides only once it is used.
pub fn zeros(dtype: DType, dims: &[usize]) -> Result<NDArray> {
    Tensor::zeros(dtype, dims).map(NDArray)
}

impl NDArray {
    /// An array of Rust data of any rank, which keeps its element type, or of a tensor, whose memory it shares. A bare
    /// `i32` is int64, as Python's integers are. As with [`Tensor::numpy`], no gradient flows back through it.
    ///
    /// # Errors
    /// If nested lists differ in length, the tensor is symbolic, or the value is a variable's while tracing.
    #[track_caller]
    pub fn new(value: impl IntoTensor) -> Result<Self> {
        eager::values(value)
    }

    /// An array of `values` in row-major order. It takes over the vector's memory.
    ///
    /// # Errors
    /// If the shape holds another number of elements.
    pub fn from_vec<T: Element>(values: Vec<T>, shape: impl Into<TensorShape>) -> Result<Self> {
        Tensor::from_vec(values, shape).map(Self)
    }

    /// The size of each axis.
    pub fn dims(&self) -> &[usize] {
        self.0.dims()
    }

    /// The number of axes.
    pub fn ndim(&self) -> usize {
        self.dims().len()
    }

    /// The number of elements.
    pub fn size(&self) -> usize {
        self.0.count()
    }

    /// The elements in row-major order, for writing. They are copied first if anything else shares them.
    ///
    /// # Errors
    /// If `T` is not the element type.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        self.check_readable_as(T::DTYPE)?;
        self.0.unshare()?;
        Ok(self.0.data_mut())
    }

    /// A new array of the same elements in another shape, which shares their memory until either is written to.
    /// One size may be -1, to take what is left.
    ///
    /// # Errors
    /// If the shape holds another number of elements.
    #[track_caller]
    pub fn reshape(&self, shape: impl IntoTensor) -> Result<Self> {
        compute(|| tf::reshape(self, shape))
    }

    /// The elements as another dtype. Floats lose their fractions on the way to integers.
    ///
    /// # Errors
    /// Between strings and numbers.
    #[track_caller]
    pub fn astype(&self, dtype: DType) -> Result<Self> {
        compute(|| tf::cast(self, dtype))
    }

    /// The elements along one axis, without a copy.
    #[must_use]
    pub fn ravel(&self) -> Self {
        Self(self.reshaped(&[self.size()]))
    }

    /// The same as [`ravel`](Self::ravel), since no array can write through to another.
    #[must_use]
    pub fn flatten(&self) -> Self {
        self.ravel()
    }

    /// The elements in memory of their own, which lets a larger array that this is a slice of be freed.
    ///
    /// # Errors
    /// If there is no memory for them.
    pub fn copy(&self) -> Result<Self> {
        let mut copy = self.0.clone();
        copy.unshare().map(|()| Self(copy))
    }

    /// Puts axis `axes[i]` in place `i`; with `()`, reverses the axes.
    ///
    /// # Errors
    /// Unless each axis is given once.
    #[track_caller]
    pub fn transpose(&self, axes: impl IntoTensor) -> Result<Self> {
        compute(|| tf::transpose(self, axes))
    }

    /// NumPy's `.T`: the axes reversed.
    ///
    /// # Errors
    /// If there is no memory for the result.
    #[doc(alias = "T")]
    #[track_caller]
    pub fn t(&self) -> Result<Self> {
        self.transpose(())
    }

    /// Puts the rows in a random order, which `np::random::seed` decides.
    ///
    /// # Errors
    /// If there are no axes.
    #[track_caller]
    pub fn shuffle(&mut self) -> Result<()> {
        ensure!(self.ndim() > 0, "shuffle: an array without axes has no rows");
        *self = compute(|| with_numpy_stream(|| tf::random::shuffle(&*self, ())))?;
        Ok(())
    }

    /// The slices along the first axis, which share this array's memory.
    ///
    /// # Errors
    /// If there are no axes.
    pub fn iter(&self) -> Result<impl DoubleEndedIterator<Item = NDArrayView> + ExactSizeIterator + Clone + use<>> {
        ensure!(self.ndim() > 0, "an array without axes cannot be iterated over");
        let (array, row_len) = (self.0.clone(), self.dims()[1..].iter().product::<usize>());
        Ok((0..self.dims()[0]).map(move |row| NDArrayView(Self(array.view(row * row_len, &array.dims()[1..])))))
    }
}

impl Deref for NDArray {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        &self.0
    }
}
