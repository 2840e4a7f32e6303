//! `.tflite` files. A tensor or an operator is decoded when it is asked for, so work follows what is used.

mod flatbuffer;
mod names;

pub use flatbuffer::{Scalar, Table};

use crate::error::{Result, ensure, error};
use crate::{Bytes, DataType, RawArray};

/// A model, borrowed from its file's bytes.
pub struct Model<'a> {
    file: &'a Bytes,
    root: Table<'a>,
    codes: Vec<Table<'a>>,
    subgraphs: Vec<Table<'a>>,
    buffers: Vec<Table<'a>>,
}

/// The main graph, or a function.
pub struct Subgraph<'a> {
    model: &'a Model<'a>,
    tensors: Vec<Table<'a>>,
    operators: Vec<Table<'a>>,
    /// The numbers of its input tensors.
    pub inputs: Vec<i32>,
    /// The numbers of its output tensors.
    pub outputs: Vec<i32>,
}

/// What the file says of a tensor.
pub struct TensorInfo {
    /// Its name.
    pub name: String,
    /// Its element type.
    pub dtype: DataType,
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
    /// Whether it is a state that an operator keeps between calls.
    pub is_variable: bool,
    data: Bytes,
}

/// One call of an op.
pub struct Operator<'a> {
    /// A builtin's name, such as `CONV_2D`, or a custom op's.
    pub name: String,
    /// The numbers of its input tensors, with -1 for one that is absent.
    pub inputs: Vec<i32>,
    /// The numbers of its output tensors.
    pub outputs: Vec<i32>,
    /// Its options.
    pub options: Table<'a>,
}

/// An entry point with named inputs and outputs.
pub struct Signature {
    /// Its name.
    pub key: String,
    /// The number of its subgraph.
    pub subgraph: usize,
    /// Each input's name and tensor.
    pub inputs: Vec<(String, i32)>,
    /// Each output's name and tensor.
    pub outputs: Vec<(String, i32)>,
}

/// The element type of a code in the file.
pub fn data_type(code: i8) -> Result<DataType> {
    use DataType::*;
    let first =
        [Float32, Float16, Int32, UInt8, Int64, String, Bool, Int16, Complex64, Int8, Float64, Complex128, UInt64];
    let known = first
        .into_iter()
        .chain([Resource, Variant, UInt32, UInt16])
        .zip(0..)
        .chain([(BFloat16, 18)])
        .find(|&(_, own)| own == code);
    known
        .map(|(dtype, _)| dtype)
        .ok_or_else(|| error!(Unsupported, "the tensor type {code}, such as 4-bit integers, is not supported"))
}

fn numbered<'a>(tables: &[Table<'a>], number: i64, kind: &str) -> Result<Table<'a>> {
    usize::try_from(number)
        .ok()
        .and_then(|number| tables.get(number))
        .copied()
        .ok_or_else(|| error!(Corrupt, "there is no {kind} {number}"))
}

impl<'a> Model<'a> {
    /// Finds the parts of a file.
    pub fn parse(bytes: &'a Bytes) -> Result<Self> {
        ensure!(bytes.get(4..8) == Some(b"TFL3"), Corrupt, "this is not a TensorFlow Lite model");
        let root = Table::root(bytes)?;
        Ok(Self { file: bytes, root, codes: root.tables(1)?, subgraphs: root.tables(2)?, buffers: root.tables(4)? })
    }

    /// How many subgraphs there are. The first is the main one.
    pub fn subgraph_count(&self) -> usize {
        self.subgraphs.len()
    }

