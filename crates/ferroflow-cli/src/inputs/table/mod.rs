//! CSV files as people and spreadsheets save them: a sample to a row.

mod decimals;
mod layout;
mod rows;

use std::fmt;
use std::ops::Range;

use anyhow::{Result, anyhow, bail, ensure};
use decimals::Marks;
use ferroflow::{DType, Tensor, TensorShape, TensorSpec};
use layout::Layout;
use rows::{Rows, comma_number, delimiter_of, is_number};

use super::cells::{Cells, NonFinite, is_missing};
use super::names;

/// What the user says of a table, where its content would otherwise decide.
#[derive(Clone, Copy, Default)]
pub struct Dialect {
    pub delimiter: Option<u8>,
    pub has_header: Option<bool>,
    /// Whether it stands for JSON records, whose places go by record and field.
    pub is_of_records: bool,
}

/// A table whose rows all fit. It keeps only the text, and reads that again for each use.
pub struct Table<'a> {
    text: &'a str,
    delimiter: u8,
    is_of_records: bool,
    /// How many rows of the text come before the samples.
    skipped: usize,
    /// The cells of each row that are its columns.
    span: Range<usize>,
    header: Option<Vec<String>>,
    row_count: usize,
    columns: Vec<Column>,
}

#[derive(Clone, Default)]
struct Column {
    numbers: usize,
    words: usize,
    marks: Marks,
}

/// Where a cell stands, for a message.
pub struct Place<'a> {
    table: &'a Table<'a>,
    line: u64,
    row: usize,
    column: usize,
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.table.header.as_ref().map(|names| &names[self.column]) {
            Some(name) if self.table.is_of_records => write!(f, "record {}, field {name:?}", self.row + 1),
            Some(name) => write!(f, "line {}, column {} ({name})", self.line, self.column + 1),
            None => write!(f, "line {}, column {}", self.line, self.column + 1),
        }
    }
}

impl<'a> Table<'a> {
    /// `known_names` are those that the user or the model has for columns, by which a header can be known.
    pub fn parse(text: &'a str, dialect: Dialect, known_names: &[&str]) -> Result<Self> {
        let delimiter = dialect.delimiter.unwrap_or_else(|| delimiter_of(text));
        let sample = Rows::new(text, delimiter).sample()?;
        ensure!(!sample.is_empty(), "the table has no rows");
        let Layout { mut span, titles, has_header } = match dialect.is_of_records {
            true => Layout { span: 0..sample[0].cells.len(), titles: 0, has_header: true },
            false => Layout::of(&sample, dialect.has_header, known_names)?,
        };
        if let Some(last) = sample[..titles].last() {
            log::info!("what stands on line {} and above is left out as a title", last.line);
        }
        let names = &sample[titles].cells;
        // pandas saves its row numbers as a first column without a name, and calls that "Unnamed: 0" when it reads it.
        let is_index = names.get(span.start).is_some_and(|name| name.is_empty() || name == "Unnamed: 0");
        let margin = span.start;
        span.start += usize::from(has_header && is_index && span.len() > 1);
        let name = |cell: usize| names.get(cell).cloned().unwrap_or_default();
        let mut table = Self {
            text,
            delimiter,
            is_of_records: dialect.is_of_records,
            skipped: titles + usize::from(has_header),
            header: has_header.then(|| span.clone().map(name).collect()),
            row_count: 0,
            columns: vec![Column::default(); span.len()],
            span,
        };
        table.survey(margin)?;
        Ok(table)
    }

