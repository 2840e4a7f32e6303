//! Walks an HDF5 file and reads its datasets on demand.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use hdf5_pure::{Dataset, Datatype, FormatError, Layout, StringPadding, VlenStringReadOptions};

use super::{Attr, DTYPE_ATTR, types};
use crate::array::{element_count, unpadded};
use crate::error::{ensure, error, in_file};
use crate::{DataType, Error, RawArray, Result, memory};

/// A group may contain itself, so a walk needs a floor.
const MAX_DEPTH: usize = 128;

/// A group of an open file. Paths are relative to it, with `/` between names.
#[derive(Clone, Debug)]
pub struct Group {
    inner: hdf5_pure::Group,
    file: Arc<Path>,
    /// The path from the root, with a `/` after each name.
    location: String,
    file_len: u64,
    max_bytes: usize,
}

impl Group {
    /// Opens a file, none of whose datasets may expand past `max_bytes`, and returns its root.
    pub fn open(path: impl AsRef<Path>, max_bytes: usize) -> Result<Self> {
        Self::root(path.as_ref(), max_bytes, || hdf5_pure::File::open_streaming(&path))
    }

    /// As [`open`](Self::open), for a file in memory. Errors call it `name`.
    pub fn from_bytes(bytes: Vec<u8>, name: impl AsRef<Path>, max_bytes: usize) -> Result<Self> {
        Self::root(name.as_ref(), max_bytes, || hdf5_pure::File::from_bytes(bytes))
    }

    fn root(
        file: &Path,
        max_bytes: usize,
        open: impl FnOnce() -> Result<hdf5_pure::File, hdf5_pure::Error>,
    ) -> Result<Self> {
        let opened = in_file(file, || without_panic(|| open().map_err(convert)))?;
        Ok(Self {
            inner: opened.root(),
            file: file.into(),
            location: String::new(),
            file_len: opened.file_size(),
            max_bytes,
        })
    }

    /// The names of the groups in this one, sorted.
    pub fn groups(&self) -> Result<Vec<String>> {
        self.at("", || self.inner.groups().map(sorted).map_err(convert))
    }

    /// The names of the datasets in this group, sorted.
    pub fn datasets(&self) -> Result<Vec<String>> {
        self.at("", || self.inner.datasets().map(sorted).map_err(convert))
    }

    /// This group's attributes. Fails if one is unreadable, or is not made of strings or numbers.
    pub fn attrs(&self) -> Result<BTreeMap<String, Attr>> {
        self.at("", || {
            let mut values = self.inner.attrs().map_err(convert)?;
            // `attrs` leaves out what it cannot decode, which would pass a damaged config off as an absent one.
            let names = self.inner.attr_datatypes().map_err(convert)?.into_keys();
            names
                .map(|name| match values.remove(&name).and_then(Attr::from_stored) {
                    Some(value) => Ok((name, value)),
                    None => Err(error!(Corrupt, "attribute `{name}` is damaged, or holds neither strings nor numbers")),
                })
                .collect()
        })
    }

    /// The group at `path`. Fails with [`NotFound`](crate::ErrorKind::NotFound) if there is none.
    pub fn group(&self, path: &str) -> Result<Self> {
        self.at(path, || {
            let location = format!("{}{path}/", self.location);
            ensure!(location.matches('/').count() <= MAX_DEPTH, TooLarge, "groups nest more than {MAX_DEPTH} deep");
            let inner = self.inner.group(path).map_err(convert)?;
            Ok(Self { inner, file: self.file.clone(), location, ..*self })
        })
    }

    /// Reads the dataset at `path`. Fails with [`NotFound`](crate::ErrorKind::NotFound) if there is none.
    pub fn dataset(&self, path: &str) -> Result<RawArray> {
        self.at(path, || read_dataset(&self.inner.dataset(path).map_err(convert)?, self.file_len, self.max_bytes))
    }

    fn at<T>(&self, path: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        without_panic(work)
            .map_err(|error| error.within(format_args!("`/{}{path}`", self.location)).in_file(&self.file))
    }
}

