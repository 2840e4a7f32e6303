//! CSV files as people and spreadsheets save them: a sample to a row.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail, ensure};
use ferroflow::{Tensor, TensorShape, TensorSpec};

use super::conform::{from_cells, number, to_spec};
use crate::models::Port;

/// In the order of preference: a file that has both semicolons and commas uses the commas for decimals.
const DELIMITERS: [u8; 5] = *b"\t;|, ";
const SAMPLED_ROWS: usize = 100;

struct Row {
    line: u64,
    cells: Vec<String>,
}

pub struct Table {
    header: Option<Vec<String>>,
    /// Not empty, and all of one width.
    rows: Vec<Row>,
    /// Whether the first row is text above text, and so may be a header after all.
    may_have_header: bool,
}

/// The rows that are not blank.
fn split(text: &str, delimiter: u8) -> impl Iterator<Item = Result<Row>> {
    let reader =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes());
    let row = move |record: csv::Result<csv::StringRecord>| {
        let record = record?;
        // The reader places a record before the blank lines that precede it.
        let (line, byte) = record.position().map_or((1, 0), |position| (position.line(), position.byte() as usize));
        let blank = text.as_bytes()[byte..].iter().take_while(|byte| b"\r\n".contains(byte));
        let cells = record.iter().filter(|cell| delimiter != b' ' || !cell.is_empty()).map(|cell| {
            let cell = cell.trim();
            cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell).trim().to_owned()
        });
        Ok(Row { line: line + blank.filter(|&&byte| byte == b'\n').count() as u64, cells: cells.collect() })
    };
    reader.into_records().map(row).filter(|row| !row.as_ref().is_ok_and(|row| row.filled() == 0))
}

/// The value that occurs most, or the greatest of those.
fn commonest(values: impl Iterator<Item = usize>) -> usize {
    let mut counts = BTreeMap::new();
    values.for_each(|value| *counts.entry(value).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).map_or(0, |(value, _)| value)
}

fn delimiter_of(text: &str) -> u8 {
    let divides = |&delimiter: &u8| {
        let rows: Vec<_> = split(text, delimiter).take(SAMPLED_ROWS).flatten().collect();
        // Spaces divide numbers, as NumPy saves them, but not the words of a text.
        let is_numeric = |row: &Row| row.cells.iter().all(|cell| number(cell).is_some());
        let last = rows.last().filter(|row| delimiter != b' ' || is_numeric(row));
        last.is_some_and(|row| row.cells.len() > 1)
            || delimiter != b' ' && commonest(rows.iter().map(|row| row.cells.len())) > 1
    };
    DELIMITERS.into_iter().find(divides).unwrap_or(b',')
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    fn has_numbers(&self) -> bool {
        self.cells.iter().any(|cell| number(cell).is_some())
    }
}

/// Rewrites `1,5` as `1.5`, unless every such number could as well have its thousands grouped.
fn adopt_decimal_commas(rows: &mut [Row]) -> Result<()> {
    let has_comma = |cell: &str| cell.contains(',') && number(&cell.replace(',', ".")).is_some();
    let may_be_grouped = |cell: &str, mark: char| {
        let parts = cell.trim_start_matches(['-', '+']).split_once(mark);
        parts.is_some_and(|(whole, rest)| (1..=3).contains(&whole.len()) && !whole.starts_with('0') && rest.len() == 3)
    };
    let cells = || rows.iter().flat_map(|row| row.cells.iter().map(|cell| (row.line, cell)));
    let Some((line, first)) = cells().find(|(_, cell)| has_comma(cell)) else { return Ok(()) };
    let is_certain = cells().any(|(_, cell)| has_comma(cell) && !may_be_grouped(cell, ','));
    ensure!(is_certain, "line {line}: the comma in {first:?} may mark decimals or thousands; write it without one");
    if let Some((line, cell)) = cells().find(|(_, cell)| number(cell).is_some() && may_be_grouped(cell, '.')) {
        bail!("line {line}: the point in {cell:?} may mark thousands, as {first:?} has a decimal comma; use one style");
    }
    for cell in rows.iter_mut().flat_map(|row| &mut row.cells).filter(|cell| has_comma(cell)) {
        *cell = cell.replace(',', ".");
    }
    Ok(())
}

