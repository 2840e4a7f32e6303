//! The Rust types that configs hold, to and from JSON.

use serde_json::Value;

use crate::mixed_precision::DTypePolicy;
use crate::prelude::*;

/// A type that a [`Config`] can hold: numbers, text, dtypes, shapes, layers, initializers and the like, and `Option`s
/// and `Vec`s of those.
pub trait ConfigValue: Sized {
    #[doc(hidden)]
    fn to_json(&self) -> Result<Value>;

    #[doc(hidden)]
    fn from_json(value: &Value) -> Result<Self>;

    /// What an entry that is not there reads as, if it may be left out.
    #[doc(hidden)]
    fn when_missing() -> Option<Self> {
        None
    }

    /// Reports what a builder method could not, such as an unknown name.
    #[doc(hidden)]
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

pub(crate) fn mismatch(expected: &str, value: &Value) -> tf::Error {
    error!(InvalidArgument, "expected {expected}, but got {:.200}", value.to_string())
}

/// Takes off the wrappers in which Keras writes tuples, shapes and NumPy's values.
pub(crate) fn unwrapped(value: &Value) -> &Value {
    match value["class_name"].as_str() {
        Some("__tuple__" | "TensorShape") => value.get("items").unwrap_or(&value["config"]),
        Some("__numpy__" | "__tensor__") => &value["config"]["value"],
        _ => value,
    }
}

/// Keras 2 writes a list of one where Keras 3 writes the item.
fn lone(value: &Value) -> &Value {
    match unwrapped(value) {
        Value::Array(items) if items.len() == 1 => &items[0],
        value => value,
    }
}

fn whole_number(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_f64().filter(|number| number.fract() == 0.0).map(|number| number as i64))
}

macro_rules! scalars {
    ($($type:ty, $expected:literal, |$value:ident| $read:expr;)*) => {$(
        impl ConfigValue for $type {
            fn to_json(&self) -> Result<Value> {
                Ok(Clone::clone(self).into())
            }

            fn from_json(json: &Value) -> Result<Self> {
                let $value = lone(json);
                $read.ok_or_else(|| mismatch($expected, json))
            }
        }
    )*};
}

scalars! {
    bool, "true or false", |value| value.as_bool().or(value.as_null().map(|()| false)).or_else(|| whole_number(value).map(|number| number != 0));
    i32, "an integer", |value| whole_number(value).and_then(|number| number.try_into().ok());
    i64, "an integer", |value| whole_number(value);
    // Only seeds are of this type, and Python lets them be negative.
    u64, "a seed", |value| value.as_u64().or_else(|| whole_number(value).map(i64::cast_unsigned));
    usize, "a size", |value| whole_number(value).and_then(|number| number.try_into().ok());
    f32, "a number", |value| value.as_f64().map(|number| number as f32);
    f64, "a number", |value| value.as_f64();
    String, "a string", |value| value.as_str().map(str::to_owned);
}

impl<T: ConfigValue> ConfigValue for Option<T> {
    fn to_json(&self) -> Result<Value> {
        self.as_ref().map_or(Ok(Value::Null), T::to_json)
    }

    fn from_json(value: &Value) -> Result<Self> {
        (!value.is_null()).then(|| T::from_json(value)).transpose()
    }

    fn when_missing() -> Option<Self> {
        Some(None)
    }

    fn check(&self) -> Result<()> {
        self.iter().try_for_each(T::check)
    }
}

/// A lone item reads as a list of one.
impl<T: ConfigValue> ConfigValue for Vec<T> {
    fn to_json(&self) -> Result<Value> {
        self.iter().map(T::to_json).collect()
    }

    fn from_json(value: &Value) -> Result<Self> {
        match unwrapped(value) {
            Value::Array(items) => items.iter().map(T::from_json).collect(),
            Value::Null => Err(mismatch("a list", value)),
            item => Ok(vec![T::from_json(item)?]),
        }
    }

    fn check(&self) -> Result<()> {
        self.iter().try_for_each(T::check)
    }
}

impl ConfigValue for Config {
    fn to_json(&self) -> Result<Value> {
        Ok(self.0.clone().into())
    }

    fn from_json(value: &Value) -> Result<Self> {
        value.as_object().cloned().map(Self).ok_or_else(|| mismatch("named entries", value))
    }
}

impl ConfigValue for DType {
    fn to_json(&self) -> Result<Value> {
        Ok(self.name().into())
    }

    /// Takes a dtype policy too. That stands for the dtype of its weights.
    fn from_json(value: &Value) -> Result<Self> {
        match value.as_str().or(value["config"]["name"].as_str()).ok_or_else(|| mismatch("a dtype", value))? {
            name if name.starts_with("mixed_") => Ok(DTypePolicy::new(name)?.variable_dtype()),
            name => name.parse(),
        }
    }
}

impl ConfigValue for TensorShape {
    fn to_json(&self) -> Result<Value> {
        self.as_list().ok().to_json()
    }

    fn from_json(value: &Value) -> Result<Self> {
        Ok(Option::<Vec<Option<usize>>>::from_json(value)?.map_or_else(Self::unknown, Self::from))
    }
}

#[doc(hidden)]
impl ConfigValue for Value {
    fn to_json(&self) -> Result<Value> {
        Ok(self.clone())
    }

    fn from_json(value: &Value) -> Result<Self> {
        Ok(value.clone())
    }

    fn when_missing() -> Option<Self> {
        Some(Value::Null)
    }
}
