//! Element types, under TensorFlow's names and numbers.

use std::fmt;

use crate::Result;
use crate::error::error;

/// What TensorFlow adds to a type's code to mean a reference variable of that type.
const REFERENCE_OFFSET: i32 = 100;

macro_rules! data_types {
    ($($variant:ident = $code:literal, $name:literal, $size:expr;)+) => {
        /// The type of an array's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DataType {
            $(#[doc = concat!("`tf.", $name, "`.")] $variant = $code,)+
        }

        impl DataType {
            /// The type that a protobuf field names. A reference type such as `float32_ref` gives its base type.
            pub fn from_code(code: i32) -> Result<Self> {
                match if code > REFERENCE_OFFSET { code - REFERENCE_OFFSET } else { code } {
                    $($code => Ok(Self::$variant),)+
                    _ => Err(error!(Unsupported, "TensorFlow's dtype number {code} is not supported")),
                }
            }

            /// The name that TensorFlow's Python API gives the type.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }

            /// The bytes in one element, or `None` for strings, resources and variants.
            pub fn size(self) -> Option<usize> {
                match self { $(Self::$variant => $size,)+ }
            }
        }
    };
}

data_types! {
    Float32 = 1, "float32", Some(4);
    Float64 = 2, "float64", Some(8);
    Int32 = 3, "int32", Some(4);
    UInt8 = 4, "uint8", Some(1);
    Int16 = 5, "int16", Some(2);
    Int8 = 6, "int8", Some(1);
    String = 7, "string", None;
    Complex64 = 8, "complex64", Some(8);
    Int64 = 9, "int64", Some(8);
    Bool = 10, "bool", Some(1);
    QInt8 = 11, "qint8", Some(1);
    QUInt8 = 12, "quint8", Some(1);
    QInt32 = 13, "qint32", Some(4);
    BFloat16 = 14, "bfloat16", Some(2);
    QInt16 = 15, "qint16", Some(2);
    QUInt16 = 16, "quint16", Some(2);
    UInt16 = 17, "uint16", Some(2);
    Complex128 = 18, "complex128", Some(16);
    Float16 = 19, "float16", Some(2);
    Resource = 20, "resource", None;
    Variant = 21, "variant", None;
    UInt32 = 22, "uint32", Some(4);
    UInt64 = 23, "uint64", Some(8);
}

impl DataType {
    /// The number that stands for the type in protobufs.
    pub fn code(self) -> i32 {
        self as i32
    }

    pub(crate) fn fixed_size(self) -> Result<usize> {
        self.size().ok_or_else(|| error!(Unsupported, "{self} elements cannot be stored as plain bytes"))
    }

    /// Reverses the byte order of elements of this type. The halves of a complex number keep their places.
    pub(crate) fn swap_bytes(self, bytes: &mut [u8]) {
        let parts = if matches!(self, Self::Complex64 | Self::Complex128) { 2 } else { 1 };
        bytes.chunks_exact_mut(self.size().unwrap_or(1) / parts).for_each(<[u8]>::reverse);
    }

    /// Makes every boolean 0 or 1, since files may hold any byte and Rust's `bool` may not.
    pub(crate) fn normalize(self, bytes: &mut [u8]) {
        if self == Self::Bool {
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
