//! Conversions between tensor and shape messages and plain arrays.

use super::{Dim, TensorProto, TensorShapeProto};
use crate::array::{byte_len, element_count};
use crate::error::{ensure, error};
use crate::{ArrayData, DataType, RawArray, Result, memory, wire};

impl TensorShapeProto {
    /// A shape of known rank. A size of -1 is unknown.
    pub fn from_sizes(sizes: impl IntoIterator<Item = i64>) -> Self {
        Self { dim: sizes.into_iter().map(|size| Dim { size }).collect(), unknown_rank: false }
    }

    /// A fully known shape.
    pub fn from_shape(shape: &[usize]) -> Self {
        Self::from_sizes(shape.iter().map(|&size| size as i64))
    }

    /// The sizes, with -1 for those unknown, or `None` if the rank is unknown.
    pub fn sizes(&self) -> Option<Vec<i64>> {
        (!self.unknown_rank).then(|| self.dim.iter().map(|dim| dim.size).collect())
    }

    /// The shape. Fails unless it is fully known and its elements can be counted.
    pub fn to_shape(&self) -> Result<Vec<usize>> {
        let sizes = self.sizes().ok_or_else(|| error!(Corrupt, "a stored tensor has an unknown rank"))?;
        let shape: Result<Vec<usize>, _> = sizes.iter().map(|&size| size.try_into()).collect();
        let shape = shape.map_err(|_| error!(Corrupt, "a stored tensor has the impossible shape {sizes:?}"))?;
        element_count(&shape)?;
        Ok(shape)
    }
}

impl TensorProto {
    /// A message that takes over an array's data. Fails if the array is inconsistent.
    pub fn from_array(array: RawArray) -> Result<Self> {
        array.check()?;
        let tensor_shape = Some(TensorShapeProto::from_shape(&array.shape));
        let empty = Self { dtype: array.dtype.code(), tensor_shape, ..Self::default() };
        Ok(match array.data {
            ArrayData::Bytes(tensor_content) => Self { tensor_content, ..empty },
            ArrayData::Strings(string_val) => Self { string_val, ..empty },
        })
    }

    /// The values, which share packed content with the message. A list shorter than the shape repeats its last value, and an empty one means zeros.
    ///
    /// Fails for resources and variants, and where a list would expand to more than `max_bytes`.
    pub fn to_array(&self, max_bytes: usize) -> Result<RawArray> {
        let content = &self.tensor_content;
        let dtype = DataType::from_code(self.dtype)?;
        let shape = self.tensor_shape.as_ref().map_or(Ok(Vec::new()), TensorShapeProto::to_shape)?;
        let count = element_count(&shape)?;
        if dtype == DataType::String {
            return RawArray::from_strings(shape, self.strings(content, count, max_bytes)?);
        }
        if content.is_empty() {
            return RawArray::from_bytes(dtype, shape, self.expand_list(dtype, count, max_bytes)?);
        }
        let (got, needed) = (content.len(), byte_len(dtype, &shape)?);
        ensure!(got == needed, Corrupt, "a {dtype} constant of shape {shape:?} needs {needed} bytes, and has {got}");
        RawArray::from_shared(dtype, shape, content.clone())
    }

    fn strings(&self, mut content: &[u8], count: usize, max_bytes: usize) -> Result<Vec<Vec<u8>>> {
        if !content.is_empty() {
            let lengths = wire::take_lengths(&mut content, count)?;
            return wire::split_strings(content, &lengths);
        }
        let last = self.string_val.last().map_or(&[][..], Vec::as_slice);
        let repeats = count.saturating_sub(self.string_val.len());
        memory::bounded(repeats as u64, memory::STRING_OVERHEAD + last.len(), max_bytes)?;
        let mut strings = memory::with_capacity(count)?;
        for index in 0..count {
            strings.push(memory::copied(self.string_val.get(index).map_or(last, Vec::as_slice))?);
        }
        Ok(strings)
    }

    fn expand_list(&self, dtype: DataType, count: usize, max_bytes: usize) -> Result<Vec<u8>> {
        use DataType::*;
        let width = dtype.fixed_size()?;
        let mut bytes = memory::zeroed(memory::bounded(count as u64, width, max_bytes)?)?;
        let out = bytes.as_mut_slice();
        let mut filled = match dtype {
            Float32 => pack(out, &self.float_val, f32::to_le_bytes),
            Float64 => pack(out, &self.double_val, f64::to_le_bytes),
            Complex64 => pack(out, &self.scomplex_val, f32::to_le_bytes),
            Complex128 => pack(out, &self.dcomplex_val, f64::to_le_bytes),
            Float16 | BFloat16 => pack(out, &self.half_val, |bits| (bits as u16).to_le_bytes()),
            Int8 | UInt8 | QInt8 | QUInt8 => pack(out, &self.int_val, |value| [value as u8]),
            Int16 | UInt16 | QInt16 | QUInt16 => pack(out, &self.int_val, |value| (value as u16).to_le_bytes()),
            Int32 | QInt32 => pack(out, &self.int_val, i32::to_le_bytes),
            Int64 => pack(out, &self.int64_val, i64::to_le_bytes),
            UInt32 => pack(out, &self.uint32_val, u32::to_le_bytes),
            UInt64 => pack(out, &self.uint64_val, u64::to_le_bytes),
            Bool => pack(out, &self.bool_val, |value| [u8::from(value)]),
            String | Resource | Variant => unreachable!("{dtype} has no fixed size"),
        };
        ensure!(filled % width == 0, Corrupt, "a {dtype} constant lacks its last imaginary part");
        if let Some(last) = filled.checked_sub(width) {
            // Each pass doubles the run of copies of the last value.
            while filled < out.len() {
                let run = (filled - last).min(out.len() - filled);
                out.copy_within(last..last + run, filled);
                filled += run;
            }
        }
        Ok(bytes)
    }
}

/// Writes as many values as fit, which is how TensorFlow treats a list that is too long. Returns the bytes written.
fn pack<T: Copy, const N: usize>(out: &mut [u8], values: &[T], to_bytes: impl Fn(T) -> [u8; N]) -> usize {
    for (cell, &value) in out.as_chunks_mut().0.iter_mut().zip(values) {
        *cell = to_bytes(value);
    }
    out.len().min(values.len() * N)
}
