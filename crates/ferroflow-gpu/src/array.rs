//! Words on a GPU.

use std::sync::{Arc, OnceLock};

use crate::Result;
use crate::pool::Memory;

/// A run of 32-bit words on a GPU. Clones share it.
///
/// One that a kernel makes has no memory until its stream is submitted, and gets none of its own if it has been dropped by
/// then. So it must not be used on another stream before that.
#[derive(Clone)]
pub struct Array(Arc<Storage>);

struct Storage {
    len: usize,
    /// An error if the submission that was to write it failed.
    memory: OnceLock<Result<Memory>>,
}

impl Array {
    pub(crate) fn unwritten(len: usize) -> Self {
        Self(Arc::new(Storage { len, memory: OnceLock::new() }))
    }

    pub(crate) fn over(memory: Memory, len: usize) -> Self {
        Self(Arc::new(Storage { len, memory: Ok(memory).into() }))
    }

    /// The count of words, which is never zero.
    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether the launch that makes it has gone to the GPU. It is an error if that submission failed.
    pub fn is_submitted(&self) -> Result<bool> {
        self.memory().map(|memory| memory.is_some())
    }

    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(crate) fn holders(&self) -> usize {
        Arc::strong_count(&self.0)
    }

    /// `None` until it has been submitted.
    pub(crate) fn memory(&self) -> Result<Option<&Memory>> {
        self.0.memory.get().map(|memory| memory.as_ref().map_err(Clone::clone)).transpose()
    }

    /// Gives an array that has no memory yet some, or the reason why it never will have.
    pub(crate) fn settle(&self, memory: Result<Memory>) {
        self.0.memory.get_or_init(|| memory);
    }
}
