//! A quantised tensor as the integer kernels take it.

use std::rc::Rc;

use ferroflow_formats::DataType;
use ferroflow_kernels::integer::Saturation;

use super::convolutions::Convolution;
use super::ops::Attributes;
use crate::prelude::*;

/// The grid of an int8 or uint8 tensor that has one scale. uint8 is held as int8, with 128 taken from it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct ByteGrid {
    pub scale: f32,
    /// As it is held.
    pub zero_point: i8,
    is_unsigned: bool,
}

impl ByteGrid {
    pub(crate) fn of(info: &tflite::TensorInfo) -> Option<Self> {
        let is_unsigned = info.dtype == DataType::UInt8;
        let is_bytes = (is_unsigned || info.dtype == DataType::Int8) && info.packed_bits.is_none();
        let &[scale] = &info.scales[..] else { return None };
        let stored = info.zero_points.first().copied().unwrap_or(0);
        let zero_point = i8::try_from(stored.checked_sub(128 * i64::from(is_unsigned))?).ok()?;
        (is_bytes && scale > 0. && scale.is_normal()).then_some(Self { scale, zero_point, is_unsigned })
    }

    pub(crate) fn stored_dtype(self) -> DType {
        if self.is_unsigned { DType::UInt8 } else { DType::Int8 }
    }

    /// Whether each byte, as it is held, stands for the same number on both.
    pub(super) fn is_like(self, other: Self) -> bool {
        (self.scale, self.zero_point) == (other.scale, other.zero_point)
    }
}

/// An int8 tensor with its grid.
#[derive(Clone)]
pub(crate) struct Bytes {
    pub tensor: Tensor,
    pub(super) grid: ByteGrid,
    pub(super) origin: Origin,
}

/// How bytes were made, where a later operator can do better by starting from what they were made of.
#[derive(Clone)]
pub(super) enum Origin {
    Other,
    Convolved(Rc<Convolution>),
    /// Each is the entry of a byte of `source` in `table`.
    Table {
        source: Tensor,
        table: Tensor,
    },
    /// Images with zeros around them. `amounts` are as in TensorFlow's `explicit_paddings`.
    Padded {
        images: Tensor,
        amounts: [i64; 8],
    },
}

/// The table in which each byte is its own entry.
fn all_bytes() -> Result<Tensor> {
    Tensor::from_vec((0..=255).map(u8::cast_signed).collect(), [256])
}

fn look_up(source: &Tensor, table: &Tensor) -> Result<Tensor> {
    op("LiteLookUp").inputs([source, table]).output()
}

impl Bytes {
    pub(super) fn new(tensor: Tensor, grid: ByteGrid) -> Self {
        Self { tensor, grid, origin: Origin::Other }
    }

    pub(crate) fn from_real(real: &Tensor, grid: ByteGrid) -> Result<Self> {
        let call = op("LiteQuantize").input(real).attr("factor", 1. / grid.scale);
        Ok(Self::new(call.saturation(Saturation::new(grid.zero_point)).output()?, grid))
    }

    /// From a tensor as the file types it.
    pub(crate) fn from_stored(stored: &Tensor, grid: ByteGrid) -> Result<Self> {
        if !grid.is_unsigned {
            return Ok(Self::new(stored.clone(), grid));
        }
        let table = Tensor::from_vec((i8::MIN..=i8::MAX).collect(), [256])?;
        Self::from_table(stored.clone(), table, grid)
    }

    pub(super) fn from_table(source: Tensor, table: Tensor, grid: ByteGrid) -> Result<Self> {
        let changes_nothing = source.dtype() == DType::Int8 && table.as_bytes()? == all_bytes()?.as_bytes()?;
        let tensor = if changes_nothing { source.clone() } else { look_up(&source, &table)? };
        Ok(Self { tensor, grid, origin: Origin::Table { source, table } })
    }

    pub(crate) fn real(&self) -> Result<Tensor> {
        op("LiteDequantize").input(&self.tensor).grids([self.grid.scale], [self.grid.zero_point]).output()
    }

    /// As the file types it.
    pub(crate) fn stored(&self) -> Result<Tensor> {
        if !self.grid.is_unsigned {
            return Ok(self.tensor.clone());
        }
        let (source, table) = self.as_table()?;
        let unsigned = table.tensor.as_bytes()?.iter().map(|byte| byte ^ 0x80);
        look_up(&source, &Tensor::from_vec(unsigned.collect(), [256])?)
    }

    /// The tensor that each of these bytes is a function of, which may be their own, and that function's table.
    pub(super) fn as_table(&self) -> Result<(Tensor, Self)> {
        Ok(match &self.origin {
            Origin::Table { source, table } => (source.clone(), Self::new(table.clone(), self.grid)),
            _ => (self.tensor.clone(), Self::new(all_bytes()?, self.grid)),
        })
    }

    /// The nearest bytes on another grid.
    pub(super) fn onto(&self, grid: ByteGrid) -> Result<Self> {
        if self.grid.is_like(grid) {
            return Ok(Self { grid, ..self.clone() });
        }
        let (source, table) = self.as_table()?;
        Self::from_table(source, at_once(|| Self::from_real(&table.real()?, grid))?.tensor, grid)
    }
}

/// Works out a table now, and on the host.
pub(super) fn at_once<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    tf::init_scope(|| tf::internal::on_host(work))
}
