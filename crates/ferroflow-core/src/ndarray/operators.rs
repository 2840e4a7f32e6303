//! The operators of arrays.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Sub};

use super::arithmetic::{binary, invert, negative};
use super::{NDArray, NDArrayView};
use crate::api::operators::tensor_operators;
use crate::value::tensor::Operand;
use crate::{BF16, ByteString, Complex, Expr, F16, Gradient, IntoTensor, Nested, Result, Tensor, Tensors, Variable};

/// What an operator combines with an [`NDArray`] by NumPy's rules: arrays, expressions of them, and Rust data.
///
/// An array and a tensor or variable give a tensor instead, by TensorFlow's rules, so that gradients keep flowing.
pub trait ArrayLike: IntoTensor {}

macro_rules! array_like {
    ($($type:ty),*; $([$($generics:tt)*] $generic:ty),*) => {
        $(impl ArrayLike for $type {})*
        $(impl<$($generics)*> ArrayLike for $generic {})*
    };
}

array_like!(
    NDArray, &NDArray, NDArrayView, &NDArrayView, Expr<NDArray>, bool, i8, i16, i32, i64, isize, u8, u16, u32, u64,
    usize, F16, BF16, f32, f64, Complex<f32>, Complex<f64>, ByteString, &str, String, Vec<NDArray>, &[NDArray];
    [T: ArrayLike] Result<T>, [T: Nested] Vec<T>, [T: Nested] &Vec<T>, [T: Nested] &[T],
    [T: Nested, const N: usize] [T; N], [T: Nested, const N: usize] &[T; N],
    [const N: usize] [NDArray; N], [const N: usize] [&NDArray; N]
);

type NumpyRule = fn(Result<Operand>, Result<Operand>) -> Result<NDArray>;
type TensorRule = fn(Tensor, Tensor) -> Result<Tensor>;

/// The other operand of an array's [`matmul`](NDArray::matmul), [`pow`](NDArray::pow) and
/// [`floordiv`](NDArray::floordiv). It decides the kind of the result, as it does for the operators.
pub trait ArrayOperand: IntoTensor {
    /// An [`NDArray`] for what is [`ArrayLike`], and a [`Tensor`] for a tensor or variable.
    type Output;

    #[doc(hidden)]
    fn combine(array: &NDArray, other: Self, numpy: NumpyRule, tensorflow: TensorRule) -> Result<Self::Output>;
}

impl<T: ArrayLike> ArrayOperand for T {
    type Output = NDArray;

    #[track_caller]
    fn combine(array: &NDArray, other: T, numpy: NumpyRule, _: TensorRule) -> Result<NDArray> {
        let location = std::panic::Location::caller();
        numpy(array.into_operand(), other.into_operand()).map_err(|error| error.at(location))
    }
}

/// An op on an array and a tensor. As in Python, the array takes the tensor's dtype if it loses no more than rounding.
#[track_caller]
fn with_tensor(array: Result<Tensor>, tensor: Result<Tensor>, rule: TensorRule) -> Result<Tensor> {
    let tensor = tensor?;
    let array = super::eager::values(array?)?;
    rule(super::eagerly(|| super::promotion::stored_as(array.into_operand()?, tensor.dtype()))?, tensor)
}

macro_rules! tensor_operands {
    ($($type:ty),*) => {$(
        impl ArrayOperand for $type {
            type Output = Tensor;

            #[track_caller]
            fn combine(array: &NDArray, other: Self, _: NumpyRule, tensorflow: TensorRule) -> Result<Tensor> {
                with_tensor(array.into_tensor(), other.into_tensor(), tensorflow)
            }
        }
    )*};
}

tensor_operands!(Tensor, &Tensor, Expr, Result<Tensor>, Variable, &Variable, Gradient, &Gradient);
tensor_operands!(Tensors, &Tensors, Result<Tensors>);

macro_rules! array_operators {
    (@@ [$($generics:tt)*] $left:ty, $right:ty: $trait:ident $method:ident $op:literal) => {
        impl<$($generics)*> $trait<$right> for $left {
            type Output = Expr<NDArray>;

            #[track_caller]
            fn $method(self, right: $right) -> Expr<NDArray> {
                Expr(binary($op, self.into_operand(), right.into_operand()))
            }
        }
    };
    (@ $generics:tt $left:ty, $right:ty: $($trait:ident $method:ident $op:literal),*) => {
        $(array_operators!(@@ $generics $left, $right: $trait $method $op);)*
    };
    ($generics:tt $left:ty, $right:ty) => {
        array_operators!(@ $generics $left, $right:
            Add add "AddV2", Sub sub "Sub", Mul mul "Mul", Div div "RealDiv", Rem rem "FloorMod",
            BitAnd bitand "BitwiseAnd", BitOr bitor "BitwiseOr", BitXor bitxor "BitwiseXor");
    };
}

macro_rules! operands {
    (@ $array:ty: $($tensor:ty),*) => {
        $(tensor_operators!([] $array, $tensor);)*
    };
    ($($type:ty),*) => {$(
        array_operators!([R: ArrayLike] $type, R);
        array_operators!([] f64, $type);
        array_operators!([] i64, $type);
        array_operators!([] Result<NDArray>, $type);
        array_operators!([] Result<NDArrayView>, $type);
        tensor_operators!([] Result<Tensor>, $type);
        operands!(@ $type: Tensor, &Tensor, Expr, Result<Tensor>, Variable, &Variable, &Gradient, Tensors, &Tensors);

        impl Neg for $type {
            type Output = Expr<NDArray>;

            #[track_caller]
            fn neg(self) -> Expr<NDArray> {
                Expr(negative(self.into_tensor()))
            }
        }

        impl Not for $type {
            type Output = Expr<NDArray>;

            #[track_caller]
            fn not(self) -> Expr<NDArray> {
                Expr(invert(self.into_tensor()))
            }
        }
    )*};
}

operands!(NDArray, &NDArray, NDArrayView, &NDArrayView, Expr<NDArray>);
