//! HDF5's descriptions of numeric types, under h5py's conventions for booleans and complex numbers.

use hdf5_pure::{
    CompoundTypeBuilder, Datatype, DatatypeByteOrder, EnumTypeBuilder, FixedPointLayout, FloatingPointLayout,
};

use crate::DataType::{self, *};

const IEEE754_BINARY16: FloatingPointLayout = FloatingPointLayout {
    bit_offset: 0,
    bit_precision: 16,
    exponent_location: 10,
    exponent_size: 5,
    mantissa_location: 0,
    mantissa_size: 10,
    exponent_bias: 15,
};

/// How a type is described in a file, if it can be.
pub(super) fn to_stored(dtype: DataType, byte_order: DatatypeByteOrder) -> Option<Datatype> {
    let size = dtype.size()? as u32;
    let integer = |signed| FixedPointLayout { signed, bit_offset: 0, bit_precision: size as u16 * 8 };
    Some(match dtype {
        Int8 | Int16 | Int32 | Int64 => Datatype::FixedPoint { size, byte_order, layout: integer(true) },
        UInt8 | UInt16 | UInt32 | UInt64 => Datatype::FixedPoint { size, byte_order, layout: integer(false) },
        Float16 => Datatype::FloatingPoint { size, byte_order, layout: IEEE754_BINARY16 },
        Float32 => Datatype::FloatingPoint { size, byte_order, layout: FloatingPointLayout::IEEE754_BINARY32 },
        Float64 => Datatype::FloatingPoint { size, byte_order, layout: FloatingPointLayout::IEEE754_BINARY64 },
        BFloat16 => Datatype::Opaque { size, tag: Vec::new() },
        Bool => {
            EnumTypeBuilder::with_base(to_stored(Int8, byte_order)?).value("FALSE", 0).value("TRUE", 1).build().ok()?
        }
        Complex64 | Complex128 => {
            let part = to_stored(if dtype == Complex64 { Float32 } else { Float64 }, byte_order)?;
            CompoundTypeBuilder::new().field("r", part.clone()).field("i", part).build().ok()?
        }
        _ => return None,
    })
}

/// The type that a file describes, and whether it is big-endian. Any opaque pair of bytes gives `bfloat16`.
pub(super) fn from_stored(stored: &Datatype) -> Option<(DataType, bool)> {
    if let Datatype::Opaque { size: 2, .. } = stored {
        return Some((BFloat16, false));
    }
    [Float32, Float64, Float16, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Bool, Complex64, Complex128]
        .into_iter()
        .flat_map(|dtype| [(dtype, false), (dtype, true)])
        .find(|&(dtype, big_endian)| {
            let order = if big_endian { DatatypeByteOrder::BigEndian } else { DatatypeByteOrder::LittleEndian };
            to_stored(dtype, order).as_ref() == Some(stored)
        })
}