fn read_dataset(dataset: &Dataset, file_len: u64, max_bytes: usize) -> Result<RawArray> {
    let sizes = dataset.shape().map_err(convert)?;
    let shape: Vec<usize> = sizes.iter().map(|&size| size.try_into().unwrap_or(usize::MAX)).collect();
    let count = element_count(&shape)?;
    let width = memory::bounded(dataset.element_size().map_err(convert)?, 1, max_bytes)?;
    let len = memory::bounded(count as u64, width, max_bytes)?;
    if let Layout::Chunked { chunk_shape, .. } = dataset.layout().map_err(convert)? {
        memory::bounded(chunk_shape.into_iter().fold(1, u64::saturating_mul), width, max_bytes)?;
        // The library allocates for a chunk before it looks whether the file holds it.
        let stored =
            dataset.chunks().map_err(convert)?.iter().map(|chunk| chunk.storage_size).fold(0, u64::saturating_add);
        ensure!(stored <= file_len, Corrupt, "its chunks take {stored} bytes of a file of {file_len}");
    }
    let read_bytes = || {
        // The library aborts if memory runs out, so ask for it first.
        memory::with_capacity::<u8>(len)?;
        let bytes = dataset.read_raw().map_err(convert)?;
        ensure!(bytes.len() == len, Corrupt, "shape {sizes:?} needs {len} bytes, and it has {}", bytes.len());
        Ok(bytes)
    };
    match dataset.datatype().map_err(convert)? {
        Datatype::String { padding, .. } => {
            memory::bounded(count as u64, width + memory::STRING_OVERHEAD, max_bytes)?;
            let padding = if padding == StringPadding::SpacePad { b' ' } else { 0 };
            let strings = read_bytes()?.chunks(width.max(1)).map(|cell| unpadded(cell, padding).to_vec()).collect();
            RawArray::from_strings(shape, strings)
        }
        Datatype::VariableLength { is_string: true, .. } => {
            memory::bounded(count as u64, width + memory::STRING_OVERHEAD, max_bytes)?;
            let options = VlenStringReadOptions::new().with_max_payload_bytes(max_bytes);
            let strings = dataset.read_vlen_strings(options).map_err(convert)?;
            RawArray::from_strings(shape, strings.into_iter().map(String::into_bytes).collect())
        }
        stored => {
            let (dtype, big_endian) = types::from_stored(&stored)
                .filter(|&(dtype, _)| dtype != DataType::BFloat16 || is_marked(dataset, dtype))
                .ok_or_else(|| error!(Unsupported, "its element type is not supported ({stored:?})"))?;
            let mut bytes = read_bytes()?;
            if big_endian {
                dtype.swap_bytes(&mut bytes);
            }
            RawArray::from_bytes(dtype, shape, bytes)
        }
    }
}

fn is_marked(dataset: &Dataset, dtype: DataType) -> bool {
    dataset.attrs().is_ok_and(|attrs| attrs.get(DTYPE_ATTR).and_then(|value| value.as_str()) == Some(dtype.name()))
}

fn sorted(mut names: Vec<String>) -> Vec<String> {
    names.sort_unstable();
    names
}

/// Turns a panic of the library on a damaged file into an error. Reading changes no state that it could leave broken.
fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(error!(Corrupt, "the HDF5 structure is damaged")))
}

fn convert(cause: hdf5_pure::Error) -> Error {
    use hdf5_pure::Error::*;
    match cause {
        Io(cause) => cause.into(),
        NotAGroup(_) => error!(NotFound, "not a group"),
        NotADataset(_) => error!(NotFound, "not a dataset"),
        Format(FormatError::PathNotFound(_)) => {
            error!(NotFound, "not in the file (soft and external links are refused)")
        }
        Format(
            cause @ (FormatError::UnsupportedExternalStorage
            | FormatError::UnsupportedVirtualLayout
            | FormatError::UnsupportedFilter(_)),
        ) => error!(Unsupported, "{cause}"),
        _ => error!(Corrupt, "truncated, damaged or not HDF5 ({cause})"),
    }
}
