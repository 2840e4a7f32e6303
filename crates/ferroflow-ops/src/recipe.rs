//! How a resource that is not a variable is made again, for saving it.

use crate::lookup::ops::table_recipe;
use crate::prelude::*;
use crate::text::ops::sentencepiece;

/// The steps that make a table or a tokenizer's model.
pub struct Recipe {
    /// The op that gives the handle.
    pub maker: Op,
    /// The keys and values that a table is then filled with.
    pub entries: Option<[Tensor; 2]>,
}

impl Recipe {
    /// Fails if the handle points to anything else.
    pub fn of(handle: &Tensor) -> Result<Self> {
        if let Some(table) = table_recipe(handle) {
            return table.map(|(maker, entries)| Self { maker, entries: Some(entries) });
        }
        let maker = sentencepiece::maker_of(handle);
        let maker = maker.ok_or_else(|| error!(Unimplemented, "only variables, tables and tokenizers can be saved"))?;
        Ok(Self { maker: maker?, entries: None })
    }
}
