//! Models that are one layer after another.

use std::ops::{Deref, DerefMut};

use super::functional::Functional;
use crate::engine::{dtype_rule, ragged_rule};
use crate::prelude::*;
use crate::{AnyLayer, BuildContext, CallContext, Input, Layer, Model, Shared};

/// A model that is one layer after another. It dereferences to [`Model`].
///
/// ```
/// use ferroflow::keras::{self, layers::*};
///
/// let mut model = keras::sequential![keras::Input::new([4]), Dense::new(8).activation("relu")]?;
/// model.add(Dense::new(1))?;
/// assert_eq!((model.layers().len(), model.count_params()), (2, 49));
/// # ferroflow::Result::<()>::Ok(())
/// ```
#[derive(Debug)]
pub struct Sequential(Model);

/// Makes a [`Sequential`] model of these layers, the first of which may be an [`Input`]. It returns a `Result`.
#[macro_export]
macro_rules! sequential {
    ($($layer:expr),* $(,)?) => {
        $crate::Sequential::from_layers([$($crate::Stackable::from($layer)),*])
    };
}

/// What a [`Sequential`] model is made of: any layer or model, or first an [`Input`].
#[derive(Debug)]
pub struct Stackable(std::result::Result<AnyLayer, Input>);

impl<L: Into<AnyLayer>> From<L> for Stackable {
    fn from(layer: L) -> Self {
        Self(Ok(layer.into()))
    }
}

impl From<Input> for Stackable {
    fn from(input: Input) -> Self {
        Self(Err(input))
    }
}

#[derive(Default, Module)]
pub(crate) struct Stack {
    pub layers: Vec<AnyLayer>,
    /// The same layers as a graph, once the input is known.
    #[module(skip)]
    graph: Option<Functional>,
    /// Whether the input was declared, rather than first seen.
    has_input: bool,
}

impl Stack {
    pub(crate) fn graph(&self) -> Option<&Functional> {
        self.graph.as_ref()
    }

    fn connect(&mut self, input: Tensors) -> Result<()> {
        let outputs = self.layers.iter().try_fold(input.clone(), |tensors, layer| layer.apply(tensors))?;
        self.graph = Some(Functional::new(input, outputs)?);
        Ok(())
    }

    pub(crate) fn push(&mut self, item: Stackable) -> Result<()> {
        let layer = match item.0 {
            Ok(layer) => layer,
            Err(input) => {
                ensure!(
                    self.layers.is_empty() && self.graph().is_none(),
                    "only a Sequential model's first item can be an Input"
                );
                self.has_input = true;
                return self.connect(input.into());
            }
        };
        let is_twin = |other: &AnyLayer| other.name() == layer.name() && *other != layer;
        ensure!(
            !self.layers.iter().any(is_twin),
            "two layers of the model are named {:?}; names must be unique",
            layer.name()
        );
        if let Some(graph) = self.graph() {
            self.graph = Some(Functional::new(graph.inputs.clone(), layer.apply(&graph.outputs)?)?);
        }
        self.layers.push(layer);
        Ok(())
    }
}

impl Layer for Stack {
    dtype_rule!(Untouched);
    ragged_rule!(Packed);

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let ([spec], None) = (context.inputs(), self.graph()) else { return Ok(()) };
        let sample: TensorShape = spec.shape().as_list()?.into_iter().skip(1).collect();
        let dtype = if spec.dtype().is_floating() { context.dtype() } else { spec.dtype() };
        let is_ragged = context.ragged_ranks.iter().any(|&rank| rank > 0);
        // A layer that needs its inputs' values cannot be connected, and any other failure shows in the call itself.
        self.connect(Input::new(sample).dtype(dtype).ragged(is_ragged).into()).ok();
        Ok(())
    }

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        match &self.graph {
            Some(graph) if self.has_input => graph.call(inputs, context),
            _ => self.layers.iter().try_fold(inputs.clone(), |tensors, layer| layer.call(tensors, context)),
        }
    }

    fn class_name(&self) -> String {
        "Sequential".into()
    }

    fn config(&self) -> Result<Config> {
        crate::saving::sequential_config(self)
    }
}

impl Sequential {
    /// A model with no layers yet.
    pub fn new() -> Self {
        Self(Model::from_layer(Stack::default()))
    }

    /// [`new`](Self::new) with a name.
    pub fn named(name: impl Into<String>) -> Self {
        Self(Model::from_layer(Shared::named(Stack::default(), name.into())))
    }

    /// A model of these layers. [`sequential!`](crate::sequential) takes layers of several types.
    ///
    /// # Errors
    /// As [`add`](Self::add).
    pub fn from_layers(layers: impl IntoIterator<Item = impl Into<Stackable>>) -> Result<Self> {
        let mut model = Self::new();
        layers.into_iter().try_for_each(|layer| model.add(layer))?;
        Ok(model)
    }

    /// Appends a layer, and builds it if the input is known.
    ///
    /// # Errors
    /// If it cannot take the last layer's output, or its name is taken. The model is then unchanged.
    pub fn add(&mut self, layer: impl Into<Stackable>) -> Result<()> {
        let item = layer.into();
        let contains_self = item.0.as_ref().is_ok_and(|layer| layer.flattened().contains(&self.0.layer));
        ensure!(!contains_self, "a model cannot contain itself");
        self.edit(|stack| stack.push(item))
    }

    /// Removes the last layer, and returns it.
    ///
    /// # Errors
    /// If there is none.
    pub fn pop(&mut self) -> Result<AnyLayer> {
        self.edit(|stack| {
            let last = stack.layers.pop().ok_or_else(|| error!(OutOfRange, "the model has no layers"))?;
            stack.graph().map(|graph| graph.inputs.clone()).map_or(Ok(()), |input| stack.connect(input))?;
            Ok(last)
        })
    }

    fn edit<R>(&mut self, edit: impl FnOnce(&mut Stack) -> Result<R>) -> Result<R> {
        edit(&mut *self.0.get_mut().ok_or_else(|| error!(FailedPrecondition, "the model is not sequential"))?)
    }
}

impl Default for Sequential {
    fn default() -> Self {
        Self::new()
    }
}

impl Deref for Sequential {
    type Target = Model;

    fn deref(&self) -> &Model {
        &self.0
    }
}

impl DerefMut for Sequential {
    fn deref_mut(&mut self) -> &mut Model {
        &mut self.0
    }
}

impl From<Sequential> for Model {
    fn from(model: Sequential) -> Self {
        model.0
    }
}

/// Fails unless the model is sequential, as a loaded one may be.
impl TryFrom<Model> for Sequential {
    type Error = tf::Error;

    fn try_from(model: Model) -> Result<Self> {
        ensure!(model.get::<Stack>().is_some(), "model {:?} is {}, not Sequential", model.name(), model.class_name());
        Ok(Self(model))
    }
}
