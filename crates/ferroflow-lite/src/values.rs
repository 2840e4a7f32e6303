//! The tensors of one run of a subgraph, each in the forms that its readers ask for.
//!
//! A tensor of int8 or uint8 with one scale is held as [`Bytes`], and any other as the real numbers that it stands for. A
//! constant is widened only if an operator has no other way to read it.

use std::collections::{BTreeMap, BTreeSet};

use ferroflow_formats::DataType;
use tf::internal::{UNPACKED_BYTES, from_raw};

use crate::import::folded;
use crate::integer::{ByteGrid, Bytes};
use crate::prelude::*;
use crate::quantization::{Grid, dequantize_blocks};

pub(crate) struct Values<'a> {
    pub subgraph: &'a tflite::Subgraph<'a>,
    /// How often each is an operator's input or the subgraph's output.
    readers: BTreeMap<i32, usize>,
    reals: BTreeMap<i32, Tensor>,
    bytes: BTreeMap<i32, Bytes>,
    /// The constant that each of these is the `DEQUANTIZE` of.
    widened: BTreeMap<i32, i32>,
    /// These are not constants, even if the file has values for them.
    written: BTreeSet<i32>,
}

impl<'a> Values<'a> {
    pub(crate) fn new(subgraph: &'a tflite::Subgraph<'a>) -> Self {
        let mut readers = BTreeMap::new();
        let inputs = subgraph.operators().flatten().flat_map(|operator| operator.inputs);
        inputs.chain(subgraph.outputs.iter().copied()).for_each(|tensor| *readers.entry(tensor).or_default() += 1);
        let (reals, bytes, widened, written) = Default::default();
        Self { subgraph, readers, reals, bytes, widened, written }
    }

    pub(crate) fn has_one_reader(&self, tensor: i32) -> bool {
        self.readers.get(&tensor) == Some(&1)
    }

