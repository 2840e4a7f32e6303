//! As much of zip as `.keras` and `.npz` files need.

use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::error::{ensure, error, in_file};
use crate::source::{ALIGNMENT, READ_CHUNK, Stream};
use crate::{Bytes, Error, Mapper, Result, Source, UNMAPPED, atomic, memory};

/// Deflate cannot expand its input more than this.
const MAX_DEFLATE_RATIO: u64 = 1032;
/// Entries from this size get 64-bit headers. It is below 4 GiB because deflate may enlarge its input.
const LARGE_ENTRY: usize = 1 << 31;

/// How an entry is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// As it is, like Keras and `np.savez`.
    #[default]
    Stored,
    /// Deflated, like `np.savez_compressed`.
    Deflated,
}

/// An open archive.
#[derive(Debug)]
pub struct Reader {
    zip: ZipArchive<BufReader<Stream>>,
    names: Vec<String>,
    path: PathBuf,
    file: Source,
}

impl Reader {
    /// Reads an archive's list of entries.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, UNMAPPED)
    }

    /// As [`open`](Self::open), with a way to map the file for [`source`](Self::source).
    pub fn open_with(path: impl AsRef<Path>, mapper: Mapper) -> Result<Self> {
        let path = path.as_ref();
        in_file(path, || {
            let file = Source::open(path, mapper)?;
            let zip = ZipArchive::new(BufReader::new(file.stream())).map_err(convert)?;
            let names = zip.file_names().map(|name| name.map(String::from).map_err(convert)).collect::<Result<_>>()?;
            Ok(Self { zip, names, path: path.to_owned(), file })
        })
    }

    /// The names of the entries, in the archive's order.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Whether there is an entry of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.zip.index_for_name(name).is_some()
    }

    /// Reads an entry and checks its checksum. Fails if it holds more than `max_bytes`.
    pub fn read(&mut self, name: &str, max_bytes: usize) -> Result<Vec<u8>> {
        self.read_with(name, max_bytes, |input, len| {
            let mut bytes = memory::zeroed(len)?;
            input.read_exact(&mut bytes)?;
            Ok(bytes)
        })
    }

    /// An entry to be read in any order, once its checksum has been checked.
    ///
    /// A stored entry stays where it is, and may have any size. A compressed one, of at most `max_bytes`, is unpacked
    /// into a temporary file that has no name, or into memory if there can be no such file.
    pub fn source(&mut self, name: &str, max_bytes: usize) -> Result<Source> {
        if let Some(stored) = self.stored(name).map_err(|error| self.blame(name, error))? {
            return Ok(stored);
        }
        let Ok(mut unpacked) = tempfile::tempfile() else { return self.read(name, max_bytes).map(Source::in_memory) };
        self.read_with(name, max_bytes, |input, len| {
            let copied = io::copy(&mut BufReader::with_capacity(READ_CHUNK, input.take(len as u64)), &mut unpacked)?;
            ensure!(copied == len as u64, Corrupt, "it is shorter than it declares");
            Source::of_file(unpacked, UNMAPPED)
        })
    }

    /// An entry's part of the file, unless it is compressed.
    fn stored(&mut self, name: &str) -> Result<Option<Source>> {
        let entry = self.zip.by_name(name).map_err(convert)?;
        let is_stored = entry.compression() == CompressionMethod::Stored && entry.compressed_size() == entry.size();
        let Some(start) = entry.data_start().filter(|_| is_stored) else { return Ok(None) };
        let data = self.file.part(start, entry.size())?;
        let mut checksum = flate2::Crc::new();
        data.for_each_chunk(|chunk| checksum.update(chunk))?;
        ensure!(checksum.sum() == entry.crc32(), Corrupt, "its data fails its checksum");
        Ok(Some(data))
    }

    fn blame(&self, name: &str, error: Error) -> Error {
        error.within(format_args!("entry `{name}`")).in_file(&self.path)
    }

    /// Gives `read` an entry's stream and length. It must read all of it.
    pub(crate) fn read_with<T>(
        &mut self,
        name: &str,
        max_bytes: usize,
        read: impl FnOnce(&mut dyn Read, usize) -> Result<T>,
    ) -> Result<T> {
        let result = self.zip.by_name(name).map_err(convert).and_then(|mut entry| {
            let (stored, len) = (entry.compressed_size(), entry.size());
            let ratio = if entry.compression() == CompressionMethod::Stored { 1 } else { MAX_DEFLATE_RATIO };
            ensure!(
                stored <= self.file.len() && len / ratio <= stored,
                Corrupt,
                "the archive is too short for its {len} bytes"
            );
            let value = read(&mut entry, memory::bounded(len, 1, max_bytes)?)?;
            // The checksum is compared only on reaching the end.
            ensure!(entry.read(&mut [0])? == 0, Corrupt, "it is longer than it declares");
            Ok(value)
        });
        result.map_err(|error| self.blame(name, error))
    }
}

/// An archive being written. It appears at [`finish`](Self::finish). Equal entries give equal files.
pub struct Writer {
    zip: ZipWriter<atomic::File>,
    path: PathBuf,
}

impl Writer {
    /// Starts an archive at `path`.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { zip: ZipWriter::new(atomic::File::create(&path)?), path: path.as_ref().to_owned() })
    }

    /// Adds an entry. Fails if the name is taken.
    pub fn add(&mut self, name: &str, bytes: &[u8], compression: Compression) -> Result<()> {
        self.add_pieces(name, &[bytes], compression)
    }

    /// Adds a stored entry of these pieces. It starts at an aligned place, so that its arrays can be mapped.
    pub fn add_aligned(&mut self, name: &str, pieces: &[Bytes]) -> Result<()> {
        let pieces: Vec<&[u8]> = pieces.iter().map(|piece| &piece[..]).collect();
        let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        self.write_entry(name, &pieces, stored.with_alignment(ALIGNMENT as u16))
    }

    pub(crate) fn add_pieces(&mut self, name: &str, pieces: &[&[u8]], compression: Compression) -> Result<()> {
        let method = match compression {
            Compression::Stored => CompressionMethod::Stored,
            Compression::Deflated => CompressionMethod::Deflated,
        };
        self.write_entry(name, pieces, SimpleFileOptions::default().compression_method(method))
    }

    fn write_entry(&mut self, name: &str, pieces: &[&[u8]], options: SimpleFileOptions) -> Result<()> {
        let large = pieces.iter().map(|piece| piece.len()).sum::<usize>() >= LARGE_ENTRY;
        in_file(&self.path, || {
            self.zip.start_file(name, options.large_file(large)).map_err(|cause| match cause {
                ZipError::Io(cause) => cause.into(),
                _ => error!(InvalidArgument, "cannot add `{name}` ({cause})"),
            })?;
            Ok(pieces.iter().try_for_each(|piece| self.zip.write_all(piece))?)
        })
    }

    /// Puts the archive in place.
    pub fn finish(self) -> Result<()> {
        in_file(&self.path, || self.zip.finish().map_err(convert)?.commit())
    }
}

fn convert(cause: ZipError) -> Error {
    match cause {
        ZipError::Io(cause) => cause.into(),
        ZipError::FileNotFound => error!(NotFound, "not in the archive"),
        ZipError::InvalidArchive(cause) => error!(Corrupt, "truncated, damaged or not a zip archive ({cause})"),
        _ => error!(Unsupported, "{cause}"),
    }
}
