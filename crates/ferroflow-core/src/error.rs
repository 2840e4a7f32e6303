//! The one error type.

use std::fmt;
use std::panic::{Location, RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

/// The result of anything in Ferroflow that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, as TensorFlow's error code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The work was interrupted before it finished.
    Cancelled,
    /// A failure that fits no other kind, such as an I/O error.
    Unknown,
    /// A wrong shape, dtype, axis, index or option.
    InvalidArgument,
    /// A file, name or key that does not exist.
    NotFound,
    /// A name that is already taken.
    AlreadyExists,
    /// An action that the system or a policy forbids.
    PermissionDenied,
    /// An allocation too large to make, or a limit that was reached.
    ResourceExhausted,
    /// A call made in the wrong state, such as `fit` before `compile`.
    FailedPrecondition,
    /// A read past the end of something.
    OutOfRange,
    /// An op, option or layer that Ferroflow does not support.
    Unimplemented,
    /// A bug in Ferroflow.
    Internal,
    /// Truncated or corrupt data.
    DataLoss,
}

/// A failure: its kind, its cause, and the line, layer or node where it happened.
///
/// `Debug` prints the same text as `Display`, so that returning one from `main` reads well.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    /// Innermost first.
    contexts: Vec<String>,
    location: Option<&'static Location<'static>>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

// The source is only ever read, so a panic cannot leave it half changed.
impl UnwindSafe for Error {}
impl RefUnwindSafe for Error {}

impl Error {
    /// An error of your own, for a layer, loss or callback to return.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), contexts: Vec::new(), location: None, source: None }))
    }

    /// TensorFlow's code for this error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause, without the place.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The line of your code that made the failing call, if it is known.
    pub fn location(&self) -> Option<&'static Location<'static>> {
        self.0.location
    }

    /// Adds what was going on, such as `layer "dense"`. It prints as `in layer "dense"` under the cause.
    #[must_use]
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.contexts.push(context.to_string());
        self
    }

    /// Keeps the error that caused this one, for [`source`](std::error::Error::source) to return.
    ///
    /// ```
    /// use std::error::Error as _;
    ///
    /// let cause = "x".parse::<i32>().unwrap_err();
    /// let error = ferroflow::Error::new(ferroflow::ErrorKind::DataLoss, "bad label").with_source(cause);
    /// assert!(error.source().unwrap().is::<std::num::ParseIntError>());
    /// ```
    #[must_use]
    pub fn with_source(self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.caused_by(Arc::new(source))
    }

    pub(crate) fn caused_by(mut self, source: Arc<dyn std::error::Error + Send + Sync>) -> Self {
        self.0.source = Some(source);
        self
    }

    /// Starts the message with the name of the op, function or file that failed.
    #[doc(hidden)]
    #[must_use]
    pub fn of(mut self, name: &str) -> Self {
        self.0.message = format!("{name}: {}", self.0.message);
        self
    }

    #[doc(hidden)]
    pub fn with_detail(mut self, detail: impl fmt::Display) -> Self {
        self.0.message = format!("{} ({detail})", self.0.message);
        self
    }

    /// Keeps the innermost line that is the user's: a line of Ferroflow itself would tell them nothing.
    pub(crate) fn at(mut self, location: &'static Location<'static>) -> Self {
        if self.0.location.is_none() && !is_library_source(location.file()) {
            self.0.location = Some(location);
        }
        self
    }
}

fn is_library_source(file: &str) -> bool {
    let mut folders = file.split(['/', '\\']);
    let libraries = ["ferroflow-core", "ferroflow-data", "ferroflow-keras", "ferroflow-numpy"];
    let in_library = |folder: &str| libraries.iter().any(|name| folder.starts_with(name));
    folders.any(in_library) && folders.next() == Some("src")
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        if let Some(location) = self.0.location {
            write!(f, "\n  at {location}")?;
        }
        self.0.contexts.iter().try_for_each(|context| write!(f, "\n  in {context}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind as Io;
        let kind = match error.kind() {
            Io::NotFound => ErrorKind::NotFound,
            Io::AlreadyExists => ErrorKind::AlreadyExists,
            Io::PermissionDenied => ErrorKind::PermissionDenied,
            Io::StorageFull | Io::OutOfMemory => ErrorKind::ResourceExhausted,
            Io::InvalidData | Io::UnexpectedEof => ErrorKind::DataLoss,
            _ => ErrorKind::Unknown,
        };
        Self::new(kind, error.to_string()).with_source(error)
    }
}

impl From<std::convert::Infallible> for Error {
    fn from(never: std::convert::Infallible) -> Self {
        match never {}
    }
}

/// An [`Error`] of the given kind with a formatted message.
#[doc(hidden)]
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}

/// Returns an `InvalidArgument` error.
#[doc(hidden)]
#[macro_export]
macro_rules! bail {
    ($($message:tt)+) => {
        return Err($crate::error!(InvalidArgument, $($message)+).into())
    };
}

/// Returns an `InvalidArgument` error unless the condition holds.
#[doc(hidden)]
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            $crate::bail!($($message)+);
        }
    }};
}
