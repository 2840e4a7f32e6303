//! Lines of comma-separated values, after RFC 4180.

use crate::ByteString;
use crate::ops::prelude::*;
use crate::ops::rows::{self, Update};
use crate::ops::strings::numbers::parse;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new("DecodeCSV", "(records: string, record_defaults: OUT_TYPE) -> (output: OUT_TYPE)")
            .attrs("OUT_TYPE: types; field_delim: string = ','; use_quote_delim: bool = true; na_value: string = ''")
            .attrs("select_cols: ints = []")
            .shape(|args| {
                let (columns, selected) = (args.inputs.len() - 1, args.int_list("select_cols"));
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
    let (defaults, selected) = (&call.inputs[1..], call.int_list("select_cols"));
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
        let (values, count) = (parse(&fields.into_tensor()?, default.dtype())?, call.input(0).count());
        if present.len() == count {
            return Ok(values.reshaped(call.output_dims(0)));
        }
        let mut column = crate::ops::creation::filled(default, &[count])?;
        rows::scatter(Update::Replace, &mut column, &present, &values)?;
        Ok(column.reshaped(call.output_dims(0)))
    };
    columns.into_iter().zip(defaults).map(column).collect()
}

fn split(record: &[u8], delimiter: u8, has_quotes: bool) -> Result<Vec<Vec<u8>>> {
    let record = &record[..record.len() - record.iter().rev().take_while(|byte| b"\r\n".contains(byte)).count()];
    let (mut fields, mut bytes) = (Vec::new(), record.iter().copied().peekable());
    while bytes.peek().is_some() || (!fields.is_empty() && record.last() == Some(&delimiter)) {
        let (mut field, is_quoted) = (Vec::new(), has_quotes && bytes.next_if_eq(&b'"').is_some());
        if is_quoted {
            loop {
                match bytes.next() {
                    Some(b'"') if bytes.next_if_eq(&b'"').is_none() => break,
                    Some(byte) => field.push(byte),
                    None => bail!("a quoted field has no closing quote"),
                }
            }
        }
        while let Some(byte) = bytes.next_if(|&byte| byte != delimiter) {
            ensure!(!is_quoted, "a quote inside a quoted field must be doubled");
            ensure!(
                !(b"\r\n".contains(&byte) || has_quotes && byte == b'"'),
                "a bare field holds a quote or line break"
            );
            field.push(byte);
        }
        fields.push(field);
        if bytes.next().is_none() {
            break;
        }
    }
    Ok(fields)
}
