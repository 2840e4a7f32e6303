//! The methods of tensors and variables that call `tf` functions, such as the operators that Rust cannot overload.

use std::any::Any;

use super::slicing;
use crate::{IntoIndex, IntoTensor, Result, Tensor, Tensors, Variable, linalg, math, op};

macro_rules! binary_methods {
    ($($name:ident $python:literal,)*) => {$(
        #[doc = concat!("Python's `self ", $python, " other`, element by element. See [`math::", stringify!($name), "`].")]
        #[track_caller]
        pub fn $name(&self, other: impl IntoTensor) -> Result<Tensor> {
            math::$name(self, other)
        }
    )*};
}

impl Tensor {
    /// Adds to what is known of the shape. This handle becomes the result of [`ensure_shape`](crate::ensure_shape), so a
    /// traced function also checks the claim when it runs.
    ///
    /// # Errors
    /// If the shape contradicts what is known.
    #[track_caller]
    pub fn set_shape(&mut self, shape: impl Into<crate::TensorShape>) -> Result<()> {
        crate::ensure_shape(&*self, shape).map(|ensured| *self = ensured)
    }

    /// The same values as another tensor, which carries `note`. No op passes a note on.
    #[doc(hidden)]
    pub fn with_note(&self, note: impl Any + Send + Sync) -> Result<Self> {
        crate::identity(self).map(|fresh| fresh.noted(note))
    }

    binary_methods! {
        equal "==",
        not_equal "!=",
        less "<",
        less_equal "<=",
        greater ">",
        greater_equal ">=",
        pow "**",
        floordiv "//",
    }

    /// Python's `self @ other`. See [`linalg::matmul`].
    #[track_caller]
    pub fn matmul(&self, other: impl IntoTensor) -> Result<Tensor> {
        linalg::matmul(self, other, ())
    }

    /// Python's `self[index]`, for an index written with [`s!`](crate::s) or as a string.
    ///
    /// ```
    /// # use ferroflow_core::{self as tf, s};
    /// let x = tf::constant([[0, 1], [2, 3], [4, 5]])?;
    /// assert_eq!(x.slice(s![..;-1, 1])?.to_vec::<i32>()?, [5, 3, 1]);
    /// assert_eq!(x.slice("1:, ...")?.shape(), [2, 2]);
    /// # tf::Result::<()>::Ok(())
    /// ```
    ///
    /// # Errors
    /// If a position is out of range. As in TensorFlow, a mask must stand alone, and index arrays need
    /// [`gather`](crate::gather).
    #[track_caller]
    pub fn slice(&self, index: impl IntoIndex) -> Result<Tensor> {
        slicing::slice(self, &index.into_index()?)
    }
}

impl Tensors {
    /// A [slice](Tensor::slice) of the first tensor.
    ///
    /// # Errors
    /// If the list is empty, or the index does not fit.
    #[track_caller]
    pub fn slice(&self, index: impl IntoIndex) -> Result<Tensor> {
        self.leader()?.slice(index)
    }
}

impl Variable {
    /// A [slice](Tensor::slice) of the value.
    #[track_caller]
    pub fn slice(&self, index: impl IntoIndex) -> Result<Tensor> {
        self.read_value()?.slice(index)
    }

    /// Python's `variable[index].assign(value)`. The value is broadcast to the slice.
    ///
    /// # Errors
    /// If the index is out of range or holds a mask or an index array, or `value` does not fit.
    #[track_caller]
    pub fn assign_slice(&self, index: impl IntoIndex, value: impl IntoTensor) -> Result<()> {
        let call = slicing::strided(op("ResourceStridedSliceAssign").input(self.handle()), &index.into_index()?)?;
        call.input(value.into_tensor_like(self.dtype())).unpack().map(|[]| ())
    }
}
