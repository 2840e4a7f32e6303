//! The functions that layers apply to their outputs.

mod functions;

pub use functions::*;
use serde_json::{Value, json};

use crate::config::{Origin, describe, registered_class};
use crate::engine::dtypes::as_float;
use crate::engine::notes::with_logits;
use crate::prelude::*;
use crate::{AnyLayer, Layer};

/// The module under which Keras saves a function of `keras.ops`.
const OPERATIONS: &str = "keras.ops";

named_enum! {
    /// A built-in activation.
    Activation "activation" {
        /// `x`.
        Linear = "linear",
        /// `max(x, 0)`.
        Relu = "relu",
        /// `min(max(x, 0), 6)`.
        Relu6 = "relu6",
        /// `x`, and `0.2x` below zero.
        LeakyRelu = "leaky_relu",
        /// See [`sigmoid`].
        Sigmoid = "sigmoid",
        /// See [`hard_sigmoid`].
        HardSigmoid = "hard_sigmoid",
        /// What Keras 2 called `hard_sigmoid`: `0.2x + 0.5`, clipped to `[0, 1]`.
        Keras2HardSigmoid = "keras2_hard_sigmoid",
        /// `log(sigmoid(x))`.
        LogSigmoid = "log_sigmoid",
        /// See [`tanh`].
        Tanh = "tanh",
        /// `x` clipped to `[-1, 1]`.
        HardTanh = "hard_tanh",
        /// See [`softmax`].
        Softmax = "softmax" | "softmax_v2",
        /// See [`log_softmax`].
        LogSoftmax = "log_softmax" | "log_softmax_v2",
        /// See [`softplus`].
        Softplus = "softplus",
        /// See [`softsign`].
        Softsign = "softsign",
        /// See [`elu`].
        Elu = "elu",
        /// [`celu`] with an `alpha` of 1, which is [`elu`].
        Celu = "celu",
        /// See [`selu`].
        Selu = "selu",
        /// See [`gelu`].
        Gelu = "gelu",
        /// See [`swish`].
        Swish = "silu" | "swish",
        /// `x * hard_sigmoid(x)`.
        HardSwish = "hard_silu" | "hard_swish",
        /// See [`mish`].
        Mish = "mish",
        /// See [`exponential`].
        Exponential = "exponential",
        /// [`glu`] along the last axis.
        Glu = "glu",
        /// [`hard_shrink`] with a threshold of 0.5.
        HardShrink = "hard_shrink",
        /// [`soft_shrink`] with a threshold of 0.5.
        SoftShrink = "soft_shrink",
        /// [`tanh_shrink`].
        TanhShrink = "tanh_shrink",
        /// [`sparse_plus`].
        SparsePlus = "sparse_plus",
        /// [`sparse_sigmoid`].
        SparseSigmoid = "sparse_sigmoid",
        /// [`sparsemax`] along the last axis.
        Sparsemax = "sparsemax",
        /// [`squareplus`] with a `b` of 4.
        Squareplus = "squareplus",
    }
}

impl Activation {
    /// Applies the function.
    ///
    /// # Errors
    /// If it was chosen by an unknown name, or `x` holds no numbers.
    pub fn apply(&self, x: impl IntoTensor) -> Result<Tensor> {
        let mut x = x.into_tensor()?;
        if !matches!(self, Self::Linear | Self::Relu | Self::Relu6) {
            x = as_float(&x)?;
        }
        match self {
            Self::Linear | Self::Unknown(_) => self.check().map(|()| x),
            Self::Relu => relu(x),
            Self::Relu6 => relu6(x),
            Self::LeakyRelu => nn::leaky_relu(x, ()),
            Self::Sigmoid => with_logits(&sigmoid(&x)?, x),
            Self::HardSigmoid => hard_sigmoid(x),
            Self::Keras2HardSigmoid => tf::clip_by_value(x * 0.2 + 0.5, 0, 1),
            Self::LogSigmoid => math::log_sigmoid(x),
            Self::Tanh => tanh(x),
            Self::HardTanh => tf::clip_by_value(x, -1, 1),
            Self::Softmax => with_logits(&softmax(&x)?, x),
            Self::LogSoftmax => log_softmax(x),
            Self::Softplus => softplus(x),
            Self::Softsign => softsign(x),
            Self::Elu | Self::Celu => elu(x),
            Self::Selu => selu(x),
            Self::Gelu => gelu(x),
            Self::Swish => swish(x),
            Self::HardSwish => (&x * hard_sigmoid(&x)).eval(),
            Self::Mish => mish(x),
            Self::Exponential => exponential(x),
            Self::Glu => glu(x, -1),
            Self::HardShrink => hard_shrink(x, 0.5),
            Self::SoftShrink => soft_shrink(x, 0.5),
            Self::TanhShrink => tanh_shrink(x),
            Self::SparsePlus => sparse_plus(x),
            Self::SparseSigmoid => sparse_sigmoid(x),
            Self::Sparsemax => sparsemax(x, -1),
            Self::Squareplus => squareplus(x, 4.),
        }
    }
}

/// What a layer's `activation` option takes: an [`Activation`], Keras's name for one, or a layer without weights.
#[derive(Clone, Debug)]
pub struct AnyActivation(Chosen);

