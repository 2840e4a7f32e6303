//! Datasets of files' names, records and lines.

mod csv;
mod lines;

use std::path::{Path, PathBuf};

pub use csv::{Column, Csv, CsvDataset};
use ferroflow_core::{ByteString, NDArray};
use ferroflow_formats::tfrecord::{self, Compression};
use lines::Lines;

use crate::Shuffle;
use crate::prelude::*;

/// The files that a dataset reads: a path, a list of paths, or a tensor or dataset of strings.
pub trait Filenames {
    /// A dataset of scalar strings.
    #[doc(hidden)]
    fn into_names(self) -> Result<Dataset>;
}

fn names_of(paths: &mut dyn Iterator<Item = &Path>) -> Result<Dataset> {
    let names: Vec<_> = paths.map(|path| ByteString::from(path.as_os_str().as_encoded_bytes())).collect();
    Dataset::from_tensor_slices(names.into_tensor())
}

fn path_of(name: &Tensors) -> Result<PathBuf> {
    let name = name.single()?.item::<ByteString>()?;
    #[cfg(unix)]
    return Ok(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(&name).into());
    #[cfg(not(unix))]
    Ok(name.to_str()?.into())
}

macro_rules! filenames {
    ($($([$($generics:tt)*] $type:ty),* => |$value:ident| $body:expr;)*) => {$($(
        impl<$($generics)*> Filenames for $type {
            fn into_names(self) -> Result<Dataset> {
                let $value = self;
                $body
            }
        }
    )*)*};
}

filenames! {
    [] &str, [] String, [] &String, [] &Path, [] PathBuf, [] &PathBuf => |path| [path].into_names();
    [P: AsRef<Path>] Vec<P>, [P: AsRef<Path>] &Vec<P>, [P: AsRef<Path>] &[P], [P: AsRef<Path>, const N: usize] [P; N]
        => |paths| names_of(&mut paths.iter().map(AsRef::as_ref));
    [] Tensor, [] &Tensor => |names| Dataset::from_tensor_slices(NDArray::new(names)?.ravel());
    [] Dataset, [] &Dataset => |names| Ok(Dataset::clone(std::borrow::Borrow::borrow(&names)));
}

options! {
    /// Python's lone `compression_type` keyword: a name, or `()` for none.
    WithCompression {
        /// `GZIP`, `ZLIB`, or empty for none.
        compression_type: String as into = String::new(),
    }
    from &str => compression_type
}

/// The elements that `read` finds in each file, which is opened only when it is reached.
fn read_each(
    names: Dataset,
    compression_type: &str,
    spec: ElementSpec,
    read: impl Fn(&Path, Compression) -> Result<Elements> + Send + Sync + 'static,
) -> Result<Dataset> {
    let compression = match compression_type {
        "" => Compression::None,
        "GZIP" => Compression::Gzip,
        "ZLIB" => Compression::Zlib,
        other => bail!("compression_type must be GZIP, ZLIB or empty, not {other:?}"),
    };
    let read = Arc::new(read);
    Ok(Dataset::new(
        vec![names],
        Cardinality::Unknown,
        move |_| Ok(spec.clone()),
        move |pass| {
            let read = read.clone();
            Ok(Box::new(pass.input(0).open().flat_map(move |name| {
                let elements = name.and_then(|name| read(&path_of(&name)?, compression));
                elements.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
            })))
        },
    ))
}

fn string(bytes: &[u8]) -> Result<Tensors> {
    ByteString::from(bytes).into_tensor().into_tensors()
}

/// Reads TFRecord files.
#[derive(Debug)]
#[non_exhaustive]
pub struct TFRecordDataset;

impl TFRecordDataset {
    /// A dataset with each record as a scalar string. A damaged record is a `DataLoss` error when it is reached.
    ///
    /// # Errors
    /// If the compression is unknown.
    #[allow(clippy::new_ret_no_self)]
    pub fn new(filenames: impl Filenames, options: impl Into<WithCompression>) -> Result<Dataset> {
        read_each(filenames.into_names()?, &options.into().compression_type, ElementSpec::of(&string(b"")?), records)
    }
}

fn records(path: &Path, compression: Compression) -> Result<Elements> {
    let records = tfrecord::Reader::open(path, compression, ferroflow_core::internal::UNPACKED_BYTES.get())?;
    Ok(Box::new(records.map(|record| string(&record?))))
}

/// Reads text files.
#[derive(Debug)]
#[non_exhaustive]
pub struct TextLineDataset;

impl TextLineDataset {
    /// A dataset with each line as a scalar string, without its ending or a UTF-8 byte-order mark. Lines end in LF or
    /// CRLF, and in CR only in a file without LF. Elsewhere a CR is dropped, as in TensorFlow.
    ///
    /// # Errors
    /// If the compression is unknown.
    #[allow(clippy::new_ret_no_self)]
    pub fn new(filenames: impl Filenames, options: impl Into<WithCompression>) -> Result<Dataset> {
        read_each(filenames.into_names()?, &options.into().compression_type, ElementSpec::of(&string(b"")?), lines)
    }
}

fn lines(path: &Path, compression: Compression) -> Result<Elements> {
    let mut lines = Lines::open(path, compression)?.dropping_stray_crs()?;
    stream(move || lines.next_line()?.map(|line| string(&line)).transpose())
}

options! {
    /// The keyword arguments of [`Dataset::list_files`].
    ListFiles {
        /// Whether each epoch has a random order, as by default, rather than that of the names.
        shuffle: bool = true,
        /// Decides the orders. See [`Shuffle::seed`].
        seed: u64 as some = None,
    }
}

impl Dataset {
    /// The names of the files that match a pattern such as `logs/*.csv` now (see [`glob`](ferroflow_ops::io::gfile::glob)), as scalar strings.
    ///
    /// # Errors
    /// `NotFound` if there are none.
    pub fn list_files(file_pattern: impl AsRef<Path>, options: impl Into<ListFiles>) -> Result<Self> {
        matching(&file_pattern.as_ref().to_string_lossy(), options.into())
    }
}

fn matching(pattern: &str, options: ListFiles) -> Result<Dataset> {
    let paths = ferroflow_ops::io::gfile::glob(pattern).map_err(|error| error.context("list_files"))?;
    if paths.is_empty() {
        return Err(error!(NotFound, "list_files: no file matches {pattern:?}"));
    }
    let names = paths.into_names()?;
    let shuffle = Shuffle { seed: options.seed, ..Shuffle::new() };
    Ok(if options.shuffle { names.shuffle(usize::MAX, shuffle) } else { names })
}
