//! Nested Python values, which describe the arguments and results of functions.

use std::collections::BTreeMap;

use prost::{Message, Oneof};

use super::{TensorProto, TensorShapeProto};

/// A nested Python value.
#[derive(Clone, PartialEq, Message)]
pub struct StructuredValue {
    /// The value, if one is set.
    #[prost(oneof = "StructuredKind", tags = "1, 11, 12, 13, 14, 31, 32, 33, 34, 35, 51, 52, 53, 54, 55, 56")]
    pub kind: Option<StructuredKind>,
}

/// What a [`StructuredValue`] holds.
#[derive(Clone, PartialEq, Oneof)]
pub enum StructuredKind {
    /// `None`.
    #[prost(message, tag = "1")]
    None(NoneValue),
    /// A float.
    #[prost(double, tag = "11")]
    Float64(f64),
    /// An integer.
    #[prost(sint64, tag = "12")]
    Int64(i64),
    /// A string.
    #[prost(string, tag = "13")]
    String(String),
    /// A boolean.
    #[prost(bool, tag = "14")]
    Bool(bool),
    /// A shape.
    #[prost(message, tag = "31")]
    TensorShape(TensorShapeProto),
    /// An element type, by [code](crate::DataType::from_code).
    #[prost(int32, tag = "32")]
    TensorDtype(i32),
    /// The place of a tensor.
    #[prost(message, tag = "33")]
    TensorSpec(Box<TensorSpecProto>),
    /// The place of a composite tensor.
    #[prost(message, tag = "34")]
    TypeSpec(Box<TypeSpecProto>),
    /// The place of a tensor whose values have bounds.
    #[prost(message, tag = "35")]
    BoundedTensorSpec(Box<BoundedTensorSpecProto>),
    /// A list.
    #[prost(message, tag = "51")]
    List(SequenceValue),
    /// A tuple.
    #[prost(message, tag = "52")]
    Tuple(SequenceValue),
    /// A dictionary.
    #[prost(message, tag = "53")]
    Dict(DictValue),
    /// A named tuple.
    #[prost(message, tag = "54")]
    NamedTuple(Box<NamedTupleValue>),
    /// A constant tensor.
    #[prost(message, tag = "55")]
    Tensor(Box<TensorProto>),
    /// A NumPy array.
    #[prost(message, tag = "56")]
    Numpy(Box<TensorProto>),
}

/// Python's `None`.
#[derive(Clone, PartialEq, Message)]
pub struct NoneValue {}

/// A list or a tuple.
#[derive(Clone, PartialEq, Message)]
pub struct SequenceValue {
    /// The items.
    #[prost(message, repeated, tag = "1")]
    pub values: Vec<StructuredValue>,
}

/// A dictionary with string keys.
#[derive(Clone, PartialEq, Message)]
pub struct DictValue {
    /// The items, which flatten in the order of their keys.
    #[prost(btree_map = "string, message", tag = "1")]
    pub fields: BTreeMap<String, StructuredValue>,
}

/// A named tuple.
#[derive(Clone, PartialEq, Message)]
pub struct NamedTupleValue {
    /// The name of its class.
    #[prost(string, tag = "1")]
    pub name: String,
    /// The fields, in order.
    #[prost(message, repeated, tag = "2")]
    pub values: Vec<PairValue>,
}

/// One field of a named tuple.
#[derive(Clone, PartialEq, Message)]
pub struct PairValue {
    /// The field's name.
    #[prost(string, tag = "1")]
    pub key: String,
    /// Its value.
    #[prost(message, optional, tag = "2")]
    pub value: Option<StructuredValue>,
}

/// A `tf.TensorSpec`.
#[derive(Clone, PartialEq, Message)]
pub struct TensorSpecProto {
    /// The name, which may be empty.
    #[prost(string, tag = "1")]
    pub name: String,
    /// The shape.
    #[prost(message, optional, tag = "2")]
    pub shape: Option<TensorShapeProto>,
    /// The element type, by [code](crate::DataType::from_code).
    #[prost(int32, tag = "3")]
    pub dtype: i32,
}

/// A tensor spec with bounds on the values.
#[derive(Clone, PartialEq, Message)]
pub struct BoundedTensorSpecProto {
    /// The name, which may be empty.
    #[prost(string, tag = "1")]
    pub name: String,
    /// The shape.
    #[prost(message, optional, tag = "2")]
    pub shape: Option<TensorShapeProto>,
    /// The element type, by [code](crate::DataType::from_code).
    #[prost(int32, tag = "3")]
    pub dtype: i32,
    /// The least value.
    #[prost(message, optional, tag = "4")]
    pub minimum: Option<TensorProto>,
    /// The greatest value.
    #[prost(message, optional, tag = "5")]
    pub maximum: Option<TensorProto>,
}

/// A `tf.TypeSpec`.
#[derive(Clone, PartialEq, Message)]
pub struct TypeSpecProto {
    /// The class, such as [`Self::SPARSE_TENSOR`] or [`Self::RAGGED_TENSOR`].
    #[prost(int32, tag = "1")]
    pub type_spec_class: i32,
    /// The arguments that rebuild the spec.
    #[prost(message, optional, tag = "2")]
    pub type_state: Option<StructuredValue>,
    /// The name of the class.
    #[prost(string, tag = "3")]
    pub type_spec_class_name: String,
    /// How many tensors a value flattens to.
    #[prost(int32, tag = "4")]
    pub num_flat_components: i32,
}

impl TypeSpecProto {
    /// The class of `tf.SparseTensorSpec`.
    pub const SPARSE_TENSOR: i32 = 1;
    /// The class of `tf.RaggedTensorSpec`.
    pub const RAGGED_TENSOR: i32 = 3;
}
