//! Graphs, their nodes and their functions.

use std::collections::BTreeMap;

use prost::{Message, Oneof};

use super::{DtypeAndShape, TensorProto, TensorShapeProto};

/// A dataflow graph.
#[derive(Clone, PartialEq, Message)]
pub struct GraphDef {
    /// The nodes, in no promised order.
    #[prost(message, repeated, tag = "1")]
    pub node: Vec<NodeDef>,
    /// The functions that the nodes may call.
    #[prost(message, optional, tag = "2")]
    pub library: Option<FunctionDefLibrary>,
    /// Which runtime wrote the graph, and which may read it.
    #[prost(message, optional, tag = "4")]
    pub versions: Option<VersionDef>,
}

/// The version of a writer, and what it asks of a reader.
#[derive(Clone, PartialEq, Message)]
pub struct VersionDef {
    /// The writer's version.
    #[prost(int32, tag = "1")]
    pub producer: i32,
    /// The oldest reader allowed.
    #[prost(int32, tag = "2")]
    pub min_consumer: i32,
    /// Reader versions that are refused.
    #[prost(int32, repeated, tag = "3")]
    pub bad_consumers: Vec<i32>,
}

/// One use of an op.
#[derive(Clone, PartialEq, Message)]
pub struct NodeDef {
    /// A name that is unique in the graph or function.
    #[prost(string, tag = "1")]
    pub name: String,
    /// The name of an op or of a library function.
    #[prost(string, tag = "2")]
    pub op: String,
    /// `node` or `node:1` in a graph, `arg` or `node:output:1` in a function, `^node` for a control edge.
    #[prost(string, repeated, tag = "3")]
    pub input: Vec<String>,
    /// The device asked for, if any.
    #[prost(string, tag = "4")]
    pub device: String,
    /// The attributes. Those at their default may be left out.
    #[prost(btree_map = "string, message", tag = "5")]
    pub attr: BTreeMap<String, AttrValue>,
}

/// The value of an attribute.
#[derive(Clone, PartialEq, Message)]
pub struct AttrValue {
    /// The value, if one is set.
    #[prost(oneof = "AttrKind", tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10")]
    pub value: Option<AttrKind>,
}

/// What an [`AttrValue`] holds.
#[derive(Clone, PartialEq, Oneof)]
pub enum AttrKind {
    /// A list.
    #[prost(message, tag = "1")]
    List(Box<AttrList>),
    /// A string.
    #[prost(bytes, tag = "2")]
    S(Vec<u8>),
    /// An integer.
    #[prost(int64, tag = "3")]
    I(i64),
    /// A float.
    #[prost(float, tag = "4")]
    F(f32),
    /// A boolean.
    #[prost(bool, tag = "5")]
    B(bool),
    /// An element type, by [code](crate::DataType::from_code).
    #[prost(int32, tag = "6")]
    Type(i32),
    /// A shape.
    #[prost(message, tag = "7")]
    Shape(TensorShapeProto),
    /// A tensor.
    #[prost(message, tag = "8")]
    Tensor(Box<TensorProto>),
    /// The name of an attribute of the enclosing function, which supplies the value.
    #[prost(string, tag = "9")]
    Placeholder(String),
    /// A function.
    #[prost(message, tag = "10")]
    Func(Box<NameAttrList>),
}

/// A list attribute. At most one field is filled, so an empty list has no type.
#[derive(Clone, PartialEq, Message)]
pub struct AttrList {
    /// Strings.
    #[prost(bytes, repeated, tag = "2")]
    pub s: Vec<Vec<u8>>,
    /// Integers.
    #[prost(int64, repeated, tag = "3")]
    pub i: Vec<i64>,
    /// Floats.
    #[prost(float, repeated, tag = "4")]
    pub f: Vec<f32>,
    /// Booleans.
    #[prost(bool, repeated, tag = "5")]
    pub b: Vec<bool>,
    /// Element types, by [code](crate::DataType::from_code).
    #[prost(int32, repeated, tag = "6")]
    pub r#type: Vec<i32>,
    /// Shapes.
    #[prost(message, repeated, tag = "7")]
    pub shape: Vec<TensorShapeProto>,
    /// Tensors.
    #[prost(message, repeated, tag = "8")]
    pub tensor: Vec<TensorProto>,
    /// Functions.
    #[prost(message, repeated, tag = "9")]
    pub func: Vec<NameAttrList>,
}

/// A reference to a function.
#[derive(Clone, PartialEq, Message)]
pub struct NameAttrList {
    /// The function's name.
    #[prost(string, tag = "1")]
    pub name: String,
    /// Values for its attributes.
    #[prost(btree_map = "string, message", tag = "2")]
    pub attr: BTreeMap<String, AttrValue>,
}

/// The functions of a graph.
#[derive(Clone, PartialEq, Message)]
pub struct FunctionDefLibrary {
    /// The definitions.
    #[prost(message, repeated, tag = "1")]
    pub function: Vec<FunctionDef>,
    /// Gradients given for whole functions.
    #[prost(message, repeated, tag = "2")]
    pub gradient: Vec<GradientDef>,
    /// Gradients from `tf.custom_gradient`.
    #[prost(message, repeated, tag = "3")]
    pub registered_gradients: Vec<RegisteredGradient>,
}

