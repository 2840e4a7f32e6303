//! Element types, as values.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result, error};

macro_rules! dtypes {
    ($($(#[$doc:meta])* $variant:ident $name:ident $size:literal,)*) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $($(#[$doc])* $variant,)*
        }

        impl DType {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),*];

            /// Python's name for it, such as `float32`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($name),)*
                }
            }

            /// The bytes in one element, or 0 for strings and handles, which have no fixed size.
            #[inline]
            pub const fn size(self) -> usize {
                match self {
                    $(Self::$variant => $size,)*
                }
            }
        }

        /// The dtypes under Python's names: `tf.float32` is `tf::float32`.
        #[allow(non_upper_case_globals)]
        pub mod dtypes {
            $($(#[$doc])* pub const $name: super::DType = super::DType::$variant;)*
        }
    };
}

dtypes! {
    /// `bool`.
    Bool bool 1,
    /// `i8`.
    Int8 int8 1,
    /// `i16`.
    Int16 int16 2,
    /// `i32`.
    Int32 int32 4,
    /// `i64`.
    Int64 int64 8,
    /// `u8`.
    UInt8 uint8 1,
    /// `u16`.
    UInt16 uint16 2,
    /// `u32`.
    UInt32 uint32 4,
    /// `u64`.
    UInt64 uint64 8,
    /// IEEE half precision, [`F16`](crate::F16).
    Float16 float16 2,
    /// The upper half of an `f32`, [`BF16`](crate::BF16).
    BFloat16 bfloat16 2,
    /// `f32`.
    Float32 float32 4,
    /// `f64`.
    Float64 float64 8,
    /// [`Complex<f32>`](crate::Complex).
    Complex64 complex64 8,
    /// [`Complex<f64>`](crate::Complex).
    Complex128 complex128 16,
    /// Any bytes, [`ByteString`](crate::ByteString).
    String string 0,
    /// A handle to something mutable, such as a variable.
    Resource resource 0,
    /// An opaque value, such as a list of tensors.
    Variant variant 0,
}

impl DType {
    /// Whether this is a real floating-point type.
    pub const fn is_floating(self) -> bool {
        matches!(self, Self::Float16 | Self::BFloat16 | Self::Float32 | Self::Float64)
    }

    /// Whether this is a signed or unsigned integer type.
    pub const fn is_integer(self) -> bool {
        self.is_unsigned() || matches!(self, Self::Int8 | Self::Int16 | Self::Int32 | Self::Int64)
    }

    /// Whether this is an unsigned integer type.
    pub const fn is_unsigned(self) -> bool {
        matches!(self, Self::UInt8 | Self::UInt16 | Self::UInt32 | Self::UInt64)
    }

    /// Whether this is a complex type.
    pub const fn is_complex(self) -> bool {
        matches!(self, Self::Complex64 | Self::Complex128)
    }

    /// Whether this is an integer, floating-point or complex type.
    pub const fn is_numeric(self) -> bool {
        self.is_integer() || self.is_floating() || self.is_complex()
    }

    /// The type of a complex type's parts; any other type itself.
    pub const fn real_dtype(self) -> Self {
        match self {
            Self::Complex64 => Self::Float32,
            Self::Complex128 => Self::Float64,
            other => other,
        }
    }

    pub(crate) const fn is_half(self) -> bool {
        matches!(self, Self::Float16 | Self::BFloat16)
    }

    pub(crate) const fn is_handle(self) -> bool {
        matches!(self, Self::Resource | Self::Variant)
    }

    pub(crate) const fn carries_gradients(self) -> bool {
        self.is_floating() || self.is_complex() || self.is_handle()
    }

    /// The least and greatest value of an integer type.
    #[doc(hidden)]
    pub const fn integer_range(self) -> Option<(i128, i128)> {
        let bits = 8 * self.size() as u32;
        match self {
            _ if self.is_unsigned() => Some((0, (1 << bits) - 1)),
            _ if self.is_integer() => Some((-(1 << (bits - 1)), (1 << (bits - 1)) - 1)),
            _ => None,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|dtype| dtype.name()).collect();
            error!(InvalidArgument, "unknown dtype {name:?}; the dtypes are {}", names.join(", "))
        })
    }
}

