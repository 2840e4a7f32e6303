//! NumPy 2's rules for the dtype of a result.

use crate::value::tensor::{Literal, Operand};
use crate::{DType, IntoTensor, Result, Tensor, bail, cast, ensure};

/// Each kind can stand for the values of those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Bool,
    Integer,
    Float,
    Complex,
    Other,
}

pub(super) fn kind(dtype: DType) -> Kind {
    match dtype {
        DType::Bool => Kind::Bool,
        _ if dtype.is_integer() => Kind::Integer,
        _ if dtype.is_floating() => Kind::Float,
        _ if dtype.is_complex() => Kind::Complex,
        _ => Kind::Other,
    }
}

/// The narrowest floating-point type for the values of an integer or bool type; any other type itself.
pub fn inexact(dtype: DType) -> DType {
    match dtype.size() {
        _ if kind(dtype) > Kind::Integer => dtype,
        1 => DType::Float16,
        2 => DType::Float32,
        _ => DType::Float64,
    }
}

/// float64 for an integer or bool type, as quotients and means have; any other type itself.
pub fn fractional(dtype: DType) -> DType {
    if kind(dtype) > Kind::Integer { dtype } else { DType::Float64 }
}

/// The dtype that was asked for, or else `default`.
pub fn dtype_or(given: crate::WithDType, default: DType) -> DType {
    given.dtype.unwrap_or(default)
}

/// The narrowest dtype for the values of both.
///
/// # Errors
/// For strings with numbers.
pub fn promote_types(a: DType, b: DType) -> Result<DType> {
    let (low, high) = if (kind(a), a.size()) <= (kind(b), b.size()) { (a, b) } else { (b, a) };
    Ok(match (kind(low), kind(high)) {
        _ if a == b => a,
        (_, Kind::Other) => bail!("{a} and {b} have no dtype in common"),
        (Kind::Bool, _) => high,
        (_, Kind::Complex) => match promote_types(low.real_dtype(), high.real_dtype())? {
            DType::Float64 => DType::Complex128,
            _ => DType::Complex64,
        },
        (Kind::Integer, Kind::Float) if low.size() < high.size() => high,
        (Kind::Integer, Kind::Float) => inexact(low),
        (Kind::Float, _) if high.is_half() => DType::Float32,
        _ if low.is_unsigned() == high.is_unsigned() || (low.is_unsigned() && low.size() < high.size()) => high,
        _ => match high.size() {
            1 => DType::Int16,
            2 => DType::Int32,
            4 => DType::Int64,
            _ => DType::Float64,
        },
    })
}

/// An operand's dtype when nothing else decides. `i32` is what Rust makes of a bare integer, and NumPy makes int64 of one.
pub(super) fn own_dtype(operand: &Operand) -> DType {
    match operand {
        Operand::Tensor(tensor) => tensor.dtype(),
        Operand::Literal(Literal::Int(_, DType::Int32)) => DType::Int64,
        Operand::Literal(literal) => literal.own_dtype(),
    }
}

/// The dtype of a result. Bare numbers are weak: they count only if they are of a higher kind than all the arrays.
pub fn result_type(operands: &[Operand]) -> Result<DType> {
    let (mut strong, mut weak) = (None, None);
    for operand in operands {
        let (so_far, dtype) = match operand {
            Operand::Tensor(tensor) => {
                (&mut strong, tensor.check_readable_as(tensor.dtype()).map(|()| tensor.dtype())?)
            }
            Operand::Literal(_) => (&mut weak, own_dtype(operand)),
        };
        *so_far = Some(promote_types(so_far.unwrap_or(dtype), dtype)?);
    }
    let is_float = |operand: &Operand| matches!(operand, Operand::Literal(Literal::Float(..)));
    let default = if operands.iter().any(is_float) { DType::Float64 } else { DType::Int64 };
    match (strong, weak) {
        (None, None) => bail!("at least one array is needed"),
        (Some(dtype), None) | (None, Some(dtype)) => Ok(dtype),
        (Some(DType::String), _) => bail!("string and {default} have no dtype in common"),
        (Some(dtype), _) => Ok(if kind(dtype) >= kind(default) { dtype } else { default }),
    }
}

/// An operand as a dtype that it promotes to. A bare integer must fit.
pub fn convert(operand: Operand, dtype: DType) -> Result<Tensor> {
    cast(operand.settle(Some(dtype))?, dtype)
}

/// Values as their [`result_type`].
pub fn promote_all(values: impl IntoIterator<Item = impl IntoTensor>) -> Result<Vec<Tensor>> {
    fn promote(operands: Vec<Operand>) -> Result<Vec<Tensor>> {
        let dtype = result_type(&operands)?;
        operands.into_iter().map(|operand| convert(operand, dtype)).collect()
    }

    promote(values.into_iter().map(IntoTensor::into_operand).collect::<Result<_>>()?)
}

/// A value as the dtype of an array that it is stored in. Floats may be rounded; any other loss is an error.
pub fn stored_as(value: Operand, dtype: DType) -> Result<Tensor> {
    let value = super::eager::array(value.settle(None)?)?;
    let stored = value.astype(dtype)?;
    let may_round = kind(dtype) >= Kind::Float && kind(dtype) >= kind(value.dtype());
    ensure!(
        may_round || value.dtype() == dtype || stored == value,
        "{dtype} cannot hold these {} values; convert them with astype",
        value.dtype()
    );
    Ok(stored.into())
}
