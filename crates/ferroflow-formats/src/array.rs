//! The one array type that every format reads and writes.

use crate::error::{ensure, error};
use crate::{Bytes, DataType, Result, memory};

/// TensorFlow's own limit.
const MAX_RANK: usize = 254;

/// A dense, row-major array. Those that readers return are consistent, and their booleans are 0 or 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RawArray {
    /// The element type.
    pub dtype: DataType,
    /// The size of each dimension; empty for a scalar.
    pub shape: Vec<usize>,
    /// The elements.
    pub data: ArrayData,
}

/// The elements of a [`RawArray`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ArrayData {
    /// Numbers or booleans, little-endian and packed. They may be shared with a tensor, or lie in a mapped file.
    Bytes(Bytes),
    /// Byte strings.
    Strings(Vec<Vec<u8>>),
}

/// The type and shape of a stored array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Info {
    /// The element type.
    pub dtype: DataType,
    /// The shape of the whole array, even if it is stored in parts.
    pub shape: Vec<usize>,
}

impl RawArray {
    /// An array of numbers or booleans. Fails unless `bytes` is as long as the type and shape need.
    pub fn from_bytes(dtype: DataType, shape: Vec<usize>, mut bytes: Vec<u8>) -> Result<Self> {
        check_bytes(dtype, &shape, bytes.len())?;
        dtype.normalize(&mut bytes);
        Ok(Self { dtype, shape, data: ArrayData::Bytes(bytes.into()) })
    }

    /// As [`from_bytes`](Self::from_bytes), for bytes that others hold too. Only booleans are copied.
    pub fn from_shared(dtype: DataType, shape: Vec<usize>, bytes: Bytes) -> Result<Self> {
        if dtype == DataType::Bool {
            return Self::from_bytes(dtype, shape, memory::copied(&bytes)?);
        }
        check_bytes(dtype, &shape, bytes.len())?;
        Ok(Self { dtype, shape, data: ArrayData::Bytes(bytes) })
    }

    /// An array of strings. Fails unless there are as many as the shape needs.
    pub fn from_strings(shape: Vec<usize>, strings: Vec<Vec<u8>>) -> Result<Self> {
        let array = Self { dtype: DataType::String, shape, data: ArrayData::Strings(strings) };
        array.check()?;
        Ok(array)
    }

    /// Checks that the type, shape and data agree, which public fields cannot promise.
    pub(crate) fn check(&self) -> Result<()> {
        let Self { dtype, shape, data } = self;
        match data {
            ArrayData::Bytes(bytes) => check_bytes(*dtype, shape, bytes.len()),
            ArrayData::Strings(strings) => {
                let (got, needed) = (strings.len(), element_count(shape)?);
                ensure!(*dtype == DataType::String, InvalidArgument, "an array of {dtype} cannot hold strings");
                ensure!(got == needed, InvalidArgument, "shape {shape:?} needs {needed} strings, got {got}");
                Ok(())
            }
        }
    }
}

pub(crate) fn check_bytes(dtype: DataType, shape: &[usize], len: usize) -> Result<()> {
    let needed = byte_len(dtype, shape)?;
    ensure!(len == needed, InvalidArgument, "{dtype} of shape {shape:?} needs {needed} bytes, got {len}");
    Ok(())
}

/// The number of elements. Zero sizes excuse no overflow among the others, so strides of a checked shape are safe.
pub(crate) fn element_count(shape: &[usize]) -> Result<usize> {
    ensure!(shape.len() <= MAX_RANK, TooLarge, "a shape has {} dimensions, and the limit is {MAX_RANK}", shape.len());
    let product = shape.iter().try_fold(1isize, |product, &size| product.checked_mul(size.max(1).try_into().ok()?));
    product.map(|_| shape.iter().product()).ok_or_else(|| error!(TooLarge, "shape {shape:?} has too many elements"))
}

pub(crate) fn byte_len(dtype: DataType, shape: &[usize]) -> Result<usize> {
    memory::bounded(element_count(shape)? as u64, dtype.fixed_size()?, isize::MAX as usize)
}

/// The offset of each element of a strided box, in row-major order. `shape` must have passed [`element_count`].
pub(crate) fn offsets<'a>(shape: &'a [usize], strides: &'a [usize]) -> impl Iterator<Item = usize> + 'a {
    let (mut index, mut offset) = (vec![0; shape.len()], 0);
    (0..shape.iter().product()).map(move |_: usize| {
        let current = offset;
        for axis in (0..shape.len()).rev() {
            if index[axis] + 1 < shape[axis] {
                index[axis] += 1;
                offset += strides[axis];
                break;
            }
            offset -= index[axis] * strides[axis];
            index[axis] = 0;
        }
        current
    })
}

/// A fixed-width string without the padding after it.
pub(crate) fn unpadded(cell: &[u8], padding: u8) -> &[u8] {
    &cell[..cell.iter().rposition(|&byte| byte != padding).map_or(0, |last| last + 1)]
}
