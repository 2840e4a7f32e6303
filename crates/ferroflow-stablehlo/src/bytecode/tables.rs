//! The tables that operations refer to.

use std::cell::OnceCell;
use std::rc::Rc;

use ferroflow_core::Result;

use super::cursor::{Cursor, damaged, entry};
use super::versions::OpName;
use super::{Sections, section, version};
use crate::module::Attribute;

pub(super) struct Tables<'a> {
    pub version: usize,
    pub strings: Vec<Rc<str>>,
    pub op_names: Vec<OpName>,
    pub attributes: Vec<Entry<'a>>,
    /// Many attributes may hold the same one, so each is read once.
    pub read_attributes: Vec<OnceCell<Rc<Attribute>>>,
    pub types: Vec<Entry<'a>>,
    /// For each op that has any, the numbers of the attributes that it declares.
    pub properties: Vec<&'a [u8]>,
}

/// An attribute or a type that has not been read yet.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub encoding: Encoding,
    pub bytes: Cursor<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Encoding {
    Vhlo,
    Builtin,
    /// Text, or another dialect's bytes.
    Other,
}

impl<'a> Tables<'a> {
    pub fn read(version: usize, sections: &Sections<'a>) -> Result<Self> {
        let strings = read_strings(sections.required(section::STRINGS)?)?;
        let mut names = sections.required(section::DIALECTS)?;
        let dialects = names.list(|names| read_dialect(names, version, &strings))?;
        let op_names = read_op_names(names, version, &dialects, &strings)?;

        let mut sizes = sections.required(section::ENTRY_SIZES)?;
        let attribute_count = sizes.index()?;
        let _type_count = sizes.index()?;
        let mut attributes = read_entries(sizes, sections.required(section::ENTRIES)?, &dialects)?;
        let types = attributes.split_off(attribute_count.min(attributes.len()));

        let properties = sections.find(section::PROPERTIES).filter(|properties| !properties.is_empty());
        let properties = properties.map_or(Ok(Vec::new()), |mut properties| properties.list(Cursor::blob))?;
        let read_attributes = vec![OnceCell::new(); attributes.len()];
        Ok(Self { version, strings, op_names, attributes, read_attributes, types, properties })
    }
}

/// The lengths come first, in reverse order. Each counts a closing zero.
fn read_strings(mut section: Cursor) -> Result<Vec<Rc<str>>> {
    let lengths = section.list(Cursor::index)?;
    let string = |len: usize| {
        let (_, text) = section.take(len)?.split_last().ok_or_else(|| damaged("a string has no end"))?;
        Ok(String::from_utf8_lossy(text).into())
    };
    lengths.into_iter().rev().map(string).collect()
}

fn read_dialect(names: &mut Cursor, version: usize, strings: &[Rc<str>]) -> Result<Rc<str>> {
    let (name, has_own_version) = names.flagged_if(version >= version::DIALECT_FLAGS)?;
    if has_own_version == Some(true) {
        names.section()?;
    }
    entry(strings, name).cloned()
}

fn read_op_names(mut names: Cursor, version: usize, dialects: &[Rc<str>], strings: &[Rc<str>]) -> Result<Vec<OpName>> {
    if version >= version::OPTIONAL_LOCATIONS {
        let _count = names.index()?;
    }
    let mut op_names = Vec::new();
    while !names.is_empty() {
        let dialect = names.pick(dialects)?;
        op_names.extend(names.list(|names| {
            let (name, _was_registered) = names.flagged_if(version >= version::PROPERTIES)?;
            OpName::new(dialect, entry(strings, name)?)
        })?);
    }
    Ok(op_names)
}

/// The attributes and then the types, which lie in groups by dialect.
fn read_entries<'a>(mut sizes: Cursor, mut content: Cursor<'a>, dialects: &[Rc<str>]) -> Result<Vec<Entry<'a>>> {
    let mut entries = Vec::new();
    while !sizes.is_empty() {
        let encoding = match &**sizes.pick(dialects)? {
            "vhlo" => Encoding::Vhlo,
            "builtin" => Encoding::Builtin,
            _ => Encoding::Other,
        };
        entries.extend(sizes.list(|sizes| {
            let (len, is_binary) = sizes.flagged()?;
            Ok(Entry { encoding: if is_binary { encoding } else { Encoding::Other }, bytes: content.split(len)? })
        })?);
    }
    Ok(entries)
}
