//! The ways to quantise a layer, and their forms in files.

use std::fmt;
use std::str::FromStr;

use serde_json::{Value, json};

use crate::config::describe;
use crate::prelude::*;

/// Keras's modes that are not built here.
const UNSUPPORTED: [&str; 4] = ["float8", "gptq", "awq", "ternary"];

/// The part of a quantisation that a policy's name tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Int8,
    /// So many terms of a sum share a scale and a zero point. Without that, all share a scale.
    Int4 {
        block_size: Option<usize>,
    },
}

impl Mode {
    pub(crate) fn name(self) -> &'static str {
        if self == Self::Int8 { "int8" } else { "int4" }
    }

    pub(crate) fn block_size(self) -> Option<usize> {
        match self {
            Self::Int8 => None,
            Self::Int4 { block_size } => block_size,
        }
    }

    /// Keras writes -1 for no blocks.
    fn int4(block_size: Option<i64>) -> Result<Self> {
        let block_size = block_size.filter(|&size| size != -1);
        ensure!(block_size.is_none_or(|size| size > 0), "block_size must be positive");
        Ok(Self::Int4 { block_size: block_size.map(|size| size as usize) })
    }
}

impl FromStr for Mode {
    type Err = tf::Error;

    fn from_str(text: &str) -> Result<Self> {
        let unknown = || error!(InvalidArgument, "unknown quantization mode {text:?}; it must be int8 or int4");
        match text.split_once('/').unwrap_or((text, "None")) {
            ("int8", "None") => Ok(Self::Int8),
            ("int4", "None") => Self::int4(None),
            ("int4", size) => Self::int4(Some(size.parse().map_err(|_| unknown())?)),
            (name, _) if UNSUPPORTED.contains(&name) => {
                Err(error!(Unimplemented, "the quantization mode {name} is not supported; int8 and int4 are"))
            }
            _ => Err(unknown()),
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int8 => f.write_str("int8"),
            Self::Int4 { block_size: None } => f.write_str("int4/-1"),
            Self::Int4 { block_size: Some(size) } => write!(f, "int4/{size}"),
        }
    }
}

/// Rounds values to whole numbers, after scaling them so that the largest magnitude is the top of a range.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct AbsMaxQuantizer {
    /// A layer decides the axes that share a scale. Those of a file must be the same, and are kept for Keras.
    pub(super) axis: Option<Vec<i64>>,
    pub(super) value_range: [i64; 2],
    pub(super) epsilon: f64,
}

impl AbsMaxQuantizer {
    /// Makes one with Keras's defaults.
    pub fn new() -> Self {
        Self { axis: None, value_range: [-127, 127], epsilon: crate::backend::epsilon() }
    }

    setter! {
        /// The axes of a weight that share a scale, which must be those that its layer sums over. Keras needs them to save a
        /// layer with LoRA.
        axis: Vec<i64> as some_into
    }

    setter! {
        /// The least and the greatest code; by default -127 and 127.
        value_range: [i64; 2]
    }

    setter! {
        /// What is added to the largest magnitude; by default 1e-7.
        epsilon: f64
    }

    fn check_range(&self) -> Result<()> {
        let [least, most] = self.value_range;
        ensure!((-128..=0).contains(&least) && (1..=127).contains(&most), "value_range must span 0 and fit int8");
        Ok(())
    }
}

impl Default for AbsMaxQuantizer {
    fn default() -> Self {
        Self::new()
    }
}

impl ConfigValue for AbsMaxQuantizer {
    fn to_json(&self) -> Result<Value> {
        let mut config = json!({"value_range": self.value_range, "epsilon": self.epsilon, "output_dtype": "int8"});
        if let Some(axis) = &self.axis {
            config["axis"] = json!(axis);
        }
        Ok(keras_class("AbsMaxQuantizer", config))
    }

    fn from_json(value: &Value) -> Result<Self> {
        let saved = describe(value)?;
        if saved.class != "AbsMaxQuantizer" {
            return Err(error!(Unimplemented, "the quantizer {} is not supported", saved.class));
        }
        let (config, default) = (saved.config, Self::new());
        config.refuse_unknown(&["axis", "value_range", "epsilon"], &["output_dtype=\"int8\""])?;
        let Ok(value_range) = config.get_or("value_range", || default.value_range.to_vec())?.try_into() else {
            bail!("value_range must be two numbers");
        };
        Ok(Self { axis: config.get("axis")?, value_range, epsilon: config.get_or("epsilon", || default.epsilon)? })
    }
}

