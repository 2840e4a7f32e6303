//! Where a functional model starts.

use std::ops::{Add, Deref, Div, Mul, Sub};
use std::sync::OnceLock;

use tf::internal::Step;

use super::symbolic::LayerCall;
use super::{dtype_rule, naming};
use crate::prelude::*;
use crate::{AnyLayer, CallContext, Layer};

/// A model's input: a symbolic tensor with a dtype and a shape. It dereferences to that [`Tensor`].
///
/// ```
/// use ferroflow::{DType, keras};
///
/// let tokens = keras::Input::new([None::<usize>]).dtype(DType::Int32).name("tokens");
/// assert_eq!(tokens.to_string(), "<KerasTensor shape=(None, None), dtype=int32, name=tokens>");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Input {
    spec: TensorSpec,
    name: Option<String>,
    /// Made on first use, when the name is settled.
    tensor: std::sync::Arc<OnceLock<Tensor>>,
}

impl Input {
    /// An input whose samples have this shape, in which -1 or `None` is a size that may vary. It is float32 by default.
    pub fn new(shape: impl Into<TensorShape>) -> Self {
        Self::from_batch_shape(TensorShape::from([-1]).concatenate(&shape.into()))
    }

    /// An input of this shape, whose first axis is the batch.
    pub fn from_batch_shape(shape: impl Into<TensorShape>) -> Self {
        Self::of(TensorSpec::new(shape, crate::backend::floatx()), None)
    }

    pub(crate) fn of(spec: TensorSpec, name: Option<String>) -> Self {
        Self { spec, name, tensor: Default::default() }
    }

    /// Fixes the size of a batch, as a stateful recurrent layer needs.
    pub fn batch_size(self, size: usize) -> Self {
        let mut sizes = self.spec.shape().as_list().unwrap_or_default();
        sizes.iter_mut().take(1).for_each(|first| *first = Some(size));
        Self::of(TensorSpec::new(sizes, self.spec.dtype()), self.name)
    }

    /// The dtype, to which a model casts what it is given.
    pub fn dtype(self, dtype: DType) -> Self {
        Self::of(TensorSpec::new(self.spec.shape(), dtype), self.name)
    }

    /// The name, by which data can be given.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self::of(self.spec, Some(name.into()))
    }
}

impl Deref for Input {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        self.tensor.get_or_init(|| {
            let name = self.name.clone().unwrap_or_else(|| naming::fresh("InputLayer"));
            let layer = AnyLayer::wrap(Box::new(InputLayer { spec: self.spec.clone() }), Some(name.clone()));
            layer.state().built_for = Some(Vec::new());
            Step::record(name, LayerCall::of_input(layer), Vec::new(), vec![self.spec.clone()]).remove(0)
        })
    }
}

impl From<&Input> for Tensor {
    fn from(input: &Input) -> Self {
        Tensor::clone(input)
    }
}

macro_rules! stands_for_tensor {
    ($($type:ty),*) => {$(
        impl From<$type> for Tensors {
            fn from(input: $type) -> Self {
                Tensor::clone(&input).into()
            }
        }

        impl IntoTensor for $type {
            fn into_tensor(self) -> Result<Tensor> {
                Ok(Tensor::clone(&self))
            }
        }

        impl IntoTensors for $type {
            fn into_tensors(self) -> Result<Tensors> {
                Ok(self.into())
            }
        }

        stands_for_tensor!(@ $type: Add add, Sub sub, Mul mul, Div div);
    )*};
    (@ $type:ty: $($trait:ident $method:ident),*) => {$(
        impl<R: IntoTensor> $trait<R> for $type {
            type Output = tf::Expr;

            #[track_caller]
            fn $method(self, right: R) -> tf::Expr {
                Tensor::clone(&self).$method(right)
            }
        }
    )*};
}

stands_for_tensor!(Input, &Input);

/// What stands for an [`Input`] among a model's layers.
#[derive(Module)]
pub(crate) struct InputLayer {
    pub spec: TensorSpec,
}

impl Layer for InputLayer {
    dtype_rule!(Untouched);

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        Ok(inputs.clone())
    }

    fn config(&self) -> Result<Config> {
        Config::new()
            .with("batch_shape", self.spec.shape().clone())?
            .with("dtype", self.spec.dtype())?
            .with("sparse", false)
    }
}
