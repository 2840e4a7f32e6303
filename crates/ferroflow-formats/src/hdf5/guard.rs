//! Keeps the HDF5 library from panicking or running away on a hostile file.

use std::cell::Cell;
use std::io::{self, Read, Seek, SeekFrom};
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::Result;
use crate::error::{ensure, error};

/// How many times over one operation may read its file. The library bounds the depth of the trees that it walks but
/// not their size, so a few nodes that share their children could stand for billions.
const MAX_PASSES: u64 = 32;
/// Leaves room to follow a long path through a small file.
const MIN_BUDGET: u64 = 1 << 20;

thread_local! {
    /// The bytes that this thread's operation may still read.
    static BUDGET: Cell<u64> = const { Cell::new(0) };
}

/// A stream that can be read only inside [`guarded`], and within its budget.
pub(super) struct Metered<R>(pub R);

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        BUDGET.set(BUDGET.get().saturating_sub(buffer.len() as u64));
        if BUDGET.get() == 0 { Err(io::ErrorKind::QuotaExceeded.into()) } else { self.0.read(buffer) }
    }
}

impl<R: Seek> Seek for Metered<R> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.0.seek(position)
    }
}

/// Runs one operation on a file of `file_len` bytes. Reading changes no state that a panic could leave broken.
pub(super) fn guarded<T>(file_len: u64, work: impl FnOnce() -> Result<T>) -> Result<T> {
    BUDGET.set(file_len.saturating_mul(MAX_PASSES).max(MIN_BUDGET));
    let result = catch_unwind(AssertUnwindSafe(work));
    ensure!(BUDGET.get() > 0, Corrupt, "the HDF5 structure leads to the same bytes over and over");
    result.unwrap_or_else(|_| Err(error!(Corrupt, "the HDF5 structure is damaged")))
}