/// Names one function as the gradient of another.
#[derive(Clone, PartialEq, Message)]
pub struct GradientDef {
    /// The forward function.
    #[prost(string, tag = "1")]
    pub function_name: String,
    /// Its gradient.
    #[prost(string, tag = "2")]
    pub gradient_func: String,
}

/// Names a function as the gradient of marked nodes.
#[derive(Clone, PartialEq, Message)]
pub struct RegisteredGradient {
    /// The gradient function.
    #[prost(string, tag = "1")]
    pub gradient_func: String,
    /// The `_gradient_op_type` attribute of the nodes that use it.
    #[prost(string, tag = "2")]
    pub registered_op_type: String,
}

/// A function made of nodes.
#[derive(Clone, PartialEq, Message)]
pub struct FunctionDef {
    /// Its name, arguments and results.
    #[prost(message, optional, tag = "1")]
    pub signature: Option<OpDef>,
    /// The body.
    #[prost(message, repeated, tag = "3")]
    pub node_def: Vec<NodeDef>,
    /// The tensor that each result names.
    #[prost(btree_map = "string, string", tag = "4")]
    pub ret: BTreeMap<String, String>,
    /// Attributes of the function itself.
    #[prost(btree_map = "string, message", tag = "5")]
    pub attr: BTreeMap<String, AttrValue>,
    /// The node that each control output names. These run even if no result needs them.
    #[prost(btree_map = "string, string", tag = "6")]
    pub control_ret: BTreeMap<String, String>,
    /// Attributes of the arguments, by position.
    #[prost(btree_map = "uint32, message", tag = "7")]
    pub arg_attr: BTreeMap<u32, ArgAttrs>,
    /// For resource arguments by position, a number that aliases share.
    #[prost(btree_map = "uint32, uint32", tag = "8")]
    pub resource_arg_unique_id: BTreeMap<u32, u32>,
}

/// The attributes of a function's argument.
#[derive(Clone, PartialEq, Message)]
pub struct ArgAttrs {
    /// The attributes, such as `_output_shapes`.
    #[prost(btree_map = "string, message", tag = "1")]
    pub attr: BTreeMap<String, AttrValue>,
}

/// A list of op signatures.
#[derive(Clone, PartialEq, Message)]
pub struct OpList {
    /// The signatures.
    #[prost(message, repeated, tag = "1")]
    pub op: Vec<OpDef>,
}

/// The signature of an op or a function.
#[derive(Clone, PartialEq, Message)]
pub struct OpDef {
    /// The name that nodes call it by.
    #[prost(string, tag = "1")]
    pub name: String,
    /// The arguments.
    #[prost(message, repeated, tag = "2")]
    pub input_arg: Vec<ArgDef>,
    /// The results.
    #[prost(message, repeated, tag = "3")]
    pub output_arg: Vec<ArgDef>,
    /// The attributes that it takes.
    #[prost(message, repeated, tag = "4")]
    pub attr: Vec<AttrDef>,
    /// Whether it reduces any number of like inputs to one.
    #[prost(bool, tag = "16")]
    pub is_aggregate: bool,
    /// Whether it has side effects or depends on state.
    #[prost(bool, tag = "17")]
    pub is_stateful: bool,
    /// Whether the order of its inputs is irrelevant.
    #[prost(bool, tag = "18")]
    pub is_commutative: bool,
    /// Whether an input may be an uninitialized variable.
    #[prost(bool, tag = "19")]
    pub allows_uninitialized_input: bool,
    /// The names of a function's control outputs.
    #[prost(string, repeated, tag = "20")]
    pub control_output: Vec<String>,
}

/// An argument or result of an [`OpDef`], which may stand for a list of tensors.
#[derive(Clone, PartialEq, Message)]
pub struct ArgDef {
    /// The name.
    #[prost(string, tag = "1")]
    pub name: String,
    /// The fixed element type, or else zero, by [code](crate::DataType::from_code).
    #[prost(int32, tag = "3")]
    pub r#type: i32,
    /// The attribute that gives the element type.
    #[prost(string, tag = "4")]
    pub type_attr: String,
    /// The attribute that gives the length of a list of one type.
    #[prost(string, tag = "5")]
    pub number_attr: String,
    /// The attribute that gives the types of a mixed list.
    #[prost(string, tag = "6")]
    pub type_list_attr: String,
    /// What a resource argument refers to.
    #[prost(message, repeated, tag = "7")]
    pub handle_data: Vec<DtypeAndShape>,
    /// Whether it is a reference variable.
    #[prost(bool, tag = "16")]
    pub is_ref: bool,
}

/// An attribute that an [`OpDef`] takes.
#[derive(Clone, PartialEq, Message)]
pub struct AttrDef {
    /// The name.
    #[prost(string, tag = "1")]
    pub name: String,
    /// The kind of value, such as `int` or `list(type)`.
    #[prost(string, tag = "2")]
    pub r#type: String,
    /// The value where a node gives none.
    #[prost(message, optional, tag = "3")]
    pub default_value: Option<AttrValue>,
    /// Whether `minimum` applies.
    #[prost(bool, tag = "5")]
    pub has_minimum: bool,
    /// The least value of an integer, or length of a list.
    #[prost(int64, tag = "6")]
    pub minimum: i64,
    /// A list of the types or strings allowed.
    #[prost(message, optional, tag = "7")]
    pub allowed_values: Option<AttrValue>,
}
