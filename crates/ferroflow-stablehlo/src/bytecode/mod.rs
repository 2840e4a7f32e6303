//! MLIR's bytecode, in the dialect VHLO, which is StableHLO with a version on each op.
//!
//! A file is a row of sections. Tables hold the strings, the names of ops, and the attributes and types, and the
//! operations refer to those by number. Nothing is read from a table until an operation needs it.

mod attributes;
mod cursor;
mod operations;
mod tables;
mod types;
mod versions;

use cursor::{Cursor, damaged};
use ferroflow_core::{Result, error};
use tables::Tables;

use crate::module::Module;

const MAGIC: &[u8] = b"ML\xefR";

/// The versions of the bytecode that changed something which is read here.
mod version {
    pub const DIALECT_FLAGS: usize = 1;
    pub const REGIONS_IN_SECTIONS: usize = 2;
    pub const USE_LISTS: usize = 3;
    pub const OPTIONAL_LOCATIONS: usize = 4;
    pub const PROPERTIES: usize = 5;
    pub const LATEST: usize = 6;
}

/// The numbers of the sections.
mod section {
    pub const STRINGS: u8 = 0;
    pub const DIALECTS: u8 = 1;
    pub const ENTRIES: u8 = 2;
    pub const ENTRY_SIZES: u8 = 3;
    pub const OPERATIONS: u8 = 4;
    pub const PROPERTIES: u8 = 8;
}

pub(crate) fn read(bytes: &[u8]) -> Result<Module> {
    let mut file = Cursor::new(bytes);
    if file.take(MAGIC.len()).ok() != Some(MAGIC) {
        return Err(damaged("it does not start as MLIR's bytecode does"));
    }
    let version = file.index()?;
    if version > version::LATEST {
        return Err(error!(Unimplemented, "version {version} of MLIR's bytecode is not supported"));
    }
    // The producer's name.
    while file.byte()? != 0 {}

    let mut sections = Sections(Vec::new());
    while !file.is_empty() {
        sections.0.push(file.section()?);
    }
    operations::read_module(&Tables::read(version, &sections)?, sections.required(section::OPERATIONS)?)
}

struct Sections<'a>(Vec<(u8, Cursor<'a>)>);

impl<'a> Sections<'a> {
    fn find(&self, id: u8) -> Option<Cursor<'a>> {
        self.0.iter().find(|(own, _)| *own == id).map(|&(_, content)| content)
    }

    fn required(&self, id: u8) -> Result<Cursor<'a>> {
        self.find(id).ok_or_else(|| damaged(format_args!("section {id} is missing")))
    }
}
