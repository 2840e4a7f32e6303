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

pub trait Model {
    /// The function that `selection` picks. `given` are the names under which the user gave arrays.
    fn entry(&self, selection: &Selection, given: &[&str]) -> Result<Entry<'_>>;

    fn describe(&self) -> Result<Description>;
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
        kind => bail!("{} is {kind}, not a model that can be run", path.display()),
    })
}

/// Which part of a model to call.
#[derive(Default, clap::Args)]
pub struct Selection {
    /// The signature of a SavedModel to call [default: serving_default, or the only one]
    #[arg(long, value_name = "KEY")]
    signature: Option<String>,

    /// A tensor of a frozen graph to compute, such as logits:0 [default: those that nothing reads]
    #[arg(long, value_name = "TENSOR")]
    fetch: Vec<String>,
}

impl Selection {
    fn refuse_signature(&self) -> Result<()> {
        ensure!(self.signature.is_none(), "--signature is for SavedModels, and this model is not one");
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
}

type Call<'a> = dyn Fn(&[Tensor]) -> tf::Result<Tensors> + 'a;

/// An input or an output.
#[derive(Clone)]
pub struct Port {
    pub name: String,
    pub spec: TensorSpec,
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
    /// Only a SavedModel's signatures have keys.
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
