//! NumPy's functions of two arrays: the dtype that each computes in, and where it differs from TensorFlow's op.

use super::promotion::{convert, fractional, kind, promote_all, result_type, stored_as};
use super::{ArrayOperand, NDArray, compute};
use crate::value::tensor::{Literal, Operand};
use crate::{self as tf, DType, IntoTensor, Nested, Result, Tensor, bail, cast, ensure, math, op};

/// TensorFlow's op `name` on two operands, with NumPy's promotion and meaning.
#[track_caller]
pub fn binary(name: &'static str, x: Result<Operand>, y: Result<Operand>) -> Result<NDArray> {
    compute(|| {
        let operands = [x?, y?];
        let common = result_type(&operands).map_err(|error| error.of(name))?;
        let (name, dtype) = match (name, common) {
            ("Equal" | "NotEqual" | "Less" | "LessEqual" | "Greater" | "GreaterEqual", _) => {
                return compare(name, operands, common);
            }
            ("RealDiv", _) => (name, fractional(common)),
            ("AddV2" | "Maximum" | "BitwiseOr", DType::Bool) => ("LogicalOr", common),
            ("Mul" | "Minimum" | "BitwiseAnd", DType::Bool) => ("LogicalAnd", common),
            ("BitwiseXor", DType::Bool) => ("NotEqual", common),
            ("Sub", DType::Bool) => bail!("bools cannot be subtracted; use ^ or convert them with astype"),
            (_, DType::Bool) => (name, DType::Int8),
            _ => (name, common),
        };
        let [x, y] = operands.map(|operand| convert(operand, dtype).map_err(|error| error.of(name)));
        if name == "FloorDiv" && dtype.is_floating() { floor_quotient(x?, y?) } else { call(name, x, y) }
    })
}

fn call(name: &str, x: impl IntoTensor, y: impl IntoTensor) -> Result<Tensor> {
    op(name).input(x).input(y).output()
}

/// Agrees with the remainder, which flooring a rounded quotient need not: `1 // 0.1` is 9.
fn floor_quotient(x: Tensor, y: Tensor) -> Result<Tensor> {
    let remainder = math::truncatemod(&x, &y)?;
    let is_past = cast(remainder.not_equal(&x % &y), x.dtype());
    tf::where_(y.equal(0), &x / &y, math::rint((&x - remainder) / &y)? - is_past)
}

/// Integers compare exactly, even where no dtype holds them both.
fn compare(name: &str, operands: [Operand; 2], common: DType) -> Result<Tensor> {
    let (mut operands, mut dtype) = (operands, if common == DType::Bool { DType::UInt8 } else { common });
    for operand in &mut operands {
        if let (Operand::Literal(Literal::Int(value, _)), Some((least, greatest))) = (&*operand, common.integer_range())
            && !(least..=greatest).contains(value)
        {
            (*operand, dtype) = (f64::INFINITY.copysign(*value as f64).into_operand()?, DType::Float64);
        }
    }
    if let [Operand::Tensor(x), Operand::Tensor(y)] = &operands
        && common.is_floating()
        && x.dtype().is_integer()
        && y.dtype().is_integer()
    {
        let by_sign = call(name, cast(x, common), cast(y, common));
        let is_negative = (if x.dtype().is_unsigned() { y } else { x }).less(0);
        return tf::where_(is_negative, by_sign, call(name, cast(x, DType::UInt64), cast(y, DType::UInt64)));
    }
    let [x, y] = operands.map(|operand| convert(operand, dtype));
    call(name, x, y)
}

/// `-x`, which wraps around for unsigned integers.
#[track_caller]
pub fn negative(x: Result<Tensor>) -> Result<NDArray> {
    compute(|| match x? {
        x if x.dtype().is_unsigned() => math::subtract(0, x),
        x => math::negative(x),
    })
}

/// Python's `~x`.
#[track_caller]
pub(super) fn invert(x: Result<Tensor>) -> Result<NDArray> {
    compute(|| x.and_then(|x| op(if x.dtype() == DType::Bool { "LogicalNot" } else { "Invert" }).input(x).output()))
}

