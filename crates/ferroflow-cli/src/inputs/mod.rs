//! The files that users give as inputs, and which of a model's inputs each feeds.

mod cells;
mod conform;
mod files;
pub mod fuzzing;
mod json;
pub mod names;
pub mod pictures;
mod reading;
pub mod samples;
mod table;
pub mod training;

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use cells::{Cells, NonFinite};
use ferroflow::{DType, Tensor, s};
use ferroflow_model::Port;
pub use files::read_text;
use files::{Content, Item, Items};
use reading::Reading;

use crate::schema::Schema;

#[derive(clap::Args)]
pub struct Inputs {
    /// Files of .npz, .npy, CSV, JSON, text, PNG or JPEG; NAME=FILE feeds the input of that name
    #[arg(short, long, value_name = "[NAME=]FILE", num_args = 1..)]
    inputs: Vec<PathBuf>,

    #[command(flatten)]
    reading: Reading,

    /// The option that named the files, for messages.
    #[arg(skip = "--inputs")]
    option: &'static str,
}

/// Everything that the user gave.
pub struct Given<'a> {
    items: Items,
    reading: &'a Reading,
    option: &'static str,
}

/// The values for one input. Pictures are decoded only when their turn comes.
pub enum Feed {
    Tensor(Tensor),
    Pictures(Vec<PathBuf>, pictures::Range),
}

impl Inputs {
    /// Each file, with the name of the input that it is for if the user gave one.
    pub fn files(&self) -> impl Iterator<Item = (Option<&str>, &Path)> {
        self.inputs.iter().map(|given| {
            let named = given.to_str().and_then(|text| text.split_once('=')).filter(|_| !given.exists());
            named.map_or((None, given.as_path()), |(name, file)| (Some(name), Path::new(file)))
        })
    }

    pub fn read(&self) -> Result<Given<'_>> {
        let mut all = Items::default();
        for (name, file) in self.files() {
            let Items { mut list, signature } = Items::read(file)?;
            all.signature = all.signature.or(signature);
            if let Some(name) = name {
                let count = list.len();
                ensure!(count == 1, "{} holds {count} arrays, so it cannot be the one input {name}", file.display());
                list[0].name = Some(name.to_owned());
            }
            for item in list {
                // Pictures for one input make a batch.
                match (all.list.iter_mut().find(|known| known.name == item.name), &item.content) {
                    (Some(Item { content: Content::Pictures(batch), .. }), Content::Pictures(more)) => {
                        batch.extend_from_slice(more);
                    }
                    _ => all.list.push(item),
                }
            }
        }
        Ok(Given { items: all, reading: &self.reading, option: self.option })
    }
}

impl Feed {
    /// The size of its first axis.
    pub fn rows(&self) -> Option<usize> {
        match self {
            Self::Tensor(tensor) => tensor.shape().get(0),
            Self::Pictures(files, _) => Some(files.len()),
        }
    }

    /// Some of its rows, or with `None` all of it.
    pub fn tensor(&self, rows: Option<Range<usize>>, port: &Port) -> Result<Tensor> {
        match (self, rows) {
            (Self::Tensor(tensor), None) => Ok(tensor.clone()),
            (Self::Tensor(tensor), Some(rows)) => Ok(tensor.slice(s![rows.start..rows.end])?),
            (Self::Pictures(files, range), rows) => {
                let files = &files[rows.unwrap_or(0..files.len())];
                let batch = pictures::Loader::new(&port.spec, *range, &files[0])?.batch(files)?;
                conform::to_spec(batch, &port.spec).with_context(|| format!("the pictures do not fit the input {port}"))
            }
        }
    }
}

impl Item {
    fn feed(&self, port: &Port, reading: &Reading, schema: &Schema, non_finite: NonFinite) -> Result<Feed> {
        let is_plain_text = !reading.expects_table() && !files::has_extension(&self.file, &["csv", "tsv"]);
        let takes_one_text = port.spec.dtype() == DType::String
            && table::sample_of(&port.spec).num_elements().is_none_or(|count| count == 1);
        let tensor = match &self.content {
            Content::Pictures(files) => return Ok(Feed::Pictures(files.clone(), reading.pixels(schema))),
            Content::Array(array) => Ok(array.clone()),
            Content::Json(array) => array.tensor(port.spec.dtype(), non_finite),
            Content::Text(text) if is_plain_text && takes_one_text && !has_header(text, port, schema) => lines(text),
            Content::Text(text) => {
                let ports = std::slice::from_ref(port);
                let table = reading.table(text, ports, schema, &[]);
                let features = table.and_then(|table| reading.features(&table, ports, schema, &[], non_finite));
                return Ok(Feed::Tensor(features.with_context(|| self.file.display().to_string())?.tensors.remove(0)));
            }
        };
        let conformed = tensor.and_then(|tensor| conform::to_spec(tensor, &port.spec));
        conformed.map(Feed::Tensor).with_context(|| format!("{} does not fit the input {port}", self.file.display()))
    }
}

