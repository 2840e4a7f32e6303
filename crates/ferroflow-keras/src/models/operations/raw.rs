//! Plain TensorFlow ops between layers: reviving those that Keras 2.0 to 2.3 saved, and saving them as operations.

use serde_json::Value;
use tf::AttrValue;
use tf::internal::{Op, Step};

use super::OpLayer;
use crate::config::{mismatch, unwrapped};
use crate::ops::definitions::{self, Definition};
use crate::ops::{Bound, indexing};
use crate::prelude::*;
use crate::saving::json::{items, to_tensor};
use crate::{Call, Shared};

/// The class of an entry whose config is an op's name, attributes and constant inputs.
pub(crate) const RAW_OP: &str = "RawOp";

/// The ops that are not simply the operation of their name on the same inputs. Each has its operation, the parameters
/// that its inputs fill (`*` takes all that the others leave), and `attribute>parameter` for its attributes.
const OPS: &[(&str, &str, &str)] = &[
    ("Abs", "Absolute", "x"),
    ("Acos", "Arccos", "x"),
    ("Acosh", "Arccosh", "x"),
    ("AddV2", "Add", "x1 x2"),
    ("All", "All", "x axis keep_dims>keepdims"),
    ("Any", "Any", "x axis keep_dims>keepdims"),
    ("ArgMax", "Argmax", "x axis output_type>output_type"),
    ("ArgMin", "Argmin", "x axis output_type>output_type"),
    ("Asin", "Arcsin", "x"),
    ("Asinh", "Arcsinh", "x"),
    ("Atan", "Arctan", "x"),
    ("Atan2", "Arctan2", "x1 x2"),
    ("Atanh", "Arctanh", "x"),
    ("BatchMatMulV2", "Matmul", "x1 x2 adj_x>transpose_a adj_y>transpose_b"),
    ("BroadcastTo", "BroadcastTo", "x shape"),
    ("Cast", "Cast", "x DstT>dtype"),
    ("ClipByValue", "Clip", "x x_min x_max"),
    ("ConcatV2", "Concatenate", "*xs axis"),
    ("Cumprod", "Cumprod", "x axis exclusive>exclusive reverse>reverse"),
    ("Cumsum", "Cumsum", "x axis exclusive>exclusive reverse>reverse"),
    ("DivNoNan", "DivideNoNan", "x1 x2"),
    ("Einsum", "Einsum", "*operands equation>subscripts"),
    ("Elu", "Elu", "x"),
    ("ExpandDims", "ExpandDims", "x axis"),
    ("FloorDiv", "FloorDivide", "x1 x2"),
    ("FloorMod", "Mod", "x1 x2"),
    ("GatherV2", "Take", "x indices axis batch_dims>batch_dims"),
    ("Identity", "Copy", "x"),
    ("IsFinite", "Isfinite", "x"),
    ("IsInf", "Isinf", "x"),
    ("IsNan", "Isnan", "x"),
    ("LeakyRelu", "LeakyRelu", "x alpha>negative_slope"),
    ("LogSoftmax", "LogSoftmax", "x"),
    ("MatMul", "Matmul", "x1 x2 transpose_a>transpose_a transpose_b>transpose_b"),
    ("Max", "Max", "x axis keep_dims>keepdims"),
    ("Mean", "Mean", "x axis keep_dims>keepdims"),
    ("Min", "Min", "x axis keep_dims>keepdims"),
    ("MirrorPad", "Pad", "x pad_width mode>mode"),
    ("Mul", "Multiply", "x1 x2"),
    ("Neg", "Negative", "x"),
    ("OnesLike", "OnesLike", "x"),
    ("Pack", "Stack", "*x axis>axis"),
    ("Pad", "Pad", "x pad_width"),
    ("PadV2", "Pad", "x pad_width constant_values"),
    ("Pow", "Power", "x1 x2"),
    ("Prod", "Prod", "x axis keep_dims>keepdims"),
    ("RealDiv", "Divide", "x1 x2"),
    ("Reshape", "Reshape", "x newshape"),
    ("ReverseV2", "Flip", "x axis"),
    ("Round", "Round", "x"),
    ("SelectV2", "Where", "condition x1 x2"),
    ("Softmax", "Softmax", "x"),
    ("Split", "Split", "axis x num_split>indices_or_sections"),
    ("Squeeze", "Squeeze", "x squeeze_dims>axis"),
    ("StridedSlice", "GetItem", "x"),
    ("Sub", "Subtract", "x1 x2"),
    ("Sum", "Sum", "x axis keep_dims>keepdims"),
    ("Tile", "Tile", "x repeats"),
    ("Transpose", "Transpose", "x axes"),
    ("Unpack", "Unstack", "x num>num axis>axis"),
    ("ZerosLike", "ZerosLike", "x"),
];

