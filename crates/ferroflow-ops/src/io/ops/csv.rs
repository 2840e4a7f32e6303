//! Lines of comma-separated values, after RFC 4180.

use ferroflow_core::ByteString;
use ferroflow_core::internal::ops::creation::filled;
use ferroflow_core::internal::ops::rows::{self, Update};
use ferroflow_formats::csv::{Dialect, Record};

use crate::prelude::*;
use crate::strings::ops::numbers::parse;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new("DecodeCSV", "(records: string, record_defaults: OUT_TYPE) -> (output: OUT_TYPE)")
            .attrs("OUT_TYPE: types; field_delim: string = ','; use_quote_delim: bool = true; na_value: string = ''")
            .attrs("select_cols: ints = []")
            .shape(|args| {
                let columns = args.inputs.len() - 1;
                let selected = args.int_list("select_cols");
                ensure!(
                    selected.is_empty() || selected.len() == columns,
                    "select_cols must have one item for each default"
                );
                ensure!(selected.is_sorted_by(|a, b| a < b), "select_cols must be in rising order");
                let is_short = |default: &Tensor| default.shape().num_elements().is_none_or(|count| count <= 1);
                ensure!(
                    args.inputs[1..].iter().all(is_short),
                    "a default must have one value, or none if it is required"
                );
                Ok(args.input(0).shape().clone())
            })
            .kernel(decode),
    ]
}

fn decode(call: &mut Call) -> Result<Vec<Tensor>> {
    let &[delimiter] = call.raw_text("field_delim") else { bail!("field_delim must be one byte") };
    let defaults = &call.inputs[1..];
    let selected = call.int_list("select_cols");
    // For each column, the records that have a value there and the values.
    let mut columns = vec![(Vec::new(), Vec::new()); defaults.len()];
    for (row, record) in call.input(0).strings().iter().enumerate() {
        let fields = split(record, delimiter, call.flag("use_quote_delim"))
            .map_err(|error| error.of(&format!("record {row}")))?;
        let fields =
            (0..).zip(fields).filter(|(index, _)| selected.is_empty() || selected.binary_search(index).is_ok());
        let fields: Vec<_> = fields.map(|(_, field)| field).collect();
        ensure!(fields.len() == defaults.len(), "record {row} has {} fields, not {}", fields.len(), defaults.len());
        for (column, field) in fields.into_iter().enumerate() {
            if field.is_empty() || field == call.raw_text("na_value") {
                ensure!(defaults[column].count() == 1, "field {column} is required, but missing in record {row}");
            } else {
                columns[column].0.push(row);
                columns[column].1.push(ByteString::from(field));
            }
        }
    }
    let column = |((present, fields), default): ((Vec<usize>, Vec<ByteString>), &Tensor)| {
        let values = parse(&fields.into_tensor()?, default.dtype())?;
        let count = call.input(0).count();
        if present.len() == count {
            return Ok(values.reshaped(call.output_dims(0)));
        }
        let mut column = filled(default, &[count])?;
        rows::scatter(Update::Replace, &mut column, &present, &values)?;
        Ok(column.reshaped(call.output_dims(0)))
    };
    columns.into_iter().zip(defaults).map(column).collect()
}

fn split(record: &[u8], delimiter: u8, has_quotes: bool) -> Result<Vec<Vec<u8>>> {
    let record = &record[..record.len() - record.iter().rev().take_while(|byte| b"\r\n".contains(byte)).count()];
    if record.is_empty() {
        return Ok(Vec::new());
    }
    let mut fields = Record::new(Dialect { delimiter, has_quotes, is_strict: true });
    fields.push(record)?;
    ensure!(!fields.is_inside_quotes(), "a quoted field has no closing quote");
    Ok(fields.into_cells())
}