/// Whether the first line names the input or a column that it was trained on. Spreadsheets save tables as `.txt` too.
fn has_header(text: &str, port: &Port, schema: &Schema) -> bool {
    let first_line = ferroflow_formats::text::lines(text).next().unwrap_or_default();
    let is_known = |cell: &str| schema.columns.iter().chain([&port.name]).any(|name| names::is_same(name, cell));
    first_line.split(['\t', ';', '|', ',']).any(|cell| is_known(cell.trim_matches('"')))
}

/// A sample for each line. Empty ones inside the text count, so that the outputs stay in step with the lines.
fn lines(text: &str) -> Result<Tensor> {
    let lines = || ferroflow_formats::text::lines(text.trim_end_matches(['\r', '\n']));
    let count = lines().count();
    let mut cells = Cells::with_capacity(count, DType::String, NonFinite::Accepted)?;
    lines().try_for_each(|line| cells.push(line.as_bytes(), &"a line"))?;
    cells.into_tensor(&[count])
}

impl Given<'_> {
    pub fn names(&self) -> Vec<&str> {
        self.items.names()
    }

    pub fn signature(&self) -> Option<&str> {
        self.items.signature.as_deref()
    }

    /// A feed for each port: by name, by a table's header, or else by the order of the files.
    pub fn into_feeds(self, ports: &[Port], schema: &Schema) -> Result<Vec<Feed>> {
        let picks_fields = self.reading.picks_columns() && !self.items.has_text();
        if !picks_fields && let Some(items) = self.item_for_each(ports)? {
            let feed = |(item, port): (&Item, &Port)| item.feed(port, self.reading, schema, NonFinite::Accepted);
            return items.into_iter().zip(ports).map(feed).collect();
        }
        let Some(first) = self.items.list.first().filter(|_| !ports.is_empty()) else {
            return Err(self.mismatch(ports));
        };
        let in_file = || first.file.display().to_string();
        let records = self.items.records().with_context(in_file)?;
        let table = match (&self.items.list[..], &records) {
            ([Item { name: None, content: Content::Text(text), .. }], _) => {
                self.reading.table(text, ports, schema, &[])
            }
            (_, Some(records)) => files::table_of_records(records),
            _ if picks_fields => bail!("--columns is for tables, and {} is not one", in_file()),
            _ => return Err(self.mismatch(ports)),
        };
        let features = table.and_then(|table| self.reading.features(&table, ports, schema, &[], NonFinite::Accepted));
        Ok(features.with_context(in_file)?.tensors.into_iter().map(Feed::Tensor).collect())
    }

    /// The items in the order of the ports, if there is exactly one for each.
    fn item_for_each(&self, ports: &[Port]) -> Result<Option<Vec<&Item>>> {
        let items = &self.items.list;
        if items.len() != ports.len() {
            return Ok(None);
        }
        if ports.len() == 1 || self.names().is_empty() {
            return Ok(Some(items.iter().collect()));
        }
        let names = Vec::from_iter(items.iter().map(|item| item.name.as_deref().unwrap_or_default()));
        let Some(positions) = names::of_ports(&names, ports)? else { return Ok(None) };
        let is_each_used = (0..items.len()).all(|position| positions.contains(&position));
        Ok(is_each_used.then(|| positions.into_iter().map(|position| &items[position]).collect()))
    }

    fn mismatch(&self, ports: &[Port]) -> anyhow::Error {
        let listed = |names: Vec<String>| if names.is_empty() { "nothing".to_owned() } else { names.join(", ") };
        let given = self.items.list.iter().map(|item| match &item.name {
            Some(name) => format!("{name} from {}", item.file.display()),
            None => item.file.display().to_string(),
        });
        let expected = listed(ports.iter().map(Port::to_string).collect());
        anyhow!("the model expects {expected}; {} gives {}", self.option, listed(given.collect()))
    }
}
