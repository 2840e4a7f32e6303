//! Outputs as a JSON object of nested lists, written value by value.

use std::io::Write;

use anyhow::{Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ferroflow::{self as tf, ByteString, DType, Tensor};
use serde_json::{Value, json};

pub(super) fn write(file: &mut dyn Write, outputs: &[(&str, Tensor)]) -> Result<()> {
    write!(file, "{{")?;
    for (position, (name, output)) in outputs.iter().enumerate() {
        write!(file, "{}{}:", if position > 0 { "," } else { "" }, Value::from(*name))?;
        if output.dtype().is_floating() && !tf::reduce_all(tf::math::is_finite(output), ())?.item::<bool>()? {
            log::warn!("{name} has values that are NaN or infinite, for which JSON has only null");
        }
        write_nested(file, output.shape().dims()?, &mut values(output)?)?;
    }
    Ok(writeln!(file, "}}")?)
}

fn write_nested(file: &mut dyn Write, dims: &[usize], values: &mut dyn Iterator<Item = Value>) -> std::io::Result<()> {
    let Some((&count, inner)) = dims.split_first() else {
        return write!(file, "{}", values.next().unwrap_or_default());
    };
    write!(file, "[")?;
    for position in 0..count {
        if position > 0 {
            write!(file, ",")?;
        }
        write_nested(file, inner, values)?;
    }
    write!(file, "]")
}

type Values = Box<dyn Iterator<Item = Value>>;

fn values(tensor: &Tensor) -> Result<Values> {
    fn each<T: tf::Element>(tensor: &Tensor, value: fn(T) -> Value) -> Result<Values> {
        Ok(Box::new(tensor.to_vec()?.into_iter().map(value)))
    }
    match tensor.dtype() {
        DType::Bool => each::<bool>(tensor, Value::from),
        DType::String => each(tensor, text_or_base64),
        DType::UInt64 => each::<u64>(tensor, Value::from),
        DType::Float64 => each::<f64>(tensor, Value::from),
        dtype if dtype.is_integer() => each::<i64>(&tf::cast(tensor, DType::Int64)?, Value::from),
        // Through text, 0.1 stays 0.1 and does not become 0.10000000149.
        dtype if dtype.is_floating() => {
            each(&tf::cast(tensor, DType::Float32)?, |number: f32| number.to_string().parse::<f64>().ok().into())
        }
        dtype => bail!("JSON has no {dtype}; save the outputs as .npz"),
    }
}

/// Bytes that are not text go as TensorFlow Serving sends them.
fn text_or_base64(bytes: ByteString) -> Value {
    str::from_utf8(&bytes).map_or_else(|_| json!({"b64": STANDARD.encode(&*bytes)}), Value::from)
}
