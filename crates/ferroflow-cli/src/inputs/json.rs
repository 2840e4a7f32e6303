//! Inputs in JSON: nested lists, lists by name, a record for each sample, or a request for TensorFlow Serving.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use ferroflow::{DType, Tensor};
use serde_json::Value;

use super::conform::from_cells;

pub fn is_json(path: &Path, text: &str) -> bool {
    match path.extension().map(|extension| extension.to_ascii_lowercase()) {
        Some(extension) if extension == "json" || extension == "jsonl" => true,
        Some(extension) if extension == "csv" || extension == "tsv" => false,
        _ => text.trim_start().starts_with(['[', '{']),
    }
}

/// The arrays in a file, with their names. Several values in a row, as JSON Lines has them, are one list.
pub fn parse(text: &str) -> Result<Vec<(Option<String>, Value)>> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter().collect::<Result<Vec<Value>, _>>()?;
    by_name(if values.len() == 1 { values.remove(0) } else { values.into() })
}

fn by_name(value: Value) -> Result<Vec<(Option<String>, Value)>> {
    match value {
        Value::Object(mut fields) => {
            let request = if fields.len() == 1 { fields.remove("instances").or(fields.remove("inputs")) } else { None };
            request.map_or_else(|| Ok(fields.into_iter().map(|(name, value)| (Some(name), value)).collect()), by_name)
        }
        Value::Array(records) if records.iter().any(Value::is_object) => {
            let mut names: Vec<_> =
                records.iter().filter_map(Value::as_object).flat_map(|record| record.keys()).collect();
            names.sort_unstable();
            names.dedup();
            let column = |name: &String| {
                let cell = |(index, record): (usize, &Value)| {
                    record.get(name).cloned().ok_or_else(|| anyhow!("record {} has no {name:?}", index + 1))
                };
                Ok((Some(name.clone()), records.iter().enumerate().map(cell).collect::<Result<Value>>()?))
            };
            names.into_iter().map(column).collect()
        }
        lists => Ok(vec![(None, lists)]),
    }
}

pub fn tensor(value: &Value, dtype: DType) -> Result<Tensor> {
    let (mut level, mut dims) = (vec![value], Vec::new());
    let place = |index: usize, dims: &[usize]| {
        let position = |axis: usize| format!("[{}]", index / dims[axis + 1..].iter().product::<usize>() % dims[axis]);
        format!("the value{}", (0..dims.len()).map(position).collect::<String>())
    };
    while let Some(Value::Array(first)) = level.first() {
        let len = first.len();
        let odd = level.iter().position(|item| item.as_array().map(Vec::len) != Some(len));
        ensure!(odd.is_none(), "{} is not a list of {len}, as the first is", place(odd.unwrap_or(0), &dims));
        level = level.into_iter().filter_map(Value::as_array).flatten().collect();
        dims.push(len);
    }
    let odd = level.iter().position(|cell| cell.is_null() || cell.is_array() || cell.is_object());
    ensure!(odd.is_none(), "{} is neither a number nor text", place(odd.unwrap_or(0), &dims));
    let cells: Vec<_> =
        level.iter().map(|cell| cell.as_str().map_or_else(|| cell.to_string(), str::to_owned)).collect();
    from_cells(&Vec::from_iter(cells.iter().map(String::as_str)), &dims, dtype, &|index| place(index, &dims))
}
