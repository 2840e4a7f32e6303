//! The values of ops' attributes.

use crate::{ByteString, ConcreteFunction, DType, Tensor, TensorShape};

/// The value of an op's attribute, of any of TensorFlow's kinds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum AttrValue {
    /// `int`.
    Int(i64),
    /// `float`.
    Float(f32),
    /// `bool`.
    Bool(bool),
    /// `string`.
    String(ByteString),
    /// `type`.
    Type(DType),
    /// `shape`.
    Shape(TensorShape),
    /// `tensor`.
    Tensor(Tensor),
    /// `func`.
    Func(ConcreteFunction),
    /// `list(int)`.
    Ints(Vec<i64>),
    /// `list(float)`.
    Floats(Vec<f32>),
    /// `list(bool)`.
    Bools(Vec<bool>),
    /// `list(string)`.
    Strings(Vec<ByteString>),
    /// `list(type)`.
    Types(Vec<DType>),
    /// `list(shape)`.
    Shapes(Vec<TensorShape>),
    /// `list(tensor)`.
    Tensors(Vec<Tensor>),
    /// `list(func)`.
    Funcs(Vec<ConcreteFunction>),
}

/// A Rust type that [`Operation::get_attr`](crate::Operation::get_attr) can return.
pub trait FromAttr: Sized {
    /// `None` if the value is of another kind, or does not fit.
    #[doc(hidden)]
    fn from_attr(value: AttrValue) -> Option<Self>;
}

macro_rules! kinds {
    ($($one:ident $one_name:literal $list:ident $list_name:literal $type:ty;)*) => {
        impl AttrValue {
            /// The kind, as op schemas spell it.
            pub(crate) fn kind(&self) -> &'static str {
                match self {
                    $(Self::$one(_) => $one_name, Self::$list(_) => $list_name,)*
                }
            }

            pub(crate) fn list_len(&self) -> Option<usize> {
                match self {
                    $(Self::$list(items) => Some(items.len()),)*
                    _ => None,
                }
            }

            pub(crate) fn empty_list(kind: &str) -> Option<Self> {
                match kind {
                    $($list_name => Some(Self::$list(Vec::new())),)*
                    _ => None,
                }
            }
        }

        $(conversions!($type => $one $list, |value| value, |value| Some(value));)*
    };
}

macro_rules! conversions {
    ($type:ty => $one:ident $list:ident, |$value:ident| $into:expr $(, |$stored:ident| $back:expr)?) => {
        impl From<$type> for AttrValue {
            fn from($value: $type) -> Self {
                Self::$one($into)
            }
        }

        impl From<&[$type]> for AttrValue {
            fn from(values: &[$type]) -> Self {
                Self::$list(values.iter().cloned().map(|$value| $into).collect())
            }
        }

        impl From<Vec<$type>> for AttrValue {
            fn from(values: Vec<$type>) -> Self {
                values.as_slice().into()
            }
        }

        impl<const N: usize> From<[$type; N]> for AttrValue {
            fn from(values: [$type; N]) -> Self {
                values.as_slice().into()
            }
        }

        $(
            impl FromAttr for $type {
                fn from_attr(value: AttrValue) -> Option<Self> {
                    let AttrValue::$one($stored) = value else { return None };
                    $back
                }
            }

            impl FromAttr for Vec<$type> {
                fn from_attr(value: AttrValue) -> Option<Self> {
                    let AttrValue::$list(values) = value else { return None };
                    values.into_iter().map(|value| FromAttr::from_attr(AttrValue::$one(value))).collect()
                }
            }
        )?
    };
}

kinds! {
    Int "int" Ints "ints" i64;
    Float "float" Floats "floats" f32;
    Bool "bool" Bools "bools" bool;
    String "string" Strings "strings" ByteString;
    Type "type" Types "types" DType;
    Shape "shape" Shapes "shapes" TensorShape;
    Tensor "tensor" Tensors "tensors" Tensor;
    Func "func" Funcs "funcs" ConcreteFunction;
}

conversions!(i32 => Int Ints, |value| value.into(), |value| value.try_into().ok());
conversions!(usize => Int Ints, |value| value.try_into().unwrap_or(i64::MAX), |value| value.try_into().ok());
conversions!(f64 => Float Floats, |value| value as f32, |value| Some(value.into()));
conversions!(String => String Strings, |value| value.into(), |value| value.to_str().ok().map(str::to_owned));
conversions!(&str => String Strings, |value| value.into());

impl FromAttr for AttrValue {
    fn from_attr(value: AttrValue) -> Option<Self> {
        Some(value)
    }
}

/// Tensors and functions are equal only to themselves.
impl PartialEq for AttrValue {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a == b,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::String(a), Self::String(b)) => a == b,
            (Self::Type(a), Self::Type(b)) => a == b,
            (Self::Shape(a), Self::Shape(b)) => a == b,
            (Self::Tensor(a), Self::Tensor(b)) => a.id() == b.id(),
            (Self::Func(a), Self::Func(b)) => a.graph() == b.graph(),
            (Self::Ints(a), Self::Ints(b)) => a == b,
            (Self::Floats(a), Self::Floats(b)) => a == b,
            (Self::Bools(a), Self::Bools(b)) => a == b,
            (Self::Strings(a), Self::Strings(b)) => a == b,
            (Self::Types(a), Self::Types(b)) => a == b,
            (Self::Shapes(a), Self::Shapes(b)) => a == b,
            (Self::Tensors(a), Self::Tensors(b)) => a.iter().map(Tensor::id).eq(b.iter().map(Tensor::id)),
            (Self::Funcs(a), Self::Funcs(b)) => a.iter().map(|f| f.graph()).eq(b.iter().map(|f| f.graph())),
            _ => false,
        }
    }
}
