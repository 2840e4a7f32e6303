//! Filling a table from a file with one entry on each line.

use ferroflow_core::ByteString;

use super::table::Table;
use crate::io::ops::read_file;
use crate::prelude::*;
use crate::strings::ops::numbers::parse;

const WHOLE_LINE: i64 = -2;
const LINE_NUMBER: i64 = -1;

pub(super) fn initialize(table: &Table, call: &Call) -> Result<()> {
    let path = &call.input(1).strings()[0];
    let contents = read_file(path)?;
    entries(table, call, &contents)
        .and_then(|[keys, values]| table.import(&keys, &values))
        .map_err(|error| error.of(&String::from_utf8_lossy(path)))
}

fn entries(table: &Table, call: &Call, contents: &[u8]) -> Result<[Tensor; 2]> {
    let &[delimiter] = call.raw_text("delimiter") else { bail!("the delimiter must be one byte") };
    let size = usize::try_from(call.int("vocab_size")).ok();
    // Editors add a byte-order mark, and empty lines at the end. Spaces stay, since a token may be made of them.
    let contents = contents.strip_prefix("\u{feff}".as_bytes()).unwrap_or(contents);
    let end = contents.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |last| last + 1);
    // A CR ends lines only in a file without LF, since elsewhere it may be part of a token.
    let ending = if contents[..end].contains(&b'\n') { b'\n' } else { b'\r' };
    let lines = contents[..end].split_inclusive(|&byte| byte == ending).take(size.unwrap_or(usize::MAX));
    let lines: Vec<_> = lines.map(|line| line.strip_suffix(&[ending]).unwrap_or(line)).collect();
    ensure!(size.is_none_or(|size| size == lines.len()), "it has {} lines, fewer than vocab_size", lines.len());
    let column = |index: i64, dtype| {
        let field = |(number, line): (usize, &&[u8])| {
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            ensure!(!line.is_empty(), "line {} is empty", number + 1);
            let field = match index {
                WHOLE_LINE => Some(line.into()),
                LINE_NUMBER => Some(call.int("offset").wrapping_add(number as i64).to_string().into()),
                _ => line.split(|&byte| byte == delimiter).nth(index as usize).map(ByteString::from),
            };
            field.ok_or_else(|| error!(InvalidArgument, "line {} has no column {index}", number + 1))
        };
        parse(&lines.iter().enumerate().map(field).collect::<Result<Vec<ByteString>>>().into_tensor()?, dtype)
    };
    Ok([column(call.int("key_index"), table.dtypes[0])?, column(call.int("value_index"), table.dtypes[1])?])
}
