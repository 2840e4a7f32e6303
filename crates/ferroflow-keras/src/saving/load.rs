//! Loading models and weights.

use std::path::Path;

use ferroflow_formats::{FileKind, archive, hdf5, read_regular, sniff};
use serde_json::Value;
use tf::internal::{UNPACKED_BYTES, confined_path};

use super::json::{self, items};
use super::legacy::Writer;
use super::weights::{self, Store, by_class, by_layer, tracked};
use super::{CONFIG_ENTRY, METADATA_ENTRY, WEIGHTS_ENTRY, compile_config, legacy};
use crate::models::functional::Functional;
use crate::prelude::*;
use crate::{AnyLayer, Input, Model, initializers};

options! {
    /// The options of [`load_model`].
    LoadModel {
        /// Whether to restore what the model was compiled with, and its optimizer's state.
        compile: bool = true,
    }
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
    pub weights: Box<dyn Store>,
}

impl Contents {
    fn open(path: &Path) -> Result<Self> {
        match sniff(path)? {
            FileKind::Keras | FileKind::Zip => {
                let mut archive = archive::Reader::open(path)?;
                Self::of_archive(path, &mut |name| Ok(archive.read(name, UNPACKED_BYTES.get())?))
            }
            FileKind::Folder if path.join(CONFIG_ENTRY).is_file() => {
                Self::of_archive(path, &mut |name| Ok(read_regular(path.join(name))?))
            }
            FileKind::Hdf5 => Self::of_hdf5(hdf5::Group::open(path, UNPACKED_BYTES.get())?),
            FileKind::SavedModel => tracked::open(path),
            kind => bail!("this is {kind}, not a Keras file"),
        }
    }

    fn of_archive(path: &Path, read: &mut dyn FnMut(&str) -> Result<Vec<u8>>) -> Result<Self> {
        let mut parsed = |name| json::parse(&String::from_utf8_lossy(&read(name)?));
        let (model, metadata) = (parsed(CONFIG_ENTRY)?, parsed(METADATA_ENTRY)?);
        let weights = hdf5::Group::from_bytes(read(WEIGHTS_ENTRY)?, path.join(WEIGHTS_ENTRY), UNPACKED_BYTES.get())?;
        let (version, compile) = (Option::from_json(&metadata["keras_version"])?, model["compile_config"].clone());
        Ok(Self { version, model, compile, weights: Box::new(by_class::Reader::new(&weights)?) })
    }

    fn of_hdf5(root: hdf5::Group) -> Result<Self> {
        let attrs = root.attrs()?;
        let text = |name: &str| attrs.get(name).and_then(hdf5::Attr::as_str);
        let parsed = |name| text(name).map_or(Ok(Value::Null), json::parse);
        let weights: Box<dyn Store> = match by_layer::Reader::new(&root)? {
            Some(reader) => Box::new(reader),
            None => Box::new(by_class::Reader::new(&root)?),
        };
        let version = text("keras_version").map(str::to_owned);
        Ok(Self { version, model: parsed("model_config")?, compile: parsed("training_config")?, weights })
    }
}

/// Loads a model with its weights from a `.keras` or `.h5` file of Keras 2.0 or later, or a SavedModel of Keras 2.
///
/// If its loss, a metric or its optimizer cannot be restored, the model still loads and predicts. Training it then
/// gives the reason, until it is compiled anew.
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
/// If the file is damaged or of another kind, or a layer is neither built in nor [registered](super::register_layer).
pub fn load_model(path: impl AsRef<Path>, options: impl Into<LoadModel>) -> Result<Model> {
    in_file(path.as_ref(), load(path.as_ref(), &options.into()))
}

pub(super) fn in_file<T>(path: &Path, result: Result<T>) -> Result<T> {
    let file = path.display().to_string();
    result.map_err(|error| if error.message().starts_with(&file) { error } else { error.context(file) })
}

