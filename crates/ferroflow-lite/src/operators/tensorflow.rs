//! Custom operators that are ops of the registry: Flex ops, and those that the program has added.
//!
//! Each becomes a node as a GraphDef holds it, so it is held to the same rules.

use ferroflow_formats::proto::{self, NodeDef};
use tf::AttrValue;
use tf::internal::graphs::write_attr;
use tf::internal::ops::ArgType;
use tf::internal::{FileUse, Op, file_use, from_data_type, is_lowered, is_standard};
use tflite::Flex;

use super::variables::for_tensorflow;
use crate::import::Loaded;
use crate::prelude::*;

/// The name of the op that a Flex operator stands for.
pub(crate) fn flex_op<'a>(operator: &'a tflite::Operator) -> Option<&'a str> {
    operator.name.strip_prefix("Flex").filter(|_| operator.is_custom && !is_standard(&operator.name))
}

/// A Lite model may touch no file.
pub(super) fn is_supported(operator: &tflite::Operator) -> bool {
    let name = flex_op(operator).unwrap_or(&operator.name);
    let is_known = is_standard(name) || flex_op(operator).is_some_and(is_lowered);
    // The importer refuses an attribute that does name a file.
    is_known && matches!(file_use(name), None | Some(FileUse::ReadsNamed(_)))
}

/// What is not supported inside a Flex op that holds a whole computation.
pub(crate) fn unsupported_inside(loaded: &Loaded, operator: &tflite::Operator) -> Result<Vec<String>> {
    let node_def = flex_op(operator).map(|name| flex_node(operator, name)).transpose()?;
    Ok(Vec::from_iter(loaded.tensorflow.unsupported_among(&node_def)))
}

pub(super) fn run(node: &Node) -> Result<Tensors> {
    let mut node_def = match flex_op(node.operator) {
        Some(name) => flex_node(node.operator, name)?,
        None => custom_node(node)?,
    };
    // A table or variable without a shared name goes by its node's, and the converter gives all nodes of an op the same.
    let (subgraph, position) = node.place;
    node_def.name = format!("{}_{subgraph}_{position}", node_def.op);
    let inputs = node.stored_from(0)?.into_iter().map(for_tensorflow).collect::<Result<Vec<_>>>()?;
    node.loaded.tensorflow.apply(&node_def, &inputs, node.nesting)
}

/// The options are the op's name and its node.
fn flex_node(operator: &tflite::Operator, name: &str) -> Result<NodeDef> {
    let options = Flex::parse(operator.custom_options)?;
    let bytes = options.items().and_then(|items| items.get(1)?.bytes());
    let bytes = bytes.ok_or_else(|| error!(DataLoss, "the options of {} hold no node", operator.name))?;
    Ok(NodeDef { op: name.to_owned(), ..proto::decode(bytes)? })
}

/// The options are a map of attributes, whose kinds only the op's declaration tells.
fn custom_node(node: &Node) -> Result<NodeDef> {
    let schema = Op::new(&node.operator.name)?.schema();
    let mut node_def = NodeDef { op: node.operator.name.clone(), ..NodeDef::default() };
    // Writers often leave out the dtypes of the outputs, since the file has them.
    if schema.outputs.len() == node.operator.outputs.len() {
        for (index, output) in schema.outputs.iter().enumerate() {
            if let ArgType::Attr(attr) = output.dtype
                && !schema.attrs[attr].inferred
            {
                node_def
                    .attr
                    .insert(schema.attrs[attr].name.to_owned(), write_attr(&node.output_dtype(index)?.into())?);
            }
        }
    }
    for (name, value) in options(node.operator)?.iter().filter(|(name, _)| !name.starts_with(b"_")) {
        let name = String::from_utf8_lossy(name);
        let declared = schema.attrs.iter().find(|attr| attr.name == name);
        let declared = declared.ok_or_else(|| error!(InvalidArgument, "the op declares no attribute {name:?}"))?;
        let wrong_kind = || error!(InvalidArgument, "the option {name} is not of kind {}", declared.kind);
        let value = attribute(declared.kind, value).ok_or_else(wrong_kind)?;
        node_def.attr.insert(declared.name.to_owned(), write_attr(&value)?);
    }
    Ok(node_def)
}

fn options<'a>(operator: &tflite::Operator<'a>) -> Result<Vec<(&'a [u8], Flex<'a>)>> {
    // The converter can write lists as custom operators, and gives this one a bare byte.
    if let ("TensorListReserve", &[dtype]) = (&*operator.name, operator.custom_options) {
        return Ok(vec![(b"element_dtype", Flex::Int(dtype.into()))]);
    }
    match Flex::parse(operator.custom_options)? {
        Flex::Map(entries) => Ok(entries),
        Flex::Null => Ok(Vec::new()),
        _ => Err(error!(InvalidArgument, "its options are not a map of attributes")),
    }
}

fn attribute(kind: &str, value: &Flex) -> Option<AttrValue> {
    fn each<T>(list: &Flex, read: impl Fn(&Flex) -> Option<T>) -> Option<Vec<T>> {
        list.items()?.iter().map(read).collect()
    }
    let int = |value: &Flex| value.int();
    let float = |value: &Flex| value.float();
    let flag = |value: &Flex| Some(value.int()? != 0);
    let text = |value: &Flex| value.bytes().map(tf::ByteString::from);
    // A dtype has TensorFlow Lite's number, not TensorFlow's.
    let dtype = |value: &Flex| from_data_type(tflite::data_type(value.int()?.try_into().ok()?).ok()?).ok();
    let shape = |value: &Flex| each(value, int).map(tf::TensorShape::from);
    Some(match kind {
        "int" => int(value)?.into(),
        "float" => float(value)?.into(),
        "bool" => flag(value)?.into(),
        "string" => text(value)?.into(),
        "type" => dtype(value)?.into(),
        "shape" => shape(value)?.into(),
        "ints" => each(value, int)?.into(),
        "floats" => each(value, float)?.into(),
        "bools" => each(value, flag)?.into(),
        "strings" => each(value, text)?.into(),
        "types" => each(value, dtype)?.into(),
        "shapes" => each(value, shape)?.into(),
        _ => return None,
    })
}
