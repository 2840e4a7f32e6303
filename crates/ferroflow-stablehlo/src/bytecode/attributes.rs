//! VHLO's attributes, and the few of MLIR's own that hold them.

use std::rc::Rc;

use ferroflow_core::{DType, ErrorKind, Result, Tensor, TensorShape};

use super::cursor::{Cursor, damaged, entry};
use super::tables::{Encoding, Entry, Tables};
use crate::module::{Attribute, Constant, Dictionary};

/// Attributes may refer to each other, and in a damaged file to themselves.
const DEEPEST: usize = 16;

/// The codes that say which kind an attribute is of.
mod code {
    pub const BUILTIN_DICTIONARY: u64 = 1;
    pub const BUILTIN_STRING: u64 = 2;

    pub const ARRAY: u64 = 1;
    pub const BOOLEAN: u64 = 2;
    pub const COMPARISON_DIRECTION: u64 = 3;
    pub const COMPARISON_TYPE: u64 = 4;
    pub const DICTIONARY: u64 = 6;
    pub const FFT_TYPE: u64 = 7;
    pub const FLOAT: u64 = 8;
    pub const INTEGER: u64 = 9;
    pub const STRING: u64 = 14;
    pub const TENSOR: u64 = 15;
    pub const TRANSPOSE: u64 = 16;
}

impl Tables<'_> {
    /// The attribute that the next integer numbers.
    pub(super) fn attribute(&self, cursor: &mut Cursor) -> Result<Rc<Attribute>> {
        self.attribute_at_depth(cursor, 0)
    }

    fn attribute_at_depth(&self, cursor: &mut Cursor, depth: usize) -> Result<Rc<Attribute>> {
        let index = cursor.index()?;
        let kept = entry(&self.read_attributes, index)?;
        if let Some(attribute) = kept.get() {
            return Ok(attribute.clone());
        }
        if depth > DEEPEST {
            return Err(damaged("attributes are nested too deep"));
        }
        let attribute = match self.decode(self.attributes[index], depth + 1) {
            // The operation that needs it has a result of that type, and names it.
            Err(error) if error.kind() == ErrorKind::Unimplemented => Attribute::Other,
            decoded => decoded?,
        };
        Ok(kept.get_or_init(|| attribute.into()).clone())
    }

    fn decode(&self, Entry { encoding, mut bytes }: Entry, depth: usize) -> Result<Attribute> {
        use Encoding::{Builtin, Vhlo};
        use code::*;
        if encoding == Encoding::Other {
            return Ok(Attribute::Other);
        }
        Ok(match (encoding, bytes.unsigned()?) {
            (Builtin, BUILTIN_STRING) | (Vhlo, STRING) => Attribute::Text(bytes.pick(&self.strings)?.clone()),
            (Builtin, BUILTIN_DICTIONARY) | (Vhlo, DICTIONARY) => self.dictionary(bytes, depth)?,
            (Vhlo, ARRAY) => Attribute::List(bytes.list(|bytes| self.attribute_at_depth(bytes, depth))?),
            (Vhlo, BOOLEAN | COMPARISON_DIRECTION | COMPARISON_TYPE | FFT_TYPE | TRANSPOSE) => {
                Attribute::Integer(bytes.unsigned()? as i64)
            }
            (Vhlo, INTEGER | FLOAT) => self.number(bytes)?,
            (Vhlo, TENSOR) => Attribute::Tensor(self.constant(bytes)?),
            _ => Attribute::Other,
        })
    }

    fn dictionary(&self, mut bytes: Cursor, depth: usize) -> Result<Attribute> {
        let entries = bytes.list(|bytes| {
            let Attribute::Text(name) = &*self.attribute_at_depth(bytes, depth)? else {
                return Err(damaged("an attribute's name is not text"));
            };
            Ok((name.clone(), self.attribute_at_depth(bytes, depth)?))
        })?;
        Ok(Attribute::Dictionary(Dictionary::from_iter(entries).into()))
    }

    /// A number is stored as its bits.
    fn number(&self, mut bytes: Cursor) -> Result<Attribute> {
        Ok(match self.element_type(bytes.index()?)? {
            DType::Int64 => Attribute::Integer(bytes.signed()?),
            DType::Int32 => Attribute::Integer((bytes.signed()? as i32).into()),
            DType::Float64 => Attribute::Float(f64::from_bits(bytes.signed()? as u64)),
            DType::Float32 => Attribute::Float(f32::from_bits(bytes.signed()? as u32).into()),
            _ => Attribute::Other,
        })
    }

    fn constant(&self, mut bytes: Cursor) -> Result<Constant> {
        let spec = self.tensor_type(bytes.index()?)?;
        let shape = spec.shape().clone();
        let count = shape.num_elements().ok_or_else(|| damaged("a constant has no fixed shape"))?;
        let data = bytes.blob()?;
        let values = match spec.dtype() {
            DType::Bool => bools(data, count, &shape)?,
            dtype if data.len() == dtype.size() => Tensor::from_bytes(data.to_vec(), dtype, TensorShape::scalar())?,
            dtype => Tensor::from_bytes(data.to_vec(), dtype, &shape).map_err(|error| damaged(error.message()))?,
        };
        Ok(Constant { values, shape })
    }
}

/// Bools are packed eight to a byte. One byte of equal bits stands for any number of them.
fn bools(data: &[u8], count: usize, shape: &TensorShape) -> Result<Tensor> {
    if let [byte @ (0 | 0xff)] = *data {
        return Tensor::from_vec(vec![byte != 0], TensorShape::scalar());
    }
    if data.len() != count.div_ceil(8) {
        return Err(damaged(format_args!("{} bytes do not hold {count} bools", data.len())));
    }
    Tensor::from_vec((0..count).map(|bit| data[bit / 8] >> (bit % 8) & 1 == 1).collect(), shape)
}