/// How weights, and the inputs that they multiply, are rounded: Keras's `Int8QuantizationConfig` and
/// `Int4QuantizationConfig`.
///
/// ```
/// use ferroflow::keras::{layers::*, quantizers::QuantizationConfig};
///
/// let dense = Dense::new(8).shared();
/// dense.build([1, 100])?;
/// dense.quantize(QuantizationConfig::int4(Some(32)))?;
/// assert_eq!(dense.dtype_policy().name(), "int4/32_from_float32");
/// # ferroflow::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct QuantizationConfig {
    pub(crate) mode: Mode,
    pub(super) weight_quantizer: Option<AbsMaxQuantizer>,
    pub(super) activation_quantizer: Option<AbsMaxQuantizer>,
}

impl QuantizationConfig {
    /// Weights of 8 bits with a scale for each output. Inputs are rounded to 8 bits too, a row at a time.
    pub fn int8() -> Self {
        Mode::Int8.into()
    }

    /// Weights of 4 bits, and inputs as they are. Each `block_size` terms of an output's sum share a scale and a zero point.
    /// With `None` each output has just a scale.
    pub fn int4(block_size: Option<usize>) -> Self {
        Mode::Int4 { block_size }.into()
    }

    setter! {
        /// Rounds the weights in place of the mode's own quantizer. For int4 its range must be from -8 to 7.
        weight_quantizer: AbsMaxQuantizer as some
    }

    /// What rounds the inputs. With `None`, only the weights are quantised.
    pub fn activation_quantizer(mut self, activation_quantizer: Option<AbsMaxQuantizer>) -> Self {
        self.activation_quantizer = activation_quantizer;
        self
    }

    /// Whether a policy's name says all that matters to a prediction.
    pub(crate) fn is_told_by_policy(&self) -> bool {
        self.activation_quantizer == Self::from(self.mode).activation_quantizer
    }
}

impl From<Mode> for QuantizationConfig {
    fn from(mode: Mode) -> Self {
        Self { mode, weight_quantizer: None, activation_quantizer: (mode == Mode::Int8).then(AbsMaxQuantizer::new) }
    }
}

impl ConfigValue for QuantizationConfig {
    fn to_json(&self) -> Result<Value> {
        let mut config = json!({
            "weight_quantizer": self.weight_quantizer.to_json()?,
            "activation_quantizer": self.activation_quantizer.to_json()?,
        });
        let Mode::Int4 { block_size } = self.mode else { return Ok(keras_class("Int8QuantizationConfig", config)) };
        config["block_size"] = json!(block_size);
        Ok(keras_class("Int4QuantizationConfig", config))
    }

    fn from_json(value: &Value) -> Result<Self> {
        let saved = describe(value)?;
        let mode = match saved.class {
            "Int8QuantizationConfig" => Mode::Int8,
            "Int4QuantizationConfig" => Mode::int4(saved.config.get("block_size")?)?,
            other => return Err(error!(Unimplemented, "the quantization {other} is not supported; int8 and int4 are")),
        };
        saved.config.refuse_unknown(&["weight_quantizer", "activation_quantizer", "block_size"], &[])?;
        let weight_quantizer = saved.config.get("weight_quantizer")?;
        Ok(Self { mode, weight_quantizer, activation_quantizer: saved.config.get("activation_quantizer")? })
    }

    fn check(&self) -> Result<()> {
        let quantizers = || self.weight_quantizer.iter().chain(&self.activation_quantizer);
        quantizers().try_for_each(AbsMaxQuantizer::check_range)?;
        let Mode::Int4 { block_size } = self.mode else { return Ok(()) };
        ensure!(block_size != Some(0), "block_size must be positive");
        ensure!(block_size.is_none() || quantizers().next().is_none(), "int4 with a block_size takes no quantizers");
        let fits = self.weight_quantizer.as_ref().is_none_or(|quantizer| quantizer.value_range == [-8, 7]);
        ensure!(fits, "the weight_quantizer of int4 must have the value_range [-8, 7]");
        Ok(())
    }
}

fn keras_class(class: &str, config: Value) -> Value {
    json!({"module": "keras.quantizers", "class_name": class, "config": config, "registered_name": null})
}
