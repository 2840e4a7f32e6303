//! The `checkpoint` file, which lists a folder's checkpoints in protobuf's text format.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use crate::error::{error, in_file};
use crate::{Error, Result, atomic};

/// The checkpoints of a folder. Paths are prefixes, absolute or relative to the folder.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CheckpointState {
    /// The latest checkpoint.
    pub model_checkpoint_path: String,
    /// Those not yet deleted, oldest first.
    pub all_model_checkpoint_paths: Vec<String>,
    /// When each was written, in seconds since 1970. May be empty.
    pub all_model_checkpoint_timestamps: Vec<f64>,
    /// When a checkpoint was last kept for good, or zero.
    pub last_preserved_timestamp: f64,
}

impl CheckpointState {
    /// The name of the file in its folder.
    pub const FILE_NAME: &str = "checkpoint";

    /// Reads the file at `path`, which has one field to a line, as TensorFlow writes it.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        in_file(path.as_ref(), || String::from_utf8_lossy(&crate::read_regular(&path)?).parse())
    }

    /// Writes the file at `path`, atomically.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        atomic::write(path, self.to_string().as_bytes())
    }

    fn set_field(&mut self, line: &str) -> Option<()> {
        let (name, value) = line.split_once(':')?;
        let value = value.trim();
        match name.trim() {
            "model_checkpoint_path" => self.model_checkpoint_path = unquote(value)?,
            "all_model_checkpoint_paths" => self.all_model_checkpoint_paths.push(unquote(value)?),
            "all_model_checkpoint_timestamps" => self.all_model_checkpoint_timestamps.push(value.parse().ok()?),
            "last_preserved_timestamp" => self.last_preserved_timestamp = value.parse().ok()?,
            _ => return None,
        }
        Some(())
    }
}

impl FromStr for CheckpointState {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut state = Self::default();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim)) {
            if !line.is_empty() && !line.starts_with('#') {
                state.set_field(line).ok_or_else(|| {
                    error!(
                        Corrupt,
                        "line {number}: expected a field like `model_checkpoint_path: \"a\"`, got `{line:.80}`"
                    )
                })?;
            }
        }
        Ok(state)
    }
}

impl fmt::Display for CheckpointState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "model_checkpoint_path: \"{}\"", self.model_checkpoint_path.as_bytes().escape_ascii())?;
        for path in &self.all_model_checkpoint_paths {
            writeln!(f, "all_model_checkpoint_paths: \"{}\"", path.as_bytes().escape_ascii())?;
        }
        for timestamp in &self.all_model_checkpoint_timestamps {
            writeln!(f, "all_model_checkpoint_timestamps: {timestamp:?}")?;
        }
        if self.last_preserved_timestamp != 0.0 {
            writeln!(f, "last_preserved_timestamp: {:?}", self.last_preserved_timestamp)?;
        }
        Ok(())
    }
}

/// The text of a quoted string with C's escapes.
fn unquote(quoted: &str) -> Option<String> {
    let mut rest = ['"', '\''].iter().find_map(|&quote| quoted.strip_prefix(quote)?.strip_suffix(quote))?.as_bytes();
    let mut text = Vec::new();
    while let Some(&byte) = rest.split_off_first() {
        text.push(match byte {
            b'\\' if rest.first()?.is_ascii_digit() => take_digits(&mut rest, 8, 3)?,
            b'\\' => match *rest.split_off_first()? {
                b'x' => take_digits(&mut rest, 16, 2)?,
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                literal @ (b'\\' | b'"' | b'\'') => literal,
                _ => return None,
            },
            _ => byte,
        });
    }
    String::from_utf8(text).ok()
}

fn take_digits(rest: &mut &[u8], radix: u32, most: usize) -> Option<u8> {
    let len = rest.iter().take(most).take_while(|&&byte| char::from(byte).is_digit(radix)).count();
    u8::from_str_radix(str::from_utf8(rest.split_off(..len)?).ok()?, radix).ok()
}
