//! A layer's config together with what its handle owns.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::{DIALECT, graph_reader, json, note_dialect, noted_dialect};
use crate::config::{Described, Family, describe, registered_class, revive, serialized};
use crate::engine::{InputLayer, naming};
use crate::layers::Lambda;
use crate::mixed_precision::parts;
use crate::models::functional::Functional;
use crate::models::sequential::Stack;
use crate::prelude::*;
use crate::quantizers::QuantizationConfig;
use crate::utils::FeatureSpace;
use crate::{AnyLayer, Layer};

/// What Keras writes for every layer, and no layer's own options include.
const COMMON_KEYS: [&str; 10] = [
    "name",
    "trainable",
    "dtype",
    QUANTIZATION,
    "activity_regularizer",
    "autocast",
    "dynamic",
    "batch_input_shape",
    "input_shape",
    "batch_size",
];

const QUANTIZATION: &str = "quantization_config";

/// Marks the entries that are one and the same layer, in different models or wrappers.
const SHARED_ID: &str = "shared_object_id";

thread_local! {
    /// The shared layers of the outermost config that is being read.
    static SHARED: RefCell<Option<FxHashMap<u64, AnyLayer>>> = const { RefCell::new(None) };
}

fn with_sharing<R>(read: impl FnOnce() -> R) -> R {
    struct End;
    impl Drop for End {
        fn drop(&mut self) {
            SHARED.take();
        }
    }
    let _end = SHARED.with_borrow(Option::is_none).then(|| {
        SHARED.set(Some(FxHashMap::default()));
        End
    });
    read()
}

/// Layers are written with their addresses. This keeps those that recur, as small numbers.
fn number_shared(config: &mut Config) {
    let (mut counts, mut numbers) = (FxHashMap::<u64, usize>::default(), FxHashMap::default());
    let mut each_entry = |visit: &mut dyn FnMut(&mut serde_json::Map<String, Value>, u64)| {
        for value in config.0.values_mut() {
            json::walk(value, &mut |value| {
                value[SHARED_ID]
                    .as_u64()
                    .zip(value.as_object_mut())
                    .into_iter()
                    .for_each(|(id, entry)| visit(entry, id));
                true
            });
        }
    };
    each_entry(&mut |_, id| *counts.entry(id).or_default() += 1);
    each_entry(&mut |entry, id| {
        let next = numbers.len() + 1;
        match counts[&id] {
            1 => entry.shift_remove(SHARED_ID),
            _ => entry.insert(SHARED_ID.into(), (*numbers.entry(id).or_insert(next)).into()),
        };
    });
}

impl AnyLayer {
    /// The layer's options, with its name, trainable flag and dtype.
    ///
    /// # Errors
    /// If the layer cannot be saved, as one that holds a closure cannot.
    pub fn get_config(&self) -> Result<Config> {
        let mut config = self.config_with_addresses()?;
        number_shared(&mut config);
        Ok(config)
    }

    fn config_with_addresses(&self) -> Result<Config> {
        let mut config = Config::new().with("name", self.name().to_owned())?;
        if self.get::<InputLayer>().is_none() {
            config.put("trainable", &self.trainable())?;
            if self.get::<Functional>().is_none() {
                let dtype = if self.hides_parts() { parts::write(self) } else { self.dtype_policy().to_json() };
                config.put("dtype", &dtype?)?;
            }
        }
        if let Some(quantization) = self.quantization_config() {
            config.put(QUANTIZATION, &quantization)?;
        }
        let activity_regularizer = self.state().activity_regularizer.clone();
        if let Some(regularizer) = activity_regularizer {
            config.put("activity_regularizer", &regularizer)?;
        }
        let own = self.read().config().map_err(|error| error.context(format_args!("layer {:?}", self.name())))?;
        config.0.extend(own.0);
        let class = self.class_name();
        if self.state().class.is_none() && <dyn Layer>::BUILT_IN.iter().any(|(built_in, _)| *built_in == class) {
            config.0.retain(|key, value| !is_refused_by_keras(&class, key, value));
        }
        Ok(config)
    }

