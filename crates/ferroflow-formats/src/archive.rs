//! As much of zip as `.keras` and `.npz` files need.

use std::fs;
use std::io::{BufReader, Read, Write};
use std::path::{Path, PathBuf};

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::error::{ensure, error, in_file};
use crate::{Error, Result, atomic, memory};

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
    zip: ZipArchive<BufReader<fs::File>>,
    names: Vec<String>,
    path: PathBuf,
    len: u64,
}

impl Reader {
    /// Reads an archive's list of entries.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        in_file(path, || {
            let file = fs::File::open(path)?;
            let len = file.metadata()?.len();
            let zip = ZipArchive::new(BufReader::new(file)).map_err(convert)?;
            let names = zip.file_names().map(|name| name.map(String::from).map_err(convert)).collect::<Result<_>>()?;
            Ok(Self { zip, names, path: path.to_owned(), len })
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
                stored <= self.len && len / ratio <= stored,
                Corrupt,
                "the archive is too short for its {len} bytes"
            );
            let value = read(&mut entry, memory::bounded(len, 1, max_bytes)?)?;
            // The checksum is compared only on reaching the end.
            ensure!(entry.read(&mut [0])? == 0, Corrupt, "it is longer than it declares");
            Ok(value)
        });
        result.map_err(|error| error.within(format_args!("entry `{name}`")).in_file(&self.path))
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

    pub(crate) fn add_pieces(&mut self, name: &str, pieces: &[&[u8]], compression: Compression) -> Result<()> {
        let method = match compression {
            Compression::Stored => CompressionMethod::Stored,
            Compression::Deflated => CompressionMethod::Deflated,
        };
        let large = pieces.iter().map(|piece| piece.len()).sum::<usize>() >= LARGE_ENTRY;
        let options = SimpleFileOptions::default().compression_method(method).large_file(large);
        in_file(&self.path, || {
            self.zip.start_file(name, options).map_err(|cause| match cause {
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
