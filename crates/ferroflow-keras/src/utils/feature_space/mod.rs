//! Preparing the named columns of a table for a model, all at once.

mod feature;

use std::collections::BTreeMap;
use std::sync::OnceLock;

pub use feature::{Cross, Feature, FeatureOutput};
use serde_json::{Map, Value, json};

use crate::engine::dtype_rule;
use crate::layers::{CategoryEncoding, Concatenate, HashedCrossing};
use crate::prelude::*;
use crate::{AnyLayer, Batch, BatchSource, CallContext, Input, Layer, Shared};

named_enum! {
    /// How a [`FeatureSpace`] returns its features.
    FeatureSpaceOutput "output_mode" {
        /// As one matrix: the features by name, and then the crosses by name.
        Concat = "concat",
        /// Each under its name.
        Dict = "dict",
    }
}

/// Normalises, looks up, hashes and crosses named columns. Apply it to them, or start a functional model from its
/// [inputs](Shared::get_inputs) and [encoded features](Shared::get_encoded_features).
///
/// To save it alone, make it a model with [`Model::from_layer`](crate::Model::from_layer). `load_model` opens what
/// Python's `FeatureSpace.save` wrote.
///
/// ```
/// use ferroflow::keras::utils::{Feature, FeatureSpace};
/// use ferroflow::{self as tf, Tensors, keras::Layer};
///
/// let space = FeatureSpace::new([("age", Feature::float_normalized()), ("city", Feature::string_categorical())]).shared();
/// let table = Tensors::named([("age", tf::constant([20f32, 40.])), ("city", tf::constant(["Oslo", "Rome"]))])?;
/// space.adapt(&table)?;
/// assert_eq!(space.apply(table)?[0].to_vec::<f32>()?, [-1., 0., 0., 1., 1., 0., 1., 0.]);
/// # tf::Result::<()>::Ok(())
/// ```
#[derive(Debug, Module)]
#[must_use]
pub struct FeatureSpace {
    #[module(skip)]
    features: Vec<(String, Feature)>,
    /// The features' layers, under the name that Keras's files have for them.
    preprocessors: Vec<AnyLayer>,
    crosses: Vec<Cross>,
    output_mode: FeatureSpaceOutput,
    #[module(skip)]
    inputs: OnceLock<Tensors>,
}

impl FeatureSpace {
    /// The space of these columns.
    pub fn new(features: impl IntoIterator<Item = (impl Into<String>, Feature)>) -> Self {
        let features: Vec<_> = features.into_iter().map(|(name, feature)| (name.into(), feature)).collect();
        let preprocessors = features.iter().map(|(_, feature)| feature.preprocessor.clone()).collect();
        let output_mode = FeatureSpaceOutput::Concat;
        Self { features, preprocessors, crosses: Vec::new(), output_mode, inputs: OnceLock::new() }
    }

    setter! {
        /// Further features that combine others.
        crosses: Vec<Cross> as into
    }

    setter! {
        /// `"concat"`, the default, or `"dict"`.
        output_mode: FeatureSpaceOutput as into
    }

    fn columns(&self) -> impl Iterator<Item = (&str, &Feature)> {
        self.features.iter().map(|(name, feature)| (name.as_str(), feature))
    }

    /// Applies layers alone, so that on symbolic columns it builds a model which can be saved.
    fn encode(&self, column: impl Fn(&str, DType) -> Result<Tensor>) -> Result<Tensors> {
        let one_hot = |indices: &Tensor, count: usize| CategoryEncoding::new(count).apply(indices).into_tensor();
        let (mut prepared, mut encoded, mut crossed) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for (name, feature) in self.columns() {
            feature.output_mode.check()?;
            let values = feature.preprocessor.apply(column(name, feature.dtype)?).into_tensor()?;
            let is_one_hot = feature.output_mode == FeatureOutput::OneHot;
            encoded.insert(
                name.to_owned(),
                if is_one_hot { one_hot(&values, feature.cardinality()?)? } else { values.clone() },
            );
            prepared.insert(name, values);
        }
        for cross in &self.crosses {
            cross.output_mode.check()?;
            let find = |name: &String| {
                prepared.get(&**name).cloned().ok_or_else(|| error!(NotFound, "there is no feature {name:?} to cross"))
            };
            let parts = cross.feature_names.iter().map(find).collect::<Result<Vec<_>>>()?;
            let indices = HashedCrossing::new(cross.crossing_dim).name(cross.name()).apply(parts).into_tensor()?;
            let is_one_hot = cross.output_mode == FeatureOutput::OneHot;
            crossed.insert(cross.name(), if is_one_hot { one_hot(&indices, cross.crossing_dim)? } else { indices });
        }

        let all: Vec<_> = encoded.into_iter().chain(crossed).collect();
        if self.output_mode == FeatureSpaceOutput::Dict {
            return Tensors::named(all);
        }
        if let Some((name, values)) = all.iter().find(|(_, values)| !values.dtype().is_floating()) {
            bail!(
                "the feature {name:?} gives {}, which cannot be concatenated; make it one_hot, or ask for a dict",
                values.dtype()
            );
        }
        match &all[..] {
            [(_, only)] => Ok(only.clone().into()),
            _ => Concatenate::new().apply(Vec::from_iter(all.into_iter().map(|(_, values)| values))),
        }
    }

