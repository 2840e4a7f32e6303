//! What a file says of a tensor, and a constant's value.

use super::sparsity::Sparsity;
use super::{Model, Table, numbered};
use crate::array::{byte_len, element_count};
use crate::error::{Result, ensure, error};
use crate::flatbuffer::span;
use crate::{Bytes, DataType, RawArray, memory};

/// What the file says of a tensor.
pub struct TensorInfo<'a> {
    /// Its name.
    pub name: String,
    /// Its element type. Integers of fewer than eight bits are widened to eight.
    pub dtype: DataType,
    /// The bits of such an integer, of which the file packs several into a byte.
    pub packed_bits: Option<usize>,
    /// Its shape until the inputs are resized.
    pub shape: Vec<usize>,
    /// The same with -1 for the sizes that may change, or nothing.
    pub shape_signature: Vec<i32>,
    /// For a quantised tensor, one scale or one for each index along `quantized_axis`.
    pub scales: Vec<f32>,
    /// The integer that stands for zero, for each scale.
    pub zero_points: Vec<i64>,
    /// The axis of several scales.
    pub quantized_axis: i32,
    /// For a constant that is quantised in blocks, which has no `scales`.
    pub blocks: Option<Blocks>,
    /// Whether it is a state that an operator keeps between calls.
    pub is_variable: bool,
    sparsity: Table<'a>,
    data: Bytes,
}

/// Quantisation with a scale for each block of a tensor.
pub struct Blocks {
    /// The number of the tensor of scales.
    pub scales: i32,
    /// The number of the tensor of zero points, unless they are all zero.
    pub zero_points: Option<i32>,
    /// A block's size along each axis.
    pub shape: Vec<i32>,
}

/// The element type of a code in the file.
pub fn data_type(code: i8) -> Result<DataType> {
    use DataType::*;
    const IN_ORDER: [DataType; 21] = [
        Float32, Float16, Int32, UInt8, Int64, String, Bool, Int16, Complex64, Int8, Float64, Complex128, UInt64,
        Resource, Variant, UInt32, UInt16, Int8, BFloat16, Int8, UInt8,
    ];
    let known = IN_ORDER.get(code as usize).copied();
    known.ok_or_else(|| error!(Unsupported, "the tensor type {code} is not supported"))
}

/// The kind of a tensor that cannot be read.
pub(super) fn unsupported_kind(tensor: Table) -> Result<Option<String>> {
    const FLOAT8: [i8; 2] = [21, 22];
    const BLOCKWISE: u8 = 2;
    let code = tensor.get(1, 0)?;
    let quantization = tensor.table(4)?;
    Ok(Some(if FLOAT8.contains(&code) {
        "8-bit floats".to_owned()
    } else if data_type(code).is_err() {
        format!("tensors of type {code}")
    } else if tensor.get(10, 0u32)? != 0 {
        "weights in another file".to_owned()
    } else if quantization.table(5)?.is_present() && quantization.get(4, 0u8)? != BLOCKWISE {
        "tensors with custom or multi-axis quantisation".to_owned()
    } else {
        return Ok(None);
    }))
}

fn packed_bits(code: i8) -> Option<usize> {
    const INT4: i8 = 17;
    const INT2: i8 = 19;
    const UINT4: i8 = 20;
    match code {
        INT4 | UINT4 => Some(4),
        INT2 => Some(2),
        _ => None,
    }
}

impl Blocks {
    fn read(quantization: Table, rank: usize) -> Result<Option<Self>> {
        let details = quantization.table(5)?;
        if !details.is_present() {
            return Ok(None);
        }
        let mut shape = details.vector(3)?;
        if shape.is_empty() {
            shape = vec![1; rank.saturating_sub(1)];
            shape.push(details.get(2, 0)?);
        }
        // Writers say that there are none with -1, or by leaving the field out.
        let zero_points = Some(details.get(1, 0)?).filter(|&tensor| tensor > 0);
        Ok(Some(Self { scales: details.get(0, 0)?, zero_points, shape }))
    }
}

