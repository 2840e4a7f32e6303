//! Loading models and weights.

use std::path::Path;

use ferroflow_formats::{FileKind, Source, hdf5, sniff};
use serde_json::{Value, json};
use tf::internal::{UNPACKED_BYTES, map_weights};

use super::json::{self, items};
use super::metadata::{self, Metadata};
use super::missing::{Missing, MissingObject};
use super::package::Package;
use super::weights::{self, Saved, Store, by_class, by_layer, shards, tracked};
use super::{CONFIG_ENTRY, CustomObjects, METADATA_ENTRY, agreement, compile_config, legacy, vocabularies};
use crate::dialect::{Dialect, Quirk};
use crate::layers::saved_model;
use crate::models::functional::Functional;
use crate::optimizers::Optimizer;
use crate::prelude::*;
use crate::{AnyLayer, Input, Model, initializers};

options! {
    /// The options of [`load_model`].
    LoadModel {
        /// Whether to restore what the model was compiled with, and its optimizer's state.
        compile: bool = true,
        /// What stands in for the file's Python code.
        custom_objects: CustomObjects = CustomObjects::new(),
    }
    from CustomObjects => custom_objects
}

options! {
    /// The options of [`Model::load_weights`].
    LoadWeights {
        /// Loads only the layers that have the same name in the file, which must be an `.h5` with layer names.
        by_name: bool = false,
        /// Leaves a layer as it is if the file has another number or other shapes of weights for it.
        skip_mismatch: bool = false,
    }
}

/// What a file holds. The configs are as their writer left them.
pub(super) struct Contents {
    pub version: Option<String>,
    pub model: Value,
    pub compile: Value,
    pub metadata: Option<Metadata>,
    pub weights: Box<dyn Store>,
    /// Where the vocabularies are, in the format that has any.
    pub package: Option<Package>,
}

impl Contents {
    pub(super) fn open(path: &Path) -> Result<Self> {
        if shards::is_index(path) {
            let shards = shards::open(path)?;
            let (model, compile, weights) = (Value::Null, Value::Null, Box::new(by_class::Reader::new(&shards)?));
            return Ok(Self { version: None, model, compile, metadata: None, weights, package: None });
        }
        match sniff(path)? {
            FileKind::Keras | FileKind::Zip => Self::of_package(Package::open(path)?),
            FileKind::Folder if path.join(CONFIG_ENTRY).is_file() => Self::of_package(Package::open(path)?),
            FileKind::Hdf5 => {
                Self::of_hdf5(hdf5::Group::from_source(Source::open(path, map_weights)?, path, UNPACKED_BYTES.get())?)
            }
            FileKind::SavedModel => tracked::open(path),
            kind => bail!("this is {kind}, not a Keras file"),
        }
    }

    fn of_package(mut package: Package) -> Result<Self> {
        let mut parsed = |name| json::parse(&String::from_utf8_lossy(&package.read(name)?));
        let (model, metadata) = (parsed(CONFIG_ENTRY)?, parsed(METADATA_ENTRY)?);
        let weights = Box::new(by_class::Reader::new(&[package.weights()?])?);
        let (version, compile) = (Option::from_json(&metadata["keras_version"])?, model["compile_config"].clone());
        let metadata = Metadata::from_json(&metadata[metadata::KEY]);
        Ok(Self { version, model, compile, metadata, weights, package: Some(package) })
    }

    fn of_hdf5(root: hdf5::Group) -> Result<Self> {
        let attrs = root.attrs()?;
        let text = |name: &str| attrs.get(name).and_then(hdf5::Attr::as_str);
        let parsed = |name| text(name).map_or(Ok(Value::Null), json::parse);
        let weights: Box<dyn Store> = match by_layer::Reader::new(&root)? {
            Some(reader) => Box::new(reader),
            None => Box::new(by_class::Reader::new(std::slice::from_ref(&root))?),
        };
        let version = text("keras_version").map(str::to_owned);
        let metadata = Metadata::from_json(&parsed(metadata::KEY)?);
        let model = parsed("model_config")?;
        let compile = parsed("training_config")?;
        Ok(Self { version, model, compile, metadata, weights, package: None })
    }
}

/// Loads a model with its weights from a `.keras` or `.h5` file of Keras 2.0 or later, or a SavedModel of Keras 2.
///
/// If its loss, a metric, its optimizer or that one's state cannot be restored, the model still loads and predicts.
/// Training it then gives the reason, until it is compiled anew.
///
/// ```
/// use ferroflow::{self as tf, keras, keras::layers::*};
///
/// let folder = tempfile::tempdir()?;
/// let path = folder.path().join("sum.keras");
/// keras::sequential![keras::Input::new([2]), Dense::new(1).kernel_initializer("ones")]?.save(&path)?;
///
/// let model = keras::models::load_model(&path, ())?;
/// assert_eq!(model.predict(tf::constant([[1f32, 2.]]), ())?[0].item::<f32>()?, 3.0);
/// # tf::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If the file is damaged or of another kind, or its layers need what is neither built in nor among the
/// [`CustomObjects`]. The error then lists [all of that](missing_objects).
pub fn load_model(path: impl AsRef<Path>, options: impl Into<LoadModel>) -> Result<Model> {
    let (path, options) = (path.as_ref(), options.into());
    in_file(path, options.custom_objects.scope(|| tf::internal::on_host(|| load(path, &options))))
}

