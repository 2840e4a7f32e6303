//! The readers of text, as functions of any bytes. They may fail, and must not panic or hang.

use anyhow::Result;
use ferroflow::{DType, TensorShape, TensorSpec};

use super::cells::NonFinite;
use super::files::table_of_records;
use super::json;
use super::table::{Dialect, Table};

const DTYPES: [DType; 3] = [DType::Float32, DType::Int64, DType::String];

/// Reads a table with each answer to `--header`.
pub fn table(bytes: &[u8]) -> Result<()> {
    let text = str::from_utf8(bytes)?;
    for has_header in [None, Some(true), Some(false)] {
        let table = Table::parse(text, Dialect { has_header, ..Dialect::default() }, &["a", "b", "2020"]);
        table.iter().for_each(read_cells);
    }
    Ok(())
}

/// Reads JSON as arrays, and as records.
pub fn json(bytes: &[u8]) -> Result<()> {
    let document = json::parse(str::from_utf8(bytes)?.to_owned())?;
    let fields = Vec::from_iter(document.arrays.iter().map(|(name, array)| (name.as_deref().unwrap_or(""), array)));
    for (_, array) in &fields {
        DTYPES.into_iter().for_each(|dtype| drop(array.tensor(dtype, NonFinite::Accepted)));
    }
    if let Some(records) = json::as_table(&fields)? {
        read_cells(&table_of_records(&records)?);
    }
    Ok(())
}

fn read_cells(table: &Table) {
    for dtype in DTYPES {
        let spec = TensorSpec::new(TensorShape::unknown(), dtype);
        table.tensor(&table.columns_beside(&[]), &spec, NonFinite::Refused).ok();
    }
}
