//! The lines of a text file, as any editor or spreadsheet saves them.

use std::io::{self, BufRead, Read};
use std::path::{Path, PathBuf};

use ferroflow_formats::tfrecord::Compression;

use crate::prelude::*;

pub(super) struct Lines {
    input: Box<dyn BufRead + Send>,
    path: PathBuf,
    /// That of the last line that was asked for, from 1.
    pub number: usize,
    /// What ended that line.
    pub ending: &'static [u8],
    /// Whether a CR that no LF follows is left out of its line, rather than ending it.
    drops_stray_crs: bool,
}

impl Lines {
    pub(super) fn open(path: &Path, compression: Compression) -> Result<Self> {
        let input = Box::new(compression.open(path)?);
        Ok(Self { input, path: path.to_owned(), number: 0, ending: b"", drops_stray_crs: false })
    }

    /// Lets only LF end the lines of a file that has one near its start, so that a CR in scraped text adds no line.
    pub(super) fn dropping_stray_crs(mut self) -> Result<Self> {
        /// Enough for a whole document on one line, without holding all of a large file that has no LF.
        const MOST_BYTES_AHEAD: u64 = 16 << 20;
        let mut start = Vec::new();
        let read = self.input.by_ref().take(MOST_BYTES_AHEAD).read_until(b'\n', &mut start);
        read.map_err(|cause| self.at(1, ferroflow_formats::Error::from(cause).into()))?;
        let drops_stray_crs = start.ends_with(b"\n");
        Ok(Self { input: Box::new(io::Cursor::new(start).chain(self.input)), drops_stray_crs, ..self })
    }

    /// `error`, with the file and a line before its message.
    pub(super) fn at(&self, number: usize, error: Error) -> Error {
        Error::new(error.kind(), format!("{}, line {number}: {}", self.path.display(), error.message()))
    }

    pub(super) fn next_line(&mut self) -> Result<Option<Vec<u8>>> {
        self.number += 1;
        let mut line =
            self.read().map_err(|cause| self.at(self.number, ferroflow_formats::Error::from(cause).into()))?;
        match line[..] {
            _ if self.number > 1 => {}
            [0xEF, 0xBB, 0xBF, ..] => drop(line.drain(..3)),
            [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => {
                return Err(self.at(1, error!(Unimplemented, "the file is UTF-16; save it as UTF-8")));
            }
            _ => {}
        }
        Ok((!line.is_empty() || !self.ending.is_empty()).then_some(line))
    }

    fn read(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        loop {
            let buffer = self.input.fill_buf()?;
            let len = buffer.iter().position(|byte| b"\r\n".contains(byte)).unwrap_or(buffer.len());
            line.try_reserve(len)?;
            line.extend_from_slice(&buffer[..len]);
            let stop = buffer.get(len).copied();
            self.input.consume(len + usize::from(stop.is_some()));
            self.ending = match stop {
                None if len > 0 => continue,
                None => b"",
                Some(b'\n') => b"\n",
                Some(_) if self.input.fill_buf()?.starts_with(b"\n") => {
                    self.input.consume(1);
                    b"\r\n"
                }
                Some(_) if self.drops_stray_crs => continue,
                Some(_) => b"\r",
            };
            return Ok(line);
        }
    }
}
