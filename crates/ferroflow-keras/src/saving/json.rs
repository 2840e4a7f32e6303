//! JSON as Python writes it, and the tensors that configs hold.

use serde_json::{Value, json};

use crate::config::{mismatch, unwrapped};
use crate::prelude::*;

/// Stands for infinity, which JSON lacks. It becomes infinite again as a `float32`.
pub(crate) const HUGE: f64 = 1e308;

/// Parses JSON with Python's `Infinity` and `NaN`. The latter becomes a string, which only a tensor takes for a number.
pub(crate) fn parse(text: &str) -> Result<Value> {
    let (mut standard, mut rest) = (String::with_capacity(text.len()), text);
    let (mut is_quoted, mut is_escaped) = (false, false);
    while let Some(letter) = rest.chars().next() {
        let words = [("Infinity", "1e308"), ("NaN", "\"NaN\"")];
        let own = &rest[..letter.len_utf8()];
        let (read, written) =
            words.into_iter().find(|(word, _)| !is_quoted && rest.starts_with(word)).unwrap_or((own, own));
        is_quoted ^= letter == '"' && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        standard.push_str(written);
        rest = &rest[read.len()..];
    }
    serde_json::from_str(&standard).map_err(|cause| error!(DataLoss, "the config is not valid JSON: {cause}"))
}

/// Writes JSON with Python's `Infinity` in the place of [`HUGE`].
pub(crate) fn write(value: &Value) -> String {
    let joined = |parts: Vec<String>| parts.join(",");
    let field = |(name, value): (&String, &Value)| format!("{}:{}", Value::from(name.as_str()), write(value));
    match value {
        Value::Array(items) => format!("[{}]", joined(items.iter().map(write).collect())),
        Value::Object(fields) => format!("{{{}}}", joined(fields.iter().map(field).collect())),
        number if *number == HUGE => "Infinity".into(),
        number if *number == -HUGE => "-Infinity".into(),
        other => other.to_string(),
    }
}

/// The items of a list or a tuple, and none of anything else.
pub(crate) fn items(value: &Value) -> &[Value] {
    unwrapped(value).as_array().map_or(&[], Vec::as_slice)
}

/// The values directly inside a list or an object.
pub(crate) fn children(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    }
}

/// Visits `value` and all inside it, outermost first. `visit` says whether to look further in.
pub(crate) fn walk(value: &mut Value, visit: &mut dyn FnMut(&mut Value) -> bool) {
    if visit(value) {
        children(value).into_iter().for_each(|child| walk(child, visit));
    }
}

/// A number, nested lists or a saved array as a tensor. Without a dtype of their own, numbers keep all their digits.
pub(crate) fn to_tensor(value: &Value) -> Result<Tensor> {
    let (mut level, mut dims) = (vec![unwrapped(value)], Vec::new());
    while let Some(Value::Array(first)) = level.first() {
        if !level.iter().all(|item| item.as_array().map(Vec::len) == Some(first.len())) {
            return Err(mismatch("lists of equal lengths", value));
        }
        dims.push(first.len());
        level = level.into_iter().flat_map(items).map(unwrapped).collect();
    }
    let cells = || level.iter().copied();
    let tensor = if let Some(numbers) = cells().map(Value::as_i64).collect() {
        Tensor::from_vec::<i64>(numbers, dims)
    } else if let Some(numbers) = cells().map(|cell| cell.as_f64().or((cell == "NaN").then_some(f64::NAN))).collect() {
        Tensor::from_vec::<f64>(numbers, dims)
    } else if let Some(flags) = cells().map(Value::as_bool).collect() {
        Tensor::from_vec::<bool>(flags, dims)
    } else {
        let texts: Option<_> = cells().map(|cell| cell.as_str().map(tf::ByteString::from)).collect();
        Tensor::from_vec(texts.ok_or_else(|| mismatch("a tensor", value))?, dims)
    };
    match value["config"]["dtype"].as_str() {
        Some(dtype) => tf::cast(tensor, dtype.parse()?),
        None => tensor,
    }
}

/// A tensor as Keras saves a constant.
pub(crate) fn from_tensor(tensor: &Tensor) -> Result<Value> {
    fn nested(dims: &[usize], cells: &mut dyn Iterator<Item = Value>) -> Value {
        match dims.split_first() {
            Some((&count, inner)) => (0..count).map(|_| nested(inner, cells)).collect(),
            None => cells.next().unwrap_or_default(),
        }
    }
    let cells: Vec<Value> = match tensor.dtype() {
        DType::Bool => tensor.to_vec::<bool>()?.into_iter().map(Value::from).collect(),
        dtype if dtype.is_integer() => {
            tf::cast(tensor, DType::Int64)?.to_vec::<i64>()?.into_iter().map(Value::from).collect()
        }
        dtype if dtype.is_floating() => {
            let numbers = tf::cast(tensor, DType::Float64)?.to_vec::<f64>()?;
            ensure!(!numbers.iter().any(|number| number.is_nan()), "a constant with a NaN cannot be saved");
            numbers.into_iter().map(|number| number.clamp(-HUGE, HUGE).into()).collect()
        }
        dtype => return Err(error!(Unimplemented, "a constant of {dtype} between layers cannot be saved")),
    };
    let value = nested(tensor.shape().dims()?, &mut cells.into_iter());
    Ok(json!({"class_name": "__tensor__", "config": {"value": value, "dtype": tensor.dtype().name()}}))
}
