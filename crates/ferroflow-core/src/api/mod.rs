//! Python's `tf.*` functions. Each converts its arguments and calls ops by name; none computes anything itself.

pub mod bitwise;
mod blocks;
mod clipping;
mod contraction;
pub(crate) mod control;
mod creation;
mod custom_gradient;
mod custom_op;
pub mod debugging;
mod indexing;
mod jacobian;
mod joining;
pub mod linalg;
pub mod math;
mod methods;
pub mod nest;
pub mod nn;
pub(crate) mod operators;
mod ordering;
mod printing;
pub mod random;
mod shapes;
pub(crate) mod slicing;
mod sorting;
mod tensor_array;

pub use blocks::*;
pub use clipping::*;
pub use control::functions::*;
pub use creation::*;
pub use custom_gradient::custom_gradient;
pub use custom_op::CustomOp;
pub use indexing::*;
pub use joining::*;
pub use linalg::{einsum, matmul, tensordot};
pub use math::{
    Arg, Cumulative, Reduce, abs, acos, acosh, add, add_n, argmax, argmin, asin, asinh, atan, atan2, atanh, complex,
    cos, cosh, cumsum, divide, equal, exp, floor, greater, greater_equal, less, less_equal, logical_and, logical_not,
    logical_or, maximum, minimum, multiply, negative, not_equal, pow, realdiv, reduce_all, reduce_any,
    reduce_logsumexp, reduce_max, reduce_mean, reduce_min, reduce_prod, reduce_sum, round, scalar_mul, sigmoid, sign,
    sin, sinh, sqrt, square, subtract, tan, tanh, truediv, truncatediv, truncatemod,
};
pub use ordering::*;
pub use printing::*;
pub use shapes::*;
pub use sorting::*;
pub use tensor_array::*;

use crate::{IntoTensor, Result, ensure};

/// The integers of an argument that becomes an attribute, and so cannot be symbolic.
#[doc(hidden)]
pub fn constant_ints(name: &str, value: impl IntoTensor) -> Result<Vec<i64>> {
    let value = value.into_tensor()?;
    ensure!(value.dtype().is_integer() && !value.is_symbolic(), "{name} must be constant integers, not {value}");
    Ok(value.ints().into_vec())
}

/// Declares functions that pass their tensor arguments, in order, to one op.
#[doc(hidden)]
#[macro_export]
macro_rules! op_functions {
    ($($(#[$doc:meta])* $name:ident($($input:ident),*) = $op:literal;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name($($input: impl $crate::IntoTensor),*) -> $crate::Result<$crate::Tensor> {
            static OP: $crate::internal::ops::PlainOp = $crate::internal::ops::PlainOp::new($op);
            OP.call([$($crate::IntoTensor::into_operand($input)),*])
        }
    )*};
}

use op_functions;

/// An argument that holds integers of any type, as int64.
#[track_caller]
#[doc(hidden)]
pub fn as_indices(name: &str, value: impl IntoTensor) -> Result<crate::Tensor> {
    let value = value.into_tensor()?;
    ensure!(value.dtype().is_integer(), "{name} must be integers, not {}", value.dtype());
    cast(value, crate::DType::Int64)
}