/// Evaluates `$body` with `$T` as the Rust type of `$dtype`, or `$otherwise` if no listed group holds it.
///
/// The groups are those of op schemas: `floats` (without the half types, which dispatch widens), `signed`,
/// `unsigned`, `ints`, `complex`, `real`, `numbers`, `halves`, `bool` (as `u8`) and `string`. Without `else`, another
/// dtype returns an error.
#[doc(hidden)]
#[macro_export]
macro_rules! with_type {
    ($dtype:expr, $($group:ident)|+, $T:ident => $body:expr) => {{
        let dtype: $crate::DType = $dtype;
        $crate::with_type!(@ dtype, [$($group)+], $T => $body, {
            return Err($crate::error!(Unimplemented, "there is no kernel for {dtype}").into())
        })
    }};
    ($dtype:expr, $($group:ident)|+, $T:ident => $body:expr, else $otherwise:expr) => {{
        let dtype: $crate::DType = $dtype;
        $crate::with_type!(@ dtype, [$($group)+], $T => $body, $otherwise)
    }};
    (@ $d:ident, [], $T:ident => $body:expr, $otherwise:expr) => { $otherwise };
    (@ $d:ident, [ints $($rest:tt)*], $($tail:tt)*) => {
        $crate::with_type!(@ $d, [signed unsigned $($rest)*], $($tail)*)
    };
    (@ $d:ident, [real $($rest:tt)*], $($tail:tt)*) => {
        $crate::with_type!(@ $d, [floats ints $($rest)*], $($tail)*)
    };
    (@ $d:ident, [numbers $($rest:tt)*], $($tail:tt)*) => {
        $crate::with_type!(@ $d, [real complex $($rest)*], $($tail)*)
    };
    (@ $d:ident, [floats $($rest:tt)*], $($tail:tt)*) => {
        $crate::with_type!(@ $d, [{Float32 f32, Float64 f64} $($rest)*], $($tail)*)
    };
    (@ $d:ident, [signed $($rest:tt)*], $($tail:tt)*) => {
        $crate::with_type!(@ $d, [{Int8 i8, Int16 i16, Int32 i32, Int64 i64} $($rest)*], $($tail)*)
    };
    (@ $d:ident, [unsigned $($rest:tt)*], $($tail:tt)*) => {
        $crate::with_type!(@ $d, [{UInt8 u8, UInt16 u16, UInt32 u32, UInt64 u64} $($rest)*], $($tail)*)
    };
    (@ $d:ident, [complex $($rest:tt)*], $($tail:tt)*) => {
        $crate::with_type!(
            @ $d, [{Complex64 num_complex::Complex32, Complex128 num_complex::Complex64} $($rest)*], $($tail)*
        )
    };
    (@ $d:ident, [halves $($rest:tt)*], $($tail:tt)*) => {
        $crate::with_type!(@ $d, [{Float16 half::f16, BFloat16 half::bf16} $($rest)*], $($tail)*)
    };
    (@ $d:ident, [bool $($rest:tt)*], $($tail:tt)*) => {
        $crate::with_type!(@ $d, [{Bool u8} $($rest)*], $($tail)*)
    };
    (@ $d:ident, [string $($rest:tt)*], $($tail:tt)*) => {
        $crate::with_type!(@ $d, [{String $crate::ByteString} $($rest)*], $($tail)*)
    };
    (@ $d:ident, [{$($variant:ident $type:ty),*} $($rest:tt)*], $T:ident => $body:expr, $otherwise:expr) => {
        match $d {
            $($crate::DType::$variant => {
                type $T = $type;
                $body
            })*
            _ => $crate::with_type!(@ $d, [$($rest)*], $T => $body, $otherwise),
        }
    };
}

/// Evaluates `$body` with `$T` as some type as wide as `$dtype`, for code that only moves elements.
macro_rules! with_width {
    ($dtype:expr, $T:ident => $body:expr) => {{
        use $crate::DType;
        let dtype: DType = $dtype;
        let stand_in = match dtype.size() {
            1 => DType::UInt8,
            2 => DType::UInt16,
            4 => DType::UInt32,
            8 => DType::UInt64,
            _ => dtype,
        };
        $crate::with_type!(@ stand_in, [unsigned {Complex128 num_complex::Complex64} string], $T => $body, {
            return Err($crate::error!(InvalidArgument, "the elements of a {dtype} tensor cannot be moved").into())
        })
    }};
}

pub(crate) use {with_type, with_width};
