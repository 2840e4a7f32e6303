//! Models: layers that can be trained, saved and summarised.

mod export;
pub(crate) mod functional;
mod op_layer;
pub(crate) mod operations;
mod order;
pub(crate) mod sequential;
mod summary;

use std::fmt;
use std::ops::Deref;

use functional::Functional;
use parking_lot::Mutex;
use sequential::Stack;
pub use sequential::{Sequential, Stackable};

use crate::AnyLayer;
use crate::prelude::*;
use crate::saving::Metadata;
#[doc(no_inline)]
pub use crate::saving::{clone_model, load_model, model_from_json};
use crate::training::Trainer;

/// A layer that can be compiled, trained and saved. It dereferences to [`AnyLayer`], so it can be applied as one.
///
/// It is `Send + Sync`, and predictions from several threads run concurrently.
///
/// ```
/// use ferroflow::keras::{self, layers::*};
///
/// let input = keras::Input::new([8]);
/// let h = Dense::new(4).activation("relu").apply(&input)?;
/// let model = keras::Model::new(&input, Dense::new(2).apply(&h + &h)?)?;
/// assert_eq!(model.outputs()?.shape()?.to_string(), "(None, 2)");
/// assert_eq!(model.count_params(), 46);
/// # ferroflow::Result::<()>::Ok(())
/// ```
pub struct Model {
    layer: AnyLayer,
    pub(crate) trainer: Trainer,
    pub(crate) metadata: Mutex<Metadata>,
}

impl Model {
    /// The functional model made of the layers and ops that lead from `inputs` to `outputs`. Either may be one tensor,
    /// a list, or [named](Tensors::named).
    ///
    /// # Errors
    /// If an output needs an input that is not given, or two layers have one name.
    pub fn new(inputs: impl IntoTensors, outputs: impl IntoTensors) -> Result<Self> {
        Ok(Self::from_layer(Functional::new(inputs.into_tensors()?, outputs.into_tensors()?)?))
    }

    /// [`new`](Self::new) with a name.
    ///
    /// # Errors
    /// As `new`.
    pub fn named(name: impl Into<String>, inputs: impl IntoTensors, outputs: impl IntoTensors) -> Result<Self> {
        let graph = Functional::new(inputs.into_tensors()?, outputs.into_tensors()?)?;
        Ok(Self::from_layer(crate::Shared::named(graph, name.into())))
    }

    /// Any layer as a model: what subclassing `Model` is in Python. The two share their weights.
    pub fn from_layer(layer: impl Into<AnyLayer>) -> Self {
        Self { layer: layer.into(), trainer: Trainer::default(), metadata: Mutex::default() }
    }

    /// Reads the graph of a functional model, or of a sequential one that knows its input.
    pub(crate) fn with_graph<R>(&self, read: impl FnOnce(&Functional) -> R) -> Option<R> {
        self.layer.with_graph(read)
    }

    pub(crate) fn read_graph<R>(&self, read: impl FnOnce(&Functional) -> Result<R>) -> Result<R> {
        let no_graph =
            || error!(FailedPrecondition, "model {:?} has no symbolic input; start it with an Input", self.name());
        self.with_graph(read).ok_or_else(no_graph)?
    }

    /// The symbolic inputs.
    ///
    /// # Errors
    /// If the model is not functional, nor sequential with a known input.
    pub fn inputs(&self) -> Result<Tensors> {
        self.read_graph(|graph| Ok(graph.inputs.clone()))
    }

    /// The symbolic outputs.
    ///
    /// # Errors
    /// As [`inputs`](Self::inputs).
    pub fn outputs(&self) -> Result<Tensors> {
        self.read_graph(|graph| Ok(graph.outputs.clone()))
    }

    /// The symbolic outputs of a layer's first call, from which another model can be made: Python's
    /// `model.get_layer(name).output`.
    ///
    /// # Errors
    /// As [`inputs`](Self::inputs), and if there is no such layer.
    pub fn layer_output(&self, name: &str) -> Result<Tensors> {
        let layer = self.get_layer(name)?;
        self.read_graph(|graph| {
            Ok(graph.nodes_of(&layer).next().map_or_else(Tensors::new, |node| node.outputs.iter().collect()))
        })
    }
}

impl AnyLayer {
    /// Whether it is a functional or sequential model.
    pub(crate) fn is_model(&self) -> bool {
        self.get::<Stack>().is_some() || self.get::<Functional>().is_some()
    }

    pub(crate) fn with_graph<R>(&self, read: impl FnOnce(&Functional) -> R) -> Option<R> {
        match self.get::<Stack>() {
            Some(stack) => stack.graph().map(read),
            None => self.get().map(|graph| read(&graph)),
        }
    }
}

impl Deref for Model {
    type Target = AnyLayer;

    fn deref(&self) -> &AnyLayer {
        &self.layer
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.layer.fmt(f)
    }
}
