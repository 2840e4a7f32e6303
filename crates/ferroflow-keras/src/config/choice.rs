//! Objects that are chosen by name: in an argument such as `"he_normal"`, or by their class in a file.

use std::fmt;
use std::sync::Arc;

use serde_json::{Value, json};

use super::registry::{registered, without_package};
use super::{Described, Origin, describe};
use crate::prelude::*;

pub(crate) type Maker<T> = fn(&Config) -> Result<Box<T>>;

/// One of the traits whose implementations are chosen by name. [`family!`](super::family) implements it.
pub trait Family: Send + Sync + 'static {
    /// A noun for messages.
    const KIND: &str;
    /// Where Keras keeps the built-in classes.
    const MODULE: &str;
    const BUILT_IN: &[(&str, Maker<Self>)];
    /// Other names, each with its class. Every class also answers to its name in snake case.
    const ALIASES: &[(&str, &str)];

    fn class_and_config(&self) -> (String, Result<Config>);

    fn check_options(&self) -> Result<()>;
}

/// The name under which users registered a class of their own for `class`, if they did.
pub(crate) fn registered_class<T: Family + ?Sized>(class: &str) -> Option<&str> {
    Some(without_package(class)).filter(|class| registered::<T>(class).is_some())
}

fn built_in<T: Family + ?Sized>(name: &str) -> Option<Maker<T>> {
    let is_spelling_of = |name: &str, class: &str| name.replace('_', "").eq_ignore_ascii_case(&class.replace('_', ""));
    let name = T::ALIASES.iter().find(|(alias, _)| is_spelling_of(name, alias)).map_or(name, |(_, class)| class);
    T::BUILT_IN.iter().find(|(class, _)| is_spelling_of(name, class)).map(|(_, make)| *make)
}

fn maker<T: Family + ?Sized>(object: &Described) -> Option<Maker<T>> {
    registered(object.class).or_else(|| built_in(object.class).filter(|_| object.origin == Origin::Keras))
}

pub(crate) fn is_known<T: Family + ?Sized>(object: &Described) -> bool {
    maker::<T>(object).is_some()
}

/// Makes an object of a registered or built-in class.
pub(crate) fn revive<T: Family + ?Sized>(object: &Described) -> Result<Box<T>> {
    if let Some(make) = maker(object) {
        return make(&object.config);
    }
    let (kind, class) = (T::KIND, object.class);
    ensure!(
        object.origin == Origin::Keras,
        "unknown {kind} {class:?}: it is Python code of the model's author; write it in Rust, and register it with \
         keras::saving"
    );
    let mut names: Vec<_> = T::BUILT_IN.iter().map(|(class, _)| *class).collect();
    names.sort_unstable();
    bail!("unknown {kind} {class:?}; keras::saving registers your own, and the built-in ones are {}", names.join(", "))
}

/// An object as Keras 3 writes it.
pub(crate) fn serialized<T: Family + ?Sized>(class: &str, config: Config) -> Value {
    let is_listed = T::BUILT_IN.iter().any(|(name, _)| *name == class) || class == "MeanMetricWrapper";
    let is_built_in = is_listed && registered::<T>(class).is_none();
    let (module, registered_name) = if is_built_in { (Some(T::MODULE), None) } else { (None, Some(class)) };
    json!({"module": module, "class_name": class, "config": config.0, "registered_name": registered_name})
}

/// An initializer, regularizer, constraint, loss, metric or schedule of any type. It converts from such an object, and
/// from Keras's name for one. An unknown name is reported when the choice is used.
pub struct Choice<T: ?Sized> {
    object: Result<Arc<T>>,
    /// The name that it was chosen by, which files and logs keep.
    pub(crate) name: Option<String>,
}

impl<T: Family + ?Sized> Choice<T> {
    pub(crate) fn of(object: Box<T>) -> Self {
        Self { object: Ok(object.into()), name: None }
    }

    /// The object.
    ///
    /// # Errors
    /// If it was chosen by an unknown name, or has an invalid option.
    pub fn get(&self) -> Result<&T> {
        let object = self.object.as_deref().map_err(Clone::clone)?;
        object.check_options()?;
        Ok(object)
    }
}

impl<T: Family + ?Sized> From<&str> for Choice<T> {
    fn from(name: &str) -> Self {
        Self { object: revive(&Described::named(name, Config::new())).map(Arc::from), name: Some(name.to_owned()) }
    }
}

impl<T: Family + ?Sized> ConfigValue for Choice<T> {
    fn to_json(&self) -> Result<Value> {
        let (class, config) = self.get()?.class_and_config();
        Ok(serialized::<T>(&class, config?))
    }

    fn from_json(value: &Value) -> Result<Self> {
        // `None` does not give the option's default, but that of every weight.
        if value.is_null() && T::KIND == "initializer" {
            return Ok("glorot_uniform".into());
        }
        let object = describe(value)?;
        let name = (!value["config"].is_object()).then(|| object.class.to_owned());
        Ok(Self { name, ..Self::of(revive(&object)?) })
    }

    fn check(&self) -> Result<()> {
        self.get().map(drop)
    }
}

impl<T: ?Sized> Clone for Choice<T> {
    fn clone(&self) -> Self {
        Self { object: self.object.clone(), name: self.name.clone() }
    }
}

impl<T: Family + ?Sized> fmt::Debug for Choice<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.object {
            Ok(object) => f.write_str(&object.class_and_config().0),
            Err(_) => write!(f, "unknown {} {:?}", T::KIND, self.name.as_deref().unwrap_or_default()),
        }
    }
}
