//! Text files of one item or row to a line.

/// The lines without a byte-order mark or their endings, which are LF, CRLF or CR as in Python.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'))
}

/// For a message about a cell that seems to be a whole row: which delimiter it has, and the `option` that takes one.
pub fn delimiter_advice(cell: &str, option: &str) -> String {
    let delimiter = ['\t', ';', '|', ','].into_iter().find(|&delimiter| cell.contains(delimiter));
    delimiter.map(|delimiter| format!("; if {delimiter:?} parts the cells, give it as {option}")).unwrap_or_default()
}
