//! The Rust types that tensors hold.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable, checked};

use crate::{DType, Result, Tensor};

/// A Rust type that a tensor can hold.
pub trait Element: Stored + fmt::Debug + PartialEq {
    /// The dtype of a tensor of these.
    const DTYPE: DType;
}

/// How elements of a type lie in a tensor. The crate does not export it, which seals [`Element`].
pub trait Stored: Clone + Default + Send + Sync + 'static {
    /// Reads an eager tensor's memory as this type, whatever its dtype.
    fn view(tensor: &Tensor) -> &[Self];
    /// The same for writing. Nothing else may share the tensor.
    fn view_mut(tensor: &mut Tensor) -> &mut [Self];
    /// Makes a tensor of `values`, which `dims` must match in number.
    fn adopt(values: Vec<Self>, dtype: DType, dims: &[usize]) -> Result<Tensor>;
}

macro_rules! stored_as_bytes {
    ($casts:ident: $($type:ty),*) => {$(
        impl Stored for $type {
            #[inline]
            fn view(tensor: &Tensor) -> &[Self] {
                // An empty run of bytes, as a symbolic tensor gives, need not be aligned.
                if tensor.bytes().is_empty() { &[] } else { $casts::cast_slice(tensor.bytes()) }
            }

            #[inline]
            fn view_mut(tensor: &mut Tensor) -> &mut [Self] {
                $casts::cast_slice_mut(tensor.bytes_mut())
            }

            fn adopt(values: Vec<Self>, dtype: DType, dims: &[usize]) -> Result<Tensor> {
                Tensor::from_buffer(ferroflow_kernels::Buffer::from_vec(values), dtype, dims)
            }
        }
    )*};
}

macro_rules! elements {
    ($casts:ident; $($type:ty: $dtype:ident),*) => {
        stored_as_bytes!($casts: $($type),*);
        $(impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        })*
    };
}

// A checked cast visits every element, which only bools need.
elements!(checked; bool: Bool);
elements!(bytemuck; i8: Int8, i16: Int16, i32: Int32, i64: Int64, u8: UInt8, u16: UInt16, u32: UInt32, u64: UInt64);
elements!(bytemuck; F16: Float16, BF16: BFloat16, f32: Float32, f64: Float64, Complex<f32>: Complex64, Complex<f64>: Complex128);
// What kernels compute with. Users get the types below instead, so that no dependency is part of the API.
stored_as_bytes!(bytemuck: half::f16, half::bf16, num_complex::Complex32, num_complex::Complex64);

macro_rules! half_precision {
    ($(#[$doc:meta])* $name:ident, $inner:ty) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, PartialOrd, Pod, Zeroable)]
        #[repr(transparent)]
        pub struct $name($inner);

        impl $name {
            /// The nearest value to `value`.
            pub fn from_f32(value: f32) -> Self {
                Self(<$inner>::from_f32(value))
            }

            /// The same value, exactly.
            pub fn to_f32(self) -> f32 {
                self.0.to_f32()
            }

            /// The value with this bit pattern.
            pub const fn from_bits(bits: u16) -> Self {
                Self(<$inner>::from_bits(bits))
            }

            /// The bit pattern.
            pub const fn to_bits(self) -> u16 {
                self.0.to_bits()
            }
        }

        impl From<$name> for f32 {
            fn from(value: $name) -> f32 {
                value.to_f32()
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.to_f32(), f)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.to_f32(), f)
            }
        }
    };
}

half_precision!(
    /// An element of a `float16` tensor.
    F16,
    half::f16
);
half_precision!(
    /// An element of a `bfloat16` tensor.
    BF16,
    half::bf16
);

/// An element of a `complex64` or `complex128` tensor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Complex<T>([T; 2]);

impl<T: Copy> Complex<T> {
    /// `re + im·i`.
    pub const fn new(re: T, im: T) -> Self {
        Self([re, im])
    }

    /// The real part.
    pub const fn re(self) -> T {
        self.0[0]
    }

    /// The imaginary part.
    pub const fn im(self) -> T {
        self.0[1]
    }
}

/// An element of a `string` tensor: any bytes, text or not. Cloning one is cheap.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ByteString(Arc<[u8]>);

impl ByteString {
    /// The bytes as text.
    ///
    /// # Errors
    /// If they are not UTF-8.
    pub fn to_str(&self) -> Result<&str> {
        str::from_utf8(self).map_err(|cause| crate::error!(InvalidArgument, "{self:?} is not text: {cause}"))
    }
}

impl Deref for ByteString {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for ByteString {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

macro_rules! byte_string_from {
    ($($type:ty $(, const $n:ident)?;)*) => {$(
        impl$(<const $n: usize>)? From<$type> for ByteString {
            fn from(bytes: $type) -> Self {
                Self(AsRef::<[u8]>::as_ref(&bytes).into())
            }
        }

        impl$(<const $n: usize>)? PartialEq<$type> for ByteString {
            fn eq(&self, other: &$type) -> bool {
                *self.0 == *AsRef::<[u8]>::as_ref(other)
            }
        }
    )*};
}

byte_string_from!(&str; String; &[u8]; Vec<u8>; &[u8; N], const N;);

/// Prints as Python's `bytes` do: `b'caf\xc3\xa9'`.
impl fmt::Debug for ByteString {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quote = if self.contains(&b'\'') && !self.contains(&b'"') { b'"' } else { b'\'' };
        write!(f, "b{}", quote as char)?;
        for &byte in self.iter() {
            match byte {
                b'"' | b'\'' if byte != quote => write!(f, "{}", byte as char)?,
                _ => write!(f, "{}", byte.escape_ascii())?,
            }
        }
        write!(f, "{}", quote as char)
    }
}

impl Stored for ByteString {
    fn view(tensor: &Tensor) -> &[Self] {
        tensor.strings()
    }

    fn view_mut(tensor: &mut Tensor) -> &mut [Self] {
        tensor.strings_mut()
    }

    fn adopt(values: Vec<Self>, _: DType, dims: &[usize]) -> Result<Tensor> {
        Ok(Tensor::from_strings(values, dims))
    }
}

impl Element for ByteString {
    const DTYPE: DType = DType::String;
}