    fn rows(&self) -> Result<Rows<'a>> {
        let mut rows = Rows::new(self.text, self.delimiter);
        (0..self.skipped).try_for_each(|_| rows.next().map(drop))?;
        Ok(rows)
    }

    /// Checks that every row fits, and counts what the columns hold. `margin` is the number of empty cells on the left.
    fn survey(&mut self, margin: usize) -> Result<()> {
        let mut rows = self.rows()?;
        while let Some(row) = rows.next()? {
            let start = row.filled().next().map_or(margin, |(first, _)| first.min(margin));
            let end = row.extent().max(row.cells.len().min(self.span.end));
            if (start..end) != (margin..self.span.end) {
                bail!("line {} has {} cells, but most lines have {}", row.line, end - start, self.span.end - margin);
            }
            for (column, &cell) in self.columns.iter_mut().zip(&row.cells[self.span.clone()]) {
                if is_number(cell) {
                    column.numbers += 1;
                    column.marks.note(row.line, cell);
                } else if !is_missing(cell) {
                    column.words += 1;
                }
            }
            self.row_count += 1;
        }
        ensure!(self.row_count > 0, "the table has no rows below its header");
        Ok(())
    }

    pub fn width(&self) -> usize {
        self.span.len()
    }

    pub fn columns_beside(&self, others: &[usize]) -> Vec<usize> {
        (0..self.width()).filter(|column| !others.contains(column)).collect()
    }

    pub fn header(&self) -> Option<&[String]> {
        self.header.as_deref()
    }

    /// Whether the column has at least as many numbers as words.
    pub fn is_numeric(&self, column: usize) -> bool {
        self.columns[column].numbers >= self.columns[column].words
    }

    /// The index of the column that the header gives this name.
    pub fn named(&self, name: &str) -> Result<Option<usize>> {
        names::position(self.header().unwrap_or_default(), name)
    }

    /// The index of the column that has this number, counted from 1.
    pub fn numbered(&self, number: &str) -> Option<usize> {
        number.parse::<usize>().ok()?.checked_sub(1).filter(|&index| index < self.width())
    }

    /// The index of a column given by its name or its number, counted from 1.
    pub fn find(&self, column: &str) -> Result<usize> {
        self.named(column)?.or_else(|| self.numbered(column)).ok_or_else(|| match self.header() {
            Some(header) => anyhow!("there is no column {column:?} among {}", names::listed(header)),
            None => anyhow!("there is no column {column:?}; the table has {} columns and no header", self.width()),
        })
    }

    /// Goes through the cells of some columns, row by row.
    pub fn visit(&self, columns: &[usize], mut visitor: impl FnMut(&str, &Place) -> Result<()>) -> Result<()> {
        let (mut rows, mut index) = (self.rows()?, 0);
        while let Some(row) = rows.next()? {
            for &column in columns {
                let place = Place { table: self, line: row.line, row: index, column };
                visitor(row.cells[self.span.start + column], &place)?;
            }
            index += 1;
        }
        Ok(())
    }

    /// Some columns, with each row in the shape of one sample of `spec` if it has as many values.
    pub fn tensor(&self, columns: &[usize], spec: &TensorSpec, non_finite: NonFinite) -> Result<Tensor> {
        let is_text = spec.dtype() == DType::String;
        if !is_text {
            let numeric = (0..self.width()).filter(|&column| self.is_numeric(column));
            let marks_of = |column: usize| &self.columns[column].marks;
            decimals::check(
                &Vec::from_iter(columns.iter().copied().map(marks_of)),
                &Vec::from_iter(numeric.map(marks_of)),
            )?;
        }
        let mut cells = Cells::with_capacity(self.row_count.saturating_mul(columns.len()), spec.dtype(), non_finite)?;
        self.visit(columns, |cell, place| match comma_number(cell).filter(|_| !is_text) {
            Some(_) => cells.push(cell.replace(',', ".").as_bytes(), place),
            None => cells.push(cell.as_bytes(), place),
        })?;
        let (sample, width) = (sample_of(spec), columns.len());
        let dims = if sample.num_elements() == Some(width) { sample.dims()? } else { &[width] };
        cells.into_tensor(&[&[self.row_count], dims].concat())
    }
}

/// The shape without its batch axis.
pub fn sample_of(spec: &TensorSpec) -> TensorShape {
    spec.shape().as_list().map_or(TensorShape::unknown(), |sizes| sizes.into_iter().skip(1).collect())
}
