//! The hashes by which a download is checked.

use std::io::{Read, Write};
use std::path::Path;

use ferroflow_core::{Result, ensure, error};
use sha2::digest::DynDigest;

/// A SHA-256 or an MD5, in lower-case hexadecimal.
pub struct Hash(String);

/// Hashes what is written to it.
pub(crate) struct Hasher(Box<dyn DynDigest>);

impl Hasher {
    fn finish(self) -> String {
        self.0.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

impl Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// The SHA-256 of all that `content` gives, in hexadecimal.
pub fn sha256(mut content: impl Read) -> std::io::Result<String> {
    let mut hasher = Hasher(Box::<sha2::Sha256>::default());
    std::io::copy(&mut content, &mut hasher)?;
    Ok(hasher.finish())
}

/// The SHA-1 of a text, in hexadecimal.
pub fn sha1(text: &str) -> String {
    let mut hasher = Hasher(Box::<sha1::Sha1>::default());
    hasher.0.update(text.as_bytes());
    hasher.finish()
}

impl Hash {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let is_hash = matches!(text.len(), 32 | 64) && text.bytes().all(|digit| digit.is_ascii_hexdigit());
        ensure!(is_hash, "file_hash must be a SHA-256 or an MD5 in hexadecimal, not {text:?}");
        Ok(Self(text.to_ascii_lowercase()))
    }

    pub(crate) fn digits(&self) -> &str {
        &self.0
    }

    pub(crate) fn hasher(&self) -> Hasher {
        Hasher(if self.0.len() == 32 { Box::<md5::Md5>::default() } else { Box::<sha2::Sha256>::default() })
    }

    pub(crate) fn check(&self, hasher: Hasher) -> Result<()> {
        match hasher.finish() {
            found if found == self.0 => Ok(()),
            found => Err(error!(DataLoss, "the file's hash is {found}, not {}", self.0)),
        }
    }

    pub(crate) fn check_file(&self, path: &Path) -> Result<()> {
        let mut hasher = self.hasher();
        std::io::copy(&mut std::fs::File::open(path)?, &mut hasher)?;
        self.check(hasher)
    }
}
