//! The ways in which reductions, segments and scatters combine two elements.

use super::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Combine {
    Add,
    Multiply,
    /// Propagates NaN. For bools it is "or".
    Max,
    /// Propagates NaN. For bools it is "and".
    Min,
}

impl Combine {
    /// The scalar that leaves every other unchanged.
    pub(super) fn identity(self, dtype: DType) -> Result<Tensor> {
        match self {
            Self::Max if dtype.is_floating() => f64::NEG_INFINITY.into_tensor_like(dtype),
            Self::Min if dtype.is_floating() => f64::INFINITY.into_tensor_like(dtype),
            _ => self.finite_identity(dtype),
        }
    }

    /// The scalar that leaves every finite one unchanged.
    pub(super) fn finite_identity(self, dtype: DType) -> Result<Tensor> {
        match self {
            Self::Add => Tensor::zeros(dtype, &[]),
            Self::Multiply => tf::one(dtype),
            _ if dtype == DType::Bool => (self == Self::Min).into_tensor(),
            _ => {
                let mut extreme = Tensor::allocate(dtype, &[])?;
                with_type!(dtype, real | halves, T => extreme.data_mut()[0] = if self == Self::Max { T::MIN } else { T::MAX });
                Ok(extreme)
            }
        }
    }
}

#[inline]
pub(super) fn is_nan<T: PartialOrd>(x: T) -> bool {
    x.partial_cmp(&x).is_none()
}

#[inline]
pub(super) fn greater<T: PartialOrd + Copy>(a: T, b: T) -> T {
    if a > b || is_nan(a) { a } else { b }
}

#[inline]
pub(super) fn lesser<T: PartialOrd + Copy>(a: T, b: T) -> T {
    if a < b || is_nan(a) { a } else { b }
}

/// Evaluates `$body` with `$T` as the Rust type of `$dtype`, and `$combine` as the function of two that `$how` names.
macro_rules! with_combiner {
    ($how:expr, $dtype:expr, $T:ident, $combine:ident => $body:expr) => {{
        use ferroflow_kernels::Number;
        use $crate::ops::combine::{Combine, greater, lesser};
        match $how {
            Combine::Add => with_type!($dtype, numbers, $T => { let $combine = <$T as Number>::plus; $body }),
            Combine::Multiply => with_type!($dtype, numbers, $T => { let $combine = <$T as Number>::times; $body }),
            Combine::Max => with_type!($dtype, real | bool, $T => { let $combine = greater::<$T>; $body }),
            Combine::Min => with_type!($dtype, real | bool, $T => { let $combine = lesser::<$T>; $body }),
        }
    }};
}

pub(super) use with_combiner;
