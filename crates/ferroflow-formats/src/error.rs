//! The error that every reader and writer returns.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file, or an entry in one, does not exist.
    NotFound,
    /// The bytes are truncated, damaged or of another format.
    Corrupt,
    /// The bytes are valid, but use a feature that is not supported.
    Unsupported,
    /// The data would pass a limit, or does not fit in memory.
    TooLarge,
    /// What the caller passed is inconsistent.
    InvalidArgument,
    /// The file may not be read or written.
    PermissionDenied,
    /// The operating system failed at a read or a write.
    Io,
}

/// What went wrong, and in which file.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    path: Option<PathBuf>,
    cause: String,
    source: Option<Arc<io::Error>>,
}

/// Builds an [`Error`] from the name of its kind and a format string.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => { $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+)) };
}

/// Returns an [`Error`] unless a condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        if !$condition {
            return Err($crate::error::error!($($error)+));
        }
    };
}

pub(crate) use {ensure, error};

impl Error {
    /// An error that names no file yet.
    pub fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        Self { kind, path: None, cause: cause.into(), source: None }
    }

    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The file at fault, if the bytes came from one.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The operating system's error, if that is the cause.
    pub fn io_error(&self) -> Option<Arc<io::Error>> {
        self.source.clone()
    }

    /// Names the file at fault, unless one is named already.
    #[must_use]
    pub fn in_file(mut self, path: impl AsRef<Path>) -> Self {
        self.path.get_or_insert_with(|| path.as_ref().to_owned());
        self
    }

    /// Names the part of the file at fault.
    pub(crate) fn within(mut self, part: impl fmt::Display) -> Self {
        self.cause = format!("{part}: {}", self.cause);
        self
    }
}

/// Runs `work`, and names `path` in its error.
pub(crate) fn in_file<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|error| error.in_file(path))
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.path {
            Some(path) => write!(f, "{}: {}", path.display(), self.cause),
            None => f.write_str(&self.cause),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let kind = match error.kind() {
            io::ErrorKind::UnexpectedEof => return error!(Corrupt, "the data ends early, so it may be truncated"),
            io::ErrorKind::NotFound => ErrorKind::NotFound,
            io::ErrorKind::PermissionDenied => ErrorKind::PermissionDenied,
            // Decompressors report bad streams under both.
            io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => ErrorKind::Corrupt,
            io::ErrorKind::OutOfMemory => ErrorKind::TooLarge,
            _ => ErrorKind::Io,
        };
        Self { kind, path: None, cause: error.to_string(), source: Some(Arc::new(error)) }
    }
}
