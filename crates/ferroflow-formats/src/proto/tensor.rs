//! Tensors and shapes as graphs store them.

use prost::Message;

use crate::Bytes;

/// A shape, whose rank or sizes may be unknown.
#[derive(Clone, PartialEq, Message)]
pub struct TensorShapeProto {
    /// The dimensions, outermost first.
    #[prost(message, repeated, tag = "2")]
    pub dim: Vec<Dim>,
    /// Whether even the number of dimensions is unknown.
    #[prost(bool, tag = "3")]
    pub unknown_rank: bool,
}

/// One dimension of a [`TensorShapeProto`].
#[derive(Clone, PartialEq, Message)]
pub struct Dim {
    /// The size, or -1 if it is unknown.
    #[prost(int64, tag = "1")]
    pub size: i64,
}

/// A constant tensor. [`TensorProto::to_array`] reads its values, whichever field holds them.
#[derive(Clone, PartialEq, Message)]
pub struct TensorProto {
    /// The element type, by [code](crate::DataType::from_code).
    #[prost(int32, tag = "1")]
    pub dtype: i32,
    /// The shape; absent means a scalar.
    #[prost(message, optional, tag = "2")]
    pub tensor_shape: Option<TensorShapeProto>,
    /// Every element, packed. If this is empty, the list that suits the type holds them.
    #[prost(bytes = "bytes", tag = "4")]
    pub tensor_content: Bytes,
    /// `float32` elements.
    #[prost(float, repeated, tag = "5")]
    pub float_val: Vec<f32>,
    /// `float64` elements.
    #[prost(double, repeated, tag = "6")]
    pub double_val: Vec<f64>,
    /// `int32` elements, and those of narrower integers.
    #[prost(int32, repeated, tag = "7")]
    pub int_val: Vec<i32>,
    /// `string` elements.
    #[prost(bytes, repeated, tag = "8")]
    pub string_val: Vec<Vec<u8>>,
    /// `complex64` elements, real part first.
    #[prost(float, repeated, tag = "9")]
    pub scomplex_val: Vec<f32>,
    /// `int64` elements.
    #[prost(int64, repeated, tag = "10")]
    pub int64_val: Vec<i64>,
    /// `bool` elements.
    #[prost(bool, repeated, tag = "11")]
    pub bool_val: Vec<bool>,
    /// `complex128` elements, real part first.
    #[prost(double, repeated, tag = "12")]
    pub dcomplex_val: Vec<f64>,
    /// The bits of `float16` or `bfloat16` elements.
    #[prost(int32, repeated, tag = "13")]
    pub half_val: Vec<i32>,
    /// `variant` elements.
    #[prost(message, repeated, tag = "15")]
    pub variant_val: Vec<VariantTensorDataProto>,
    /// `uint32` elements.
    #[prost(uint32, repeated, tag = "16")]
    pub uint32_val: Vec<u32>,
    /// `uint64` elements.
    #[prost(uint64, repeated, tag = "17")]
    pub uint64_val: Vec<u64>,
}

/// One encoded `variant` value, such as a tensor list.
#[derive(Clone, PartialEq, Message)]
pub struct VariantTensorDataProto {
    /// The C++ type that it decodes to.
    #[prost(string, tag = "1")]
    pub type_name: String,
    /// Whatever that type stores besides tensors.
    #[prost(bytes, tag = "2")]
    pub metadata: Vec<u8>,
    /// The tensors inside the value.
    #[prost(message, repeated, tag = "3")]
    pub tensors: Vec<TensorProto>,
}

/// What a resource or variant handle refers to.
#[derive(Clone, PartialEq, Message)]
pub struct DtypeAndShape {
    /// The element type, by [code](crate::DataType::from_code).
    #[prost(int32, tag = "1")]
    pub dtype: i32,
    /// The shape.
    #[prost(message, optional, tag = "2")]
    pub shape: Option<TensorShapeProto>,
}
