//! How a [`FeatureSpace`](super::FeatureSpace) treats one column, and a crossing of several.

use serde_json::{Value, json};

use crate::layers::{
    CategoryEncoding, Discretization, Hashing, Identity, IntegerLookup, Normalization, Rescaling, StringLookup,
    TextVectorization,
};
use crate::prelude::*;
use crate::{AnyLayer, BatchSource};

/// Where Keras has the classes of a saved feature space.
const MODULE: &str = "keras.src.layers.preprocessing.feature_space";

named_enum! {
    /// The form in which a feature leaves a [`FeatureSpace`](super::FeatureSpace).
    FeatureOutput "output_mode" {
        /// As the floats that its layer gives.
        Float = "float",
        /// As the indices that its layer gives.
        Int = "int",
        /// As a vector with a one at that index.
        OneHot = "one_hot",
    }
}

/// One column's dtype, the layer that prepares it, and the form of the result.
#[derive(Clone, Debug)]
#[must_use]
pub struct Feature {
    pub(super) dtype: DType,
    pub(super) preprocessor: AnyLayer,
    pub(super) output_mode: FeatureOutput,
}

impl Feature {
    /// A column that any layer prepares, such as a lookup with options of your own.
    pub fn new(dtype: DType, preprocessor: impl Into<AnyLayer>, output_mode: impl Into<FeatureOutput>) -> Self {
        Self { dtype, preprocessor: preprocessor.into(), output_mode: output_mode.into() }
    }

    /// Floats as they are.
    pub fn float() -> Self {
        Self::new(DType::Float32, Identity::new(), "float")
    }

    /// Floats times `scale`, plus `offset`.
    pub fn float_rescaled(scale: f64, offset: f64) -> Self {
        Self::new(DType::Float32, Rescaling::new(scale).offset(offset), "float")
    }

    /// Floats with a mean of 0 and a variance of 1.
    pub fn float_normalized() -> Self {
        Self::new(DType::Float32, Normalization::new(), "float")
    }

    /// Floats in so many equally full ranges.
    pub fn float_discretized(num_bins: usize) -> Self {
        Self::new(DType::Float32, Discretization::new().num_bins(num_bins), "one_hot")
    }

    /// Integers that stand for categories.
    pub fn integer_categorical() -> Self {
        Self::new(DType::Int32, IntegerLookup::new(), "one_hot")
    }

    /// Strings that stand for categories.
    pub fn string_categorical() -> Self {
        Self::new(DType::String, StringLookup::new(), "one_hot")
    }

    /// Integers, hashed to so many bins.
    pub fn integer_hashed(num_bins: usize) -> Self {
        Self::new(DType::Int32, Hashing::new(num_bins), "one_hot")
    }

    /// Strings, hashed to so many bins.
    pub fn string_hashed(num_bins: usize) -> Self {
        Self::new(DType::String, Hashing::new(num_bins), "one_hot")
    }

    setter! {
        /// The form of the result: `"one_hot"`, `"int"` or `"float"`.
        output_mode: FeatureOutput as into
    }

    /// Lets the layer learn from its column, if it learns and was not given what it would.
    pub(super) fn adapt(&self, column: impl BatchSource) -> Result<()> {
        let layer = &self.preprocessor;
        let lacks = |option: &str| layer.read().config().is_ok_and(|config| config.0[option].is_null());
        if let Some(layer) = layer.downcast::<Normalization>().ok().filter(|_| lacks("mean")) {
            layer.adapt_dataset(column)
        } else if let Some(layer) = layer.downcast::<Discretization>().ok().filter(|_| !lacks("num_bins")) {
            layer.adapt_dataset(column)
        } else if let Some(layer) = layer.downcast::<TextVectorization>().ok().filter(|_| lacks("vocabulary")) {
            layer.adapt_dataset(column)
        } else if let Ok(layer) = layer.downcast::<IntegerLookup>() {
            layer.adapt_dataset(column)
        } else if let Ok(layer) = layer.downcast::<StringLookup>() {
            layer.adapt_dataset(column)
        } else {
            Ok(())
        }
    }

    /// How many different indices the layer can give.
    pub(super) fn cardinality(&self) -> Result<usize> {
        let layer = &self.preprocessor;
        if let Ok(lookup) = layer.downcast::<IntegerLookup>() {
            lookup.vocabulary_size()
        } else if let Ok(lookup) = layer.downcast::<StringLookup>() {
            lookup.vocabulary_size()
        } else if let Some(hashing) = layer.get::<Hashing>() {
            Ok(hashing.num_bins)
        } else if let Some(encoding) = layer.get::<CategoryEncoding>() {
            Ok(encoding.num_tokens)
        } else if let Some(ranges) = layer.get::<Discretization>() {
            Ok(ranges.num_bins.unwrap_or(ranges.bin_boundaries.as_ref().map_or(0, Vec::len) + 1))
        } else {
            bail!("the indices of a {} cannot be one-hot, since their number is not known", layer.class_name())
        }
    }
}

fn entry(class: &str, config: &Config) -> Value {
    json!({"module": MODULE, "class_name": class, "config": config.0, "registered_name": class})
}

impl ConfigValue for Feature {
    fn to_json(&self) -> Result<Value> {
        let config = Config::new().with("dtype", self.dtype)?.with("preprocessor", self.preprocessor.clone())?;
        Ok(entry("Feature", &config.with("output_mode", self.output_mode.clone())?))
    }

    fn from_json(value: &Value) -> Result<Self> {
        let config = Config::from_json(&value["config"])?;
        let preprocessor = config.get("preprocessor")?;
        Ok(Self { dtype: config.get("dtype")?, preprocessor, output_mode: config.get("output_mode")? })
    }
}

/// A further feature: the combination of some that give indices, hashed to `crossing_dim` bins.
#[derive(Clone, Debug)]
#[must_use]
pub struct Cross {
    pub(super) feature_names: Vec<String>,
    pub(super) crossing_dim: usize,
    pub(super) output_mode: FeatureOutput,
}

tf::plain_data!(Cross);

impl Cross {
    /// The one-hot crossing of these features. Keras's default for `crossing_dim` is 32.
    pub fn new(feature_names: impl IntoIterator<Item = impl Into<String>>, crossing_dim: usize) -> Self {
        let feature_names = feature_names.into_iter().map(Into::into).collect();
        Self { feature_names, crossing_dim, output_mode: FeatureOutput::OneHot }
    }

    setter! {
        /// The form of the result: `"one_hot"` or `"int"`.
        output_mode: FeatureOutput as into
    }

    pub(super) fn name(&self) -> String {
        self.feature_names.join("_X_")
    }
}

impl ConfigValue for Cross {
    fn to_json(&self) -> Result<Value> {
        let config = Config::new().with("feature_names", self.feature_names.clone())?;
        let config = config.with("crossing_dim", self.crossing_dim)?.with("output_mode", self.output_mode.clone())?;
        Ok(entry("Cross", &config))
    }

    fn from_json(value: &Value) -> Result<Self> {
        let config = Config::from_json(&value["config"])?;
        let cross = Self::new(config.get::<Vec<String>>("feature_names")?, config.get("crossing_dim")?);
        Ok(cross.output_mode(config.get::<FeatureOutput>("output_mode")?))
    }
}