fn load(path: &Path, options: &LoadModel) -> Result<Model> {
    let Contents { version, model: config, mut compile, weights } = Contents::open(path)?;
    ensure!(!config.is_null(), "this HDF5 file has no model; if it holds weights, build the model and load_weights");
    let writer = Writer::of(version.as_deref(), &config)?;
    let (mut model, is_keras2) = (initializers::skipped(|| revive(config, writer))?, writer == Writer::Keras2);
    weights::load(&model, &*weights, &LoadWeights::new())?;
    read_vocabularies(&model, path)?;
    if is_keras2 {
        legacy::freeze_nested(&model);
    }
    if options.compile && compile.as_object().is_some_and(|settings| !settings.is_empty()) {
        let output_count = model.with_graph(|graph| graph.outputs.len()).unwrap_or(1);
        let layout = if is_keras2 { legacy::upgrade_compile(&mut compile, output_count) } else { Default::default() };
        match compile_config::read(&compile).and_then(|settings| model.compile_with(settings)) {
            Ok(()) => weights::resume(&model, &*weights, layout)?,
            Err(error) => model.trainer.not_restored = Some(error),
        }
    }
    Ok(in_own_order(model))
}

fn read_vocabularies(model: &Model, path: &Path) -> Result<()> {
    let from = |weights, asset: &mut dyn FnMut(&str) -> Result<Option<Vec<u8>>>| {
        let weights = hdf5::Group::from_bytes(weights, path.join(WEIGHTS_ENTRY), UNPACKED_BYTES.get())?;
        super::vocabularies::read(model, &weights, asset)
    };
    match sniff(path)? {
        FileKind::Keras | FileKind::Zip => {
            let mut archive = archive::Reader::open(path)?;
            if !archive.names().iter().any(|name| name.ends_with("vocabulary.txt")) {
                return Ok(());
            }
            let weights = archive.read(WEIGHTS_ENTRY, UNPACKED_BYTES.get())?;
            from(weights, &mut |name| {
                Ok(archive.contains(name).then(|| archive.read(name, UNPACKED_BYTES.get())).transpose()?)
            })
        }
        FileKind::Folder if path.join("assets").is_dir() => {
            from(read_regular(path.join(WEIGHTS_ENTRY))?, &mut |name| {
                let file = path.join(name);
                file.is_file().then(|| confined_path(&file, path).and_then(|()| Ok(read_regular(&file)?))).transpose()
            })
        }
        _ => Ok(()),
    }
}

/// A model from its config, with its layers in the config's order.
fn revive(mut config: Value, writer: Writer) -> Result<Model> {
    legacy::translate(&mut config, writer)?;
    let model = Model::from_layer(AnyLayer::from_json(&config)?);
    let build = &config["build_config"];
    let shapes: Vec<&Value> = match (build["shapes_dict"].as_object(), items(&build["input_shape"])) {
        (Some(named), _) => named.values().collect(),
        (None, []) => Vec::new(),
        (None, several @ [first, ..]) if !items(first).is_empty() => several.iter().collect(),
        _ => vec![&build["input_shape"]],
    };
    if !model.built() && !shapes.is_empty() {
        let input = |(index, shape): (usize, &Value)| {
            let dtype = Option::from_json(&build["input_dtypes"][index])?.unwrap_or(model.compute_dtype());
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
    let config = json::parse(text)?;
    let writer = Writer::of(None, &config)?;
    revive(config, writer).map(in_own_order)
}

/// A model of the same architecture, with new layers and fresh weights, and not compiled.
///
/// # Errors
/// If the model could not be saved and loaded.
pub fn clone_model(model: &Model) -> Result<Model> {
    revive(model.architecture()?, Writer::Ferroflow).map(in_own_order)
}

impl Model {
    /// Sets the weights from a `.weights.h5`, `.h5` or `.keras` file, or a SavedModel of Keras 2, that was written
    /// from a model of the same architecture. If this model is compiled, a fitting optimizer state comes too.
    ///
    /// # Errors
    /// If the file is damaged, or its weights do not fit. No weight has changed then.
    pub fn load_weights(&self, path: impl AsRef<Path>, options: impl Into<LoadWeights>) -> Result<()> {
        in_file(path.as_ref(), self.read_weights(path.as_ref(), &options.into()))
    }

    fn read_weights(&self, path: &Path, options: &LoadWeights) -> Result<()> {
        let Contents { weights, version, .. } = Contents::open(path)?;
        ensure!(self.built() || !self.weights().is_empty(), "model {:?} is not built; call it first", self.name());
        weights::load(self, &*weights, options)?;
        let is_whole = !options.by_name && !options.skip_mismatch;
        if is_whole && self.compiled().is_ok() && version.is_none_or(|version| !version.starts_with('2')) {
            weights::resume(self, &*weights, Default::default())?;
        }
        Ok(())
    }
}
