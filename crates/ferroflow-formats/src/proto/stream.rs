//! Feeds the decoder from a file, so that a message's constants are in memory once and not also as the file's bytes.

use std::io::Read;

use prost::bytes::Buf;

use crate::source::{READ_CHUNK, Source, Stream};
use crate::{Bytes, Error, Result, memory};

/// A file as the decoder's input. That cannot fail, so after an error it gives zeros, which start no field.
pub(super) struct FileInput {
    stream: Stream,
    /// The bytes read ahead, of which `consumed` have been taken. Some are left as long as the file has any.
    window: Vec<u8>,
    consumed: usize,
    /// How many bytes follow the window.
    unread: usize,
    failure: Option<Error>,
}

impl FileInput {
    pub(super) fn new(source: &Source) -> Result<Self> {
        let unread = memory::bounded(source.len(), 1, isize::MAX as usize)?;
        let mut input = Self { stream: source.stream(), window: Vec::new(), consumed: 0, unread, failure: None };
        input.refill();
        Ok(input)
    }

    /// Fails if a read has, in which case the decoder's result means nothing.
    pub(super) fn finish(self) -> Result<()> {
        self.failure.map_or(Ok(()), Err)
    }

    fn refill(&mut self) {
        self.window.resize(self.unread.min(READ_CHUNK), 0);
        self.unread -= self.window.len();
        self.consumed = 0;
        if self.failure.is_none() {
            self.failure = self.stream.read_exact(&mut self.window).err().map(Error::from);
        }
        if self.failure.is_some() {
            self.window.fill(0);
        }
    }
}

impl Buf for FileInput {
    fn remaining(&self) -> usize {
        self.chunk().len() + self.unread
    }

    fn chunk(&self) -> &[u8] {
        &self.window[self.consumed..]
    }

    fn advance(&mut self, mut count: usize) {
        while count >= self.chunk().len() && self.unread > 0 {
            count -= self.chunk().len();
            self.refill();
        }
        self.consumed = self.window.len().min(self.consumed + count);
    }

    /// Each field gets memory of its own, which is aligned for a tensor and is not a reason to abort if it runs out.
    fn copy_to_bytes(&mut self, len: usize) -> Bytes {
        match memory::zeroed(len) {
            Ok(mut field) => {
                self.copy_to_slice(&mut field);
                field.into()
            }
            Err(error) => {
                self.failure.get_or_insert(error);
                self.advance(len);
                Bytes::new()
            }
        }
    }
}