/// Everything in a model's file that is neither built in nor registered: its author's Python code, and operations that do
/// not run here. Inside [`CustomObjects::scope`], what those stand in for is not missing.
///
/// # Errors
/// If the file is damaged or of another kind.
pub fn missing_objects(path: impl AsRef<Path>) -> Result<Vec<MissingObject>> {
    let find = || {
        let Contents { version, model: mut config, compile, .. } = Contents::open(path.as_ref())?;
        let dialect = translate(&mut config, version.as_deref())?;
        Ok(with_settings(Missing::in_model(&config), compile, dialect).into_objects())
    };
    in_file(path.as_ref(), find())
}

/// Brings a model's config to the current form, and tells whose it was.
fn translate(config: &mut Value, version: Option<&str>) -> Result<Dialect> {
    let dialect = legacy::dialect_of(version, config)?;
    agreement::lift_refusal(config);
    legacy::translate(config, dialect)?;
    Ok(dialect)
}

/// Adds what the compile settings lack. If they cannot be read at all, that is reported when they are needed.
fn with_settings(missing: Missing, mut settings: Value, dialect: Dialect) -> Missing {
    match legacy::translate_compile(&mut settings, dialect, &[]) {
        Ok(()) => missing.with_settings(&settings),
        Err(_) => missing,
    }
}

pub(super) fn in_file<T>(path: &Path, result: Result<T>) -> Result<T> {
    let file = path.display().to_string();
    result.map_err(|error| if error.message().starts_with(&file) { error } else { error.context(file) })
}

fn load(path: &Path, options: &LoadModel) -> Result<Model> {
    let Contents { version, model: mut config, mut compile, metadata, weights, package } = Contents::open(path)?;
    ensure!(!config.is_null(), "this file has no model; if it holds weights, build the model and load_weights");
    let dialect = translate(&mut config, version.as_deref())?;
    let missing = Missing::in_model(&config);
    if !missing.is_empty() {
        let is_of_keras_2 = dialect.has(Quirk::WritesKeras2Configs);
        return Err(with_settings(missing, compile, dialect).refusal(Some(path), is_of_keras_2));
    }
    let revived = |config: &Value| saved_model::beside(path, || initializers::skipped(|| revive(config)));
    let mut model = revived(&config)?;
    let boundaries = weights::Boundaries::read(&model, &*weights)?;
    if boundaries.are_as_planned() {
        boundaries.assign();
    } else {
        // Summaries are found by way of the model, whose later layers need another size than they were given.
        boundaries.write_into(&mut config, &model);
        model = revived(&config)?;
    }
    initializers::skipped(|| weights.quantize_as_stored(&model))?;
    weights::assign(weights::matched(&model, &*weights, &LoadWeights::new())?)?;
    if let Some(mut package) = package {
        vocabularies::read(&model, &mut package)?;
    }
    model.adopt_metadata(metadata.unwrap_or_default());
    if !dialect.is_built_here() {
        legacy::freeze_nested(&model);
    }
    if options.compile && compile.as_object().is_some_and(|settings| !settings.is_empty()) {
        // Keras saves the optimizer that `compile` was given, and not the one that it put around that.
        if let Some(given) = compile.get_mut("optimizer").filter(|_| weights.has_loss_scaling())
            && given["config"].get("inner_optimizer").is_none()
        {
            *given = json!({"class_name": "LossScaleOptimizer", "config": {"inner_optimizer": given.take()}});
        }
        let optimizer = compile.get("optimizer").unwrap_or(&compile["optimizer_config"]);
        let scales_loss = optimizer["class_name"] == "LossScaleOptimizer" && !dialect.has(Quirk::WritesKeras2Configs);
        let state = weights.optimizer_state(&model, scales_loss)?;
        if let Err(error) = restore_training(&mut model, compile, &state, dialect) {
            model.trainer.not_restored = Some(error);
        }
    }
    Ok(in_own_order(model))
}

fn restore_training(model: &mut Model, mut settings: Value, state: &[Saved], dialect: Dialect) -> Result<()> {
    let outputs = model.with_graph(|graph| graph.output_names()).unwrap_or_default();
    legacy::translate_compile(&mut settings, dialect, &outputs)?;
    Missing::default().with_settings(&settings).check_settings()?;
    model.compile_with(compile_config::read(&settings)?)?;
    let mut optimizer = model.optimizer()?;
    // Keras 2 saves nothing of the scale, which starts anew.
    if dialect.has(Quirk::WritesKeras2Configs) && optimizer.scales_loss() {
        optimizer = optimizer.optimizers().pop().unwrap_or(optimizer);
    }
    // A file written here has the current layout, whatever the optimizer's dialect.
    let layout = if dialect.is_built_here() { dialect } else { optimizer.dialect() };
    let restored =
        weights::matched_state(optimizer, &model.trainable_weights(), state, layout).and_then(weights::assign);
    model.trainer.not_restored = restored.err();
    Ok(())
}

