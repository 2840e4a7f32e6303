//! Comma-separated values, after RFC 4180: splitting one record into its cells.

use crate::{Error, ErrorKind, Result};

/// How the records of a file are written.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    /// What parts the cells.
    pub delimiter: u8,
    /// Whether double quotes enclose a cell, rather than being text like any other.
    pub has_quotes: bool,
    /// Whether to refuse spaces around a quoted cell, and a quote or line break in a bare one.
    pub is_strict: bool,
}

/// A record that is being read, which may take several lines.
///
/// ```
/// use ferroflow_formats::csv::{Dialect, Record};
///
/// let mut record = Record::new(Dialect { delimiter: b',', has_quotes: true, is_strict: true });
/// record.push(b"7,\"nuts,")?;
/// assert!(record.is_inside_quotes());
/// record.push(b" salted\"")?;
/// assert_eq!(record.into_cells(), [&b"7"[..], b"nuts, salted"]);
/// # Ok::<(), ferroflow_formats::Error>(())
/// ```
#[derive(Debug)]
pub struct Record {
    dialect: Dialect,
    finished: Vec<Vec<u8>>,
    cell: Vec<u8>,
    place: Place,
}

/// Where in a cell the next byte is.
#[derive(Clone, Copy, Debug)]
enum Place {
    /// At the start, or after nothing but spaces that the dialect allows before a quote.
    Start,
    Bare,
    Quoted,
    /// After a quote that either ends the cell or is the first of two.
    AfterQuote,
    /// In the spaces after a closing quote.
    Closed,
}

impl Record {
    /// A record with no text yet.
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, finished: Vec::new(), cell: Vec::new(), place: Place::Start }
    }

    /// Reads more of the record's text, which must not include the line ending after its last cell.
    ///
    /// # Errors
    /// If the text breaks the dialect's rules.
    pub fn push(&mut self, text: &[u8]) -> Result<()> {
        for &byte in text {
            self.place = self.read(byte)?;
        }
        Ok(())
    }

    /// Whether a quote is open, so that a line ending would belong to the cell.
    pub fn is_inside_quotes(&self) -> bool {
        matches!(self.place, Place::Quoted)
    }

    /// The cells, without their quotes.
    pub fn into_cells(mut self) -> Vec<Vec<u8>> {
        self.finished.push(self.cell);
        self.finished
    }

    fn read(&mut self, byte: u8) -> Result<Place> {
        let Dialect { delimiter, has_quotes, is_strict } = self.dialect;
        let is_quote = has_quotes && byte == b'"';
        let refuse = |reason| Err(Error::new(ErrorKind::InvalidArgument, reason));
        match (self.place, byte) {
            (Place::Start, _) if is_quote => {
                self.cell.clear();
                Ok(Place::Quoted)
            }
            (Place::Quoted, b'"') => Ok(Place::AfterQuote),
            (Place::Quoted, _) | (Place::AfterQuote, b'"') => {
                self.cell.push(byte);
                Ok(Place::Quoted)
            }
            _ if byte == delimiter => {
                self.finished.push(std::mem::take(&mut self.cell));
                Ok(Place::Start)
            }
            (Place::Start, b' ') if !is_strict => {
                self.cell.push(byte);
                Ok(Place::Start)
            }
            (Place::AfterQuote | Place::Closed, b' ') if !is_strict => Ok(Place::Closed),
            (Place::AfterQuote | Place::Closed, _) => {
                refuse("text follows a closing quote; write a quote inside a cell twice")
            }
            _ if is_strict && (is_quote || matches!(byte, b'\r' | b'\n')) => {
                refuse("a bare field holds a quote or line break")
            }
            _ => {
                self.cell.push(byte);
                Ok(Place::Bare)
            }
        }
    }
}