    /// Whether it may hold quantised layers that its config does not list.
    fn hides_parts(&self) -> bool {
        let class = self.class_name();
        let is_built_in =
            self.state().class.is_none() && <dyn Layer>::BUILT_IN.iter().any(|(known, _)| *known == class);
        self.is_attention() || !(is_built_in || self.is_model())
    }

    /// The layer's class with `config`, as a file lists it.
    pub(super) fn entry(&self, config: Config) -> Result<Value> {
        let mut entry = serialized::<dyn Layer>(&self.class_name(), config);
        if self.state().class.is_some() {
            // A class of one load is no longer registered, and may have the name of a built-in one.
            (entry["module"], entry["registered_name"]) = (Value::Null, self.class_name().into());
        } else if self.get::<Functional>().is_some() {
            entry["module"] = "keras.src.models.functional".into();
        } else if self.get::<Stack>().is_some() {
            (entry["module"], entry["registered_name"]) = ("keras".into(), Value::Null);
            // Keras builds a sequential model from this, and not from its input layer.
            if let Some(shape) = self.with_graph(|graph| graph.inputs.shape()?.to_json()).transpose()? {
                entry["build_config"] = json!({"input_shape": shape});
            }
        } else if self.get::<InputLayer>().is_some() {
            (entry["module"], entry["registered_name"]) = ("keras.layers".into(), Value::Null);
        } else if let Some(module) = other_module(&self.class_name()).filter(|_| !entry["module"].is_null()) {
            entry["module"] = module.into();
        }
        note_dialect(&mut entry, self.dialect());
        Ok(entry)
    }

    /// What a model without a graph needs to make its weights again.
    pub(super) fn build_config(&self) -> Result<Option<Value>> {
        if let Some(space) = self.get::<FeatureSpace>() {
            return Ok(Some(space.build_config()));
        }
        let specs = self.state().built_for.clone().filter(|_| self.with_graph(|_| ()).is_none());
        let Some(specs) = specs else { return Ok(None) };
        let any_batch = |spec: &TensorSpec| {
            let mut sizes = spec.shape().as_list()?;
            sizes.iter_mut().take(1).for_each(|batch| *batch = None);
            Ok(json!(sizes))
        };
        let mut shapes = specs.iter().map(any_batch).collect::<Result<Vec<_>>>()?;
        let shapes = if shapes.len() == 1 { shapes.remove(0) } else { shapes.into() };
        let dtypes: Vec<_> = specs.iter().map(|spec| spec.dtype().name()).collect();
        Ok(Some(json!({"input_shape": shapes, "input_dtypes": dtypes})))
    }

    /// A new layer or model of a built-in or [registered](crate::saving::register_layer) class, with fresh weights.
    ///
    /// # Errors
    /// If the class is unknown, or the config has an option that is invalid or not supported.
    pub fn from_config(class_name: &str, config: &Config) -> Result<Self> {
        Self::from_described(&Described::named(class_name, config.clone()))
    }

    fn from_described(saved: &Described) -> Result<Self> {
        let name: Option<String> = saved.config.get("name")?;
        let layer = with_sharing(|| Self::revive(saved, name.clone()));
        layer.map_err(|error| error.context(format_args!("layer {:?}", name.as_deref().unwrap_or(saved.class))))
    }

