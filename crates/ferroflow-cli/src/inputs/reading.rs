//! The options that say how tables and pictures are read, and what they make of a table.

use anyhow::{Context, Result, bail, ensure};
use ferroflow::Tensor;

use super::cells::NonFinite;
use super::table::{Dialect, Table, sample_of};
use super::{conform, names, pictures};
use crate::models::Port;
use crate::schema::Schema;

#[derive(clap::Args)]
pub struct Reading {
    /// Whether a CSV file has a header [default: decided by its content]
    #[arg(long, value_name = "yes|no", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    header: Option<bool>,

    /// What divides the cells of a CSV file: one character, or tab [default: decided by its content]
    #[arg(long, value_name = "CHARACTER", value_parser = delimiter)]
    delimiter: Option<u8>,

    /// The columns that feed the model, in its order, by name or by number from 1 [default: as in training, or all]
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    columns: Vec<String>,

    /// The values that black and white pixels become [default: as in training, or 0..255]
    #[arg(long, value_name = "RANGE", allow_hyphen_values = true)]
    pixels: Option<pictures::Range>,
}

fn delimiter(text: &str) -> Result<u8> {
    match text.as_bytes() {
        b"tab" | br"\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => bail!("a delimiter is one character of ASCII, or the word tab"),
    }
}

/// A model's inputs, from a table.
pub struct Features {
    pub tensors: Vec<Tensor>,
    /// The columns that feed a lone input, unless they were found by that input's name.
    pub columns: Vec<usize>,
}

impl Reading {
    /// Whether the user has said anything that only a table has a use for.
    pub fn expects_table(&self) -> bool {
        self.header.is_some() || self.delimiter.is_some() || !self.columns.is_empty()
    }

    pub fn pixels(&self, schema: &Schema) -> pictures::Range {
        self.pixels.or(schema.pixels).unwrap_or(pictures::Range::Bytes)
    }

    /// `more_names` are the names that its header may have, besides those of the ports, the schema and `--columns`.
    pub fn table<'a>(
        &self,
        text: &'a str,
        ports: &[Port],
        schema: &Schema,
        more_names: &[String],
    ) -> Result<Table<'a>> {
        let listed = self.columns.iter().chain(&schema.columns).chain(&schema.targets).chain(more_names);
        let known = Vec::from_iter(listed.chain(ports.iter().map(|port| &port.name)).map(String::as_str));
        Table::parse(text, Dialect { delimiter: self.delimiter, has_header: self.header, is_of_records: false }, &known)
    }

    /// A tensor for each port: from the column of its name, or for a lone port from all that are not `targets`.
    pub fn features(
        &self,
        table: &Table,
        ports: &[Port],
        schema: &Schema,
        targets: &[usize],
        non_finite: NonFinite,
    ) -> Result<Features> {
        let tensor = |columns: &[usize], port: &Port| {
            let tensor = table.tensor(columns, &port.spec, non_finite)?;
            conform::to_spec(tensor, &port.spec).with_context(|| format!("the columns do not fit the input {port}"))
        };
        let own_column = |port: &Port| match sample_of(&port.spec).num_elements() {
            Some(1) if self.columns.is_empty() || ports.len() > 1 => table.named(&port.name),
            _ => Ok(None),
        };
        if let Some(columns) = ports.iter().map(own_column).collect::<Result<Option<Vec<_>>>>()? {
            ensure!(
                columns.iter().all(|column| !targets.contains(column)),
                "an input's column is the target; see --target"
            );
            let tensors = columns.iter().zip(ports).map(|(&column, port)| tensor(&[column], port));
            return Ok(Features { tensors: tensors.collect::<Result<_>>()?, columns: Vec::new() });
        }
        let [port] = ports else {
            let expected = Vec::from_iter(ports.iter().map(Port::to_string)).join(", ");
            bail!("the model expects {expected}; one table can feed them only if its header names a column for each");
        };
        let columns = self.picked(table, schema, targets)?;
        Ok(Features { tensors: vec![tensor(&columns, port)?], columns })
    }

    /// The columns that the user named, or those that the model was trained on, or else all but `targets`.
    fn picked(&self, table: &Table, schema: &Schema, targets: &[usize]) -> Result<Vec<usize>> {
        if !self.columns.is_empty() {
            return self.columns.iter().map(|column| table.find(column)).collect();
        }
        let all = Vec::from_iter((0..table.width()).filter(|column| !targets.contains(column)));
        let Some(header) = table.header() else { return Ok(all) };
        if schema.columns.is_empty() {
            if all.len() > 1 {
                let order = names::listed(&Vec::from_iter(all.iter().map(|&column| &header[column])));
                log::info!("the model has no names for its columns, so it gets them in this order: {order}");
            }
            return Ok(all);
        }
        let mut columns = Vec::new();
        for name in &schema.columns {
            let found = table.named(name)?.filter(|column| !columns.contains(column) && !targets.contains(column));
            columns.push(found.with_context(|| {
                let (trained, present) = (names::listed(&schema.columns), names::listed(header));
                format!(
                    "there is no column {name:?} to feed the model, which was trained on {trained}; the file has \
                     {present}, and --columns picks among them"
                )
            })?);
        }
        Ok(columns)
    }
}
