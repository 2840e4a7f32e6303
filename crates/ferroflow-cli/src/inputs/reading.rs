//! The options that say how tables and pictures are read, and what they make of a table.

use anyhow::{Context, Result, bail, ensure};
use ferroflow::Tensor;
use ferroflow_model::Port;

use super::cells::{NonFinite, number};
use super::table::{Dialect, Table, sample_of};
use super::{conform, names, pictures};
use crate::schema::Schema;

#[derive(Clone, clap::Args)]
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
        self.header.is_some() || self.delimiter.is_some() || self.picks_columns()
    }

    pub fn picks_columns(&self) -> bool {
        !self.columns.is_empty()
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
        // A number from the user is a position.
        let given = self.columns.iter().chain(more_names).filter(|name| number(name).is_none());
        let of_ports = ports.iter().flat_map(|port| port.alias.iter().chain([&port.name]));
        let known =
            Vec::from_iter(given.chain(&schema.columns).chain(&schema.targets).chain(of_ports).map(String::as_str));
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
        ensure!(
            ports.len() == 1 || !self.picks_columns(),
            "--columns picks for one input, and the model has {}; the header must name a column for each",
            ports.len()
        );
        let is_settled = self.picks_columns() || !schema.columns.is_empty() || !schema.column_numbers.is_empty();
        let takes_own_columns = !is_settled && ports.iter().all(|port| sample_of(&port.spec).num_elements() == Some(1));
        if takes_own_columns && let Some(columns) = names::of_ports(table.header().unwrap_or_default(), ports)? {
            refuse_overlap(&columns, targets)?;
            let tensors = columns.iter().zip(ports).map(|(&column, port)| tensor(&[column], port));
            return Ok(Features { tensors: tensors.collect::<Result<_>>()?, columns: Vec::new() });
        }
        let [port] = ports else {
            let expected = Vec::from_iter(ports.iter().map(Port::to_string)).join(", ");
            bail!("the model expects {expected}; one table can feed them only if its header names a column for each");
        };
        let columns = self.picked(table, schema, targets)?;
        refuse_overlap(&columns, targets)?;
        Ok(Features { tensors: vec![tensor(&columns, port)?], columns })
    }

    /// The columns that are meant for the inputs whatever the target is.
    pub fn reserved(&self, table: &Table, ports: &[Port]) -> Result<Vec<usize>> {
        match self.picks_columns() {
            true => self.columns.iter().map(|column| table.find(column)).collect(),
            false => Ok(names::of_ports(table.header().unwrap_or_default(), ports)?.unwrap_or_default()),
        }
    }

    /// The columns that the user named, or those that the model was trained on, or else all but `targets`.
    fn picked(&self, table: &Table, schema: &Schema, targets: &[usize]) -> Result<Vec<usize>> {
        if self.picks_columns() {
            return self.reserved(table, &[]);
        }
        let all = table.columns_beside(targets);
        if !schema.column_numbers.is_empty() && (table.header().is_none() || schema.columns.is_empty()) {
            return by_noted_numbers(table, schema, all);
        }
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

/// The columns that have the numbers which the model noted, or `all` if the table has been cut down to those.
fn by_noted_numbers(table: &Table, schema: &Schema, all: Vec<usize>) -> Result<Vec<usize>> {
    let numbers = &schema.column_numbers;
    let columns = match schema.width == Some(table.width()) {
        true => numbers.iter().map(|number| table.numbered(number)).collect(),
        false => Some(all).filter(|all| all.len() == numbers.len() && numbers.is_sorted_by_key(|own| number(own))),
    };
    columns.with_context(|| {
        format!(
            "the model was trained on the columns {} of a table with {}; this one has {}, and --columns picks among them",
            names::listed(numbers),
            schema.width.unwrap_or(0),
            table.width()
        )
    })
}

fn refuse_overlap(columns: &[usize], targets: &[usize]) -> Result<()> {
    match columns.iter().find(|column| targets.contains(column)) {
        Some(column) => bail!("column {} is both an input and a target; see --columns and --target", column + 1),
        None => Ok(()),
    }
}
