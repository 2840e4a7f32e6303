//! A SavedModel as a layer.

use std::path::Path;

use tf::ConcreteFunction;
use tf::saved_model::RestoredFunction;

use super::Load;
use crate::prelude::*;
use crate::{CallContext, Layer, Shared};

options! {
    /// The options of [`KerasLayer::new`].
    LayerOptions {
        /// Whether training changes the model's weights; by default not.
        trainable: bool = false,
        /// The signature to call. By default it is the saved object itself, or else its default signature.
        signature: String as some_into = None,
        /// Which of several named outputs to return.
        output_key: String as some_into = None,
        /// The layer's name.
        name: String as some_into = None,
        /// How to fetch and load the model.
        load: Load as into = Load::new(),
    }
}

#[derive(Debug)]
enum Callable {
    Object(RestoredFunction),
    Signature(ConcreteFunction),
}

/// A SavedModel as a layer. While it is trainable, it is told when it is training, and its regularizers count.
///
/// A Keras file holds the handle and the weights. Since a handle can name any URL, such a file loads only after
/// `keras::saving::register_layer::<KerasLayer>("KerasLayer")`.
#[derive(Debug, Module)]
pub struct KerasLayer {
    handle: String,
    signature: Option<String>,
    output_key: Option<String>,
    weights: Vec<Variable>,
    #[module(skip)]
    callable: Callable,
    #[module(skip)]
    penalties: Box<[RestoredFunction]>,
}

impl KerasLayer {
    /// The layer for what [`load`](super::load) finds at `handle`.
    ///
    /// # Errors
    /// As `load`, and if the model has nothing to call.
    #[allow(clippy::new_ret_no_self, reason = "only the handle can be frozen")]
    pub fn new(handle: impl AsRef<Path>, options: impl Into<LayerOptions>) -> Result<Shared<Self>> {
        let options = options.into();
        let (name, trainable) = (options.name.clone(), options.trainable);
        let layer = Self::open(handle.as_ref(), options)?;
        let layer = if let Some(name) = name { layer.name(name) } else { layer.shared() };
        Ok(if trainable { layer } else { layer.frozen() })
    }

    fn open(handle: &Path, LayerOptions { signature, output_key, load, .. }: LayerOptions) -> Result<Self> {
        let model = super::load(handle, load)?;
        let default = if model.signature_keys().contains(&"default") { "default" } else { "serving_default" };
        let callable = match (&signature, model.function("__call__")) {
            (None, Ok(function)) => Callable::Object(function),
            _ => Callable::Signature(model.signature(signature.as_deref().unwrap_or(default))?),
        };
        let penalties =
            (0..).map_while(|index| model.function(&format!("regularization_losses.{index}")).ok()).collect();
        // A model that lists its variables leaves out those of its optimizer and metrics.
        let listed = model.listed_variables("variables").filter(|listed| !listed.is_empty());
        let mut weights = listed.unwrap_or_else(|| model.variables());
        if let Some(trainable) = model.listed_variables("trainable_variables") {
            weights.iter().filter(|weight| !trainable.contains(weight)).for_each(|weight| weight.set_trainable(false));
            let unlisted = Vec::from_iter(trainable.into_iter().filter(|variable| !weights.contains(variable)));
            weights.extend(unlisted);
        }
        Ok(Self { handle: handle.to_string_lossy().into_owned(), signature, output_key, weights, callable, penalties })
    }
}

impl Layer for KerasLayer {
    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let outputs = match &self.callable {
            Callable::Object(function) => {
                function.call_with_training(inputs, context.training() && context.trainable())
            }
            Callable::Signature(function) => function.call(inputs),
        }?;
        if context.trainable() {
            self.penalties.iter().try_for_each(|penalty| context.add_loss(penalty.call(Tensors::new())))?;
        }
        match (&self.output_key, &outputs[..]) {
            (Some(key), _) => outputs.field(key),
            (None, [only]) => Ok(only.clone().into()),
            _ => Ok(outputs),
        }
    }

    fn config(&self) -> Result<Config> {
        let config = Config::new().with("handle", self.handle.clone())?;
        config.with("signature", self.signature.clone())?.with("output_key", self.output_key.clone())
    }
}

impl FromConfig for KerasLayer {
    fn from_config(config: &Config) -> Result<Self> {
        config
            .refuse_unknown(&["handle", "signature", "output_key"], &["output_shape", "signature_outputs_as_dict"])?;
        let (signature, output_key) = (config.get("signature")?, config.get("output_key")?);
        Self::open(
            config.get::<String>("handle")?.as_ref(),
            LayerOptions { signature, output_key, ..LayerOptions::new() },
        )
    }
}
