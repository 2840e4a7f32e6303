//! Tensors, variables and gradients as arrays, which is also how they print.

use std::fmt;

use crate::value::index::index_arrays;
use crate::value::tensor::symbol::Origin;
use crate::value::tensors::converts_to_one_tensor;
use crate::{Error, Expr, FromTensors, Gradient, NDArray, NDArrayView, Result, Tensor, Tensors, Variable};

impl Tensor {
    /// The values as an array that shares this tensor's memory. Gradients do not flow back through it.
    ///
    /// # Errors
    /// If the tensor is symbolic, or is a handle.
    pub fn numpy(&self) -> Result<NDArray> {
        NDArray::try_from(self.alias())
    }
}

impl Tensors {
    /// The only tensor as an array.
    ///
    /// # Errors
    /// If there is not exactly one, or it is symbolic.
    pub fn numpy(&self) -> Result<NDArray> {
        self.single()?.numpy()
    }
}

impl Variable {
    /// The value as an array.
    ///
    /// # Errors
    /// While tracing.
    pub fn numpy(&self) -> Result<NDArray> {
        self.read_stored()?.numpy()
    }
}

impl Gradient {
    /// See [`Tensor::numpy`].
    pub fn numpy(&self) -> Result<NDArray> {
        self.to_tensor()?.numpy()
    }
}

impl FromTensors for NDArray {
    fn from_tensors(tensors: Tensors) -> Result<Self> {
        tensors.single()?.numpy()
    }
}

impl TryFrom<Tensors> for NDArray {
    type Error = Error;

    fn try_from(tensors: Tensors) -> Result<Self> {
        tensors.unpack()
    }
}

macro_rules! into_lone_tensor {
    ($($type:ty),*) => {$(
        impl From<$type> for Tensors {
            fn from(array: $type) -> Self {
                Tensor::from(array).into()
            }
        }
    )*};
}

into_lone_tensor!(NDArray, &NDArray, NDArrayView, &NDArrayView);
converts_to_one_tensor!(NDArray, &NDArray, NDArrayView, &NDArrayView, Expr<NDArray>);
index_arrays!([] NDArray, ['a] &'a NDArray, [] NDArrayView, ['a] &'a NDArrayView);

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shape, dtype) = (self.shape(), self.dtype());
        match self.symbol().map(|symbol| &symbol.origin) {
            Some(origin @ Origin::Node(..)) => write!(f, "Tensor({:?}, shape={shape}, dtype={dtype})", origin.name()),
            Some(origin) => write!(f, "<KerasTensor shape={shape}, dtype={dtype}, name={}>", origin.name()),
            None => {
                let values = NDArray::try_from(self.clone()).map_or(format!("<{dtype}>"), |array| array.to_string());
                let line_break = if values.contains('\n') { "\n" } else { "" };
                write!(f, "tf.Tensor({line_break}{values}, shape={shape}, dtype={dtype})")
            }
        }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values = self.current().numpy().map_err(|_| fmt::Error)?;
        let values = format!("{values:?}");
        let line_break = if values.contains('\n') { "\n" } else { "" };
        write!(
            f,
            "<tf.Variable '{}' shape={} dtype={}, numpy={line_break}{values}>",
            self.name(),
            self.shape(),
            self.dtype()
        )
    }
}

impl fmt::Debug for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
