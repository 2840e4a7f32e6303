//! The text of a table, cut into rows and cells.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use crate::inputs::cells::number;

/// In the order of preference, where the text fits several equally well.
pub(super) const DELIMITERS: [u8; 5] = *b"\t;|, ";
const SAMPLED_ROWS: usize = 1000;
const SAMPLED_CELLS: usize = 100_000;
const FEWEST_SAMPLED_ROWS: usize = 10;

/// Reads the rows that are not blank, one at a time, so that a table takes no more memory than its text.
pub(super) struct Rows<'a> {
    text: &'a str,
    delimiter: u8,
    reader: csv::Reader<&'a [u8]>,
    record: csv::StringRecord,
}

pub(super) struct Row<Cell> {
    pub line: u64,
    pub cells: Vec<Cell>,
    pub follows_blank: bool,
}

impl<'a> Rows<'a> {
    pub(super) fn new(text: &'a str, delimiter: u8) -> Self {
        let mut builder = csv::ReaderBuilder::new();
        let reader = builder.has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes());
        Self { text, delimiter, reader, record: csv::StringRecord::new() }
    }

    pub(super) fn next(&mut self) -> Result<Option<Row<&str>>> {
        let mut follows_blank = false;
        loop {
            if !self.reader.read_record(&mut self.record)? {
                return Ok(None);
            }
            // Writers quote an empty cell that is alone in its row, to tell it from a blank line.
            let is_lone_cell = self.record.len() == 1 && self.delimiter != b' ' && self.source().contains('"');
            if is_lone_cell || self.record.iter().any(|cell| !cell.trim().is_empty()) {
                break;
            }
            follows_blank = true;
        }
        // The reader places a record before the empty lines that precede it, and between a CR and its LF.
        let (line, start) =
            self.record.position().map_or((1, 0), |position| (position.line(), position.byte() as usize));
        let whole = self.source();
        let source = whole.trim_start_matches(['\r', '\n']);
        let gap = &whole[..whole.len() - source.len()];
        let line = line + gap.matches('\n').count() as u64;
        follows_blank |= !gap.is_empty() && (gap != "\n" || !self.text[..start].ends_with('\r'));

        // A stray quote would make one cell of all the rows up to the next.
        let is_well_quoted = |cell: &str| source.contains(&format!("\"{}\"", cell.replace('"', "\"\"")));
        let is_whole = self.record.iter().filter(|cell| cell.contains(['\n', '\r'])).all(is_well_quoted);
        ensure!(is_whole, "line {line} has a cell that opens with a quote and does not close with one");

        let mut cells =
            Vec::from_iter(self.record.iter().filter(|cell| self.delimiter != b' ' || !cell.is_empty()).map(bare));
        // NumPy saves a header as a comment.
        if self.delimiter == b' ' && matches!(cells[..], ["#", _, ..]) {
            cells.remove(0);
        }
        Ok(Some(Row { line, cells, follows_blank }))
    }

    /// The text of the record that was read last.
    fn source(&self) -> &'a str {
        let start = self.record.position().map_or(0, csv::Position::byte);
        self.text.get(start as usize..self.reader.position().byte() as usize).unwrap_or_default()
    }

    /// The first rows, from which the table's layout is told.
    pub(super) fn sample(mut self) -> Result<Vec<Row<String>>> {
        let (mut sample, mut cell_count) = (Vec::new(), 0);
        while sample.len() < FEWEST_SAMPLED_ROWS || sample.len() < SAMPLED_ROWS && cell_count < SAMPLED_CELLS {
            let Some(Row { line, cells, follows_blank }) = self.next()? else { break };
            cell_count += cells.len();
            sample.push(Row { line, cells: cells.into_iter().map(str::to_owned).collect(), follows_blank });
        }
        Ok(sample)
    }
}

/// A cell without the spaces around it. After a space, the reader takes quotes for part of the text.
fn bare(cell: &str) -> &str {
    let trimmed = cell.trim();
    let unquoted = trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    unquoted.filter(|_| cell.starts_with(' ')).map_or(trimmed, str::trim)
}

impl<Cell: AsRef<str>> Row<Cell> {
    pub(super) fn filled(&self) -> impl DoubleEndedIterator<Item = (usize, &str)> {
        self.cells.iter().map(Cell::as_ref).enumerate().filter(|(_, cell)| !cell.is_empty())
    }

    /// The number of cells up to the last that is filled.
    pub(super) fn extent(&self) -> usize {
        self.filled().next_back().map_or(0, |(last, _)| last + 1)
    }

    pub(super) fn number_count(&self) -> usize {
        self.filled().filter(|(_, cell)| is_number(cell)).count()
    }
}

/// Whether it is a number, with a decimal point or a decimal comma.
pub(super) fn is_number(cell: &str) -> bool {
    number(cell).is_some() || comma_number(cell).is_some()
}

pub(super) fn comma_number(cell: &str) -> Option<f64> {
    cell.contains(',').then(|| number(&cell.replace(',', ".")))?
}

/// The value that occurs most, or the greatest of those.
pub(super) fn commonest(values: impl Iterator<Item = usize>) -> Option<usize> {
    let mut counts = BTreeMap::new();
    values.for_each(|value| *counts.entry(value).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).map(|(value, _)| value)
}

/// The delimiter that cuts most rows to one width, and among equals the one that leaves most cells as numbers.
pub(super) fn delimiter_of(text: &str) -> u8 {
    let scored = DELIMITERS.into_iter().rev().filter_map(|delimiter| Some((delimiter, fitness(text, delimiter)?)));
    scored.max_by_key(|&(_, fitness)| fitness).map_or(b',', |(delimiter, _)| delimiter)
}

/// The percentage of the first rows that have one width, and of their cells that are numbers. `None` if the delimiter
/// seems to be only a part of some cells' text.
fn fitness(text: &str, delimiter: u8) -> Option<(usize, usize)> {
    const JUDGED_ROWS: usize = 100;
    let mut rows = Rows::new(text, delimiter).sample().ok()?;
    rows.truncate(JUDGED_ROWS);
    let width = commonest(rows.iter().map(|row| row.cells.len()).filter(|&width| width > 1))?;
    let even = Vec::from_iter(rows.iter().filter(|row| row.cells.len() == width));
    let numbers: usize = even.iter().map(|row| row.number_count()).sum();
    let last = rows.last()?;
    let divides = match delimiter {
        // Spaces divide numbers, as NumPy saves them, but not the words of a text.
        b' ' => last.cells.len() > 1 && last.number_count() == last.cells.len(),
        _ => 2 * even.len() > rows.len() || last.cells.len() == width && numbers > 0,
    };
    divides.then_some((100 * even.len() / rows.len(), 100 * numbers / (even.len() * width)))
}