/// The Keras operation that means the same as `op`, with the saved forms of its inputs as arguments.
pub(super) fn as_operation(op: &Op, operands: &[Value]) -> Result<(&'static Definition, Bound)> {
    let unsaved = || error!(Unimplemented, "the op {} has no counterpart in Keras 3's files", op.name());
    let (definition, parameters) = match OPS.iter().find(|(name, ..)| *name == op.name()) {
        Some(&(_, class, parameters)) => (definitions::find(class)?, parameters),
        None => match definitions::find(op.name()) {
            Ok(definition) if ["x", "x1 x2"].contains(&definition.signature) => (definition, definition.signature),
            _ => return Err(unsaved()),
        },
    };
    // Keras takes a scalar as a plain number.
    let plain = |operand: &Value| if unwrapped(operand).is_array() { operand } else { unwrapped(operand) }.clone();
    let (attributes, inputs): (Vec<_>, Vec<_>) = parameters.split(' ').partition(|word| word.contains('>'));
    let (mut bound, mut rest) = (Bound::new(), operands.iter());
    for name in &inputs {
        let value = match name.strip_prefix('*') {
            Some(_) => rest.by_ref().take((operands.len() + 1).saturating_sub(inputs.len())).cloned().collect(),
            None => rest.next().map(plain).ok_or_else(unsaved)?,
        };
        bound.insert(name.trim_start_matches('*').to_owned(), value);
    }
    for (attribute, name) in attributes.iter().filter_map(|word| word.split_once('>')) {
        let value = match (attribute, op.attr(attribute)) {
            ("batch_dims", Some(AttrValue::Int(0))) | ("output_type", Some(AttrValue::Type(DType::Int32))) => continue,
            (_, Some(AttrValue::Bool(flag))) => (*flag).into(),
            (_, Some(AttrValue::Int(number))) => (*number).into(),
            (_, Some(AttrValue::Float(number))) => (*number).into(),
            (_, Some(AttrValue::Type(dtype))) => dtype.name().into(),
            (_, Some(AttrValue::Ints(numbers))) => (!numbers.is_empty()).then(|| numbers.clone()).into(),
            ("mode", Some(AttrValue::String(text))) => String::from_utf8_lossy(text).to_lowercase().into(),
            (_, Some(AttrValue::String(text))) => String::from_utf8_lossy(text).into(),
            _ => return Err(unsaved()),
        };
        bound.insert(name.to_owned(), value);
    }
    if op.name() == "StridedSlice" {
        bound.insert("key".into(), indexing::key_of(op, rest.as_slice()).ok_or_else(unsaved)?);
    }
    Ok((definition, bound))
}

/// A dtype as protobuf's JSON spells it.
fn dtype_of(value: &Value) -> Result<DType> {
    match String::from_json(value)?.trim_start_matches("DT_") {
        "FLOAT" => Ok(DType::Float32),
        "DOUBLE" => Ok(DType::Float64),
        "HALF" => Ok(DType::Float16),
        name => name.to_lowercase().parse(),
    }
}