impl Table {
    pub fn parse(text: &str, has_header: Option<bool>) -> Result<Self> {
        let mut rows = split(text, delimiter_of(text)).collect::<Result<Vec<_>>>()?;
        adopt_decimal_commas(&mut rows)?;

        // Spreadsheets save the empty columns beside a table, and the title above it.
        let margin =
            rows.iter().filter_map(|row| row.cells.iter().position(|cell| !cell.is_empty())).min().unwrap_or(0);
        for row in &mut rows {
            row.cells.truncate(row.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
            row.cells.drain(..margin);
        }
        let width = commonest(rows.iter().skip_while(|row| !row.has_numbers()).map(|row| row.cells.len()));
        let width = if width == 0 { commonest(rows.iter().map(|row| row.cells.len())) } else { width };
        let is_title = |pair: &&[Row]| {
            let is_above_header = !pair[1].has_numbers() && rows.last().is_some_and(Row::has_numbers);
            !pair[0].has_numbers() && (pair[0].cells.len() < width && pair[0].filled() == 1 || is_above_header)
        };
        let titles = rows.windows(2).take_while(is_title).count();
        rows.drain(..titles);

        ensure!(!rows.is_empty(), "the table has no rows");
        if let Some(odd) = rows.iter().find(|row| row.cells.len() != width) {
            bail!("line {} has {} cells, but most lines have {width}", odd.line, odd.cells.len());
        }
        let evident = has_header.map_or_else(|| starts_with_header(&rows), |given| Ok(Some(given)))?;
        let mut header = (evident == Some(true)).then(|| rows.remove(0).cells);
        ensure!(!rows.is_empty(), "the table has no rows below its header");

        // pandas saves its row numbers as a first column without a name.
        if let Some(names) = header.as_mut().filter(|names| names[0].is_empty()) {
            names.remove(0);
            rows.iter_mut().for_each(|row| drop(row.cells.remove(0)));
        }
        Ok(Self { header, rows, may_have_header: evident.is_none() })
    }

    pub fn width(&self) -> usize {
        self.rows[0].cells.len()
    }

    /// The columns that the user named, or else all but `others`.
    pub fn picked(&self, named: &[String], others: &[usize]) -> Result<Vec<usize>> {
        if named.is_empty() {
            return Ok((0..self.width()).filter(|column| !others.contains(column)).collect());
        }
        named.iter().map(|column| self.find(column)).collect()
    }

    /// Some columns, with each row in the shape of one sample of `spec` if it has as many values.
    pub fn columns(&self, columns: &[usize], spec: &TensorSpec) -> Result<Tensor> {
        of_rows(&self.rows, columns, spec)
    }

    /// A column for each input, if each has its name in the header and takes one value a sample.
    pub fn columns_for(&self, ports: &[Port]) -> Option<Result<Vec<Tensor>>> {
        let (names, rows) = match &self.header {
            Some(names) => (names, &self.rows[..]),
            None if self.may_have_header => (&self.rows[0].cells, &self.rows[1..]),
            None => return None,
        };
        let column = |port: &Port| {
            names.iter().position(|name| *name == port.name && sample_of(&port.spec).num_elements() == Some(1))
        };
        let columns: Vec<_> = ports.iter().map(column).collect::<Option<_>>()?;
        let tensor = |(column, port): (usize, &Port)| to_spec(of_rows(rows, &[column], &port.spec)?, &port.spec);
        Some(columns.into_iter().zip(ports).map(tensor).collect())
    }

    /// The index of a column given by its name or its number, counted from 1.
    pub fn find(&self, column: &str) -> Result<usize> {
        let names = self.header.as_deref().unwrap_or_default();
        let by_number = || column.parse::<usize>().ok()?.checked_sub(1).filter(|&index| index < self.width());
        names.iter().position(|name| name.eq_ignore_ascii_case(column)).or_else(by_number).ok_or_else(|| {
            anyhow!("there is no column {column:?} among the {} columns {}", self.width(), names.join(", "))
        })
    }

    pub fn cells(&self, column: usize) -> impl Iterator<Item = &str> {
        self.rows.iter().map(move |row| row.cells[column].as_str())
    }
}

/// Whether the first row names the columns, going by those that end in a number. Without one there is no telling.
fn starts_with_header(rows: &[Row]) -> Result<Option<bool>> {
    let (first, last) = (&rows[0], &rows[rows.len() - 1]);
    let above_numbers = first.cells.iter().zip(&last.cells).filter(|(_, below)| number(below).is_some());
    let (numbers, names): (Vec<_>, Vec<_>) =
        above_numbers.map(|(cell, _)| cell).partition(|cell| number(cell).is_some());
    match (numbers.first(), names.first()) {
        (None, None) => Ok(None),
        (Some(number), Some(name)) => bail!(
            "line {} has both {number:?} and {name:?} above numbers; if it is a header, say --header yes",
            first.line
        ),
        (_, name) => Ok(Some(name.is_some())),
    }
}

fn sample_of(spec: &TensorSpec) -> TensorShape {
    spec.shape().as_list().map_or(TensorShape::unknown(), |sizes| sizes.into_iter().skip(1).collect())
}

fn of_rows(rows: &[Row], columns: &[usize], spec: &TensorSpec) -> Result<Tensor> {
    let cells: Vec<_> = rows.iter().flat_map(|row| columns.iter().map(|&column| row.cells[column].as_str())).collect();
    let (sample, width) = (sample_of(spec), columns.len());
    let dims = if sample.num_elements() == Some(width) { sample.dims()? } else { &[width] };
    let place = |index: usize| format!("line {}, column {}", rows[index / width].line, columns[index % width] + 1);
    from_cells(&cells, &[&[rows.len()], dims].concat(), spec.dtype(), &place)
}
