//! `.tflite` files. A tensor or an operator is decoded when it is asked for, so work follows what is used.

mod flexbuffer;
mod names;
mod sparsity;
mod tensor;
pub mod write;

use std::collections::BTreeSet;

pub use crate::flatbuffer::{Scalar, Table};
pub use flexbuffer::Flex;
pub use tensor::{Blocks, TensorInfo, data_type};

use crate::Bytes;
use crate::error::{Result, ensure, error};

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

/// One call of an op.
pub struct Operator<'a> {
    /// A builtin's name, such as `CONV_2D`, or a custom op's.
    pub name: String,
    /// Whether it is a custom op.
    pub is_custom: bool,
    /// The version of the op.
    pub version: i32,
    /// The numbers of its input tensors, with -1 for one that is absent.
    pub inputs: Vec<i32>,
    /// The numbers of its output tensors.
    pub outputs: Vec<i32>,
    /// A builtin's options.
    pub options: Table<'a>,
    /// A custom op's options, which are usually a [`Flex`] buffer.
    pub custom_options: &'a [u8],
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
    pub fn tensor(&self, number: i32) -> Result<TensorInfo<'a>> {
        TensorInfo::read(self.model, numbered(&self.tensors, number.into(), "tensor")?)
    }

    /// The kinds of its tensors that cannot be read, such as "8-bit floats".
    pub fn unsupported_tensors(&self) -> Result<BTreeSet<String>> {
        self.tensors.iter().filter_map(|&table| tensor::unsupported_kind(table).transpose()).collect()
    }

    /// The operators, in the order in which they run.
    pub fn operators(&self) -> impl Iterator<Item = Result<Operator<'a>>> {
        self.operators.iter().map(|table| {
            let code = numbered(&self.model.codes, table.get(0, 0u32)?.into(), "operator code")?;
            // Old files fill only the byte, and new ones fill it with no more than it holds.
            let builtin = names::builtin(code.get(3, 0)?.max(code.get(0, 0i8)?.into()));
            let is_custom = builtin == "CUSTOM";
            // The first union of options ran out of numbers, so later builtins use a second.
            let options = if table.table(12)?.is_present() { table.table(12)? } else { table.table(4)? };
            Ok(Operator {
                name: if is_custom { code.text(1)? } else { builtin },
                is_custom,
                version: code.get(2, 1)?,
                inputs: table.vector(1)?,
                outputs: table.vector(2)?,
                options,
                custom_options: table.bytes_here_or_after(5, 9)?,
            })
        })
    }
}
