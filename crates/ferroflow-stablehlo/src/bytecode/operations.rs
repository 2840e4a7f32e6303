//! The operations of a module, with the regions inside them.

use ferroflow_core::internal::Nesting;
use ferroflow_core::{Result, error};

use super::cursor::{Cursor, damaged};
use super::tables::Tables;
use super::version;
use super::versions::OpName;
use crate::module::{Attribute, Attributes, Block, Definition, Module, Operation, ValueId};

/// The bits that say which parts an operation has.
mod has {
    pub const ATTRIBUTES: u8 = 1;
    pub const RESULTS: u8 = 1 << 1;
    pub const OPERANDS: u8 = 1 << 2;
    pub const SUCCESSORS: u8 = 1 << 3;
    pub const REGIONS: u8 = 1 << 4;
    pub const USE_LISTS: u8 = 1 << 5;
    pub const PROPERTIES: u8 = 1 << 6;
}

pub(super) fn read_module(tables: &Tables, mut section: Cursor) -> Result<Module> {
    let mut reader = Reader { tables, visible: Vec::new(), next_id: 0 };
    let top = reader.block(&mut section, &Nesting::default())?;
    let members = top.operations.into_iter().flat_map(|module| module.regions).flat_map(|body| body.operations);
    let function = |mut operation: Operation| {
        let body = operation.regions.pop().unwrap_or_default();
        Ok((operation.attributes.text("sym_name")?.into(), body))
    };
    let functions = members.filter(|member| &*member.name == "func").map(function).collect::<Result<_>>()?;
    Ok(Module { functions })
}

/// The values of one region. The file numbers them on from those of the regions around it, defined yet or not.
struct Level {
    first: usize,
    count: usize,
    defined: Vec<ValueId>,
}

struct Reader<'a> {
    tables: &'a Tables<'a>,
    /// The regions whose values an operation may use, from the outside in.
    visible: Vec<Level>,
    next_id: ValueId,
}

impl Reader<'_> {
    fn define(&mut self, type_index: usize) -> Result<Definition> {
        let id = self.next_id;
        self.next_id += 1;
        self.visible.last_mut().ok_or_else(|| damaged("a value lies outside all regions"))?.defined.push(id);
        Ok(Definition { id, spec: self.tables.tensor_type(type_index) })
    }

    fn operand(&self, number: usize) -> Result<ValueId> {
        let level = self.visible.iter().rfind(|level| level.first <= number);
        let defined = level.and_then(|level| level.defined.get(number - level.first));
        defined.copied().ok_or_else(|| damaged("a value is used before it is defined"))
    }

    fn region(&mut self, cursor: &mut Cursor, nesting: &Nesting) -> Result<Block> {
        match cursor.index()? {
            0 => return Ok(Block::default()),
            1 => {}
            _ => return Err(damaged("a region has several blocks")),
        }
        let first = self.visible.last().map_or(0, |outer| outer.first.saturating_add(outer.count));
        self.visible.push(Level { first, count: cursor.index()?, defined: Vec::new() });
        let block = self.block(cursor, nesting);
        self.visible.pop();
        block
    }

    fn block(&mut self, cursor: &mut Cursor, nesting: &Nesting) -> Result<Block> {
        let (count, has_parameters) = cursor.flagged()?;
        let parameters = if has_parameters { self.parameters(cursor)? } else { Vec::new() };
        let mut operations = (0..count).map(|_| self.operation(cursor, nesting)).collect::<Result<Vec<_>>>()?;
        let results = operations.pop_if(|last| &*last.name == "return").map(|last| last.operands);
        Ok(Block { parameters, operations, results: results.unwrap_or_default() })
    }

    fn parameters(&mut self, cursor: &mut Cursor) -> Result<Vec<Definition>> {
        let version = self.tables.version;
        let parameters = cursor.list(|cursor| {
            let (type_index, has_location) = cursor.flagged_if(version >= version::OPTIONAL_LOCATIONS)?;
            if has_location != Some(false) {
                cursor.index()?;
            }
            self.define(type_index)
        })?;
        if version >= version::USE_LISTS && cursor.byte()? != 0 {
            skip_use_lists(cursor, parameters.len())?;
        }
        Ok(parameters)
    }

    fn operation(&mut self, cursor: &mut Cursor, nesting: &Nesting) -> Result<Operation> {
        nesting.count(1)?;
        let kind = cursor.pick(&self.tables.op_names)?;
        let parts = cursor.byte()?;
        let _location = cursor.index()?;
        let attributes = self.attributes(cursor, kind, parts)?;

        let mut numbers = |part: u8| if parts & part == 0 { Ok(Vec::new()) } else { cursor.list(Cursor::index) };
        let result_types = numbers(has::RESULTS)?;
        let operands = numbers(has::OPERANDS)?.into_iter().map(|number| self.operand(number)).collect::<Result<_>>()?;
        if parts & has::SUCCESSORS != 0 {
            return Err(error!(Unimplemented, "{} jumps to another block, which StableHLO never does", kind.name));
        }
        if parts & has::USE_LISTS != 0 {
            skip_use_lists(cursor, result_types.len())?;
        }
        let results = result_types.into_iter().map(|type_index| self.define(type_index)).collect::<Result<_>>()?;
        let regions = if parts & has::REGIONS == 0 { Vec::new() } else { self.regions(cursor, &nesting.deeper()?)? };
        Ok(Operation { name: kind.name.clone(), operands, results, attributes, regions })
    }

    fn attributes(&self, cursor: &mut Cursor, kind: &OpName, parts: u8) -> Result<Attributes> {
        let mut attributes = Attributes::default();
        if parts & has::ATTRIBUTES != 0
            && let Attribute::Dictionary(entries) = &*self.tables.attribute(cursor)?
        {
            attributes.discardable = Some(entries.clone());
        }
        if parts & has::PROPERTIES != 0 {
            // For an op that its writer did not know, this numbers an attribute instead.
            let stored = self.tables.properties.get(cursor.index()?);
            let mut stored = Cursor::new(stored.copied().unwrap_or_default());
            for name in &kind.attributes {
                attributes.inherent.insert(name.clone(), self.tables.attribute(&mut stored)?);
            }
        }
        Ok(attributes)
    }

    fn regions(&mut self, cursor: &mut Cursor, nesting: &Nesting) -> Result<Vec<Block>> {
        let (count, is_isolated) = cursor.flagged()?;
        let has_section = is_isolated && count > 0 && self.tables.version >= version::REGIONS_IN_SECTIONS;
        let mut section = has_section.then(|| cursor.section()).transpose()?;
        let cursor = section.as_mut().map_or(cursor, |(_, content)| content);

        let hidden = is_isolated.then(|| std::mem::take(&mut self.visible));
        let regions = (0..count).map(|_| self.region(cursor, nesting)).collect();
        if let Some(outer) = hidden {
            self.visible = outer;
        }
        regions
    }
}

/// Passes over the order in which the uses of `value_count` values were once listed, which has no bearing on results.
fn skip_use_lists(cursor: &mut Cursor, value_count: usize) -> Result<()> {
    let says_which = value_count > 1;
    let lists = if says_which { cursor.index()? } else { 1 };
    for _ in 0..lists {
        if says_which {
            cursor.index()?;
        }
        let (len, _is_in_pairs) = cursor.flagged()?;
        (0..len).try_for_each(|_| cursor.index().map(drop))?;
    }
    Ok(())
}
