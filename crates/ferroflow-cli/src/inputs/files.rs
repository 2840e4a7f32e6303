//! What an input file holds, before a model's input gives it a dtype and a shape.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use ferroflow::{self as tf, Tensor, np};
use ferroflow_formats::{FileKind, sniff};

use super::table::{Dialect, Table};
use super::{json, pictures};

pub enum Content {
    Array(Tensor),
    /// A table, or lines.
    Text(String),
    Json(json::Array),
    Pictures(Vec<PathBuf>),
}

pub struct Item {
    pub name: Option<String>,
    pub content: Content,
    pub file: PathBuf,
}

#[derive(Default)]
pub struct Items {
    pub list: Vec<Item>,
    /// The signature that a request for TensorFlow Serving names.
    pub signature: Option<String>,
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|wanted| own.eq_ignore_ascii_case(wanted)))
}

/// The text of a file in UTF-8, or in the encoding that its byte-order mark names.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(|| path.display().to_string())?;
    let text = match encoding_rs::Encoding::for_bom(&bytes) {
        Some((encoding, mark_len)) => {
            encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark_len..]).map(String::from)
        }
        None => String::from_utf8(bytes).ok(),
    };
    text.filter(|text| !text.contains('\0')).with_context(|| format!("{} is not text in UTF-8", path.display()))
}

/// A sentence may begin with a bracket too, but not with one that JSON's values follow.
fn is_json(path: &Path, text: &str) -> bool {
    let inside = text.trim_start().strip_prefix(['[', '{']).map(str::trim_start);
    let words = ["true", "false", "null", "NaN", "Infinity"];
    let is_value =
        |rest: &str| !rest.starts_with(char::is_alphabetic) || words.iter().any(|word| rest.starts_with(word));
    has_extension(path, &["json", "jsonl", "ndjson"])
        || !has_extension(path, &["csv", "tsv"]) && inside.is_some_and(is_value)
}

impl Items {
    pub fn read(path: &Path) -> Result<Self> {
        let item = |name, content| Item { name, content, file: path.to_owned() };
        let mut signature = None;
        let list = match sniff(path)? {
            FileKind::Npz => {
                let arrays = np::load_npz(path)?;
                let named =
                    |name: &str| Ok(item(Some(name.to_owned()), Content::Array(tf::constant(arrays.get(name)?)?)));
                arrays.files().into_iter().map(named).collect::<Result<_>>()?
            }
            FileKind::Npy => vec![item(None, Content::Array(tf::constant(np::load(path)?)?))],
            FileKind::Other if pictures::is_picture(path) => vec![item(None, Content::Pictures(vec![path.to_owned()]))],
            FileKind::Other => match read_text(path)? {
                text if is_json(path, &text) => {
                    let document = json::parse(text).with_context(|| path.display().to_string())?;
                    ensure!(!document.arrays.is_empty(), "{} holds no values", path.display());
                    signature = document.signature;
                    document.arrays.into_iter().map(|(name, array)| item(name, Content::Json(array))).collect()
                }
                text => vec![item(None, Content::Text(text))],
            },
            kind => bail!("{} is {kind}, not .npz, .npy, CSV, JSON, PNG or JPEG", path.display()),
        };
        Ok(Self { list, signature })
    }

    pub fn names(&self) -> Vec<&str> {
        self.list.iter().filter_map(|item| item.name.as_deref()).collect()
    }

    pub fn has_text(&self) -> bool {
        self.list.iter().any(|item| matches!(item.content, Content::Text(_)))
    }

    /// The text for [`table_of_records`], if these are the fields of one JSON file, each with one value for a sample.
    pub fn records(&self) -> Result<Option<String>> {
        let mut fields = Vec::new();
        for item in &self.list {
            match (&item.name, &item.content) {
                (Some(name), Content::Json(array)) if item.file == self.list[0].file => fields.push((&**name, array)),
                _ => return Ok(None),
            }
        }
        json::as_table(&fields)
    }
}

pub fn table_of_records(text: &str) -> Result<Table<'_>> {
    Table::parse(text, Dialect { delimiter: Some(b','), has_header: Some(true), is_of_records: true }, &[])
}
