//! Arithmetic operators, and the value that they return.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Sub};

use crate::value::index::index_arrays;
use crate::value::tensors::converts_to_one_tensor;
use crate::{Gradient, IntoTensor, Result, Tensor, Tensors, Variable, math};

/// The result of an operator: its value, or the first error in the expression.
///
/// Operators cannot return `Result`, because Rust allows no `Result + Result`. They compute at once all the same.
/// Every operator and function takes an `Expr`, and [`eval`](Self::eval) ends one.
///
/// ```
/// # use ferroflow_core as tf;
/// let x = tf::constant([1f32, 2.])?;
/// assert_eq!((2.0 * &x + tf::square(&x) - 1).eval()?.to_vec::<f32>()?, [2., 7.]);
/// assert!((&x + [1f32, 2., 3.] - 1).eval().is_err());
/// # tf::Result::<()>::Ok(())
/// ```
#[must_use = "an expression may hold an error; call `eval()?`"]
#[derive(Clone, Debug)]
pub struct Expr<T = Tensor>(pub(crate) Result<T>);

impl<T> Expr<T> {
    /// The value.
    ///
    /// # Errors
    /// The first error of any operand or operator in the expression.
    #[inline]
    pub fn eval(self) -> Result<T> {
        self.0
    }
}

impl<T: IntoTensor> IntoTensor for Expr<T> {
    const IS_TENSOR: bool = T::IS_TENSOR;

    #[inline]
    fn into_tensor(self) -> Result<Tensor> {
        self.0?.into_tensor()
    }
}

converts_to_one_tensor!(Expr);
index_arrays!([T] Expr<T>);

/// Implements the binary operators between `$left` and `$right`.
macro_rules! tensor_operators {
    (@@ [$($generics:tt)*] $left:ty, $right:ty: $trait:ident $method:ident $function:ident) => {
        impl<$($generics)*> $trait<$right> for $left {
            type Output = $crate::Expr;

            #[inline]
            #[track_caller]
            fn $method(self, right: $right) -> $crate::Expr {
                $crate::Expr($crate::math::$function(self, right))
            }
        }
    };
    (@ $generics:tt $left:ty, $right:ty: $($trait:ident $method:ident $function:ident),*) => {
        $($crate::api::operators::tensor_operators!(@@ $generics $left, $right: $trait $method $function);)*
    };
    ($generics:tt $left:ty, $right:ty) => {
        $crate::api::operators::tensor_operators!(@ $generics $left, $right:
            Add add add, Sub sub subtract, Mul mul multiply, Div div truediv, Rem rem floormod,
            BitAnd bitand logical_and, BitOr bitor logical_or, BitXor bitxor logical_xor);
    };
}

pub(crate) use tensor_operators;

macro_rules! operands {
    ($($type:ty),*) => {$(
        tensor_operators!([R: IntoTensor] $type, R);
        // More than one integer or float type on the left would leave `2.0 * x` ambiguous.
        tensor_operators!([] f64, $type);
        tensor_operators!([] i64, $type);
        tensor_operators!([T: IntoTensor] Result<T>, $type);

        impl Neg for $type {
            type Output = Expr;

            #[track_caller]
            fn neg(self) -> Expr {
                Expr(math::negative(self))
            }
        }

        impl Not for $type {
            type Output = Expr;

            #[track_caller]
            fn not(self) -> Expr {
                Expr(math::logical_not(self))
            }
        }
    )*};
}

operands!(Tensor, &Tensor, Expr, Variable, &Variable, Gradient, &Gradient, Tensors, &Tensors);
