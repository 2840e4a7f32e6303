//! What the subcommands need of a model, whatever its format. Each format is a file that implements [`Model`].

mod graph_def;
pub mod keras;
mod lite;
mod saved_model;

use std::fmt;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use ferroflow::{self as tf, Tensor, TensorShape, TensorSpec, Tensors};
use ferroflow_formats::{FileKind, sniff};

use crate::schema::Schema;

const DEFAULT_SIGNATURE: &str = "serving_default";

pub trait Model {
    /// The function that `selection` picks. `given` are the names under which the user gave arrays.
    fn entry(&self, selection: &Selection, given: &[&str]) -> Result<Entry<'_>>;

    fn describe(&self) -> Result<Description>;

    /// What `fit` noted of the data that the model was trained on.
    fn schema(&self) -> Result<Schema> {
        Ok(Schema::default())
    }
}

/// Loads a model of the format that the content of `path` shows.
pub fn open(path: &Path) -> Result<Box<dyn Model>> {
    Ok(match sniff(path)? {
        FileKind::SavedModel => Box::new(tf::saved_model::load(path, ())?),
        FileKind::Other if path.ends_with("saved_model.pb") => Box::new(tf::saved_model::load(path, ())?),
        FileKind::Other => Box::new(graph_def::Frozen::open(path)?),
        FileKind::Keras | FileKind::Hdf5 => Box::new(keras::open(path)?),
        FileKind::Folder if path.join("config.json").is_file() => Box::new(keras::open(path)?),
        FileKind::TfLite => Box::new(lite::Lite(tf::lite::Interpreter::new(path, ())?.into())),
        kind @ (FileKind::Onnx | FileKind::PyTorch | FileKind::Safetensors) => {
            bail!("{} is {kind}, and Ferroflow runs only the formats of TensorFlow and Keras", path.display())
        }
        kind => bail!("{} is {kind}, not a model that can be run", path.display()),
    })
}

/// Which part of a model to call.
#[derive(Default, clap::Args)]
pub struct Selection {
    /// The signature of a SavedModel or .tflite file to call [default: serving_default, or the only one]
    #[arg(long, value_name = "KEY")]
    signature: Option<String>,

    /// A tensor of a frozen graph to compute, such as logits:0 [default: those that nothing reads]
    #[arg(long, value_name = "TENSOR")]
    fetch: Vec<String>,
}

impl Selection {
    /// With the signature that a request names, unless the user has named one.
    pub fn or_signature(&self, requested: Option<&str>) -> Self {
        // A model without signatures would have this one once it is exported.
        let requested = requested.map(str::to_owned).filter(|key| key != DEFAULT_SIGNATURE);
        Self { signature: self.signature.clone().or(requested), fetch: self.fetch.clone() }
    }

    fn refuse_signature(&self) -> Result<()> {
        ensure!(
            self.signature.is_none(),
            "only SavedModels and .tflite files have signatures, and this model is neither"
        );
        Ok(())
    }

    fn refuse_fetch(&self) -> Result<()> {
        ensure!(self.fetch.is_empty(), "--fetch is for frozen graphs, and this model is not one");
        Ok(())
    }
}

/// A model as a function from one tensor for each of `inputs` to one for each of `outputs`.
pub struct Entry<'a> {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub call: Box<Call<'a>>,
    /// Whether each row of the outputs is known to come from that row of the inputs alone.
    pub is_per_sample: bool,
}

type Call<'a> = dyn Fn(&[Tensor]) -> tf::Result<Tensors> + 'a;

/// An input or an output.
#[derive(Clone)]
pub struct Port {
    pub name: String,
    pub spec: TensorSpec,
    /// The name of its position, by which an input can be given too.
    pub alias: Option<String>,
}

impl Port {
    pub fn new(name: impl Into<String>, spec: TensorSpec) -> Self {
        Self { name: name.into(), spec, alias: None }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} {}", self.name, self.spec.dtype(), self.spec.shape())
    }
}

/// What `inspect` shows.
#[derive(Default)]
pub struct Description {
    pub format: &'static str,
    pub parameters: usize,
    pub signatures: Vec<Signature>,
    pub layers: Vec<Layer>,
    /// The layers, laid out for people.
    pub summary: Option<String>,
}

pub struct Signature {
    /// A model's main graph has none.
    pub key: Option<String>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub unsupported: Vec<String>,
}

pub struct Layer {
    pub name: String,
    pub class: String,
    pub output_shapes: Vec<TensorShape>,
    pub parameters: usize,
}
