//! Reading what a file says about an object: its class or function, whose that is, and its config.

use serde_json::Value;

use super::values::mismatch;
use crate::prelude::*;

/// The packages whose classes and functions are built in here. Keras 2 says `builtins` of every function.
const KERAS_PACKAGES: [&str; 5] = ["keras", "tf_keras", "keras_core", "tensorflow", "builtins"];

/// The classes of TensorFlow Addons that mean what the built-in ones of their names do.
const ADDONS: [&str; 5] = ["SigmoidFocalCrossEntropy", "HammingLoss", "F1Score", "FBetaScore", "GroupNormalization"];

/// The one class of its own that Keras 2 registers as users do theirs.
const REGISTERED_BY_KERAS: &str = "Custom>CustomScaleLayer";

/// Who wrote the Python code behind a name.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// Keras, as far as the file tells.
    Keras,
    /// Someone else, even if Keras has something of that name.
    User,
}

pub(crate) struct Described<'a> {
    /// The name of the class or function, without the package that Python registered it in.
    pub class: &'a str,
    pub config: Config,
    pub origin: Origin,
    pub is_function: bool,
}

impl<'a> Described<'a> {
    /// A name alone, such as `Dense`, or `package>Class` for a class that Python registered.
    pub(crate) fn named(name: &'a str, config: Config) -> Self {
        let (package, class) = name.rsplit_once('>').map_or((None, name), |(package, class)| (Some(package), class));
        let is_built_in =
            name == REGISTERED_BY_KERAS || package.is_none_or(|package| package == "Addons" && ADDONS.contains(&class));
        Self { class, config, origin: if is_built_in { Origin::Keras } else { Origin::User }, is_function: false }
    }
}

/// Reads what Keras wrote for an object: a name, a function, or a class with its config.
pub(crate) fn describe(value: &Value) -> Result<Described<'_>> {
    let mut described = match (value.as_str(), value["class_name"].as_str(), &value["config"]) {
        (Some(name), ..) => Described::named(name, Config::new()),
        (_, Some("function"), Value::String(name)) => {
            Described { is_function: true, ..Described::named(name, Config::new()) }
        }
        (_, Some(class), config) => Described::named(class, Option::from_json(config)?.unwrap_or_default()),
        _ => return Err(mismatch("a name, or a class with its config", value)),
    };
    let is_keras = |module: &str| module.split('.').next().is_some_and(|package| KERAS_PACKAGES.contains(&package));
    match (value["registered_name"].as_str(), value.get("module")) {
        (Some(registered), _) if registered.contains('>') && registered != REGISTERED_BY_KERAS => {
            described.origin = Described::named(registered, Config::new()).origin;
        }
        (_, Some(module)) if !module.as_str().is_some_and(is_keras) => described.origin = Origin::User,
        _ => {}
    }
    Ok(described)
}
