//! The trait that built-in layers and users' own implement alike.

use std::any::Any;

use super::{DtypeRule, Precision, RaggedRule};
use crate::config::described;
use crate::dialect::Quirk;
use crate::layers::lora::{Adapter, Lora};
use crate::mixed_precision::AnyPolicy;
use crate::prelude::*;
use crate::quantizers::{QuantizationConfig, QuantizedWeight};
use crate::regularizers::AnyRegularizer;
use crate::{BuildContext, Call, CallContext, Shared};

/// Weights, options, and a `call` made of ops.
///
/// A layer is a plain struct. [`Shared`] wraps it to give it a name, a trainable flag and a once-only `build`; the
/// methods here that take `self` do that for you.
///
/// ```
/// use ferroflow::keras::{self, layers::*};
/// use ferroflow::{self as tf, Module, Tensors};
///
/// #[derive(Module)]
/// struct Gate {
///     projection: Shared<Dense>,
///     gain: tf::Variable,
/// }
///
/// impl Layer for Gate {
///     fn call(&self, x: &Tensors, context: &CallContext) -> tf::Result<Tensors> {
///         Ok((tf::sigmoid(self.projection.call(x, context)) * &self.gain).eval()?.into())
///     }
/// }
///
/// let gate = Gate { projection: Dense::new(3).shared(), gain: tf::Variable::new(2f32)? }.shared();
/// assert_eq!(gate.apply(tf::zeros([1, 5], ()))?[0].to_vec::<f32>()?, [1.0; 3]);
/// assert_eq!((gate.name(), gate.count_params()), ("gate", 1 + 5 * 3 + 3));
/// # tf::Result::<()>::Ok(())
/// ```
pub trait Layer: Module + Any {
    /// Makes the weights whose shapes depend on the inputs. It runs once, eagerly, before the first call.
    ///
    /// # Errors
    /// If the layer cannot take such inputs.
    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let _ = context;
        Ok(())
    }

    /// Computes the outputs. It may be traced, so it should not read tensors' values. A layer with weights that it applies
    /// must be in one of its fields.
    ///
    /// A ragged input comes as its values and its splits, which [`Tensors::unpack`] makes a `RaggedTensor` of. An
    /// output may be one too.
    ///
    /// # Errors
    /// If the inputs do not fit.
    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors>;

    /// Whether the outputs get the mask of the first input. Otherwise they have only the masks that `call` gave them
    /// with [`backend::with_mask`](crate::backend::with_mask).
    fn supports_masking(&self) -> bool {
        false
    }

    /// For a cell of an [`RNN`](crate::layers::RNN), the width of each state. A cell is called with one step's input
    /// followed by the states, and returns its output followed by the new states.
    fn state_size(&self) -> Option<Vec<usize>> {
        None
    }

    described!();

    #[doc(hidden)]
    fn dtype_rule(&self) -> DtypeRule {
        DtypeRule::Autocast
    }

    #[doc(hidden)]
    fn precision(&self) -> Precision {
        self.dtype_rule().precision()
    }

    /// What it does with ragged inputs, of which `x` is the first, packed.
    #[doc(hidden)]
    fn ragged_rule(&self, x: &Tensor) -> RaggedRule {
        let _ = x;
        RaggedRule::default_for::<Self>()
    }

    /// The quirk with which its outputs have no masks.
    #[doc(hidden)]
    fn loses_masks_with(&self) -> Option<Quirk> {
        None
    }

    /// Whether it stands for a plain op between layers, and so is not listed among a model's layers.
    #[doc(hidden)]
    fn is_operation(&self) -> bool {
        false
    }

    /// The names of its inputs, if Python takes them as separate parameters rather than as one list.
    #[doc(hidden)]
    fn parameters(&self) -> &'static [&'static str] {
        &[]
    }

    /// The factors that LoRA adds to its kernel.
    #[doc(hidden)]
    fn adapter(&self) -> Option<&Adapter> {
        None
    }

    #[doc(hidden)]
    fn add_adapter(&mut self, lora: Lora, context: &BuildContext) -> Result<()> {
        let _ = (lora, context);
        bail!("a {} cannot have LoRA", self.class_name())
    }

    #[doc(hidden)]
    fn can_be_quantized(&self) -> bool {
        false
    }

    /// What stands for its kernel or its table, once that is quantised.
    #[doc(hidden)]
    fn quantized_weight(&self) -> Option<&QuantizedWeight> {
        None
    }

    /// Replaces the float weights that `build` has made.
    #[doc(hidden)]
    fn quantize_weights(&mut self, config: &QuantizationConfig, context: &BuildContext) -> Result<()> {
        let _ = (config, context);
        bail!("a {} cannot be quantised", self.class_name())
    }

    /// Wraps the layer, so that it can be applied several times with the same weights.
    fn shared(self) -> Shared<Self>
    where
        Self: Sized,
    {
        Shared::new(self)
    }

    /// Wraps the layer under a name. It comes after the layer's own options.
    fn name(self, name: impl Into<String>) -> Shared<Self>
    where
        Self: Sized,
    {
        Shared::named(self, name.into())
    }

    /// Wraps the layer with a dtype or a [policy](Shared::policy), such as `"mixed_float16"`.
    fn dtype(self, policy: impl Into<AnyPolicy>) -> Shared<Self>
    where
        Self: Sized,
    {
        self.shared().policy(policy)
    }

    /// See [`Shared::frozen`].
    fn frozen(self) -> Shared<Self>
    where
        Self: Sized,
    {
        self.shared().frozen()
    }

    /// See [`Shared::activity_regularizer`].
    fn activity_regularizer(self, regularizer: impl Into<AnyRegularizer>) -> Shared<Self>
    where
        Self: Sized,
    {
        self.shared().activity_regularizer(regularizer)
    }

    /// Wraps the layer and [applies](crate::AnyLayer::apply) it: Python's `Dense(10)(x)`.
    ///
    /// # Errors
    /// If an option is invalid, or the layer cannot take these inputs.
    fn apply(self, inputs: impl IntoTensors) -> Result<Tensors>
    where
        Self: Sized,
    {
        self.shared().apply(inputs)
    }

    /// [`apply`](Self::apply) with the keyword arguments of a call.
    ///
    /// # Errors
    /// As `apply`, and if the layer does not take one of the arguments.
    fn apply_with(self, inputs: impl IntoTensors, call: Call) -> Result<Tensors>
    where
        Self: Sized,
    {
        self.shared().apply_with(inputs, call)
    }
}
