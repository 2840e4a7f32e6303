//! Dtypes, shapes, tensors and attributes, to and from their protobufs.

use ferroflow_formats::proto::{self, AttrKind, AttrList, TensorProto, TensorShapeProto};
use ferroflow_formats::{DEFAULT_MAX_BYTES, DataType};

use crate::formats::{from_data_type, from_raw};
use crate::{AttrValue, ByteString, DType, Result, Tensor, TensorShape, bail, error};

pub(super) fn read_dtype(code: i32) -> Result<DType> {
    /// Version 1 marks a reference to a variable by adding this to the code.
    const REFERENCE: i32 = 100;
    from_data_type(DataType::from_code(if code > REFERENCE { code - REFERENCE } else { code })?)
}

pub(super) fn read_shape(shape: Option<&TensorShapeProto>) -> TensorShape {
    shape.and_then(TensorShapeProto::sizes).map_or_else(TensorShape::unknown, TensorShape::from)
}

pub(super) fn read_tensor(tensor: &TensorProto) -> Result<Tensor> {
    from_raw(tensor.to_array(DEFAULT_MAX_BYTES)?)
}

/// Any attribute but a function.
pub(super) fn read_attr(value: &proto::AttrValue) -> Result<AttrValue> {
    Ok(match value.value.as_ref().ok_or_else(|| error!(DataLoss, "the attribute has no value"))? {
        AttrKind::S(text) => AttrValue::String(text.clone().into()),
        AttrKind::I(number) => AttrValue::Int(*number),
        AttrKind::F(number) => AttrValue::Float(*number),
        AttrKind::B(flag) => AttrValue::Bool(*flag),
        AttrKind::Type(code) => AttrValue::Type(read_dtype(*code)?),
        AttrKind::Shape(shape) => AttrValue::Shape(read_shape(Some(shape))),
        AttrKind::Tensor(tensor) => AttrValue::Tensor(read_tensor(tensor)?),
        AttrKind::List(list) => read_list(list)?,
        AttrKind::Func(_) | AttrKind::Placeholder(_) => bail!("the attribute is a function or a template"),
    })
}

fn read_list(list: &AttrList) -> Result<AttrValue> {
    let lists = [
        AttrValue::Strings(list.s.iter().cloned().map(ByteString::from).collect()),
        AttrValue::Floats(list.f.clone()),
        AttrValue::Bools(list.b.clone()),
        AttrValue::Types(list.r#type.iter().map(|&code| read_dtype(code)).collect::<Result<_>>()?),
        AttrValue::Shapes(list.shape.iter().map(|shape| read_shape(Some(shape))).collect()),
        AttrValue::Tensors(list.tensor.iter().map(read_tensor).collect::<Result<_>>()?),
    ];
    Ok(lists.into_iter().find(|list| !list.is_empty_list()).unwrap_or_else(|| AttrValue::Ints(list.i.clone())))
}
