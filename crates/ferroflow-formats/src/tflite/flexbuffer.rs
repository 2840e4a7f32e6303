//! FlexBuffers, in which custom operators keep their options. The `flexbuffers` crate panics on damaged ones.

use crate::error::{Result, ensure, error};
use crate::flatbuffer::span;

/// Options are a map of lists, so this is ample.
const DEEPEST: usize = 16;
/// Keys have no length in the file, so this bounds the search for the end of each.
const LONGEST_KEY: usize = 1024;

/// A value of a FlexBuffer.
#[derive(Clone, Debug, PartialEq)]
pub enum Flex<'a> {
    /// No value.
    Null,
    /// A bool.
    Bool(bool),
    /// An integer, signed or not.
    Int(i64),
    /// A float of either width.
    Float(f64),
    /// A string, a key or a blob.
    Bytes(&'a [u8]),
    /// A vector, typed or not.
    Vector(Vec<Flex<'a>>),
    /// Values by their keys.
    Map(Vec<(&'a [u8], Flex<'a>)>),
}

impl<'a> Flex<'a> {
    /// Reads a whole buffer. An empty one is null.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let [.., packed_type, width] = *bytes else {
            ensure!(bytes.is_empty(), Corrupt, "the FlexBuffer is cut short");
            return Ok(Self::Null);
        };
        let width = usize::from(width);
        let slot = Slot::packed(before(bytes.len() - 2, width)?, width, packed_type);
        Reader { bytes, values_left: bytes.len() }.value(slot, 0)
    }

    /// A map's value for a key.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let Self::Map(entries) = self else { return None };
        entries.iter().find(|(own, _)| *own == key.as_bytes()).map(|(_, value)| value)
    }

    /// Any number or bool as an integer, as TensorFlow Lite's kernels read it.
    pub fn int(&self) -> Option<i64> {
        match *self {
            Self::Bool(flag) => Some(flag.into()),
            Self::Int(number) => Some(number),
            Self::Float(number) => Some(number as i64),
            _ => None,
        }
    }

    /// Any number or bool as a float.
    pub fn float(&self) -> Option<f64> {
        if let Self::Float(number) = *self { Some(number) } else { self.int().map(|number| number as f64) }
    }

    /// The bytes of a string, a key or a blob.
    pub fn bytes(&self) -> Option<&'a [u8]> {
        if let Self::Bytes(bytes) = *self { Some(bytes) } else { None }
    }

    /// The items of a vector.
    pub fn items(&self) -> Option<&[Self]> {
        if let Self::Vector(items) = self { Some(items) } else { None }
    }
}

/// The format's numbers for its types.
mod kind {
    pub const NULL: u8 = 0;
    pub const INT: u8 = 1;
    pub const UINT: u8 = 2;
    pub const FLOAT: u8 = 3;
    pub const KEY: u8 = 4;
    pub const STRING: u8 = 5;
    pub const INDIRECT_INT: u8 = 6;
    pub const INDIRECT_FLOAT: u8 = 8;
    pub const MAP: u8 = 9;
    pub const VECTOR: u8 = 10;
    pub const VECTOR_INT: u8 = 11;
    pub const VECTOR_STRING: u8 = 15;
    pub const VECTOR_INT2: u8 = 16;
    pub const VECTOR_FLOAT4: u8 = 24;
    pub const BLOB: u8 = 25;
    pub const BOOL: u8 = 26;
    pub const VECTOR_BOOL: u8 = 36;
}

/// A place that holds a number, or how far back something larger is.
#[derive(Clone, Copy)]
struct Slot {
    at: usize,
    width: usize,
    kind: u8,
    /// The width of the slots in what it points to.
    inner_width: usize,
}

impl Slot {
    fn packed(at: usize, width: usize, packed_type: u8) -> Self {
        Self { at, width, kind: packed_type >> 2, inner_width: 1 << (packed_type & 3) }
    }
}

fn before(at: usize, distance: usize) -> Result<usize> {
    at.checked_sub(distance).ok_or_else(|| error!(Corrupt, "an offset points before the start of the FlexBuffer"))
}

struct Reader<'a> {
    bytes: &'a [u8],
    /// Slots may point to the same vector, so a few bytes could otherwise stand for countless values.
    values_left: usize,
}

