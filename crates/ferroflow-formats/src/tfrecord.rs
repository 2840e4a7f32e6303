//! TFRecord files: a stream of byte strings, each with a checksummed length and a checksum of its own.
//!
//! ```
//! use ferroflow_formats::{DEFAULT_MAX_BYTES, tfrecord::{Compression, Reader, Writer}};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("train.tfrecord");
//! let mut writer = Writer::create(&path, Compression::Gzip)?;
//! writer.write(b"first")?;
//! writer.finish()?;
//!
//! let records: Vec<_> = Reader::open(&path, Compression::Gzip, DEFAULT_MAX_BYTES)?.collect::<Result<_, _>>()?;
//! assert_eq!(records, [b"first"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::fs;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use flate2::write::{GzEncoder, ZlibEncoder};

use crate::error::{ensure, in_file};
use crate::wire::masked_crc;
use crate::{Result, atomic, memory};

const BUFFER_LEN: usize = 64 << 10;
/// A longer record's buffer grows as its bytes arrive, since a compressed file's size does not vouch for it.
const TRUSTED_LEN: usize = 1 << 20;

/// How a whole file is compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Not at all.
    #[default]
    None,
    /// TensorFlow's `"GZIP"`.
    Gzip,
    /// TensorFlow's `"ZLIB"`.
    Zlib,
}

impl Compression {
    /// The decompressed bytes of a file of any format that is compressed in this way.
    pub fn open(self, path: &Path) -> Result<BufReader<Box<dyn Read + Send + Sync>>> {
        let mut file = BufReader::new(in_file(path, || Ok(fs::File::open(path)?))?);
        // A writer that never wrote leaves an empty file, without even a header.
        let is_empty = self != Self::None && in_file(path, || Ok(file.fill_buf()?.is_empty()))?;
        let input: Box<dyn Read + Send + Sync> = match self {
            _ if is_empty => Box::new(file),
            Self::None => Box::new(file),
            Self::Gzip => Box::new(MultiGzDecoder::new(file)),
            Self::Zlib => Box::new(ZlibDecoder::new(file)),
        };
        Ok(BufReader::with_capacity(BUFFER_LEN, input))
    }
}

/// An iterator over a file's records. It ends after the first error.
pub struct Reader {
    input: Option<BufReader<Box<dyn Read + Send + Sync>>>,
    path: PathBuf,
    position: u64,
    max_bytes: usize,
}

impl Reader {
    /// Opens a file whose records are each at most `max_bytes` long.
    pub fn open(path: impl AsRef<Path>, compression: Compression, max_bytes: usize) -> Result<Self> {
        let path = path.as_ref().to_owned();
        Ok(Self { input: Some(compression.open(&path)?), path, position: 0, max_bytes })
    }
}

impl Iterator for Reader {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        let record = read_record(self.input.as_mut()?, self.max_bytes)
            .map_err(|error| error.within(format_args!("record {}", self.position)).in_file(&self.path))
            .transpose();
        self.position += 1;
        if !matches!(record, Some(Ok(_))) {
            self.input = None;
        }
        record
    }
}

fn read_record(input: &mut impl BufRead, max_bytes: usize) -> Result<Option<Vec<u8>>> {
    match input.fill_buf() {
        Ok([]) => return Ok(None),
        // A compressed file that was flushed but not closed lacks its trailer, and ends between two records.
        Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => return Ok(None),
        other => other?,
    };
    let (mut len, mut crc) = ([0; 8], [0; 4]);
    input.read_exact(&mut len)?;
    input.read_exact(&mut crc)?;
    ensure!(
        crc == masked_crc(&len),
        Corrupt,
        "its length fails its checksum: damaged, compressed otherwise, or not a TFRecord file"
    );
    let len = memory::bounded(u64::from_le_bytes(len), 1, max_bytes)?;
    let mut record = Vec::with_capacity(len.min(TRUSTED_LEN));
    input.take(len as u64).read_to_end(&mut record)?;
    input.read_exact(&mut crc)?;
    ensure!(crc == masked_crc(&record), Corrupt, "its data fails its checksum");
    Ok(Some(record))
}

/// A file being written. It appears at [`finish`](Self::finish), and not at all if the writer is dropped before.
#[derive(Debug)]
pub struct Writer {
    output: Output,
    path: PathBuf,
}

#[derive(Debug)]
enum Output {
    Plain(atomic::File),
    Gzip(GzEncoder<atomic::File>),
    Zlib(ZlibEncoder<atomic::File>),
}

impl Writer {
    /// Starts a file at `path`.
    pub fn create(path: impl AsRef<Path>, compression: Compression) -> Result<Self> {
        let (file, level) = (atomic::File::create(&path)?, flate2::Compression::default());
        let output = match compression {
            Compression::None => Output::Plain(file),
            Compression::Gzip => Output::Gzip(GzEncoder::new(file, level)),
            Compression::Zlib => Output::Zlib(ZlibEncoder::new(file, level)),
        };
        Ok(Self { output, path: path.as_ref().to_owned() })
    }

    /// Appends a record.
    pub fn write(&mut self, record: &[u8]) -> Result<()> {
        let output: &mut dyn Write = match &mut self.output {
            Output::Plain(file) => file,
            Output::Gzip(encoder) => encoder,
            Output::Zlib(encoder) => encoder,
        };
        let len = (record.len() as u64).to_le_bytes();
        let pieces = [&len[..], &masked_crc(&len), record, &masked_crc(record)];
        in_file(&self.path, || Ok(pieces.iter().try_for_each(|piece| output.write_all(piece))?))
    }

    /// Puts the file in place.
    pub fn finish(self) -> Result<()> {
        in_file(&self.path, || match self.output {
            Output::Plain(file) => file.commit(),
            Output::Gzip(encoder) => encoder.finish()?.commit(),
            Output::Zlib(encoder) => encoder.finish()?.commit(),
        })
    }
}
