//! A call of an op as JSON: `{"op": "MatMul", "attrs": {"transpose_a": {"bool": true}}, "inputs": [T, T]}`.
//!
//! - A tensor `T` is `{"dtype", "shape", "data"}`, with the data in base64, little-endian and row-major. A string
//!   tensor's data is a list, with one base64 text for each element.
//! - An attribute's kind is `int`, `float`, `bool`, `string`, `type` or `shape` (-1 for an unknown size, null for an
//!   unknown rank), or the plural of one for a list.
//! - `"cotangents": [T, null]`, with one item for each output, asks for the inputs' gradients too.

use base64::prelude::{BASE64_STANDARD, Engine};
use ferroflow::{self as tf, AttrValue, DType, Tensor, TensorShape};
use serde_json::Value;

/// One call of an op.
#[derive(Clone)]
pub struct Request {
    pub op: String,
    pub attrs: Vec<(String, AttrValue)>,
    pub inputs: Vec<Tensor>,
    pub cotangents: Option<Vec<Option<Tensor>>>,
}

impl Request {
    pub fn parse(json: &Value) -> tf::Result<Self> {
        let attrs = json["attrs"].as_object().into_iter().flatten();
        Ok(Self {
            op: text(&json["op"])?.to_owned(),
            attrs: attrs.map(|(name, value)| Ok((name.clone(), attribute(value)?))).collect::<tf::Result<_>>()?,
            inputs: list(&json["inputs"], tensor)?,
            cotangents: json.get("cotangents").map(optional_tensors).transpose()?,
        })
    }

    /// The op's outputs on `inputs`.
    pub fn apply(&self, inputs: &[Tensor]) -> tf::Result<Vec<Tensor>> {
        let call =
            self.attrs.iter().fold(tf::raw_ops::op(&self.op), |call, (name, value)| call.attr(name, value.clone()));
        Ok(call.inputs(inputs).outputs()?.into_iter().collect())
    }

    /// The op's outputs on `inputs`, and if there are cotangents, each input's dense gradient.
    pub fn run(&self, inputs: &[Tensor]) -> tf::Result<(Vec<Tensor>, Vec<Option<Tensor>>)> {
        let Some(cotangents) = &self.cotangents else { return Ok((self.apply(inputs)?, Vec::new())) };
        let tape = tf::GradientTape::new();
        for input in inputs.iter().filter(|input| input.dtype().is_floating() || input.dtype().is_complex()) {
            tape.watch(input)?;
        }
        let outputs = self.apply(inputs)?;
        let seeded = outputs.iter().zip(cotangents).filter_map(|(output, seed)| Some((output.clone(), seed.clone()?)));
        let (targets, seeds): (Vec<_>, Vec<_>) = seeded.unzip();
        let gradients = tape.gradient_with(targets, inputs, tf::GradientOptions::new().output_gradients(seeds))?;
        let dense = |gradient: &tf::Gradient| (!gradient.is_none()).then(|| gradient.to_tensor()).transpose();
        Ok((outputs, gradients.iter().map(dense).collect::<tf::Result<_>>()?))
    }
}

pub fn malformed(what: impl std::fmt::Display) -> tf::Error {
    tf::Error::new(tf::ErrorKind::DataLoss, format!("malformed request: {what}"))
}

/// A list of tensors, any of which may be null.
pub fn optional_tensors(json: &Value) -> tf::Result<Vec<Option<Tensor>>> {
    list(json, |item| (!item.is_null()).then(|| tensor(item)).transpose())
}

fn tensor(json: &Value) -> tf::Result<Tensor> {
    let bytes = |json: &Value| BASE64_STANDARD.decode(text(json)?).map_err(malformed);
    match dtype(&json["dtype"])? {
        DType::String => {
            Tensor::from_vec(list(&json["data"], |item| bytes(item).map(tf::ByteString::from))?, shape(&json["shape"])?)
        }
        dtype => Tensor::from_bytes(bytes(&json["data"])?, dtype, shape(&json["shape"])?),
    }
}

fn attribute(json: &Value) -> tf::Result<AttrValue> {
    let (kind, value) = expect(json.as_object().and_then(|fields| fields.iter().next()), "an attribute", json)?;
    let float = |json: &Value| expect(json.as_f64(), "a number", json);
    let flag = |json: &Value| expect(json.as_bool(), "a bool", json);
    Ok(match kind.as_str() {
        "int" => int(value)?.into(),
        "float" => float(value)?.into(),
        "bool" => flag(value)?.into(),
        "string" => text(value)?.into(),
        "type" => dtype(value)?.into(),
        "shape" => shape(value)?.into(),
        "ints" => list(value, int)?.into(),
        "floats" => list(value, float)?.into(),
        "bools" => list(value, flag)?.into(),
        "strings" => list(value, text)?.into(),
        "types" => list(value, dtype)?.into(),
        "shapes" => list(value, shape)?.into(),
        _ => return Err(malformed(format_args!("{kind:?} is not a kind of attribute"))),
    })
}

fn shape(json: &Value) -> tf::Result<TensorShape> {
    if json.is_null() { Ok(TensorShape::unknown()) } else { list(json, int).map(TensorShape::from) }
}

fn dtype(json: &Value) -> tf::Result<DType> {
    text(json)?.parse()
}

fn int(json: &Value) -> tf::Result<i64> {
    expect(json.as_i64(), "an integer", json)
}

fn text(json: &Value) -> tf::Result<&str> {
    expect(json.as_str(), "a string", json)
}

fn list<'a, T>(json: &'a Value, item: impl Fn(&'a Value) -> tf::Result<T>) -> tf::Result<Vec<T>> {
    expect(json.as_array(), "a list", json)?.iter().map(item).collect()
}

fn expect<T>(value: Option<T>, what: &str, json: &Value) -> tf::Result<T> {
    value.ok_or_else(|| malformed(format_args!("expected {what}, not {json}")))
}
