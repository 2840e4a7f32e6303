//! An operation's arguments, read as tensors with Keras's rules for mixed dtypes, or as plain values.

use serde_json::{Map, Value, json};

use super::definitions::Definition;
use crate::backend::floatx;
use crate::config::unwrapped;
use crate::dialect::{Dialect, Quirk};
use crate::engine::dtypes::{as_float, gives_float64, promote};
use crate::layers::Axes;
use crate::prelude::*;
use crate::saving::json::{items, to_tensor};

/// Arguments by name, with a [`placeholder`] wherever a tensor goes.
pub(crate) type Bound = Map<String, Value>;

/// Stands for the layer's input of this index.
pub(crate) fn placeholder(index: usize) -> Value {
    json!({"class_name": "__input__", "config": index})
}

pub(crate) fn operand_index(value: &Value) -> Option<usize> {
    value["config"].as_u64().filter(|_| value["class_name"] == "__input__").map(|index| index as usize)
}

fn has_inputs(value: &Value) -> bool {
    operand_index(value).is_some() || items(value).iter().any(has_inputs)
}

pub(crate) struct Arguments<'a> {
    pub definition: &'a Definition,
    pub bound: &'a Bound,
    pub inputs: &'a Tensors,
    pub dialect: Dialect,
}

impl Arguments<'_> {
    pub(crate) fn value(&self, name: &str) -> &Value {
        self.bound.get(name).unwrap_or(&Value::Null)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        !self.value(name).is_null()
    }

    /// Whether an argument is given, even if it is `None`.
    pub(crate) fn mentions(&self, name: &str) -> bool {
        self.bound.contains_key(name)
    }

    pub(crate) fn get<T: ConfigValue>(&self, name: &str) -> Result<T> {
        T::from_json(self.value(name)).map_err(|error| error.context(format_args!("argument {name}")))
    }

    pub(crate) fn or<T: ConfigValue>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.get::<Option<T>>(name)?.unwrap_or(default))
    }

    pub(crate) fn text(&self, name: &str, default: &str) -> Result<String> {
        self.or(name, default.to_owned())
    }

    /// A positive number for each of `count` axes, of which one may stand for all.
    pub(crate) fn per_axis(&self, name: &str, count: usize, default: usize) -> Result<Vec<usize>> {
        let given = self.or(name, vec![default])?;
        let is_size = |size: &usize| (1..=i32::MAX as usize).contains(size);
        let fits = [1, count].contains(&given.len()) && given.iter().all(is_size);
        ensure!(fits, "{name} must be one positive number or {count}, not {given:?}");
        Ok(given.into_iter().cycle().take(count).collect())
    }

    /// The values in one dtype. Python's numbers take that of the tensors, unless they are of a higher kind: bool,
    /// integer, float. In Keras 2 all constants do.
    pub(crate) fn promoted(&self, values: &[&Value]) -> Result<Vec<Tensor>> {
        let tensors = values.iter().map(|value| self.as_given(value)).collect::<Result<Vec<_>>>()?;
        let is_typed_array = |value: &Value| value["config"]["dtype"].is_string() && !self.keeps_dtypes();
        let (mut typed, mut untyped) = (Vec::new(), Vec::new());
        for (value, tensor) in values.iter().zip(&tensors) {
            match tensor.dtype() {
                dtype if has_inputs(value) || is_typed_array(value) => typed.push(dtype),
                dtype if dtype.is_floating() => untyped.push(floatx()),
                DType::Int64 => untyped.push(DType::Int32),
                dtype => untyped.push(dtype),
            }
        }
        let kind = |dtype: DType| (dtype.is_complex(), dtype.is_floating(), dtype.is_integer());
        let dtype = match [typed, untyped].map(|dtypes| dtypes.into_iter().reduce(promote)) {
            [Some(typed), Some(untyped)] if kind(untyped) > kind(typed) => untyped,
            [Some(dtype), _] | [None, Some(dtype)] => dtype,
            [None, None] => bail!("{} needs a tensor", self.definition.class),
        };
        tensors.into_iter().map(|tensor| tf::cast(tensor, dtype)).collect()
    }

    /// Whether the operation has the dtypes of TensorFlow's function.
    pub(crate) fn keeps_dtypes(&self) -> bool {
        self.dialect.has(Quirk::OpsKeepDtypes)
    }

    /// The first argument for a sum or a product, in which Keras 3 gives flags and small integers 32 bits.
    pub(crate) fn widened(&self) -> Result<Tensor> {
        let x = self.x()?;
        match x.dtype() {
            _ if self.keeps_dtypes() => Ok(x),
            DType::Bool | DType::Int8 | DType::Int16 => tf::cast(x, DType::Int32),
            DType::UInt8 | DType::UInt16 => tf::cast(x, DType::UInt32),
            _ => Ok(x),
        }
    }

    /// `axis` where it is the last if it is left out, and all of them if it is `None`.
    pub(crate) fn last_or_all_axes(&self) -> Result<Axes> {
        let chosen = if self.mentions("axis") { self.get("axis")? } else { Some((-1).into()) };
        Axes::or_all(chosen.as_ref(), self.x()?.shape())
    }

    /// [`along`](Self::along), with the last axis if it is left out.
    pub(crate) fn along_last(&self) -> Result<(Tensor, i64)> {
        if self.mentions("axis") { self.along() } else { Ok((self.x()?, -1)) }
    }

    fn as_given(&self, value: &Value) -> Result<Tensor> {
        match operand_index(value) {
            Some(index) => {
                self.inputs.get(index).cloned().ok_or_else(|| error!(InvalidArgument, "an input is missing"))
            }
            None if has_inputs(value) => tf::stack(self.promoted(&Vec::from_iter(items(value)))?, 0),
            None => to_tensor(value),
        }
    }

    pub(crate) fn tensor_of(&self, value: &Value) -> Result<Tensor> {
        Ok(self.promoted(&[value])?.remove(0))
    }

    pub(crate) fn tensor(&self, name: &str) -> Result<Tensor> {
        self.tensor_of(self.value(name)).map_err(|error| error.context(format_args!("argument {name}")))
    }

    pub(crate) fn tensor_or(&self, name: &str, default: i32) -> Result<Tensor> {
        if self.has(name) { self.tensor(name) } else { tf::constant(default) }
    }

    fn first(&self) -> &Value {
        self.value(self.definition.parameters(0).next().unwrap_or_default())
    }

    /// The first argument.
    pub(crate) fn x(&self) -> Result<Tensor> {
        self.tensor_of(self.first())
    }

    /// The first argument, with whole numbers made floats.
    pub(crate) fn float(&self) -> Result<Tensor> {
        self.as_float(&self.x()?)
    }

    pub(crate) fn as_float(&self, x: &Tensor) -> Result<Tensor> {
        if gives_float64(x.dtype(), self.dialect) { tf::cast(x, DType::Float64) } else { as_float(x) }
    }

    /// The tensors of the first argument, which is a list.
    pub(crate) fn list(&self) -> Result<Vec<Tensor>> {
        match unwrapped(self.first()) {
            Value::Array(items) => self.promoted(&Vec::from_iter(items)),
            lone => self.promoted(&[lone]),
        }
    }

    /// The first two arguments, in one dtype.
    pub(crate) fn two(&self) -> Result<[Tensor; 2]> {
        let values = Vec::from_iter(self.definition.parameters(0).take(2).map(|name| self.value(name)));
        Tensors::from(self.promoted(&values)?).unpack()
    }

    /// Applies `work` to [the first two arguments](Self::two).
    pub(crate) fn pair(&self, work: impl FnOnce(&Tensor, &Tensor) -> Result<Tensor>) -> Result<Tensor> {
        let [first, second] = self.two()?;
        work(&first, &second)
    }

    /// As [`pair`](Self::pair), with whole numbers made floats.
    pub(crate) fn float_pair(&self, work: impl FnOnce(&Tensor, &Tensor) -> Result<Tensor>) -> Result<Tensor> {
        self.pair(|first, second| work(&self.as_float(first)?, &self.as_float(second)?))
    }

    pub(crate) fn cast(&self, name: &str, dtype: DType) -> Result<Tensor> {
        tf::cast(self.as_given(self.value(name)), dtype).map_err(|error| error.context(format_args!("argument {name}")))
    }

    /// An argument in the dtype of `like`.
    pub(crate) fn like(&self, name: &str, like: &Tensor) -> Result<Tensor> {
        self.cast(name, like.dtype())
    }

    /// Sizes or axes, which may be one number.
    pub(crate) fn vector(&self, name: &str) -> Result<Tensor> {
        tf::reshape(tf::cast(self.tensor(name), DType::Int32), [-1])
    }

    /// `axis`, or `axes`, and `keepdims`.
    pub(crate) fn reduction(&self) -> Result<tf::Reduce> {
        let axes = self.get::<Option<Vec<i64>>>(if self.has("axes") { "axes" } else { "axis" })?;
        Ok(axes.map_or_else(tf::Reduce::new, tf::Reduce::from).keepdims(self.or("keepdims", false)?))
    }

    /// The first argument and its `axis`. Without an axis it is flattened, as in NumPy.
    pub(crate) fn along(&self) -> Result<(Tensor, i64)> {
        self.along_in(self.x()?)
    }

    /// [`along`](Self::along), for a tensor that was made from the first argument.
    pub(crate) fn along_in(&self, x: Tensor) -> Result<(Tensor, i64)> {
        Ok(match self.get("axis")? {
            Some(axis) => (x, axis),
            None => (tf::reshape(x, [-1])?, 0),
        })
    }

    /// Casts to the dtype that the argument `name` gives, if any.
    pub(crate) fn typed(&self, name: &str, tensor: Result<Tensor>) -> Result<Tensor> {
        self.get::<Option<DType>>(name)?.into_iter().fold(tensor, tf::cast)
    }
}
