//! Where in a file the table is: below any title, beside any empty columns, and with or without a header.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{Result, bail};

use super::rows::{DELIMITERS, Row, commonest, is_number};
use crate::inputs::cells::is_missing;
use crate::inputs::names::is_same;

/// What columns of text are commonly called.
const USUAL_NAMES: [&str; 12] =
    ["text", "label", "labels", "class", "category", "target", "sentence", "review", "sentiment", "id", "x", "y"];

pub(super) struct Layout {
    /// The cells of each row that belong to the table.
    pub span: Range<usize>,
    /// How many rows come before the table.
    pub titles: usize,
    pub has_header: bool,
}

/// The first rows of a file, and what they show.
struct Sample<'a> {
    rows: &'a [Row<String>],
    span: Range<usize>,
    /// The cells of a row under which there are mostly numbers.
    numeric: BTreeSet<usize>,
    known_names: &'a [&'a str],
}

impl Layout {
    /// `known_names` are those that the user or the model has for columns.
    pub(super) fn of(rows: &[Row<String>], has_header: Option<bool>, known_names: &[&str]) -> Result<Self> {
        let sample = Sample::new(rows, known_names);
        let first = sample.first_row();
        let has_header = has_header.map_or_else(|| sample.is_header(first), Ok)?;
        let is_set_off = rows.iter().take(first + 1).skip(1).any(|row| row.follows_blank);
        let is_title = |row: &&Row<String>| has_header || sample.cannot_be_data(row, is_set_off);
        let titles = rows[..first].iter().take_while(is_title).count();
        if let Some(row) = (0..titles).find(|&row| sample.may_be_header(row, first, has_header)).map(|row| &rows[row]) {
            bail!(
                "line {} has {} cells, but most lines have {}; a header needs one for each column, and a title an empty \
                 line below it",
                row.line,
                row.extent().saturating_sub(sample.span.start),
                sample.span.len()
            );
        }
        Ok(Self { titles, has_header, span: sample.span })
    }
}

impl<'a> Sample<'a> {
    fn new(rows: &'a [Row<String>], known_names: &'a [&'a str]) -> Self {
        let from_first_number = rows.iter().skip_while(|row| row.number_count() == 0);
        let usual_len = commonest(from_first_number.map(|row| row.cells.len()))
            .or_else(|| commonest(rows.iter().map(|row| row.cells.len())));
        let usual = || rows.iter().filter(|row| Some(row.cells.len()) == usual_len);
        let start = usual().filter_map(|row| row.filled().next()).map(|(cell, _)| cell).min().unwrap_or(0);
        let end = usual().map(Row::extent).max().unwrap_or(0);
        let mut sample = Self { rows, span: start..end, numeric: BTreeSet::new(), known_names };

        let body = Vec::from_iter(rows.iter().filter(|row| sample.is_full(row)).skip(1));
        let is_numeric = |&cell: &usize| {
            let values = body.iter().map(|row| &row.cells[cell]).filter(|value| !is_missing(value));
            let (numbers, words): (Vec<_>, Vec<_>) = values.partition(|value| is_number(value));
            !numbers.is_empty() && numbers.len() >= words.len()
        };
        sample.numeric = (start..end).filter(is_numeric).collect();
        sample
    }

    fn fits(&self, row: &Row<String>) -> bool {
        (row.extent()..=row.cells.len()).contains(&self.span.end)
    }

    /// Whether it fits the table, and has more in it than the one cell that a title has.
    fn is_full(&self, row: &Row<String>) -> bool {
        self.fits(row) && (row.filled().count() > 1 || self.span.len() <= 2 && row.extent() == self.span.end)
    }

    /// The numbers and the words that the row has above numbers.
    fn above_numbers<'r>(&self, row: &'r Row<String>) -> (Vec<&'r str>, Vec<&'r str>) {
        let cells = row.filled().filter(|(cell, value)| self.numeric.contains(cell) && !is_missing(value));
        cells.map(|(_, value)| value).partition(|value| is_number(value))
    }

    fn has_only_words_above_numbers(&self, row: &Row<String>) -> bool {
        let (numbers, words) = self.above_numbers(row);
        numbers.is_empty() && !words.is_empty()
    }

    /// The header, or else the first full row of data.
    fn first_row(&self) -> usize {
        let full = Vec::from_iter((0..self.rows.len()).filter(|&row| self.is_full(&self.rows[row])));
        // A title may happen to have as many cells as the table.
        let is_title_above_header = |pair: &&[usize]| {
            let (upper, lower) = (&self.rows[pair[0]], &self.rows[pair[1]]);
            let is_set_off = self.rows[pair[0] + 1..=pair[1]].iter().any(|row| row.follows_blank);
            let is_phrase = self.span.len() == 1 && upper.cells[self.span.start].contains(' ');
            let is_header = self.has_only_words_above_numbers(lower) || self.has_known_name(lower);
            (is_set_off || is_phrase) && is_header && upper.number_count() == 0 && !self.has_known_name(upper)
        };
        full.get(full.windows(2).take_while(is_title_above_header).count()).copied().unwrap_or(0)
    }