impl<'a> TensorInfo<'a> {
    pub(super) fn read(model: &Model, table: Table<'a>) -> Result<Self> {
        if let Some(kind) = unsupported_kind(table)? {
            return Err(error!(Unsupported, "{kind} are not supported"));
        }
        let name = table.text(3)?;
        let buffer = numbered(&model.buffers, table.get(2, 0u32)?.into(), "buffer")?;
        let size =
            |size: i32| usize::try_from(size).map_err(|_| error!(Corrupt, "tensor {name:?} has the size {size}"));
        let shape = table.vector(0)?.into_iter().map(size).collect::<Result<Vec<_>>>()?;
        let quantization = table.table(4)?;
        let blocks = Blocks::read(quantization, shape.len())?;
        Ok(Self {
            dtype: data_type(table.get(1, 0)?)?,
            packed_bits: packed_bits(table.get(1, 0)?),
            shape_signature: table.vector(7)?,
            scales: if blocks.is_some() { Vec::new() } else { quantization.vector(2)? },
            zero_points: quantization.vector(3)?,
            quantized_axis: quantization.get(6, 0)?,
            is_variable: table.flag(5)?,
            sparsity: table.table(6)?,
            data: model.file.slice_ref(buffer.bytes_here_or_after(0, 1)?),
            name,
            shape,
            blocks,
        })
    }

    /// Whether the file holds its value. An empty tensor needs no bytes for that, nor does a sparse one of zeros.
    pub fn is_constant(&self) -> bool {
        !self.data.is_empty() || self.shape.contains(&0) || self.sparsity.is_present()
    }

    /// The value of a constant. Plain numbers are shared with the file. A sparse one may unpack to `max_bytes`.
    pub fn value(&self, max_bytes: usize) -> Result<RawArray> {
        if self.dtype == DataType::String {
            return self.strings();
        }
        let is_sparse = self.sparsity.is_present() && !self.shape.contains(&0);
        let elements = match self.packed_bits {
            Some(bits) if is_sparse => self.widened(bits, self.data.len().saturating_mul(8 / bits))?.into(),
            Some(bits) => self.widened(bits, element_count(&self.shape)?)?.into(),
            None => self.data.clone(),
        };
        let elements = if is_sparse { self.densified(&elements, max_bytes)?.into() } else { elements };
        RawArray::from_shared(self.dtype, self.shape.clone(), elements)
    }

    /// The bytes that the file holds for it.
    pub fn stored_len(&self) -> usize {
        self.data.len()
    }

    /// A matrix of int4 as the file packs it, two to an int8, if each of its rows starts a byte. It is not copied.
    pub fn packed_int4_rows(&self) -> Result<Option<RawArray>> {
        let is_int4 = (self.dtype, self.packed_bits) == (DataType::Int8, Some(4)) && !self.sparsity.is_present();
        match self.shape[..] {
            [rows, len] if is_int4 && len.is_multiple_of(2) => {
                let packed = self.data.slice_ref(span(&self.data, 0, element_count(&self.shape)? / 2)?);
                RawArray::from_shared(self.dtype, vec![rows, len / 2], packed).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// The first `count` packed integers, with a byte for each. The low bits of a byte come first.
    fn widened(&self, bits: usize, count: usize) -> Result<Vec<u8>> {
        let per_byte = 8 / bits;
        let packed = span(&self.data, 0, count.div_ceil(per_byte))?;
        let mut wide = memory::zeroed(count)?;
        for (index, wide) in wide.iter_mut().enumerate() {
            let on_top = packed[index / per_byte] >> (index % per_byte * bits) << (8 - bits);
            *wide =
                if self.dtype == DataType::Int8 { (on_top as i8 >> (8 - bits)) as u8 } else { on_top >> (8 - bits) };
        }
        Ok(wide)
    }

    fn densified(&self, stored: &[u8], max_bytes: usize) -> Result<Vec<u8>> {
        let (len, size) = (byte_len(self.dtype, &self.shape)?, byte_len(self.dtype, &[])?);
        memory::bounded(len as u64, 1, max_bytes)?;
        let positions = Sparsity::read(self.sparsity, &self.shape)?.positions(stored.len() / size)?;
        ensure!(positions.len() <= stored.len() / size, Corrupt, "tensor {:?} lacks sparse elements", self.name);
        let mut dense = memory::zeroed(len)?;
        for (position, element) in positions.into_iter().zip(stored.chunks(size)) {
            dense[position * size..][..size].copy_from_slice(element);
        }
        Ok(dense)
    }

    /// The file has a count, where each string starts, where the last one ends, and then the bytes.
    fn strings(&self) -> Result<RawArray> {
        let words = || self.data.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word) as usize);
        let bounds: Vec<_> = words().skip(1).take(words().next().unwrap_or(0).saturating_add(1)).collect();
        ensure!(bounds.is_sorted(), Corrupt, "the strings of tensor {:?} overlap", self.name);
        let string = |pair: &[usize]| span(&self.data, pair[0], pair[1] - pair[0]).map(<[u8]>::to_vec);
        RawArray::from_strings(self.shape.clone(), bounds.windows(2).map(string).collect::<Result<_>>()?)
    }
}