/// Sums products of two operands in a dtype that the ops have kernels for, and gives the result their promoted one.
pub fn contract(operands: [Operand; 2], work: &dyn Fn(Tensor, Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let pair = promote_all(operands)?;
    let dtype = pair[0].dtype();
    let wide = if dtype != DType::Int32 && fractional(dtype) != dtype { DType::Int64 } else { dtype };
    cast(work(cast(&pair[0], wide)?, cast(&pair[1], wide)?), dtype)
}

fn matmul(a: Tensor, b: Tensor) -> Result<Tensor> {
    match (a.dims().len(), b.dims().len()) {
        (0, _) | (_, 0) => bail!("matmul: shapes {} and {} include a scalar; use *", a.shape(), b.shape()),
        (_, 1) => tf::squeeze(matmul(a, tf::expand_dims(b, -1)?), -1),
        (1, _) => tf::squeeze(matmul(tf::expand_dims(a, 0)?, b), -2),
        _ => a.matmul(b),
    }
}

macro_rules! binary_methods {
    ($($name:ident $python:literal $op:literal,)*) => {$(
        #[doc = concat!("NumPy's `self ", $python, " other`, element by element.")]
        ///
        /// # Errors
        /// If the shapes cannot be broadcast together, or the dtypes do not suit.
        #[track_caller]
        pub fn $name(&self, other: impl IntoTensor) -> Result<Self> {
            super::eagerly(|| binary($op, self.into_operand(), other.into_operand()))
        }
    )*};
}

macro_rules! updating_methods {
    ($($name:ident $python:literal $op:literal,)*) => {$(
        #[doc = concat!("NumPy's `self ", $python, " other`.")]
        ///
        /// # Errors
        /// If the result has another shape, or values that this array's dtype cannot hold. The array is then unchanged.
        #[track_caller]
        pub fn $name(&mut self, other: impl IntoTensor) -> Result<()> {
            self.replace(super::eagerly(|| binary($op, (&*self).into_operand(), other.into_operand()))?)
        }
    )*};
}

impl NDArray {
    binary_methods! {
        equal "==" "Equal",
        not_equal "!=" "NotEqual",
        less "<" "Less",
        less_equal "<=" "LessEqual",
        greater ">" "Greater",
        greater_equal ">=" "GreaterEqual",
    }

    updating_methods! {
        assign_add "+=" "AddV2",
        assign_sub "-=" "Sub",
        assign_mul "*=" "Mul",
        assign_div "/=" "RealDiv",
    }

    /// NumPy's `self ** other`, element by element. With a tensor or variable it is TensorFlow's, and gives a tensor.
    ///
    /// # Errors
    /// If the shapes cannot be broadcast together, or the dtypes do not suit.
    #[track_caller]
    pub fn pow<R: ArrayOperand>(&self, other: R) -> Result<R::Output> {
        R::combine(self, other, |x, y| binary("Pow", x, y), math::pow)
    }

    /// NumPy's `self // other`, element by element. With a tensor or variable it is TensorFlow's, and gives a tensor.
    ///
    /// # Errors
    /// As [`pow`](Self::pow).
    #[track_caller]
    pub fn floordiv<R: ArrayOperand>(&self, other: R) -> Result<R::Output> {
        R::combine(self, other, |x, y| binary("FloorDiv", x, y), math::floordiv)
    }

    /// NumPy's `self @ other`: the matrix product over the last two axes, where a vector is one row or one column. With a
    /// tensor or variable it is TensorFlow's, and gives a tensor.
    ///
    /// # Errors
    /// If an operand is a scalar, or the inner sizes differ.
    #[track_caller]
    pub fn matmul<R: ArrayOperand>(&self, other: R) -> Result<R::Output> {
        R::combine(self, other, |a, b| compute(|| contract([a?, b?], &matmul)), |a, b| a.matmul(b))
    }

    #[track_caller]
    fn replace(&mut self, result: Self) -> Result<()> {
        *self = compute(|| {
            let fits = result.shape() == self.shape() && kind(result.dtype()) <= kind(self.dtype());
            ensure!(fits, "an array of {} cannot be updated with a result of {}", self.spec(), result.spec());
            stored_as(result.into_operand()?, self.dtype())
        })?;
        Ok(())
    }
}

impl PartialEq for NDArray {
    fn eq(&self, other: &Self) -> bool {
        self.shape() == other.shape() && self.equal(other).is_ok_and(|same| !same.bytes().contains(&0))
    }
}

impl<T: Nested, const N: usize> PartialEq<[T; N]> for NDArray {
    fn eq(&self, other: &[T; N]) -> bool {
        Self::new(other).is_ok_and(|other| *self == other)
    }
}

impl<T: Nested> PartialEq<Vec<T>> for NDArray {
    fn eq(&self, other: &Vec<T>) -> bool {
        Self::new(other).is_ok_and(|other| *self == other)
    }
}