impl<'a> Reader<'a> {
    fn unsigned(&self, at: usize, width: usize) -> Result<u64> {
        ensure!(matches!(width, 1 | 2 | 4 | 8), Corrupt, "a number in the FlexBuffer is {width} bytes wide");
        Ok(span(self.bytes, at, width)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn size(&self, at: usize, width: usize) -> Result<usize> {
        self.unsigned(at, width).map(|size| usize::try_from(size).unwrap_or(usize::MAX))
    }

    fn value(&mut self, slot: Slot, depth: usize) -> Result<Flex<'a>> {
        ensure!(depth <= DEEPEST && self.values_left > 0, Corrupt, "the FlexBuffer holds itself, or too much");
        self.values_left -= 1;
        let bits = self.unsigned(slot.at, slot.width)?;
        let unused_bits = 64 - 8 * slot.width;
        Ok(match slot.kind {
            kind::NULL => Flex::Null,
            kind::BOOL => Flex::Bool(bits != 0),
            kind::INT => Flex::Int(((bits << unused_bits) as i64) >> unused_bits),
            kind::UINT => Flex::Int(bits as i64),
            kind::FLOAT if slot.width == 4 => Flex::Float(f32::from_bits(bits as u32).into()),
            kind::FLOAT if slot.width == 8 => Flex::Float(f64::from_bits(bits)),
            _ => self.pointed_to(slot, depth + 1)?,
        })
    }

    fn pointed_to(&mut self, slot: Slot, depth: usize) -> Result<Flex<'a>> {
        let at = before(slot.at, self.size(slot.at, slot.width)?)?;
        let width = slot.inner_width;
        let len = || self.size(before(at, width)?, width);
        let first = |kind| Slot { at, width, kind, inner_width: 1 };
        Ok(match slot.kind {
            kind::KEY => Flex::Bytes(self.key(at)?),
            kind::STRING | kind::BLOB => Flex::Bytes(span(self.bytes, at, len()?)?),
            kind::INDIRECT_INT..=kind::INDIRECT_FLOAT => {
                self.value(first(kind::INT + slot.kind - kind::INDIRECT_INT), depth)?
            }
            kind::MAP => self.map(at, width, len()?, depth)?,
            kind::VECTOR => Flex::Vector(self.untyped(at, width, len()?, depth)?),
            kind::VECTOR_BOOL => Flex::Vector(self.typed(first(kind::BOOL), len()?, depth)?),
            // The width of its strings' lengths is not recorded, so they are read as keys.
            kind::VECTOR_INT..=kind::VECTOR_STRING => {
                let item = kind::KEY.min(kind::INT + slot.kind - kind::VECTOR_INT);
                Flex::Vector(self.typed(first(item), len()?, depth)?)
            }
            kind::VECTOR_INT2..=kind::VECTOR_FLOAT4 => {
                let number = slot.kind - kind::VECTOR_INT2;
                Flex::Vector(self.typed(first(kind::INT + number % 3), usize::from(2 + number / 3), depth)?)
            }
            other => return Err(error!(Corrupt, "the FlexBuffer holds a value of type {other}")),
        })
    }

    fn key(&self, at: usize) -> Result<&'a [u8]> {
        let len = self.bytes[at..].iter().take(LONGEST_KEY).position(|&byte| byte == 0);
        span(self.bytes, at, len.ok_or_else(|| error!(Corrupt, "a key in the FlexBuffer does not end"))?)
    }

    fn typed(&mut self, first: Slot, len: usize, depth: usize) -> Result<Vec<Flex<'a>>> {
        (0..len).map(|index| self.value(Slot { at: first.at + index * first.width, ..first }, depth)).collect()
    }

    /// The items' types follow the items.
    fn untyped(&mut self, at: usize, width: usize, len: usize, depth: usize) -> Result<Vec<Flex<'a>>> {
        let types = span(self.bytes, at.saturating_add(len.saturating_mul(width)), len)?;
        let slots = types.iter().enumerate().map(|(index, &packed)| Slot::packed(at + index * width, width, packed));
        slots.map(|slot| self.value(slot, depth)).collect()
    }

    /// A vector of values, before which stand the offset of its keys and their width.
    fn map(&mut self, at: usize, width: usize, len: usize, depth: usize) -> Result<Flex<'a>> {
        let offset_at = before(at, 3 * width)?;
        let keys_at = before(offset_at, self.size(offset_at, width)?)?;
        let key_width = self.size(offset_at + width, width)?;
        let keys = self.typed(Slot { at: keys_at, width: key_width, kind: kind::KEY, inner_width: 1 }, len, depth)?;
        Ok(Flex::Map(keys.iter().filter_map(Flex::bytes).zip(self.untyped(at, width, len, depth)?).collect()))
    }
}
