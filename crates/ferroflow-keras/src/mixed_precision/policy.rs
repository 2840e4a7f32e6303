//! A layer's dtypes, and their names in Keras.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use super::global_policy;
use crate::config::mismatch;
use crate::prelude::*;
use crate::quantizers::Mode;

/// The dtype of a layer's weights, the one in which it computes, and how it is quantised. It prints as Keras's name for it.
///
/// ```
/// use ferroflow::DType;
/// use ferroflow::keras::mixed_precision::DTypePolicy;
///
/// let policy = DTypePolicy::new("mixed_bfloat16")?;
/// assert_eq!((policy.variable_dtype(), policy.compute_dtype()), (DType::Float32, DType::BFloat16));
/// assert_eq!(DTypePolicy::new("int4/64_from_float32")?.quantization_mode(), Some("int4"));
/// # ferroflow::Result::<()>::Ok(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DTypePolicy {
    variable_dtype: DType,
    compute_dtype: DType,
    pub(crate) quantization: Option<Mode>,
}

impl DTypePolicy {
    /// The one policy under which gradients are too small for their dtype unless the loss is scaled.
    pub(crate) const MIXED_FLOAT16: Self = Self::mixed(DType::Float16);

    const fn mixed(compute_dtype: DType) -> Self {
        Self { variable_dtype: DType::Float32, compute_dtype, quantization: None }
    }

    /// The policy of a name: a dtype's, `mixed_float16`, `mixed_bfloat16`, or one of those after `int8_from_`,
    /// `int4_from_` or, with a block size, `int4/128_from_`.
    ///
    /// # Errors
    /// If there is no such policy, or its quantisation is not supported.
    pub fn new(name: &str) -> Result<Self> {
        match name.split_once("_from_") {
            Some((mode, source)) => Self::unquantized(source)?.quantized(mode.parse()?),
            None => Self::unquantized(name),
        }
    }

    fn unquantized(name: &str) -> Result<Self> {
        match name {
            "mixed_float16" => Ok(Self::MIXED_FLOAT16),
            "mixed_bfloat16" => Ok(Self::mixed(DType::BFloat16)),
            _ => name.parse::<DType>().map(Self::from).map_err(|_| {
                error!(InvalidArgument, "unknown dtype policy {name:?}; give a dtype, mixed_float16 or mixed_bfloat16")
            }),
        }
    }

    pub(crate) fn quantized(self, mode: Mode) -> Result<Self> {
        ensure!(self.compute_dtype.is_floating(), "{mode} needs a floating-point policy, not {self}");
        ensure!(
            mode != Mode::Int8 || self.compute_dtype != DType::Float16,
            "Keras has no int8 for layers that compute in float16; use float32 or mixed_bfloat16"
        );
        Ok(Self { quantization: Some(mode), ..self })
    }

    pub(crate) fn without_quantization(self) -> Self {
        Self { quantization: None, ..self }
    }

    /// Keras's name for it.
    pub fn name(&self) -> String {
        self.to_string()
    }

    /// The dtype of the weights that are not quantised.
    pub fn variable_dtype(&self) -> DType {
        self.variable_dtype
    }

    /// The dtype to which inputs and weights are cast, and which the outputs have.
    pub fn compute_dtype(&self) -> DType {
        self.compute_dtype
    }

    /// `int8` or `int4`, if it is quantised.
    pub fn quantization_mode(&self) -> Option<&'static str> {
        self.quantization.map(Mode::name)
    }

    /// Reads a name or one of Keras's classes. `default` stands for a name that is left out.
    pub(super) fn from_json_or(value: &Value, default: Self) -> Result<Self> {
        let config = &value["config"];
        let named = |name: &Value| name.as_str().map_or(Ok(default), Self::new);
        if value.is_string() || value.is_null() {
            named(value)
        } else if let Some(mode) = config["mode"].as_str() {
            named(&config["source_name"])?.quantized(mode.parse()?)
        } else if let Some(name) = config.get("name") {
            named(name)
        } else if let Some(of_others) = config.get("default_policy") {
            Self::from_json_or(of_others, default)
        } else {
            Err(mismatch("a dtype or a dtype policy", value))
        }
    }
}

impl From<DType> for DTypePolicy {
    fn from(dtype: DType) -> Self {
        Self { variable_dtype: dtype, compute_dtype: dtype, quantization: None }
    }
}

impl FromStr for DTypePolicy {
    type Err = tf::Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::new(name)
    }
}

impl fmt::Display for DTypePolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(mode) = self.quantization {
            write!(f, "{mode}_from_")?;
        }
        let mixed = if self.compute_dtype == self.variable_dtype { "" } else { "mixed_" };
        write!(f, "{mixed}{}", self.compute_dtype.name())
    }
}

impl ConfigValue for DTypePolicy {
    fn to_json(&self) -> Result<Value> {
        Ok(self.name().into())
    }

    fn from_json(value: &Value) -> Result<Self> {
        Self::from_json_or(value, global_policy())
    }
}

/// A [`DTypePolicy`], a dtype, or the name of either. An unknown name is reported when it is used.
#[derive(Clone, Debug)]
pub struct AnyPolicy(pub(crate) Result<DTypePolicy>);

impl From<DTypePolicy> for AnyPolicy {
    fn from(policy: DTypePolicy) -> Self {
        Self(Ok(policy))
    }
}

impl From<DType> for AnyPolicy {
    fn from(dtype: DType) -> Self {
        Self(Ok(dtype.into()))
    }
}

impl From<&str> for AnyPolicy {
    fn from(name: &str) -> Self {
        Self(DTypePolicy::new(name))
    }
}
