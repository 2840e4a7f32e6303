//! Where a functional model starts.

use std::ops::{Add, Deref, Div, Mul, Sub};
use std::sync::OnceLock;

use tf::internal::Step;

use super::symbolic::LayerCall;
use super::{dtype_rule, naming, ragged_rule};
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
    is_ragged: bool,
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
        Self { spec, name, is_ragged: false, tensor: Default::default() }
    }

    fn with_spec(self, spec: TensorSpec) -> Self {
        Self { spec, tensor: Default::default(), ..self }
    }

    /// Fixes the size of a batch, as a stateful recurrent layer needs.
    pub fn batch_size(self, size: usize) -> Self {
        let mut sizes = self.spec.shape().as_list().unwrap_or_default();
        sizes.iter_mut().take(1).for_each(|first| *first = Some(size));
        let spec = TensorSpec::new(sizes, self.spec.dtype());
        self.with_spec(spec)
    }

    /// The dtype, to which a model casts what it is given.
    pub fn dtype(self, dtype: DType) -> Self {
        let spec = TensorSpec::new(self.spec.shape(), dtype);
        self.with_spec(spec)
    }

    /// The name, by which data can be given.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), tensor: Default::default(), ..self }
    }

    /// Whether the samples differ in length, and so come as a `RaggedTensor`. The axes up to the last one of unknown
    /// size are ragged.
    ///
    /// ```
    /// use ferroflow::{self as tf, keras, keras::layers::*};
    ///
    /// let model = keras::sequential![keras::Input::new([-1, 1]).ragged(true), GlobalAveragePooling1D::new()]?;
    /// let samples = tf::RaggedTensor::from_row_lengths([[1f32], [3.], [7.]], [2, 1])?;
    /// assert_eq!(model.predict(&samples, ())?[0].to_vec::<f32>()?, [2., 7.]);
    /// # tf::Result::<()>::Ok(())
    /// ```
    pub fn ragged(self, is_ragged: bool) -> Self {
        Self { is_ragged, tensor: Default::default(), ..self }
    }

    fn ragged_rank(&self) -> usize {
        let sizes = self.spec.shape().as_list().unwrap_or_default();
        if self.is_ragged { sizes.iter().rposition(Option::is_none).unwrap_or(0).max(1) } else { 0 }
    }
}

impl Deref for Input {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        self.tensor.get_or_init(|| {
            let name = self.name.clone().unwrap_or_else(|| naming::fresh("InputLayer"));
            let layer = InputLayer { spec: self.spec.clone(), is_ragged: self.is_ragged };
            let layer = AnyLayer::wrap(Box::new(layer), Some(name.clone()));
            layer.state().built_for = Some(Vec::new());
            let action = LayerCall::of_input(layer, self.ragged_rank());
            Step::record(name, action, Vec::new(), vec![self.spec.clone()]).remove(0)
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
    is_ragged: bool,
}

impl Layer for InputLayer {
    dtype_rule!(Untouched);
    ragged_rule!(Packed);

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        Ok(inputs.clone())
    }

    fn config(&self) -> Result<Config> {
        let config = Config::new()
            .with("batch_shape", self.spec.shape().clone())?
            .with("dtype", self.spec.dtype())?
            .with("sparse", false)?;
        // Early versions of Keras 3 do not know the option.
        if self.is_ragged { config.with("ragged", true) } else { Ok(config) }
    }
}
