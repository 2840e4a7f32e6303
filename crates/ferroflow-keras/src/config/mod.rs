//! Configs: what a layer, loss or optimizer is made from, in the form that Keras's files hold.

mod choice;
mod macros;
pub(crate) mod registry;
mod saved;
mod values;

use std::fmt;

pub use choice::Choice;
pub(crate) use choice::{Family, is_known, registered_class, revive, serialized};
pub(crate) use macros::{configurable, configured, described, family, named_enum, parameter};
pub(crate) use saved::{Described, Origin, describe};
use serde_json::{Map, Value};
pub use values::ConfigValue;
pub(crate) use values::{mismatch, unwrapped};

use crate::prelude::*;

/// The options for which Keras itself reads `None` as the default.
const NONE_IS_DEFAULT: [&str; 6] = ["name", "dtype", "data_format", "epsilon", "ema_momentum", "oov_token"];

/// The arguments that an object was made with, by name: what Python's `get_config` returns.
///
/// ```
/// use ferroflow::keras::Config;
///
/// let config = Config::new().with("units", 32)?.with("axes", vec![1, 2])?;
/// assert_eq!(config.to_string(), r#"{"units":32,"axes":[1,2]}"#);
/// assert_eq!(config.get::<usize>("units")?, 32);
/// assert_eq!(config.get::<Option<f64>>("rate")?, None);
/// # ferroflow::Result::<()>::Ok(())
/// ```
#[derive(Clone, Default, PartialEq)]
pub struct Config(pub(crate) Map<String, Value>);

tf::plain_data!([] Config, [T: ?Sized + Send + Sync] Choice<T>);

/// Something that can be made again from its [`Config`], and so be loaded from a file.
pub trait FromConfig: Sized {
    /// Makes it.
    ///
    /// # Errors
    /// If an entry is missing, of the wrong kind, or not supported.
    fn from_config(config: &Config) -> Result<Self>;
}

impl Config {
    /// A config with no entries.
    pub fn new() -> Self {
        Self::default()
    }

    /// The same config with an entry added or replaced.
    ///
    /// # Errors
    /// If the value cannot be written to a file, as a closure cannot.
    pub fn with(mut self, key: &str, value: impl ConfigValue) -> Result<Self> {
        self.put(key, &value)?;
        Ok(self)
    }

    pub(crate) fn put(&mut self, key: &str, value: &impl ConfigValue) -> Result<()> {
        self.0.insert(key.to_owned(), value.to_json().map_err(|error| in_option(error, key))?);
        Ok(())
    }

    /// An entry's value. One that is missing reads as `None`.
    ///
    /// # Errors
    /// If it is not a `T`.
    pub fn get<T: ConfigValue>(&self, key: &str) -> Result<T> {
        match self.0.get(key) {
            Some(value) => T::from_json(value).map_err(|error| in_option(error, key)),
            None => T::when_missing().ok_or_else(|| error!(InvalidArgument, "the config has no {key:?}")),
        }
    }

    /// An entry's value, or a default if it is missing. `None` is a value like any other, which a `T` may refuse.
    pub(crate) fn get_or<T: ConfigValue>(&self, key: &str, default: impl FnOnce() -> T) -> Result<T> {
        match self.0.get(key) {
            None => Ok(default()),
            Some(Value::Null) if NONE_IS_DEFAULT.contains(&key) => Ok(default()),
            Some(_) => self.get(key),
        }
    }

    pub(crate) fn from_entries(entries: Vec<(&str, Result<Value>)>) -> Result<Self> {
        let entry =
            |(key, value): (&str, Result<_>)| Ok((key.to_owned(), value.map_err(|error| in_option(error, key))?));
        entries.into_iter().map(entry).collect::<Result<_>>().map(Self)
    }

    /// Whether there is an entry of this name.
    pub fn contains(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// The names of the entries.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Refuses an entry that would change what an object does, but that it does not know.
    ///
    /// An unknown one that is null or false passes, since that is how Keras adds features. `harmless` lists others:
    /// a key, or `key=json` where only that value is.
    pub(crate) fn refuse_unknown(&self, known: &[&str], harmless: &[&str]) -> Result<()> {
        for (key, value) in &self.0 {
            let is_unset = matches!(value, Value::Null | Value::Bool(false));
            let is_listed = |entry: &&str| *entry == key || *entry == format!("{key}={value}");
            if !(is_unset || key == "name" || key == "dtype" || known.iter().chain(harmless).any(is_listed)) {
                return Err(error!(Unimplemented, "the option {key} = {value} is not supported"));
            }
        }
        Ok(())
    }
}

pub(crate) fn check_option(key: &str, value: &impl ConfigValue) -> Result<()> {
    value.check().map_err(|error| in_option(error, key))
}

fn in_option(error: tf::Error, key: &str) -> tf::Error {
    error.context(format_args!("option {key:?}"))
}

/// Prints JSON.
impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(&self.0).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Reads a JSON object.
impl std::str::FromStr for Config {
    type Err = tf::Error;

    fn from_str(json: &str) -> Result<Self> {
        serde_json::from_str(json).map(Self).map_err(|cause| error!(InvalidArgument, "this is not a config: {cause}"))
    }
}

/// `Dense` for `ferroflow_keras::layers::Dense`.
pub(crate) fn short_type_name<T: ?Sized>() -> String {
    let path = std::any::type_name::<T>().split('<').next().unwrap_or_default();
    path.rsplit("::").next().unwrap_or_default().to_owned()
}