#[derive(Clone, Debug)]
enum Chosen {
    Function(Activation),
    /// A function of `keras.ops`, by its name.
    Operation(String),
    Layer(AnyLayer),
}

impl AnyActivation {
    pub(crate) const LINEAR: Self = Self(Chosen::Function(Activation::Linear));

    /// Applies it.
    ///
    /// # Errors
    /// As [`Activation::apply`].
    pub fn apply(&self, x: impl IntoTensor) -> Result<Tensor> {
        match &self.0 {
            Chosen::Function(function) => function.apply(x),
            Chosen::Operation(name) => crate::ops::call_unary(name, x),
            Chosen::Layer(layer) => layer.apply(x.into_tensor()).into_tensor(),
        }
    }

    /// Whether it is known not to work along the last axis.
    pub(crate) fn is_elementwise(&self) -> bool {
        use Activation::{Glu, LogSoftmax, Softmax, Sparsemax};
        matches!(&self.0, Chosen::Function(function) if !matches!(function, Glu | LogSoftmax | Softmax | Sparsemax))
    }

    pub(crate) fn is(&self, wanted: &Activation) -> bool {
        matches!(&self.0, Chosen::Function(function) if function == wanted)
    }
}

impl From<Activation> for AnyActivation {
    fn from(function: Activation) -> Self {
        Self(Chosen::Function(function))
    }
}

impl From<&str> for AnyActivation {
    fn from(name: &str) -> Self {
        Activation::from(name).into()
    }
}

impl<L: Layer> From<L> for AnyActivation {
    fn from(layer: L) -> Self {
        Self(Chosen::Layer(layer.into()))
    }
}

impl Module for AnyActivation {
    fn visit(&self, _: &mut dyn FnMut(&str, &dyn Module)) {}

    fn role(&self) -> tf::internal::Role<'_> {
        match &self.0 {
            Chosen::Function(_) | Chosen::Operation(_) => tf::internal::Role::Absent,
            Chosen::Layer(layer) => layer.role(),
        }
    }
}

/// Keras 3 has no name for Keras 2's hard sigmoid, but takes these layers for it.
fn keras2_hard_sigmoid_as_layers() -> Result<Value> {
    let mut layers = crate::Sequential::named(Activation::Keras2HardSigmoid.text()?);
    layers.add(crate::layers::Rescaling::new(0.2).offset(0.5).name("slope"))?;
    layers.add(crate::layers::ReLU::new().max_value(1.0).name("limits"))?;
    let config = layers.get_config()?.0;
    Ok(json!({"module": "keras", "class_name": "Sequential", "config": config, "registered_name": null}))
}

impl AnyActivation {
    /// Whether a function in a file is built in, or has a layer registered for it.
    pub(crate) fn is_known(saved: &Value) -> bool {
        let is_registered =
            describe(saved).is_ok_and(|function| registered_class::<dyn Layer>(function.class).is_some());
        is_registered || Self::of_function(saved).is_ok_and(|function| function.check().is_ok())
    }

    /// A function by its name. A layer that is registered under that name stands in for one of the user's own.
    fn of_function(saved: &Value) -> Result<Self> {
        let function = describe(saved)?;
        let name = function.class;
        if registered_class::<dyn Layer>(name).is_some() {
            return AnyLayer::from_config(name, &Config::new()).map(|layer| Self(Chosen::Layer(layer)));
        }
        ensure!(
            function.origin != Origin::User,
            "the activation {name:?} is Python code of the model's author; write it as a Layer, and register that as {name:?}"
        );
        // Alone among the operations that have a namesake here, `gelu` has other defaults.
        let has_namesake = name != "gelu" && Activation::from(name).check().is_ok();
        if saved["module"] == OPERATIONS && !has_namesake && crate::ops::definitions::of_function(name).is_ok() {
            return Ok(Self(Chosen::Operation(name.to_owned())));
        }
        Activation::from_json(&name.into()).map(Self::from)
    }
}

impl ConfigValue for AnyActivation {
    fn to_json(&self) -> Result<Value> {
        match &self.0 {
            Chosen::Function(Activation::Keras2HardSigmoid) => keras2_hard_sigmoid_as_layers(),
            Chosen::Function(function) => function.to_json(),
            Chosen::Operation(name) => {
                Ok(json!({"module": OPERATIONS, "class_name": "function", "config": name, "registered_name": name}))
            }
            Chosen::Layer(layer) => layer.to_json(),
        }
    }

    fn from_json(value: &Value) -> Result<Self> {
        match (value, &value["config"]) {
            (Value::Null, _) => Ok(Self::LINEAR),
            (_, config) if config["name"] == Activation::Keras2HardSigmoid.text()? => {
                Ok(Activation::Keras2HardSigmoid.into())
            }
            (Value::String(_), _) | (_, Value::String(_)) => Self::of_function(value),
            _ => AnyLayer::from_json(value).map(|layer| Self(Chosen::Layer(layer))),
        }
    }

    fn check(&self) -> Result<()> {
        match &self.0 {
            Chosen::Function(function) => function.check(),
            Chosen::Operation(_) | Chosen::Layer(_) => Ok(()),
        }
    }
}
