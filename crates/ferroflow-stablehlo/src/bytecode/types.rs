//! VHLO's types.

use ferroflow_core::{DType, Error, Result, TensorShape, TensorSpec, error};

use super::cursor::{Cursor, damaged, entry};
use super::tables::{Encoding, Tables};
use crate::module::NOT_SUPPORTED;

const COMPLEX: u64 = 1;
const FLOAT32: u64 = 4;
const TENSOR: u64 = 20;
/// One whose changing sizes have upper bounds.
const BOUNDED_TENSOR: u64 = 21;

/// The size of an axis that is not fixed.
const DYNAMIC: i64 = i64::MIN;
const HIGHEST_RANK: usize = 32;

fn unsupported(code: u64) -> Error {
    let what = match code {
        6 | 7 | 27..=29 | 35..=40 => "floats of 8 bits or fewer",
        10 | 15 | 31 | 32 => "integers of 4 bits or fewer",
        22 => "tokens for side effects",
        23 => "tuples",
        24 | 30 => "quantised types",
        25 => "tensors of unknown rank",
        _ => return error!(Unimplemented, "values of StableHLO's type number {code}{NOT_SUPPORTED}"),
    };
    error!(Unimplemented, "StableHLO's {what}{NOT_SUPPORTED}")
}

impl<'a> Tables<'a> {
    /// The code that says which kind a type is of, and what follows that.
    fn kind_of_type(&self, index: usize) -> Result<(u64, Cursor<'a>)> {
        let mut entry = *entry(&self.types, index)?;
        if entry.encoding != Encoding::Vhlo {
            return Err(error!(Unimplemented, "types that are not StableHLO's{NOT_SUPPORTED}"));
        }
        Ok((entry.bytes.unsigned()?, entry.bytes))
    }

    pub(super) fn element_type(&self, index: usize) -> Result<DType> {
        let (code, mut rest) = self.kind_of_type(index)?;
        Ok(match code {
            0 => DType::Bool,
            COMPLEX if self.kind_of_type(rest.index()?)?.0 == FLOAT32 => DType::Complex64,
            COMPLEX => DType::Complex128,
            2 => DType::BFloat16,
            3 => DType::Float16,
            FLOAT32 => DType::Float32,
            5 => DType::Float64,
            11 => DType::Int8,
            12 => DType::Int16,
            13 => DType::Int32,
            9 | 14 => DType::Int64,
            16 => DType::UInt8,
            17 => DType::UInt16,
            18 => DType::UInt32,
            19 => DType::UInt64,
            _ => return Err(unsupported(code)),
        })
    }

    pub(super) fn tensor_type(&self, index: usize) -> Result<TensorSpec> {
        let (code, mut rest) = self.kind_of_type(index)?;
        match code {
            TENSOR => {}
            BOUNDED_TENSOR => drop(rest.index()?),
            _ => return Err(unsupported(code)),
        }
        let rank = rest.index()?;
        if rank > HIGHEST_RANK {
            return Err(damaged(format_args!("a tensor has {rank} axes")));
        }
        // Sizes are computed in int32, as JAX computes them.
        let size = |size: i64| match size {
            DYNAMIC => Ok(-1),
            0..=0x7fff_ffff => Ok(size),
            _ => Err(damaged(format_args!("an axis has the size {size}"))),
        };
        let sizes = (0..rank).map(|_| size(rest.signed()?)).collect::<Result<Vec<_>>>()?;
        Ok(TensorSpec::new(TensorShape::from(sizes), self.element_type(rest.index()?)?))
    }
}
