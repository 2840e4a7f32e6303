//! Reading parts of a big file without holding the whole of it.

use std::fs;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use crate::error::{ensure, in_file};
use crate::regular::regular_len;
use crate::{Bytes, Result, memory};

/// Maps a whole file into memory, or declines to. It is the caller's, since it needs `unsafe` and the user's consent.
pub type Mapper = fn(&fs::File) -> Option<Bytes>;

/// The [`Mapper`] that maps nothing.
pub const UNMAPPED: Mapper = |_| None;

/// Where the writers start a big array, so that it suits any element and any vector load once it is mapped.
pub(crate) const ALIGNMENT: usize = 64;
/// Small enough that a checksum finds the bytes still in the cache.
pub(crate) const READ_CHUNK: usize = 256 << 10;

/// A run of bytes in an open file or in memory. Its clones share the file, and any number of threads may read at once.
#[derive(Clone, Debug)]
pub struct Source {
    backing: Arc<Backing>,
    start: u64,
    len: u64,
}

#[derive(Debug)]
enum Backing {
    File { file: Mutex<fs::File>, mapping: Option<Bytes> },
    Memory(Bytes),
}

impl Source {
    /// The whole of a regular file.
    pub fn open(path: impl AsRef<Path>, mapper: Mapper) -> Result<Self> {
        let path = path.as_ref();
        in_file(path, || regular_len(path).and_then(|_| Self::of_file(fs::File::open(path)?, mapper)))
    }

    pub(crate) fn of_file(file: fs::File, mapper: Mapper) -> Result<Self> {
        let len = file.metadata()?.len();
        let mapping = mapper(&file).filter(|mapping| mapping.len() as u64 == len);
        Ok(Self { backing: Arc::new(Backing::File { file: Mutex::new(file), mapping }), start: 0, len })
    }

    /// Bytes that are in memory already.
    pub fn in_memory(bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        Self { len: bytes.len() as u64, backing: Arc::new(Backing::Memory(bytes)), start: 0 }
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    /// The `len` bytes from `offset` on. Fails unless they are all there.
    pub(crate) fn part(&self, offset: u64, len: u64) -> Result<Self> {
        let (end, available) = (offset.saturating_add(len), self.len);
        ensure!(end <= available, Corrupt, "it ends at byte {end} of a file of {available}, which may be truncated");
        Ok(Self { backing: self.backing.clone(), start: self.start + offset, len })
    }

    /// The bytes where they are mapped, if they are and their address is a multiple of `alignment`.
    pub(crate) fn mapped(&self, alignment: usize) -> Option<Bytes> {
        let Backing::File { mapping: Some(mapping), .. } = &*self.backing else { return None };
        let bytes = mapping.slice(self.start as usize..(self.start + self.len) as usize);
        bytes.as_ptr().addr().is_multiple_of(alignment).then_some(bytes)
    }

    /// A copy of the bytes.
    #[cfg(feature = "hdf5")]
    pub(crate) fn to_vec(&self) -> Result<Vec<u8>> {
        let mut bytes = memory::zeroed(memory::bounded(self.len, 1, isize::MAX as usize)?)?;
        self.stream().read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Shows `visit` the bytes in order, a chunk at a time.
    pub(crate) fn for_each_chunk(&self, mut visit: impl FnMut(&[u8])) -> Result<()> {
        let mut stream = self.stream();
        let mut buffer = vec![0; self.len.min(READ_CHUNK as u64) as usize];
        for offset in (0..self.len).step_by(READ_CHUNK) {
            let chunk = &mut buffer[..(self.len - offset).min(READ_CHUNK as u64) as usize];
            stream.read_exact(chunk)?;
            visit(chunk);
        }
        Ok(())
    }

    /// A reader with a position of its own. It never goes through the mapping, whose pages would stay resident.
    pub(crate) fn stream(&self) -> Stream {
        Stream { source: self.clone(), position: 0 }
    }
}

/// A position in a [`Source`].
#[derive(Debug)]
pub(crate) struct Stream {
    source: Source,
    position: u64,
}

impl Read for Stream {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let wanted = self.source.len.saturating_sub(self.position).min(out.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        let offset = self.source.start + self.position;
        let count = match &*self.source.backing {
            Backing::Memory(bytes) => (&bytes[offset as usize..]).read(&mut out[..wanted])?,
            Backing::File { file, .. } => {
                let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
                file.seek(SeekFrom::Start(offset))?;
                file.read(&mut out[..wanted])?
            }
        };
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Stream {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(distance) => self.source.len.checked_add_signed(distance),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