    /// A subgraph by its number.
    pub fn subgraph(&self, number: usize) -> Result<Subgraph<'_>> {
        let table = numbered(&self.subgraphs, number as i64, "subgraph")?;
        Ok(Subgraph {
            model: self,
            tensors: table.tables(0)?,
            inputs: table.vector(1)?,
            outputs: table.vector(2)?,
            operators: table.tables(3)?,
        })
    }

    /// The signatures, which old files lack.
    pub fn signatures(&self) -> Result<Vec<Signature>> {
        let side = |table: Table, field| {
            table.tables(field)?.into_iter().map(|entry| Ok((entry.text(0)?, entry.get(1, 0)?))).collect::<Result<_>>()
        };
        let signature = |table: Table| {
            Ok(Signature {
                key: table.text(2)?,
                subgraph: table.get(4, 0u32)? as usize,
                inputs: side(table, 0)?,
                outputs: side(table, 1)?,
            })
        };
        self.root.tables(7)?.into_iter().map(signature).collect()
    }
}

impl<'a> Subgraph<'a> {
    /// How many tensors there are.
    pub fn tensor_count(&self) -> usize {
        self.tensors.len()
    }

    /// A tensor by its number.
    pub fn tensor(&self, number: i32) -> Result<TensorInfo> {
        let table = numbered(&self.tensors, number.into(), "tensor")?;
        let (name, quantization, buffer) =
            (table.text(3)?, table.table(4)?, numbered(&self.model.buffers, table.get(2, 0u32)?.into(), "buffer")?);
        let is_plain =
            !table.table(6)?.is_present() && !quantization.table(5)?.is_present() && table.get(10, 0u32)? == 0;
        ensure!(
            is_plain,
            Unsupported,
            "tensor {name:?} is sparse, quantised in blocks or in another file, which is not supported"
        );
        // The buffers of a file over 2 GiB follow the FlatBuffer.
        let data = match buffer.get(1, 0u64)? {
            0 | 1 => buffer.items(0, 1)?.1,
            start => flatbuffer::span(table.bytes, start as usize, buffer.get(2, 0u64)? as usize)?,
        };
        let size =
            |size: i32| usize::try_from(size).map_err(|_| error!(Corrupt, "tensor {name:?} has the size {size}"));
        Ok(TensorInfo {
            dtype: data_type(table.get(1, 0)?)?,
            shape: table.vector(0)?.into_iter().map(size).collect::<Result<_>>()?,
            shape_signature: table.vector(7)?,
            scales: quantization.vector(2)?,
            zero_points: quantization.vector(3)?,
            quantized_axis: quantization.get(6, 0)?,
            is_variable: table.flag(5)?,
            name,
            data: self.model.file.slice_ref(data),
        })
    }

    /// The operators, in the order in which they run.
    pub fn operators(&self) -> impl Iterator<Item = Result<Operator<'a>>> {
        self.operators.iter().map(|table| {
            let code = numbered(&self.model.codes, table.get(0, 0u32)?.into(), "operator code")?;
            // Old files fill only the byte, and new ones fill it with no more than it holds.
            let name = match names::builtin(code.get(3, 0)?.max(code.get(0, 0i8)?.into())) {
                custom if custom == "CUSTOM" => format!("{} (custom)", code.text(1)?),
                builtin => builtin,
            };
            Ok(Operator { name, inputs: table.vector(1)?, outputs: table.vector(2)?, options: table.table(4)? })
        })
    }
}

impl TensorInfo {
    /// Whether the file holds its value. An empty tensor needs no bytes for that.
    pub fn is_constant(&self) -> bool {
        !self.data.is_empty() || self.shape.contains(&0)
    }

    /// The value of a constant. Numbers are shared with the file.
    pub fn value(&self) -> Result<RawArray> {
        if self.dtype != DataType::String {
            return RawArray::from_shared(self.dtype, self.shape.clone(), self.data.clone());
        }
        // A count, where each string starts, where the last one ends, and then the bytes.
        let words = || self.data.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word) as usize);
        let bounds: Vec<_> = words().skip(1).take(words().next().unwrap_or(0).saturating_add(1)).collect();
        ensure!(bounds.is_sorted(), Corrupt, "the strings of tensor {:?} overlap", self.name);
        let string = |pair: &[usize]| flatbuffer::span(&self.data, pair[0], pair[1] - pair[0]).map(<[u8]>::to_vec);
        RawArray::from_strings(self.shape.clone(), bounds.windows(2).map(string).collect::<Result<_>>()?)
    }
}
