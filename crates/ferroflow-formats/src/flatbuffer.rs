//! The tables of a FlatBuffer, with every offset checked.

use crate::error::{Result, error};

/// A little-endian number.
pub trait Scalar: Copy {
    /// Its length in bytes.
    const SIZE: usize = size_of::<Self>();

    /// Reads it from exactly that many.
    fn read(bytes: &[u8]) -> Self;
}

macro_rules! scalars {
    ($($type:ty),*) => {$(
        impl Scalar for $type {
            fn read(bytes: &[u8]) -> Self {
                Self::from_le_bytes(std::array::from_fn(|index| bytes[index]))
            }
        }
    )*};
}

scalars!(u8, i8, u16, i16, i32, u32, i64, u64, f32, f64);

pub(crate) fn span(bytes: &[u8], start: usize, len: usize) -> Result<&[u8]> {
    bytes
        .get(start..)
        .and_then(|rest| rest.get(..len))
        .ok_or_else(|| error!(Corrupt, "an offset points past the end of the file"))
}

fn read<T: Scalar>(bytes: &[u8], at: usize) -> Result<T> {
    span(bytes, at, T::SIZE).map(T::read)
}

fn follow(bytes: &[u8], at: usize) -> Result<usize> {
    Ok(at.saturating_add(read::<u32>(bytes, at)? as usize))
}

/// A table, whose fields are numbered as in the schema. One that is absent has only absent fields.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    bytes: &'a [u8],
    at: Option<usize>,
}

impl<'a> Table<'a> {
    /// The root table of a buffer. A file identifier, if there is one, is for the caller to check.
    pub fn root(bytes: &'a [u8]) -> Result<Self> {
        Ok(Self { bytes, at: Some(follow(bytes, 0)?) })
    }

    /// Whether the buffer holds it.
    pub fn is_present(self) -> bool {
        self.at.is_some()
    }

    fn position(self, field: usize) -> Result<Option<usize>> {
        let Some(at) = self.at else { return Ok(None) };
        let layout = at.wrapping_add_signed(-(read::<i32>(self.bytes, at)? as isize));
        if usize::from(read::<u16>(self.bytes, layout)?) <= 4 + 2 * field {
            return Ok(None);
        }
        let offset = usize::from(read::<u16>(self.bytes, layout + 4 + 2 * field)?);
        Ok((offset > 0).then_some(at + offset))
    }

    /// A number, or `default` if it is absent.
    pub fn get<T: Scalar>(self, field: usize, default: T) -> Result<T> {
        self.position(field)?.map_or(Ok(default), |at| read(self.bytes, at))
    }

    /// A bool, which is false if it is absent.
    pub fn flag(self, field: usize) -> Result<bool> {
        Ok(self.get(field, 0u8)? != 0)
    }

    /// A table, which may be absent.
    pub fn table(self, field: usize) -> Result<Self> {
        Ok(Self { at: self.position(field)?.map(|at| follow(self.bytes, at)).transpose()?, ..self })
    }

    /// Where a vector's items start, and their bytes.
    fn items(self, field: usize, size: usize) -> Result<(usize, &'a [u8])> {
        self.table(field)?.as_items(size)
    }

    /// The same for a vector that has been reached as if it were a table.
    fn as_items(self, size: usize) -> Result<(usize, &'a [u8])> {
        let Some(at) = self.at else { return Ok((0, &[])) };
        let len = (read::<u32>(self.bytes, at)? as usize).saturating_mul(size);
        Ok((at + 4, span(self.bytes, at + 4, len)?))
    }

    /// A vector of bytes or a string, which is empty if it is absent.
    pub fn bytes(self, field: usize) -> Result<&'a [u8]> {
        Ok(self.items(field, 1)?.1)
    }

    /// The bytes of a vector of 32-bit numbers.
    pub fn words(self, field: usize) -> Result<&'a [u8]> {
        Ok(self.items(field, 4)?.1)
    }

    /// A vector of strings, which is empty if it is absent.
    pub fn strings(self, field: usize) -> Result<Vec<&'a [u8]>> {
        self.tables(field)?.into_iter().map(|string| Ok(string.as_items(1)?.1)).collect()
    }

    /// Bytes that a file over 2 GiB puts after the FlatBuffer, with their offset and size from `offset_field` on.
    pub(crate) fn bytes_here_or_after(self, field: usize, offset_field: usize) -> Result<&'a [u8]> {
        match self.get(offset_field, 0u64)? {
            0 | 1 => self.bytes(field),
            start => span(self.bytes, start as usize, self.get(offset_field + 1, 0u64)? as usize),
        }
    }

    /// A vector of numbers, which is empty if it is absent.
    pub fn vector<T: Scalar>(self, field: usize) -> Result<Vec<T>> {
        Ok(self.items(field, T::SIZE)?.1.chunks(T::SIZE).map(T::read).collect())
    }

    /// A string, which is empty if it is absent.
    pub fn text(self, field: usize) -> Result<String> {
        Ok(String::from_utf8_lossy(self.bytes(field)?).into_owned())
    }

    /// A vector of tables, which is empty if it is absent.
    pub fn tables(self, field: usize) -> Result<Vec<Self>> {
        let (start, offsets) = self.items(field, 4)?;
        (start..start + offsets.len())
            .step_by(4)
            .map(|at| Ok(Self { at: Some(follow(self.bytes, at)?), ..self }))
            .collect()
    }
}
