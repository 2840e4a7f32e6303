//! The files that users give as inputs, and which of a model's inputs each feeds.

pub mod conform;
pub mod examples;
mod json;
pub mod pictures;
pub mod table;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use ferroflow::{self as tf, Tensor, np};
use ferroflow_formats::{FileKind, sniff};

use crate::models::Port;
use table::Table;

/// How to read tables and pictures.
#[derive(clap::Args)]
pub struct Reading {
    /// Whether a CSV file has a header [default: decided by its content]
    #[arg(long, value_name = "yes|no", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    pub header: Option<bool>,

    /// The CSV columns that feed the model, in its order, by name or by number from 1 [default: all]
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    pub columns: Vec<String>,

    /// The values that black and white pixels become
    #[arg(long, value_name = "RANGE", default_value = "0..255", allow_hyphen_values = true)]
    pub pixels: pictures::Range,
}

#[derive(clap::Args)]
pub struct Inputs {
    /// Files of .npz, .npy, CSV, JSON, PNG or JPEG; NAME=FILE feeds the input of that name
    #[arg(short, long, value_name = "[NAME=]FILE", num_args = 1..)]
    inputs: Vec<PathBuf>,

    #[command(flatten)]
    reading: Reading,
}

/// What a file holds, before an input gives it a dtype and a shape.
pub enum Content {
    Array(Tensor),
    Table(Table),
    Json(serde_json::Value),
    Pictures(Vec<PathBuf>),
}

pub struct Item {
    pub name: Option<String>,
    pub content: Content,
    pub file: PathBuf,
}

/// Everything that the user gave.
pub struct Given<'a> {
    items: Vec<Item>,
    reading: &'a Reading,
}

/// The text of a file in UTF-8, or in the encoding that its byte-order mark names.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(|| path.display().to_string())?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed && !text.contains('\0'), "{} is not text in UTF-8", path.display());
    Ok(text.into_owned())
}

pub fn read_file(path: &Path, reading: &Reading) -> Result<Vec<Item>> {
    let item = |name, content| Item { name, content, file: path.to_owned() };
    let in_file = || path.display().to_string();
    Ok(match sniff(path)? {
        FileKind::Npz => {
            let arrays = np::load_npz(path)?;
            let named = |name: &str| Ok(item(Some(name.to_owned()), Content::Array(tf::constant(arrays.get(name)?)?)));
            arrays.files().into_iter().map(named).collect::<Result<_>>()?
        }
        FileKind::Npy => vec![item(None, Content::Array(tf::constant(np::load(path)?)?))],
        FileKind::Other if pictures::is_picture(path) => vec![item(None, Content::Pictures(vec![path.to_owned()]))],
        FileKind::Other => match read_text(path)? {
            text if json::is_json(path, &text) => {
                let values = json::parse(&text).with_context(in_file)?;
                values.into_iter().map(|(name, value)| item(name, Content::Json(value))).collect()
            }
            text => vec![item(None, Content::Table(Table::parse(&text, reading.header).with_context(in_file)?))],
        },
        kind => bail!("{} is {kind}, not .npz, .npy, CSV, JSON, PNG or JPEG", path.display()),
    })
}

impl Inputs {
    pub fn read(&self) -> Result<Given<'_>> {
        let mut items: Vec<Item> = Vec::new();
        for given in &self.inputs {
            let named = given.to_str().and_then(|text| text.split_once('=')).filter(|_| !given.exists());
            let mut read = read_file(named.map_or(given, |(_, file)| Path::new(file)), &self.reading)?;
            if let Some((name, file)) = named {
                ensure!(read.len() == 1, "{file} holds {} arrays, so it cannot be the one input {name}", read.len());
                read[0].name = Some(name.to_owned());
            }
            for item in read {
                // Pictures for one input make a batch.
                match (items.iter_mut().find(|known| known.name == item.name), &item.content) {
                    (Some(Item { content: Content::Pictures(batch), .. }), Content::Pictures(more)) => {
                        batch.extend_from_slice(more);
                    }
                    _ => items.push(item),
                }
            }
        }
        Ok(Given { items, reading: &self.reading })
    }
}

impl Item {
    pub fn tensor(&self, port: &Port, reading: &Reading) -> Result<Tensor> {
        let tensor = match &self.content {
            Content::Array(array) => Ok(array.clone()),
            Content::Table(table) => {
                table.picked(&reading.columns, &[]).and_then(|all| table.columns(&all, &port.spec))
            }
            Content::Json(value) => json::tensor(value, port.spec.dtype()),
            Content::Pictures(files) => Ok(pictures::batch(files, &port.spec, reading.pixels)?),
        };
        let conformed = tensor.and_then(|tensor| conform::to_spec(tensor, &port.spec));
        conformed.with_context(|| format!("{} does not fit the input {port}", self.file.display()))
    }
}

impl Given<'_> {
    pub fn names(&self) -> Vec<&str> {
        self.items.iter().filter_map(|item| item.name.as_deref()).collect()
    }

    /// The names of the pictures in the batch.
    pub fn pictures(&self) -> Vec<String> {
        let files = self.items.iter().find_map(|item| match &item.content {
            Content::Pictures(files) => Some(files),
            _ => None,
        });
        files.into_iter().flatten().map(|file| file.display().to_string()).collect()
    }

    /// A tensor for each port: by name, by a table's header, or else by the order of the files.
    pub fn arguments(&self, ports: &[Port]) -> Result<Vec<Tensor>> {
        if let [Item { name: None, content: Content::Table(table), file }] = &self.items[..]
            && let Some(columns) = table.columns_for(ports)
        {
            return columns.with_context(|| file.display().to_string());
        }
        let is_positional = ports.len() == 1 || self.names().is_empty();
        let find = |(position, port): (usize, &Port)| {
            let by_name = self.items.iter().find(|item| item.name.as_ref() == Some(&port.name));
            by_name.or(self.items.get(position).filter(|_| is_positional))
        };
        let found: Option<Vec<_>> = ports.iter().enumerate().map(find).collect();
        let found = found.filter(|found| found.len() == self.items.len()).ok_or_else(|| self.mismatch(ports))?;
        found.into_iter().zip(ports).map(|(item, port)| item.tensor(port, self.reading)).collect()
    }

    fn mismatch(&self, ports: &[Port]) -> anyhow::Error {
        let listed = |names: Vec<String>| if names.is_empty() { "nothing".to_owned() } else { names.join(", ") };
        let given = self.items.iter().map(|item| match &item.name {
            Some(name) => format!("{name} from {}", item.file.display()),
            None => item.file.display().to_string(),
        });
        let expected = listed(ports.iter().map(Port::to_string).collect());
        anyhow!("the model expects {expected}; --inputs gives {}", listed(given.collect()))
    }
}
