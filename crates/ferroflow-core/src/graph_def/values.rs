//! Dtypes, shapes, tensors and attributes, to and from their protobufs.

use ferroflow_formats::DataType;
use ferroflow_formats::proto::{self, AttrKind, AttrList, TensorProto, TensorShapeProto};

use crate::value::raw::{from_data_type, from_raw, to_data_type, to_raw};
use crate::{AttrValue, ByteString, DType, Result, Tensor, TensorShape, bail, error};

/// The dtype that a protobuf numbers.
pub fn read_dtype(code: i32) -> Result<DType> {
    /// Version 1 marks a reference to a variable by adding this to the code.
    const REFERENCE: i32 = 100;
    from_data_type(DataType::from_code(if code > REFERENCE { code - REFERENCE } else { code })?)
}

/// A shape, which is unknown if it is absent.
pub fn read_shape(shape: Option<&TensorShapeProto>) -> TensorShape {
    shape.and_then(TensorShapeProto::sizes).map_or_else(TensorShape::unknown, TensorShape::from)
}

pub(crate) fn read_tensor(tensor: &TensorProto) -> Result<Tensor> {
    from_raw(tensor.to_array(crate::limits::UNPACKED_BYTES.get())?)
}

/// Any attribute but a function.
pub(crate) fn read_attr(value: &proto::AttrValue) -> Result<AttrValue> {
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
    Ok(lists.into_iter().find(|list| list.list_len() != Some(0)).unwrap_or_else(|| AttrValue::Ints(list.i.clone())))
}

/// A dtype's number in a protobuf.
pub fn dtype_code(dtype: DType) -> i32 {
    to_data_type(dtype).code()
}

/// A shape as a protobuf.
pub fn write_shape(shape: &TensorShape) -> TensorShapeProto {
    let sizes = |sizes: Vec<Option<usize>>| {
        TensorShapeProto::from_sizes(sizes.into_iter().map(|size| size.map_or(-1, |size| size as i64)))
    };
    shape.as_list().map_or(TensorShapeProto { dim: Vec::new(), unknown_rank: true }, sizes)
}

fn write_tensor(tensor: &Tensor) -> Result<TensorProto> {
    Ok(TensorProto::from_array(to_raw(tensor)?)?)
}

/// Any attribute but a function.
pub fn write_attr(value: &AttrValue) -> Result<proto::AttrValue> {
    let mut list = AttrList::default();
    let lone = |kind| Ok(proto::AttrValue { value: Some(kind) });
    match value {
        AttrValue::Int(number) => return lone(AttrKind::I(*number)),
        AttrValue::Float(number) => return lone(AttrKind::F(*number)),
        AttrValue::Bool(flag) => return lone(AttrKind::B(*flag)),
        AttrValue::String(text) => return lone(AttrKind::S(text.to_vec())),
        AttrValue::Type(dtype) => return lone(AttrKind::Type(dtype_code(*dtype))),
        AttrValue::Shape(shape) => return lone(AttrKind::Shape(write_shape(shape))),
        AttrValue::Tensor(tensor) => return lone(AttrKind::Tensor(Box::new(write_tensor(tensor)?))),
        AttrValue::Ints(numbers) => list.i.clone_from(numbers),
        AttrValue::Floats(numbers) => list.f.clone_from(numbers),
        AttrValue::Bools(flags) => list.b.clone_from(flags),
        AttrValue::Strings(texts) => list.s.extend(texts.iter().map(|text| text.to_vec())),
        AttrValue::Types(dtypes) => list.r#type.extend(dtypes.iter().copied().map(dtype_code)),
        AttrValue::Shapes(shapes) => list.shape.extend(shapes.iter().map(write_shape)),
        AttrValue::Tensors(tensors) => list.tensor = tensors.iter().map(write_tensor).collect::<Result<_>>()?,
        AttrValue::Func(_) | AttrValue::Funcs(_) => bail!("a function is written into the library"),
    }
    lone(AttrKind::List(Box::new(list)))
}
