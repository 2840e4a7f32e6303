//! The element types that kernels compute on.

use std::any::TypeId;
use std::ops::{Add, Mul, Sub};

use bytemuck::Pod;
use num_complex::{Complex32, Complex64};

/// An element with ring arithmetic, which wraps for integers.
pub trait Number: Copy + Pod + Send + Sync + Default + PartialEq + 'static {
    /// The additive identity.
    const ZERO: Self;
    /// The multiplicative identity.
    const ONE: Self;
    /// `self + other`.
    fn plus(self, other: Self) -> Self;
    /// `self - other`.
    fn minus(self, other: Self) -> Self;
    /// `self * other`.
    fn times(self, other: Self) -> Self;
}

/// `f32` or `f64`.
pub trait Float: Number + num_traits::Float {}

impl Float for f32 {}
impl Float for f64 {}

macro_rules! numbers {
    ($($type:ty),+: $zero:expr, $one:expr, $plus:ident, $minus:ident, $times:ident) => {$(
        impl Number for $type {
            const ZERO: Self = $zero;
            const ONE: Self = $one;
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.$plus(other)
            }
            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                self.$minus(other)
            }
            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self.$times(other)
            }
        }
    )+};
}

numbers!(i8, i16, i32, i64, u8, u16, u32, u64: 0, 1, wrapping_add, wrapping_sub, wrapping_mul);
numbers!(f32, f64: 0., 1., add, sub, mul);
numbers!(Complex32, Complex64: Self::new(0., 0.), Self::new(1., 0.), add, sub, mul);

/// Whether `T` is `U`. A generic front asks this, then casts its slices for a kernel that is compiled in this crate.
#[inline(always)]
pub(crate) fn is<T: 'static, U: 'static>() -> bool {
    TypeId::of::<T>() == TypeId::of::<U>()
}