    fn cannot_be_data(&self, row: &Row<String>, is_set_off: bool) -> bool {
        let is_words = row.filled().all(|(_, value)| !is_number(value) && !is_missing(value));
        is_words && (is_set_off || !self.fits(row) || self.has_only_words_above_numbers(row))
    }

    /// Whether a row above the table's `first` may name the columns, though it has another width.
    fn may_be_header(&self, row: usize, first: usize, has_header: bool) -> bool {
        let cells = Vec::from_iter(self.rows[row].filled().map(|(_, value)| value));
        let has_known_names = |names: &[&str]| names.iter().filter(|name| self.is_known(name)).count() > 1;
        if has_known_names(&cells) {
            return true;
        }
        if has_header && self.is_header(first).unwrap_or(false) {
            return false;
        }
        // The names may have another delimiter than the data, and R writes no name above the names of the rows.
        let words = Vec::from_iter(cells.iter().flat_map(|cell| cell.split(DELIMITERS.map(char::from))));
        let is_wide = cells.len() > 1 || has_header && self.span.len() == 2;
        has_known_names(&words) || is_wide && row + 1 == first && !self.rows[first].follows_blank
    }

    fn is_known(&self, value: &str) -> bool {
        self.known_names.iter().any(|name| !is_number(name) && is_same(name, value))
    }

    fn has_known_name(&self, row: &Row<String>) -> bool {
        row.filled().any(|(_, value)| self.is_known(value))
    }

    /// Whether it has most of the known names that are numbers, such as years.
    fn has_known_numbers(&self, row: &Row<String>) -> bool {
        let names = Vec::from_iter(self.known_names.iter().filter(|name| is_number(name)));
        2 * names.iter().filter(|&&&name| row.cells.iter().any(|cell| cell == name)).count() > names.len()
    }

    fn is_header(&self, first: usize) -> Result<bool> {
        let row = &self.rows[first];
        let body = Vec::from_iter(self.rows[first + 1..].iter().filter(|row| self.fits(row)));
        let (numbers, words) = self.above_numbers(row);
        // pandas numbers the columns that have no names.
        let is_counting = numbers.iter().enumerate().all(|(position, number)| *number == position.to_string());
        let has_unnamed_index = row.cells.get(self.span.start).is_some_and(String::is_empty);
        let has_fractions =
            || body.iter().flat_map(|row| self.above_numbers(row).0).any(|value| value.contains(['.', ',']));
        // A short count may be chance, and one that the next row goes on with is data.
        let goes_on = |next: &&Row<String>| next.cells[self.span.start] == numbers.len().to_string();
        let is_long_and_alone = || numbers.len() >= 8 && body.first().is_some_and(|next| !goes_on(next));
        let doubt = match (numbers.first(), words.first()) {
            (None, Some(_)) => return Ok(true),
            _ if self.has_known_numbers(row) => match has_unnamed_index || self.has_known_name(row) {
                true => return Ok(true),
                false => "has numbers that the model knows as the names of columns".to_owned(),
            },
            (None, None) => match self.is_header_by_words(row, &body) {
                Some(is_header) => return Ok(is_header),
                None => "may name the columns, or be a row of text".to_owned(),
            },
            (Some(_), Some(_)) if is_counting && numbers.len() > 1 || self.has_known_name(row) => return Ok(true),
            (Some(number), Some(word)) => format!("has both {number:?} and {word:?} above numbers"),
            (Some(_), None) if !is_counting || numbers.len() < 3 && !has_unnamed_index => return Ok(false),
            (Some(_), None) if has_unnamed_index || self.has_known_name(row) => return Ok(true),
            (Some(_), None) if has_fractions() || is_long_and_alone() => {
                "counts from 0, as a header of pandas does".to_owned()
            }
            (Some(_), None) => return Ok(false),
        };
        bail!("line {} {doubt}; say --header yes or --header no", row.line)
    }

    /// Whether a row of text above text is a header, if that can be told.
    fn is_header_by_words(&self, row: &Row<String>, body: &[&Row<String>]) -> Option<bool> {
        let below = |cell: usize| body.iter().filter_map(move |row| row.cells.get(cell)).map(String::as_str);
        let is_name = |value: &str| value.split(' ').count() <= 3 && !value.contains(['!', ',']) && !is_missing(value);
        let recurs = row.filled().any(|(cell, value)| below(cell).any(|other| other == value));
        if recurs {
            return Some(false);
        }
        if self.has_known_name(row) {
            return Some(true);
        }
        if !row.filled().all(|(_, value)| is_name(value) && !is_number(value)) {
            return Some(false);
        }
        if row.filled().any(|(_, value)| USUAL_NAMES.iter().any(|name| is_same(name, value))) {
            log::info!("line {} is taken for a header; --header no makes it a sample", row.line);
            return Some(true);
        }
        let stands_out = |(cell, value): (usize, &str)| {
            let is_above_classes = 4 * BTreeSet::from_iter(below(cell)).len() <= body.len();
            let is_above_sentences = !value.contains(' ') && below(cell).all(|other| other.contains(' '));
            is_above_classes || is_above_sentences
        };
        if !body.is_empty() && row.filled().any(stands_out) { None } else { Some(false) }
    }
}