/// An attribute as protobuf's JSON spells it: with integers as strings, and strings in Base64.
fn attribute(value: &Value) -> Result<AttrValue> {
    use base64::Engine;
    let unknown = || mismatch("an op's attribute", value);
    let int = |number: &Value| number.as_i64().or_else(|| number.as_str()?.parse().ok()).ok_or_else(unknown);
    let (kind, content) = value.as_object().and_then(|fields| fields.iter().next()).ok_or_else(unknown)?;
    Ok(match kind.as_str() {
        "b" => bool::from_json(content)?.into(),
        "i" => int(content)?.into(),
        "f" => f32::from_json(content)?.into(),
        "type" => dtype_of(content)?.into(),
        "s" => {
            let bytes = base64::prelude::BASE64_STANDARD.decode(String::from_json(content)?).map_err(|_| unknown())?;
            tf::ByteString::from(bytes).into()
        }
        "list" if content.get("f").is_some() => Vec::<f32>::from_json(&content["f"])?.into(),
        "list" if content.as_object().is_some_and(|lists| lists.keys().all(|kind| kind == "i")) => {
            items(&content["i"]).iter().map(int).collect::<Result<Vec<_>>>()?.into()
        }
        _ => return Err(unknown()),
    })
}

pub(super) fn revive(
    name: &str,
    config: &Value,
    inputs: &Value,
    symbolic: &dyn Fn(&Value) -> Option<Result<Tensor>>,
) -> Result<Tensors> {
    let given = if inputs.is_array() { items(inputs) } else { std::slice::from_ref(inputs) };
    let count = given.len() + config["constants"].as_object().map_or(0, |constants| constants.len());
    let float = dtype_of(&config["attrs"]["T"]["type"]).ok().filter(|dtype| dtype.is_floating());
    let op_type = String::from_json(&config["op"])?;
    let names_no_file = |value: &Value| value.is_null() || attribute(value).is_ok_and(|given| given == "".into());
    let touches_file = match tf::internal::file_use(&op_type) {
        Some(tf::internal::FileUse::ReadsNamed(name)) => !names_no_file(&config["attrs"][name]),
        other => other.is_some(),
    };
    if touches_file {
        return Err(error!(PermissionDenied, "{op_type} would touch a file outside the model"));
    }
    let record = |integer: DType| {
        let (mut call, mut given) = (op(&op_type), given.iter());
        let attributes = config["attrs"].as_object().into_iter().flatten();
        for (name, value) in attributes.filter(|(name, _)| !name.starts_with('_')) {
            call = call.attr(name, attribute(value)?);
        }
        for position in 0..count {
            call = call.input(match config["constants"].get(position.to_string()).map(to_tensor).transpose()? {
                Some(constant) if constant.dtype().is_integer() => tf::cast(constant, integer),
                Some(constant) if constant.dtype().is_floating() => tf::cast(constant, float.unwrap_or(DType::Float32)),
                Some(constant) => Ok(constant),
                None => given.next().and_then(symbolic).ok_or_else(|| mismatch("an op's inputs", inputs))?,
            });
        }
        call.outputs()
    };
    // Constants were saved without their dtypes.
    let outputs = record(DType::Int32).or_else(|error| record(DType::Int64).map_err(|_| error))?;
    let step = outputs.first().and_then(Step::of).map(|(step, _)| step);
    match step.and_then(|step| Some((step.action::<Op>()?, step.inputs()))) {
        // The op is recorded again as a layer, so that it has its name.
        Some((op, inputs)) => {
            Shared::named(OpLayer { op: op.clone() }, name.to_owned()).apply_with(inputs, Call::new())
        }
        None => Ok(outputs),
    }
}

pub(super) fn exists(op_type: &str) -> bool {
    tf::raw_ops::names().contains(&op_type)
}
