//! The operators that Python has and Rust cannot overload, as methods.

use crate::value::index;
use crate::{IntoIndex, IntoTensor, Result, Tensor, linalg, math};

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
        index::slice(self, &index.into_index()?)
    }
}
