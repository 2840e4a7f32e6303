//! The values of HDF5 attributes.

use hdf5_pure::AttrValue;

/// An attribute's value, whatever its width and encoding in the file. Lists are flat, and booleans are integers.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Attr {
    /// A string.
    String(String),
    /// A list of strings.
    Strings(Vec<String>),
    /// An integer.
    Int(i64),
    /// A list of integers.
    Ints(Vec<i64>),
    /// A float.
    Float(f64),
    /// A list of floats.
    Floats(Vec<f64>),
}

impl Attr {
    /// The string, if this is one.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// The strings of a list. An empty list of floats counts, since that is how h5py stores `[]`.
    pub fn as_strings(&self) -> Option<&[String]> {
        match self {
            Self::Strings(texts) => Some(texts),
            Self::Floats(values) if values.is_empty() => Some(&[]),
            _ => None,
        }
    }

    pub(super) fn from_stored(value: AttrValue) -> Option<Self> {
        use AttrValue::*;
        match value {
            String(_)
            | StringSized { .. }
            | AsciiString(_)
            | AsciiStringSized { .. }
            | VarLenString(_)
            | VarLenAsciiString(_) => value.as_str().map(Self::from),
            F32(_) | F64(_) => value.as_f64().map(Self::Float),
            F32Array(_) | F64Array(_) => value.to_f64s().map(Self::Floats),
            I8(_) | I16(_) | I32(_) | I64(_) | U8(_) | U16(_) | U32(_) | U64(_) => value.as_i64().map(Self::Int),
            _ => value
                .as_strings()
                .map(|texts| Self::Strings(texts.to_vec()))
                .or_else(|| value.to_i64s().map(Self::Ints)),
        }
    }

    /// Strings have variable length, as h5py's do: it reads those as `str`, and they may pass 64 KB.
    pub(super) fn into_stored(self) -> AttrValue {
        match self {
            Self::String(text) => AttrValue::VarLenString(text),
            Self::Strings(texts) => AttrValue::VarLenStringArray(texts),
            Self::Int(value) => AttrValue::I64(value),
            Self::Ints(values) => AttrValue::I64Array(values),
            Self::Float(value) => AttrValue::F64(value),
            Self::Floats(values) => AttrValue::F64Array(values),
        }
    }
}

macro_rules! attr_from {
    ($($source:ty => $variant:ident),+) => {$(
        impl From<$source> for Attr {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )+};
}

attr_from!(&str => String, String => String, Vec<String> => Strings);
attr_from!(i64 => Int, Vec<i64> => Ints, f64 => Float, Vec<f64> => Floats);
