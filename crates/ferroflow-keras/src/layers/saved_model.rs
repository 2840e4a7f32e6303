//! An exported model as a layer.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;
use tf::ConcreteFunction;
use tf::saved_model::{self, RestoredFunction, SavedModel};

use super::prelude::*;

options! {
    /// The options of [`TFSMLayer::new`]. The name of the endpoint converts into it.
    Endpoints {
        /// The function or signature to call; `"serve"` by default.
        call_endpoint: String as into = "serve".into(),
        /// Another to call in training.
        call_training_endpoint: String as some_into = None,
    }
    from &str => call_endpoint
}

#[derive(Debug)]
enum Endpoint {
    Function(RestoredFunction),
    Signature(ConcreteFunction),
}

impl Endpoint {
    /// The endpoint, and the variables that it uses.
    fn find(model: &SavedModel, name: &str) -> Result<(Self, Vec<Variable>)> {
        if let Ok(function) = model.function(name) {
            let variables = function.variables()?;
            return Ok((Self::Function(function), variables));
        }
        let signature = model.signature(name)?;
        let variables = match model.function(&format!("signatures.{name}")) {
            Ok(function) => function.variables()?,
            Err(_) => signature.variables(),
        };
        Ok((Self::Signature(signature), variables))
    }

    fn call(&self, inputs: &Tensors) -> Result<Tensors> {
        match self {
            Self::Function(function) => function.call(inputs),
            Self::Signature(function) => function.call(inputs),
        }
    }
}

/// A SavedModel as a layer, whose weights train.
///
/// A Keras file holds the path and the weights. It loads only if the SavedModel lies inside the folder that holds that
/// file, from which a relative path is taken too.
#[derive(Debug, Module)]
pub struct TFSMLayer {
    filepath: String,
    weights: Vec<Variable>,
    #[module(skip)]
    names: Endpoints,
    #[module(skip)]
    endpoint: Endpoint,
    #[module(skip)]
    training_endpoint: Option<Endpoint>,
}

impl TFSMLayer {
    /// The layer for the SavedModel in the folder `filepath`.
    ///
    /// # Errors
    /// If that does not load, or lacks an endpoint.
    pub fn new(filepath: impl AsRef<Path>, options: impl Into<Endpoints>) -> Result<Self> {
        Self::open(filepath.as_ref(), filepath.as_ref().to_string_lossy().into_owned(), options.into())
    }

    fn open(folder: &Path, filepath: String, names: Endpoints) -> Result<Self> {
        let model = saved_model::load(folder, ())?;
        let (endpoint, mut weights) = Endpoint::find(&model, &names.call_endpoint)?;
        let in_training = names.call_training_endpoint.as_ref().map(|name| Endpoint::find(&model, name)).transpose()?;
        let (training_endpoint, more) = in_training.unzip();
        weights.extend(more.unwrap_or_default());
        let mut seen = FxHashSet::default();
        weights.retain(|weight| seen.insert(weight.handle().id()));
        weights.sort_by_key(|weight| !weight.trainable());
        Ok(Self { filepath, weights, names, endpoint, training_endpoint })
    }
}

impl Layer for TFSMLayer {
    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        self.training_endpoint.as_ref().filter(|_| context.training()).unwrap_or(&self.endpoint).call(inputs)
    }

    fn config(&self) -> Result<Config> {
        let config = Config::new().with("filepath", self.filepath.clone())?;
        let config = config.with("call_endpoint", self.names.call_endpoint.clone())?;
        config.with("call_training_endpoint", self.names.call_training_endpoint.clone())
    }
}

impl FromConfig for TFSMLayer {
    fn from_config(config: &Config) -> Result<Self> {
        config.refuse_unknown(&["filepath", "call_endpoint", "call_training_endpoint"], &[])?;
        let filepath: String = config.get("filepath")?;
        let names = Endpoints {
            call_endpoint: config.get_or("call_endpoint", || Endpoints::new().call_endpoint)?,
            call_training_endpoint: config.get("call_training_endpoint")?,
        };
        Self::open(&confined(Path::new(&filepath))?, filepath, names)
    }
}

thread_local! {
    /// The folder that holds the Keras file which is being loaded.
    static HOME: RefCell<Option<PathBuf>> = const { RefCell::new(None) };
}

/// Runs `load`, in which layers may open the SavedModels beside the Keras file at `path`, and below.
pub(crate) fn beside<R>(path: &Path, load: impl FnOnce() -> R) -> R {
    struct Restore(Option<PathBuf>);
    impl Drop for Restore {
        fn drop(&mut self) {
            HOME.set(self.0.take());
        }
    }
    let home = std::path::absolute(path).ok().and_then(|file| file.parent()?.canonicalize().ok());
    let _restore = Restore(HOME.replace(home));
    load()
}

/// Where a saved `filepath` leads. Python takes a relative one from the working directory, so that is tried as well.
/// What is missing and what is outside give one error, so that a file cannot learn what there is outside.
fn confined(filepath: &Path) -> Result<PathBuf> {
    let inside = |home: PathBuf| {
        let places = [home.join(filepath), filepath.to_owned()];
        places.iter().filter_map(|place| place.canonicalize().ok()).find(|place| place.starts_with(&home))
    };
    HOME.with_borrow(Clone::clone).and_then(inside).ok_or_else(|| {
        error!(PermissionDenied, "{} is not inside the folder that holds the model's file", filepath.display())
    })
}