    fn revive(saved: &Described, name: Option<String>) -> Result<Self> {
        let (class, config) = (saved.class, &saved.config);
        let registered = registered_class::<dyn Layer>(class);
        let is_graph = registered.is_none() && config.contains("layers") && config.contains("input_layers");
        let is_model = is_graph || registered.is_none() && class == "Sequential";
        let layer: Box<dyn Layer> = if is_graph {
            Box::new(graph_reader::functional(config)?)
        } else if is_model {
            Box::new(graph_reader::sequential(config)?)
        } else {
            let mut own = config.clone();
            own.0.retain(|key, _| !COMMON_KEYS.contains(&key.as_str()));
            match Lambda::stand_in(class, name.as_deref(), &own) {
                Some(stand_in) => Box::new(stand_in),
                None => revive(&Described { config: own, ..*saved })?,
            }
        };
        let layer = Self::wrap(layer, name);
        naming::reserve(layer.name());
        let input_specs = layer.with_graph(|graph| graph.inputs.iter().map(|input| input.spec().clone()).collect());
        let trainable = config.get_or("trainable", || true)?;
        let (mut policy, part_policies) = parts::read(&config.get::<Value>("dtype")?, layer.name())?;
        let mut quantization = None;
        // As in Keras, the policy says whether the layer is quantised, and the config says how.
        if let Some(mode) = policy.quantization
            && let Some(given) = config.get::<Option<QuantizationConfig>>(QUANTIZATION)?
        {
            ensure!(given.mode.name() == mode.name(), "the {QUANTIZATION} does not go with the policy {policy}");
            policy = policy.quantized(given.mode)?;
            quantization = Some(given);
        }
        {
            let mut state = layer.state();
            state.class = registered.filter(|_| layer.get::<Lambda>().is_none()).map(str::to_owned);
            (state.policy, state.quantization, state.part_policies) = (policy, quantization, part_policies);
            state.activity_regularizer = config.get("activity_regularizer")?;
            state.built_for = input_specs;
            state.trainable = trainable;
        }
        // The layers of a model have flags of their own.
        if !trainable && !is_model {
            layer.set_trainable(false);
        }
        Ok(layer)
    }
}

impl ConfigValue for AnyLayer {
    fn to_json(&self) -> Result<Value> {
        let mut entry = self.entry(self.config_with_addresses()?)?;
        if self.get::<InputLayer>().is_none() {
            entry[SHARED_ID] = self.address().into();
        }
        Ok(entry)
    }

    fn from_json(value: &Value) -> Result<Self> {
        let id = value[SHARED_ID].as_u64();
        if let Some(shared) = SHARED.with_borrow(|shared| shared.as_ref()?.get(&id?).cloned()) {
            return Ok(shared);
        }
        let layer = Self::from_described(&describe(value)?)?;
        if value.get(DIALECT).is_some() {
            layer.set_dialect(noted_dialect(value)?);
        }
        SHARED.with_borrow_mut(|shared| shared.as_mut().zip(id).map(|(shared, id)| shared.insert(id, layer.clone())));
        Ok(layer)
    }
}

/// Where Keras 3 has a built-in layer that `keras.layers` lacks.
fn other_module(class: &str) -> Option<&'static str> {
    match class {
        "LayerScale" | "StochasticDepth" => Some("keras.src.applications.convnext"),
        "CustomScaleLayer" => Some("keras.src.applications.inception_resnet_v2"),
        "RandomHeight" | "RandomWidth" => Some("keras.src.legacy.layers"),
        "FeatureSpace" => Some("keras.utils"),
        _ => None,
    }
}

/// Entries that change nothing, and with which Keras 3 would not load the layer, or only its latest versions would.
fn is_refused_by_keras(class: &str, key: &str, value: &Value) -> bool {
    let takes_only_a_name = ["FeatureSpace", "Pipeline"].contains(&class);
    match key {
        "time_major" | "use_gate" | "sparse" | "ragged" => *value == false,
        "lora_rank" | "lora_alpha" | "sliding_window" | "bounding_box_format" | "virtual_batch_size" => value.is_null(),
        "salt" => value.is_null() && class.ends_with("Lookup"),
        "oov_method" => *value == "floormod",
        "renorm" | "renorm_clipping" | "renorm_momentum" => [json!(false), json!(null), json!(0.99)].contains(value),
        "dtype" => takes_only_a_name,
        "trainable" => takes_only_a_name || class == "Discretization" || class.starts_with("SpatialDropout"),
        "data_format" => class == "SpatialDropout1D" && *value == "channels_last",
        _ => false,
    }
}