    /// What the file says of a tensor, if that is a constant.
    pub(crate) fn constant(&self, tensor: i32) -> Result<Option<tflite::TensorInfo<'a>>> {
        let info =
            (tensor >= 0 && !self.written.contains(&tensor)).then(|| self.subgraph.tensor(tensor)).transpose()?;
        Ok(info.filter(|info| info.is_constant() && !info.is_variable))
    }

    /// The constant that a tensor is the `DEQUANTIZE` of.
    pub(crate) fn widened_from(&self, tensor: i32) -> Option<i32> {
        self.widened.get(&tensor).copied()
    }

    pub(crate) fn set_widened(&mut self, tensor: i32, constant: i32) {
        self.forget(tensor);
        self.widened.insert(tensor, constant);
    }

    /// A tensor that has been computed, or a constant. One that is absent or a state has no value.
    pub(crate) fn real(&mut self, tensor: i32, is_hybrid: bool) -> Result<Option<Tensor>> {
        if let Some(known) = self.reals.get(&tensor) {
            return Ok(Some(known.clone()));
        }
        let real = match (self.constant(self.widened_from(tensor).unwrap_or(tensor))?, self.bytes.get(&tensor)) {
            (Some(info), _) if self.widened.contains_key(&tensor) => {
                tf::init_scope(|| tf::cast(self.real_constant(&info, false), DType::Float32))?
            }
            (Some(info), _) => tf::init_scope(|| self.real_constant(&info, is_hybrid))?,
            (None, Some(bytes)) => bytes.real()?,
            (None, None) => return Ok(None),
        };
        self.reals.insert(tensor, real.clone());
        Ok(Some(real))
    }

    /// A big constant of bytes, widened anew in each call so that no plan keeps it as floats.
    pub(crate) fn widened_in_each_call(&self, tensor: i32, is_hybrid: bool) -> Result<Option<Tensor>> {
        /// With fewer weights the work costs more than the memory.
        const LEAST_BYTES: usize = 16 << 10;
        let source = self.widened_from(tensor);
        let is_big_bytes = |info: &tflite::TensorInfo| {
            matches!(info.dtype, DataType::Int8 | DataType::UInt8) && info.stored_len() >= LEAST_BYTES
        };
        let Some(info) = self.constant(source.unwrap_or(tensor))?.filter(is_big_bytes) else { return Ok(None) };
        let Some(grid) = Grid::of(&info)? else { return Ok(None) };
        let stored = stored_constant(&info, is_hybrid && source.is_none())?;
        grid.real(&op("LiteInEachCall").input(stored).output()?).map(Some)
    }

    fn real_constant(&self, info: &tflite::TensorInfo, is_hybrid: bool) -> Result<Tensor> {
        let stored = stored_constant(info, is_hybrid)?;
        if let Some(blocks) = &info.blocks {
            let other = |tensor| stored_constant(&self.subgraph.tensor(tensor)?, false);
            let zero_points = blocks.zero_points.map(other).transpose()?;
            return dequantize_blocks(&stored, &blocks.shape, &other(blocks.scales)?, zero_points.as_ref());
        }
        Grid::of(info)?.map_or(Ok(stored.clone()), |grid| grid.real(&stored))
    }

    /// A tensor that has a value and a [`ByteGrid`].
    pub(crate) fn bytes(&mut self, tensor: i32) -> Result<Option<Bytes>> {
        if !self.bytes.contains_key(&tensor)
            && let Some(info) = self.constant(tensor)?
            && let Some(grid) = ByteGrid::of(&info)
        {
            let bytes = tf::init_scope(|| Bytes::from_stored(&stored_constant(&info, false)?, grid))?;
            self.bytes.insert(tensor, bytes);
        }
        Ok(self.bytes.get(&tensor).cloned())
    }

    pub(crate) fn set_bytes(&mut self, tensor: i32, bytes: Bytes) {
        self.forget(tensor);
        self.bytes.insert(tensor, bytes);
    }

    /// Takes real numbers, which are rounded to any grid, or what a caller, cast, branch or loop gives: the stored integers.
    pub(crate) fn set(&mut self, tensor: i32, value: Tensor) -> Result<()> {
        let (info, dtype) = (self.subgraph.tensor(tensor)?, value.dtype());
        match ByteGrid::of(&info) {
            Some(grid) if dtype == DType::Float32 => self.set_bytes(tensor, Bytes::from_real(&value, grid)?),
            Some(grid) if dtype == grid.stored_dtype() => self.set_bytes(tensor, Bytes::from_stored(&value, grid)?),
            _ => {
                let real = match Grid::of(&info)? {
                    Some(grid) if dtype.is_floating() => grid.rounded(&value)?,
                    // Wider integers are indices, whatever their grid.
                    Some(grid) if dtype.is_integer() && dtype.size() <= 2 => grid.real(&value)?,
                    _ => value,
                };
                self.forget(tensor);
                self.reals.insert(tensor, real);
            }
        }
        Ok(())
    }

    /// Takes an argument of the subgraph, as the file types it.
    pub(crate) fn set_argument(&mut self, tensor: i32, argument: &Tensor) -> Result<()> {
        let info = self.subgraph.tensor(tensor)?;
        if ByteGrid::of(&info).is_some() {
            return self.set(tensor, argument.clone());
        }
        let real = Grid::of(&info)?.map_or(Ok(argument.clone()), |grid| grid.real(argument))?;
        self.forget(tensor);
        self.reals.insert(tensor, real);
        Ok(())
    }

    /// A tensor as the file types it.
    pub(crate) fn output(&mut self, tensor: i32) -> Result<Tensor> {
        if let Some(bytes) = self.bytes(tensor)? {
            return folded(&bytes.tensor, |_| bytes.stored());
        }
        let real = self.real(tensor, false)?;
        let real = real.ok_or_else(|| error!(DataLoss, "nothing computes the output tensor {tensor}"))?;
        Grid::stored(Grid::of(&self.subgraph.tensor(tensor)?)?, &real)
    }

    /// Makes way for a new value.
    fn forget(&mut self, tensor: i32) {
        self.written.insert(tensor);
        self.reals.remove(&tensor);
        self.bytes.remove(&tensor);
        self.widened.remove(&tensor);
    }
}

/// The numbers that the file holds. Those of a byte or more are not copied.
pub(crate) fn stored_constant(info: &tflite::TensorInfo, is_hybrid: bool) -> Result<Tensor> {
    let mut raw = info.value(UNPACKED_BYTES.get())?;
    // The converters of TensorFlow 1 declared the signed weights of an operator on floats as uint8.
    if is_hybrid && raw.dtype == DataType::UInt8 {
        raw.dtype = DataType::Int8;
    }
    from_raw(raw)
}