    /// Makes the weights of each feature's layer, for a column of its dtype.
    fn build_features(&self) -> Result<()> {
        let build = |feature: &Feature| feature.preprocessor.build_once([&TensorSpec::new([-1, 1], feature.dtype)]);
        self.columns().try_for_each(|(_, feature)| build(feature))
    }

    /// What Keras builds each feature's layer from.
    pub(crate) fn build_config(&self) -> Value {
        self.columns().map(|(name, _)| (name, json!({"input_shape": [null, 1]}))).collect()
    }
}

/// One field of named values, with an axis of samples and one of features.
fn column(table: &Tensors, name: &str) -> Result<Tensor> {
    let values = table.field(name).into_tensor()?;
    if matches!(values.rank(), Some(0 | 1)) { tf::reshape(values, [-1, 1]) } else { Ok(values) }
}

/// The batches of one column.
struct Column<'a> {
    table: &'a dyn BatchSource,
    name: &'a str,
}

impl BatchSource for Column<'_> {
    fn batches(&self) -> Result<Box<dyn Iterator<Item = Result<Tensors>> + '_>> {
        let of_batch = |batch: Result<Tensors>| column(Batch::from_element(batch?)?.x(), self.name).into_tensors();
        Ok(Box::new(self.table.batches()?.map(of_batch)))
    }

    fn is_endless(&self) -> bool {
        self.table.is_endless()
    }
}

impl Shared<FeatureSpace> {
    /// Learns the statistics, ranges and vocabularies from named columns.
    ///
    /// # Errors
    /// If a column is missing, or its layer cannot learn from it.
    pub fn adapt(&self, table: impl IntoTensors) -> Result<()> {
        self.adapt_dataset(vec![table.into_tensors()?])
    }

    /// Learns the same from batches, in one pass for each feature that learns.
    ///
    /// # Errors
    /// As for `adapt`, or what the batches give.
    pub fn adapt_dataset(&self, batches: impl BatchSource) -> Result<()> {
        let space = self.layer();
        space.columns().try_for_each(|(name, feature)| feature.adapt(Column { table: &batches, name }))?;
        space.build_features()
    }

    /// A model's input for each column, by name.
    ///
    /// # Errors
    /// If two features have one name.
    pub fn get_inputs(&self) -> Result<Tensors> {
        let space = self.layer();
        let inputs = space.columns().map(|(name, feature)| (name, Input::new([1]).dtype(feature.dtype).name(name)));
        let inputs = Tensors::named(inputs)?;
        Ok(space.inputs.get_or_init(|| inputs).clone())
    }

    /// What the space makes of [`get_inputs`](Self::get_inputs). Adapt it first, since that decides the width.
    ///
    /// # Errors
    /// If the features cannot be crossed, encoded or concatenated as asked.
    pub fn get_encoded_features(&self) -> Result<Tensors> {
        let inputs = self.get_inputs()?;
        self.layer().encode(|name, _| inputs.field(name).into_tensor())
    }
}

impl Layer for FeatureSpace {
    dtype_rule!(Untouched);

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        // Integers keep their width, and so their hashes.
        let of_dtype =
            |values: Tensor, dtype: DType| if dtype.is_floating() { tf::cast(values, dtype) } else { Ok(values) };
        let encoded = self.encode(|name, dtype| of_dtype(column(inputs, name)?, dtype))?;
        let is_one_sample = inputs.iter().any(|values| values.rank() == Some(0));
        if is_one_sample { encoded.map(|values| tf::squeeze(values, 0)) } else { Ok(encoded) }
    }

    fn check_options(&self) -> Result<()> {
        ensure!(!self.features.is_empty(), "there must be at least one feature");
        self.output_mode.check()
    }

    fn config(&self) -> Result<Config> {
        let saved = self.columns().map(|(name, feature)| Ok((name.to_owned(), feature.to_json()?)));
        let config = Config::new().with("features", Config(saved.collect::<Result<Map<_, _>>>()?))?;
        config.with("output_mode", self.output_mode.clone())?.with("crosses", self.crosses.clone())
    }
}

impl FromConfig for FeatureSpace {
    fn from_config(config: &Config) -> Result<Self> {
        // The sizes are defaults, which the saved features and crosses have taken in.
        let defaults = ["crossing_dim", "hashing_dim", "num_discretization_bins"];
        config.refuse_unknown(&["features", "output_mode", "crosses"], &defaults)?;
        let saved: Config = config.get("features")?;
        let features = saved.keys().map(|name| Ok((name, saved.get(name)?))).collect::<Result<Vec<_>>>()?;
        let space = Self::new(features).crosses(config.get::<Option<Vec<Cross>>>("crosses")?.unwrap_or_default());
        space.build_features()?;
        Ok(space.output_mode(config.get_or("output_mode", || FeatureSpaceOutput::Concat)?))
    }
}
