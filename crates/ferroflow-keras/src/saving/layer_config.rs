//! A layer's config together with what its handle owns.

use serde_json::Value;

use crate::config::{describe, revive, serialized};
use crate::engine::{InputLayer, naming};
use crate::prelude::*;
use crate::{AnyLayer, Layer};

/// What Keras writes for every layer, and no layer's own options include.
const COMMON_KEYS: [&str; 9] = [
    "name",
    "trainable",
    "dtype",
    "activity_regularizer",
    "autocast",
    "dynamic",
    "batch_input_shape",
    "input_shape",
    "batch_size",
];

impl AnyLayer {
    /// The layer's options, with its name, trainable flag and dtype.
    ///
    /// # Errors
    /// If the layer cannot be saved, as one that holds a closure cannot.
    pub fn get_config(&self) -> Result<Config> {
        let mut config = Config::new().with("name", self.name().to_owned())?;
        if self.get::<InputLayer>().is_none() && !self.habits().is_operation {
            config = config.with("trainable", self.trainable())?.with("dtype", self.compute_dtype())?;
        }
        let activity_regularizer = self.state().activity_regularizer.clone();
        if let Some(regularizer) = activity_regularizer {
            config.put("activity_regularizer", &regularizer)?;
        }
        let own = self.read().config().map_err(|error| error.context(format_args!("layer {:?}", self.name())))?;
        config.0.extend(own.0);
        Ok(config)
    }

    /// A new layer of a built-in or [registered](crate::saving::register_layer) class, with fresh weights.
    ///
    /// # Errors
    /// If the class is unknown, or the config has an option that is invalid or not supported.
    pub fn from_config(class_name: &str, config: &Config) -> Result<Self> {
        let name: Option<String> = config.get("name")?;
        let in_layer =
            |error: tf::Error| error.context(format_args!("layer {:?}", name.as_deref().unwrap_or(class_name)));
        let mut own = config.clone();
        own.0.retain(|key, _| !COMMON_KEYS.contains(&key.as_str()));
        let layer = Self::wrap(revive::<dyn Layer>(class_name, &own).map_err(in_layer)?, name.clone());
        layer.adopt_common(config).map_err(in_layer)?;
        Ok(layer)
    }

    pub(crate) fn adopt_common(&self, config: &Config) -> Result<()> {
        naming::reserve(self.name());
        let dtype = config.get_or("dtype", crate::backend::floatx)?;
        self.state().dtype = dtype;
        self.state().activity_regularizer = config.get("activity_regularizer")?;
        if !config.get_or("trainable", || true)? {
            self.set_trainable(false);
        }
        Ok(())
    }
}

impl ConfigValue for AnyLayer {
    fn to_json(&self) -> Result<Value> {
        Ok(serialized::<dyn Layer>(&self.class_name(), self.get_config()?))
    }

    fn from_json(value: &Value) -> Result<Self> {
        let (class, config) = describe(value)?;
        Self::from_config(class, &config)
    }
}