/// A model from its translated config, with its layers in the config's order.
fn revive(config: &Value) -> Result<Model> {
    let model = Model::from_layer(AnyLayer::from_json(config)?);
    let build = &config["build_config"];
    let shapes: Vec<&Value> = match (build["shapes_dict"].as_object(), items(&build["input_shape"])) {
        (Some(named), _) => named.values().collect(),
        (None, []) => Vec::new(),
        (None, several @ [first, ..]) if !items(first).is_empty() => several.iter().collect(),
        _ => vec![&build["input_shape"]],
    };
    if !model.built() && !shapes.is_empty() {
        let input = |(index, shape): (usize, &Value)| {
            let dtype = Option::from_json(&build["input_dtypes"][index])?.unwrap_or(model.variable_dtype());
            Ok(Input::from_batch_shape(TensorShape::from_json(shape)?).dtype(dtype).name("input"))
        };
        let mut inputs = shapes.into_iter().enumerate().map(input).collect::<Result<Tensors>>()?;
        inputs.set_is_list(inputs.len() > 1)?;
        model.apply(inputs)?;
    }
    Ok(model)
}

/// Puts layers in the order that their graph gives, which is what Keras expects of a file written from it.
fn in_own_order(model: Model) -> Model {
    for layer in model.flattened().into_iter().filter(|layer| layer.get::<Functional>().is_some()) {
        layer.get_mut::<Functional>().into_iter().for_each(|mut graph| graph.sort_layers());
    }
    model
}

/// A model with fresh weights from the text of [`Model::to_json`], or of Python's `to_json`.
///
/// # Errors
/// If the text is no model's config, or a layer is neither built in nor registered.
pub fn model_from_json(text: &str) -> Result<Model> {
    of_architecture(json::parse(text)?)
}

fn of_architecture(mut config: Value) -> Result<Model> {
    let dialect = translate(&mut config, None)?;
    let missing = Missing::in_model(&config);
    if !missing.is_empty() {
        return Err(missing.refusal(None, dialect.has(Quirk::WritesKeras2Configs)));
    }
    revive(&config).map(in_own_order)
}

/// A model of the same architecture, with new layers and fresh weights, and not compiled.
///
/// # Errors
/// If the model could not be saved and loaded.
pub fn clone_model(model: &Model) -> Result<Model> {
    of_architecture(model.architecture()?)
}

impl Model {
    /// Sets the weights from a `.weights.h5`, `.weights.json`, `.h5` or `.keras` file, or a SavedModel of Keras 2, that was written
    /// from a model of the same architecture. As in Keras, the optimizer's state comes too if this model's
    /// optimizer has taken a step or was [built](crate::optimizers::Optimizer::build). A fresh one is left alone.
    ///
    /// # Errors
    /// If the file is damaged, or its weights or that state do not fit. No weight has changed then, since
    /// the whole file is checked first. Weights are replaced one at a time, so if the disk fails or the file is
    /// rewritten after that check, the model is left partly loaded.
    pub fn load_weights(&self, path: impl AsRef<Path>, options: impl Into<LoadWeights>) -> Result<()> {
        in_file(path.as_ref(), tf::internal::on_host(|| self.read_weights(path.as_ref(), &options.into())))
    }

    fn read_weights(&self, path: &Path, options: &LoadWeights) -> Result<()> {
        let Contents { weights, version, .. } = Contents::open(path)?;
        ensure!(self.built() || !self.weights().is_empty(), "model {:?} is not built; call it first", self.name());
        let values = weights::matched(self, &*weights, options)?;
        let boundaries = weights::Boundaries::read(self, &*weights)?;
        let layout = version.map_or(Ok(Dialect::CURRENT), |version| version.parse()).unwrap_or(Dialect::LAST_KERAS_2);
        let has_state = !options.by_name && !options.skip_mismatch && !layout.has(Quirk::StateLacksLearningRate);
        let matched_state = |optimizer: &'_ Optimizer| {
            optimizer.check_saved_name(weights.optimizer_name()?.as_deref(), "compile anew for a fresh one")?;
            let state = weights.optimizer_state(self, optimizer.scales_loss())?;
            weights::matched_state(optimizer, &self.trainable_weights(), &state, layout)
        };
        let built = self.optimizer().ok().filter(|optimizer| has_state && optimizer.is_built());
        let state = built.map(matched_state).transpose()?;
        weights::assign(values)?;
        boundaries.assign();
        state.map_or(Ok(()), weights::assign)
    }
}
