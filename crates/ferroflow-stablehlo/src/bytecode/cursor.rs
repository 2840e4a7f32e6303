//! Reading the bytecode's integers, lists and sections.

use std::fmt::Display;

use ferroflow_core::{Error, Result, error};

pub(super) fn damaged(why: impl Display) -> Error {
    error!(DataLoss, "the StableHLO module is damaged: {why}")
}

/// The bytes that are still to be read.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    rest: &'a [u8],
    /// How far into the file they start, since sections are aligned to that.
    offset: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, offset: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// The next `len` bytes, to be read apart from the rest.
    pub fn split(&mut self, len: usize) -> Result<Self> {
        let (first, rest) = self.rest.split_at_checked(len).ok_or_else(|| damaged("it ends too early"))?;
        let part = Self { rest: first, offset: self.offset };
        *self = Self { rest, offset: self.offset + len };
        Ok(part)
    }

    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        Ok(self.split(len)?.rest)
    }

    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    /// An integer whose first byte says by its trailing zeros how many more bytes it has.
    pub fn unsigned(&mut self) -> Result<u64> {
        let first = self.byte()?;
        let more = first.trailing_zeros() as usize;
        let high = self.take(more)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
        Ok(if first == 0 { high } else { (high << 8 | u64::from(first)) >> (more + 1) })
    }

    /// An integer whose lowest bit is its sign.
    pub fn signed(&mut self) -> Result<i64> {
        let zigzag = self.unsigned()?;
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    pub fn index(&mut self) -> Result<usize> {
        usize::try_from(self.unsigned()?).map_err(damaged)
    }

    /// An integer whose lowest bit is a flag.
    pub fn flagged(&mut self) -> Result<(usize, bool)> {
        let both = self.index()?;
        Ok((both >> 1, both & 1 == 1))
    }

    /// An integer that has had a flag since some version.
    pub fn flagged_if(&mut self, has_flag: bool) -> Result<(usize, Option<bool>)> {
        if has_flag { self.flagged().map(|(index, flag)| (index, Some(flag))) } else { Ok((self.index()?, None)) }
    }

    /// A count, and as many items. Each item takes a byte at least, so a damaged count soon runs out of them.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.index()?).map(|_| item(self)).collect()
    }

    /// A length, and as many bytes.
    pub fn blob(&mut self) -> Result<&'a [u8]> {
        let len = self.index()?;
        self.take(len)
    }

    /// A section's number and content.
    pub fn section(&mut self) -> Result<(u8, Self)> {
        const IS_ALIGNED: u8 = 0x80;
        let header = self.byte()?;
        let len = self.index()?;
        if header & IS_ALIGNED != 0 {
            let alignment = self.index()?;
            let start = self.offset.checked_next_multiple_of(alignment).ok_or_else(|| damaged("an odd alignment"))?;
            self.take(start - self.offset)?;
        }
        Ok((header & !IS_ALIGNED, self.split(len)?))
    }

    /// The item of a table that the next integer numbers.
    pub fn pick<'t, T>(&mut self, table: &'t [T]) -> Result<&'t T> {
        entry(table, self.index()?)
    }
}

pub(super) fn entry<T>(table: &[T], index: usize) -> Result<&T> {
    table.get(index).ok_or_else(|| damaged(format_args!("a table of {} entries has no entry {index}", table.len())))
}
