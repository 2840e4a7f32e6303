//! Text files of one item to a line.

/// The lines without a byte-order mark or their endings, which are LF, CRLF or CR as in Python.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'))
}
