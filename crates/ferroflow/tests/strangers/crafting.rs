//! Graphs that TensorFlow's API would not write.

use ferroflow::{self as tf, Result, Tensors};
use ferroflow_formats::proto::{self, ArgDef, AttrKind, AttrValue, FunctionDef, NodeDef};

use crate::targets;

pub fn node(
    name: &str,
    op: &str,
    inputs: &[&str],
    attrs: impl IntoIterator<Item = (&'static str, AttrKind)>,
) -> NodeDef {
    let attr = attrs.into_iter().map(|(name, value)| (name.into(), AttrValue { value: Some(value) })).collect();
    let input = inputs.iter().map(|&input| input.into()).collect();
    NodeDef { name: name.into(), op: op.into(), input, attr, ..Default::default() }
}

/// A constant whose elements are listed, so that the last fills the rest of the shape.
pub fn constant(name: &str, sizes: &[i64], value: proto::TensorProto) -> NodeDef {
    let tensor_shape = Some(proto::TensorShapeProto::from_sizes(sizes.iter().copied()));
    node(name, "Const", &[], [("value", AttrKind::Tensor(Box::new(proto::TensorProto { tensor_shape, ..value })))])
}

pub fn ones() -> proto::TensorProto {
    proto::TensorProto { dtype: 1, float_val: vec![1.], ..Default::default() }
}

pub fn text(text: impl AsRef<std::ffi::OsStr>) -> proto::TensorProto {
    proto::TensorProto { dtype: 7, string_val: vec![text.as_ref().as_encoded_bytes().into()], ..Default::default() }
}

pub fn reference(function: &str) -> AttrKind {
    AttrKind::Func(Box::new(proto::NameAttrList { name: function.into(), ..Default::default() }))
}

/// A function of `x`, which returns its last node.
pub fn function(name: &str, node_def: Vec<NodeDef>) -> FunctionDef {
    let argument = |name: &str| vec![ArgDef { name: name.into(), r#type: 1, ..Default::default() }];
    let signature =
        proto::OpDef { name: name.into(), input_arg: argument("x"), output_arg: argument("y"), ..Default::default() };
    let ret = [("y".into(), node_def.last().map_or("x".into(), |last| last.name.clone()))].into();
    FunctionDef { signature: Some(signature), node_def, ret, ..Default::default() }
}

/// Imports a graph, and fetches from it.
pub fn run(
    node: Vec<NodeDef>,
    function: Vec<FunctionDef>,
    fetch: &str,
    options: impl Into<tf::ImportOptions>,
) -> Result<Tensors> {
    targets::limit();
    let library = Some(proto::FunctionDefLibrary { function, ..Default::default() });
    let definition = tf::GraphDef::from_bytes(&proto::encode(&proto::GraphDef { node, library, versions: None }))?;
    let graph = tf::Graph::new();
    graph.as_default(|| tf::import_graph_def(definition, options.into().name("")))?;
    tf::Session::new(&graph).run([fetch], ())
}
