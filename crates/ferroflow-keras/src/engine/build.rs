//! What a layer has at hand while it makes its weights.

use std::sync::OnceLock;

use crate::constraints::AnyConstraint;
use crate::dialect::Dialect;
use crate::initializers::AnyInitializer;
use crate::mixed_precision::DTypePolicy;
use crate::prelude::*;
use crate::regularizers::AnyRegularizer;

/// The shapes of a layer's first inputs, and the means to make weights for them.
#[derive(Debug)]
pub struct BuildContext {
    pub(crate) path: String,
    pub(crate) specs: Vec<TensorSpec>,
    /// How many ragged axes each input has. It is empty if the layer is built without a call.
    pub(crate) ragged_ranks: Vec<usize>,
    pub(crate) policy: DTypePolicy,
    pub(crate) dialect: Dialect,
}

options! {
    /// The keyword arguments of [`BuildContext::add_weight`]. An initializer's name converts into it.
    Weight {
        /// Gives the first value; `glorot_uniform` by default, and zeros for integers.
        initializer: AnyInitializer as some_into = None,
        /// Adds a penalty on the weight to the loss.
        regularizer: AnyRegularizer as some_into = None,
        /// Is applied to the weight after each update.
        constraint: AnyConstraint as some_into = None,
        /// Whether training changes it, which is the default.
        trainable: bool = true,
        /// The dtype, if it is not the layer's.
        dtype: DType as some = None,
        /// Whether a call with [mixed precision](crate::mixed_precision) reads it in the compute dtype, as it does by default.
        autocast: bool = true,
    }
    from &str, AnyInitializer => initializer
}

impl Weight {
    pub(crate) fn of(
        initializer: &AnyInitializer,
        regularizer: &Option<AnyRegularizer>,
        constraint: &Option<AnyConstraint>,
    ) -> Self {
        Self { regularizer: regularizer.clone(), constraint: constraint.clone(), ..initializer.clone().into() }
    }
}

/// What hangs on a weight, so that losses and optimizers find it without knowing the layer.
pub(crate) struct WeightRules {
    pub regularizer: Option<AnyRegularizer>,
    pub constraint: Option<AnyConstraint>,
    /// Its name after those of the layers around its own, once a model has been compiled or trained with it.
    pub path: OnceLock<String>,
}

/// Keras's `path` of a weight, by which some optimizers choose among weights.
pub(crate) fn path_of(weight: &Variable) -> &str {
    weight.note::<WeightRules>().and_then(|rules| rules.path.get()).map_or(weight.name(), String::as_str)
}

impl BuildContext {
    /// The shape and dtype of each input. A ragged axis has an unknown size.
    pub fn inputs(&self) -> &[TensorSpec] {
        &self.specs
    }

    /// The shape of the only input, with its batch axis.
    ///
    /// # Errors
    /// If there are several inputs.
    pub fn shape(&self) -> Result<&TensorShape> {
        ensure!(self.specs.len() == 1, "expected one input, but got {}", self.specs.len());
        Ok(self.specs[0].shape())
    }

    /// The dtype of the layer's weights. Without mixed precision it is that of its computations too.
    pub fn dtype(&self) -> DType {
        self.policy.variable_dtype()
    }

    /// The layer's policy, for the layers that it makes. It is never a quantised one.
    pub fn dtype_policy(&self) -> DTypePolicy {
        self.policy
    }

    /// Makes a weight. Keep it in a field of the layer, where [`Module`] finds it.
    ///
    /// # Errors
    /// If the shape is not fully known, or an option is invalid.
    pub fn add_weight(
        &self,
        name: &str,
        shape: impl Into<TensorShape>,
        options: impl Into<Weight>,
    ) -> Result<Variable> {
        self.add_weight_with_fans(name, &shape.into(), options.into(), None)
    }

    /// For a kernel whose shape does not tell how many inputs and outputs a unit has.
    pub(crate) fn add_weight_with_fans(
        &self,
        name: &str,
        shape: &TensorShape,
        options: Weight,
        fans: Option<[usize; 2]>,
    ) -> Result<Variable> {
        self.make_weight(name, shape, options, fans).map_err(|error| error.context(format_args!("weight {name:?}")))
    }

    fn make_weight(
        &self,
        name: &str,
        shape: &TensorShape,
        options: Weight,
        fans: Option<[usize; 2]>,
    ) -> Result<Variable> {
        let Weight { initializer, regularizer, constraint, trainable, dtype, autocast } = options;
        regularizer.check().and(constraint.check())?;
        let dtype = dtype.unwrap_or(self.dtype());
        let initializer =
            initializer.unwrap_or_else(|| if dtype.is_floating() { "glorot_uniform" } else { "zeros" }.into());
        let value = crate::initializers::first_value(initializer.get()?, shape.dims()?, dtype, fans)?;
        let options = tf::VariableOptions::new().name(format!("{}/{name}", self.path)).trainable(trainable);
        let weight = Variable::with_options(value, options.dtype(dtype).shape(shape))?;
        weight.set_autocast(autocast);
        weight.set_note(WeightRules { regularizer, constraint, path: OnceLock::new() });
        Ok(weight)
    }
}

/// What `build` has made.
pub(crate) fn built<T>(made: &Option<T>) -> Result<&T> {
    made.as_ref()
        .ok_or_else(|| error!(FailedPrecondition, "the layer is not built; apply it, or call it through Shared"))
}
