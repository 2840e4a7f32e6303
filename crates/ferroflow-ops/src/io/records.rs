//! Writing TFRecord files.

use std::path::Path;

use ferroflow_core::{Result, bail, options};
use ferroflow_formats::tfrecord::{Compression, Writer};

options! {
    /// The keyword arguments of [`TFRecordWriter::new`]. A compression type converts into it.
    TFRecordOptions {
        /// `GZIP`, `ZLIB`, or empty for none.
        compression_type: String as into = String::new(),
    }
    from &str => compression_type
}

/// Writes records to a file, which appears whole when the writer is closed or dropped.
#[derive(Debug)]
pub struct TFRecordWriter(Option<Writer>);

impl TFRecordWriter {
    /// Starts a file at `path`.
    ///
    /// # Errors
    /// If its folder cannot be written, or the compression type is unknown.
    pub fn new(path: impl AsRef<Path>, options: impl Into<TFRecordOptions>) -> Result<Self> {
        let compression = match options.into().compression_type.as_str() {
            "" => Compression::None,
            "GZIP" => Compression::Gzip,
            "ZLIB" => Compression::Zlib,
            other => bail!("compression_type must be GZIP, ZLIB or empty, not {other:?}"),
        };
        Ok(Self(Some(Writer::create(path.as_ref(), compression)?)))
    }

    /// Appends a record.
    pub fn write(&mut self, record: impl AsRef<[u8]>) -> Result<()> {
        Ok(self.0.as_mut().map_or(Ok(()), |writer| writer.write(record.as_ref()))?)
    }

    /// Puts the file in place. Dropping the writer does so too, but can only log an error.
    pub fn close(mut self) -> Result<()> {
        Ok(self.0.take().map_or(Ok(()), Writer::finish)?)
    }
}

impl Drop for TFRecordWriter {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.take().filter(|_| !std::thread::panicking()).map(Writer::finish) {
            log::error!("the records were not saved: {error}");
        }
    }
}
