//! What can go wrong on a GPU.

use std::fmt;

/// What can go wrong on a GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// The driver has given the device up, and all that was on it is gone.
    Lost(String),
    /// There is no room for a buffer.
    OutOfMemory {
        /// The size that was asked for.
        wanted: usize,
        /// What this process holds already.
        held: usize,
    },
    /// An array is larger than a shader can read.
    TooLarge {
        /// The array's size.
        bytes: usize,
        /// The adapter's binding limit.
        limit: usize,
    },
    /// The kernel cannot take this call, though it is a valid one. Nothing that exists has been changed.
    Unsupported(&'static str),
    /// The driver refused something that should have worked.
    Driver(String),
}

/// The result of work on a GPU.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mebibytes = |bytes: &usize| bytes.div_ceil(1 << 20);
        match self {
            Self::Lost(cause) => write!(f, "the GPU was lost ({cause})"),
            Self::OutOfMemory { wanted, held } => {
                let (wanted, held) = (mebibytes(wanted), mebibytes(held));
                write!(f, "the GPU is out of memory: it holds {held} MiB, and has no room for {wanted} MiB more")
            }
            Self::TooLarge { bytes, limit } => {
                let (bytes, limit) = (mebibytes(bytes), mebibytes(limit));
                write!(f, "a tensor of {bytes} MiB is over this GPU's binding limit of {limit} MiB")
            }
            Self::Unsupported(reason) => f.write_str(reason),
            Self::Driver(cause) => write!(f, "the GPU's driver failed: {cause}"),
        }
    }
}

impl std::error::Error for Error {}
