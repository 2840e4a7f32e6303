//! Bare scalars, which take the dtype of the tensors that they meet.

use crate::value::dtype::with_type;
use crate::{DType, Result, Tensor, bail, ensure};

/// A Rust number, with the dtype that it has when nothing else decides.
#[derive(Clone, Copy, Debug)]
pub enum Literal {
    /// Any integer.
    Int(i128, DType),
    /// `f32` or `f64`.
    Float(f64, DType),
}

/// An argument of an op, before its dtype is settled.
#[derive(Clone, Debug)]
pub enum Operand {
    /// Has a dtype, and keeps it.
    Tensor(Tensor),
    /// Takes the dtype that the op expects.
    Literal(Literal),
}

impl Literal {
    pub(crate) fn own_dtype(self) -> DType {
        match self {
            Self::Int(_, dtype) | Self::Float(_, dtype) => dtype,
        }
    }

    /// A scalar tensor. An integer must fit, and a float stays a float: nothing is truncated silently.
    pub(crate) fn to_tensor(self, dtype: DType) -> Result<Tensor> {
        let float = match self {
            Self::Int(value, _) => value as f64,
            Self::Float(value, _) => value,
        };
        let mut scalar = Tensor::allocate(dtype, &[])?;
        match (self, dtype.integer_range()) {
            (Self::Int(value, _), Some((least, greatest))) => {
                ensure!((least..=greatest).contains(&value), "{value} does not fit in {dtype}");
                with_type!(dtype, ints, T => scalar.data_mut()[0] = value as T);
            }
            _ if dtype.is_half() => with_type!(dtype, halves, T => scalar.data_mut()[0] = T::from_f64(float)),
            _ if dtype.is_floating() => with_type!(dtype, floats, T => scalar.data_mut()[0] = float as T),
            _ if dtype.is_complex() => with_type!(dtype, complex, T => scalar.data_mut()[0] = T::new(float as _, 0.0)),
            (Self::Int(value, _), _) => bail!("{value} cannot be used as {dtype}"),
            (Self::Float(value, _), _) => bail!("{value:?} cannot be used as {dtype}; cast the tensor first"),
        }
        Ok(scalar)
    }
}

impl Operand {
    /// The dtype of a tensor; a literal has none yet.
    pub(crate) fn dtype(&self) -> Option<DType> {
        match self {
            Self::Tensor(tensor) => Some(tensor.dtype()),
            Self::Literal(_) => None,
        }
    }

    /// The tensor, or the literal as `dtype` if one is given.
    #[inline]
    pub fn settle(self, dtype: Option<DType>) -> Result<Tensor> {
        match self {
            Self::Tensor(tensor) => Ok(tensor),
            Self::Literal(literal) => literal.to_tensor(dtype.unwrap_or(literal.own_dtype())),
        }
    }

    /// The dtype that operands which must agree will have: the first tensor's, else a float's, else the widest.
    pub(crate) fn common_dtype<'a>(operands: impl Iterator<Item = &'a Operand> + Clone) -> Option<DType> {
        operands.clone().find_map(Self::dtype).or_else(|| {
            let literals = operands.filter_map(|operand| match operand {
                Self::Literal(literal) => Some(literal.own_dtype()),
                Self::Tensor(_) => None,
            });
            literals.max_by_key(|dtype| (dtype.is_floating(), dtype.size()))
        })
    }

    /// Settles operands on their [common dtype](Self::common_dtype).
    pub fn settle_together<const N: usize>(operands: [Self; N]) -> Result<[Tensor; N]> {
        let dtype = Self::common_dtype(operands.iter());
        let tensors = operands.into_iter().map(|operand| operand.settle(dtype)).collect::<Result<Vec<_>>>()?;
        Ok(tensors.try_into().expect("there is one tensor for each operand"))
    }
}
