//! Inputs in JSON: nested lists, lists by name, a record for each sample, or a request for TensorFlow Serving.

mod array;
mod reader;

use std::borrow::Cow;

use anyhow::{Context, Result};
pub use array::Array;
use array::Value;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
pub use reader::Document;
use regex::{Captures, Regex};

pub fn parse(text: String) -> Result<Document> {
    let quoted = match with_non_finite_quoted(&text)? {
        Cow::Owned(quoted) => Some(quoted),
        Cow::Borrowed(_) => None,
    };
    Document::read(&quoted.unwrap_or(text))
}

/// Python and TensorFlow Serving write `NaN` and `Infinity` bare, though JSON has no such words.
fn with_non_finite_quoted(text: &str) -> Result<Cow<'_, str>> {
    if !text.contains("NaN") && !text.contains("Infinity") {
        return Ok(text.into());
    }
    let string_or_word = Regex::new(r#""(?:[^"\\]|\\.)*"|NaN|-?Infinity"#)?;
    Ok(string_or_word.replace_all(text, |found: &Captures| match &found[0] {
        string if string.starts_with('"') => string.to_owned(),
        word => format!("\"{word}\""),
    }))
}

/// Base64 in either alphabet, with or without padding and line breaks.
fn from_base64(text: &str) -> Option<Vec<u8>> {
    STANDARD_NO_PAD.decode(text.replace('-', "+").replace('_', "/").replace(['=', '\n', '\r'], "")).ok()
}

/// The fields as CSV with a header, if each has one plain value for each sample.
pub fn as_table(fields: &[(&str, &Array)]) -> Result<Option<String>> {
    if fields.iter().any(|(_, array)| array.check().is_ok() && array.dims().len() > 1) {
        return Ok(None);
    }
    fields.iter().try_for_each(|(name, array)| array.check().with_context(|| format!("field {name:?}")))?;
    let Some(dims) = fields.first().map(|(_, array)| array.dims()) else {
        return Ok(None);
    };
    if fields.iter().any(|(_, array)| array.dims() != dims) {
        return Ok(None);
    }
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(fields.iter().map(|(name, _)| name))?;
    let mut columns = Vec::from_iter(fields.iter().map(|(_, array)| array.values()));
    for record in 1..=dims.first().copied().unwrap_or(1) {
        let cell = |value| match value {
            Value::Text(text) => Some(text),
            Value::Null => Some(""),
            Value::Base64(_) => None,
        };
        let cells: Option<Vec<_>> = columns.iter_mut().filter_map(Iterator::next).map(cell).collect();
        let Some(cells) = cells else { return Ok(None) };
        // A table would pass over it as a blank row.
        anyhow::ensure!(cells.iter().any(|cell| !cell.trim().is_empty()), "record {record} has no values");
        table.write_record(cells)?;
    }
    Ok(Some(String::from_utf8(table.into_inner()?)?))
}
