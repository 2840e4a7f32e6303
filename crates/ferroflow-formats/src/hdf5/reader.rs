//! Walks an HDF5 file and reads its datasets on demand.

use std::collections::BTreeMap;
use std::io::{Cursor, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use hdf5_pure::{Dataset, Datatype, FormatError, Layout, ReadSeekSource, StringPadding, VlenStringReadOptions};

use super::guard::{Metered, guarded};
use super::soft_links::WithoutSoftLinks;
use super::{Attr, DTYPE_ATTR, types};
use crate::array::{element_count, unpadded};
use crate::error::{ensure, error, in_file};
use crate::{DataType, Error, RawArray, Result, memory};

/// A group may contain itself, so a walk needs a floor.
const MAX_DEPTH: usize = 128;
/// Fewer bytes than any group or dataset takes in a file, with its link.
const SMALLEST_MEMBER: u64 = 32;

/// A group of an open file. Paths are relative to it, with `/` between names.
#[derive(Clone, Debug)]
pub struct Group {
    node: Arc<Node>,
    file: Arc<Path>,
    /// The path from the root, with a `/` after each name.
    location: String,
    file_len: u64,
    max_bytes: usize,
}

impl Group {
    /// Opens a file, none of whose datasets may expand past `max_bytes`, and returns its root.
    pub fn open(path: impl AsRef<Path>, max_bytes: usize) -> Result<Self> {
        let path = path.as_ref();
        in_file(path, || Self::root(std::fs::File::open(path)?, path, max_bytes))
    }

    /// As [`open`](Self::open), for a file in memory. Errors call it `name`.
    pub fn from_bytes(bytes: Vec<u8>, name: impl AsRef<Path>, max_bytes: usize) -> Result<Self> {
        in_file(name.as_ref(), || Self::root(Cursor::new(bytes), name.as_ref(), max_bytes))
    }

    fn root(mut input: impl Read + Seek + Send + 'static, file: &Path, max_bytes: usize) -> Result<Self> {
        let file_len = input.seek(SeekFrom::End(0))?;
        let inner = guarded(file_len, || {
            let source = ReadSeekSource::new(Metered(input)).map(WithoutSoftLinks).map_err(hdf5_pure::Error::Format);
            Ok(source.and_then(hdf5_pure::File::from_source).map_err(convert)?.root())
        })?;
        let node = Node::new(inner, Arc::new(AtomicU64::new(file_len / SMALLEST_MEMBER)));
        Ok(Self { node, file: file.into(), location: String::new(), file_len, max_bytes })
    }

    /// The names of the groups in this one, sorted.
    pub fn groups(&self) -> Result<Vec<String>> {
        self.at("", || Ok(self.node.members()?.groups.keys().cloned().collect()))
    }

    /// The names of the datasets in this group, sorted.
    pub fn datasets(&self) -> Result<Vec<String>> {
        self.at("", || Ok(self.node.members()?.datasets.keys().cloned().collect()))
    }

    /// This group's attributes of the kinds that [`Attr`] has. Fails if one that should hold text is unreadable.
    pub fn attrs(&self) -> Result<BTreeMap<String, Attr>> {
        self.at("", || {
            let mut stored = self.node.inner.attrs().map_err(convert)?;
            let mut attrs = BTreeMap::new();
            for (name, datatype) in self.node.inner.attr_datatypes().map_err(convert)? {
                let value = stored.remove(&name).and_then(Attr::from_stored);
                // The library leaves out what it cannot decode, which would pass a damaged config off as an absent one.
                let is_text =
                    matches!(datatype, Datatype::String { .. } | Datatype::VariableLength { is_string: true, .. });
                ensure!(value.is_some() || !is_text, Corrupt, "attribute `{name}` is damaged");
                attrs.extend(value.map(|value| (name, value)));
            }
            Ok(attrs)
        })
    }

    /// The group at `path`. Fails with [`NotFound`](crate::ErrorKind::NotFound) if there is none.
    pub fn group(&self, path: &str) -> Result<Self> {
        self.at(path, || self.descend(path))
    }

    /// Reads the dataset at `path`. Fails with [`NotFound`](crate::ErrorKind::NotFound) if there is none.
    pub fn dataset(&self, path: &str) -> Result<RawArray> {
        let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
        self.at(path, || {
            let parent = self.descend(parent)?;
            let dataset = parent.node.members()?.datasets.get(name).ok_or_else(|| missing("dataset", name))?;
            read_dataset(dataset, self.file_len, self.max_bytes)
        })
    }

    fn descend(&self, path: &str) -> Result<Self> {
        let (mut node, mut location) = (&self.node, self.location.clone());
        for name in path.split('/').filter(|name| !name.is_empty()) {
            location.extend([name, "/"]);
            ensure!(location.matches('/').count() <= MAX_DEPTH, TooLarge, "groups nest more than {MAX_DEPTH} deep");
            node = node.members()?.groups.get(name).ok_or_else(|| missing("group", name))?;
        }
        Ok(Self { node: node.clone(), file: self.file.clone(), location, ..*self })
    }

    fn at<T>(&self, path: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        guarded(self.file_len, work)
            .map_err(|error| error.within(format_args!("`/{}{path}`", self.location)).in_file(&self.file))
    }
}

/// A group that lists its members once. The library reads the whole list to find each name.
#[derive(Debug)]
struct Node {
    inner: hdf5_pure::Group,
    members: OnceLock<Members>,
    /// How many more members the file has room for. Groups that link to each other would seem to have no end of them.
    room: Arc<AtomicU64>,
}

#[derive(Debug)]
struct Members {
    groups: BTreeMap<String, Arc<Node>>,
    datasets: BTreeMap<String, Dataset>,
}

impl Node {
    fn new(inner: hdf5_pure::Group, room: Arc<AtomicU64>) -> Arc<Self> {
        Arc::new(Self { inner, members: OnceLock::new(), room })
    }

    fn members(&self) -> Result<&Members> {
        if let Some(members) = self.members.get() {
            return Ok(members);
        }
        let child = |(name, group)| (name, Self::new(group, self.room.clone()));
        let groups: BTreeMap<String, _> = self.inner.iter_groups().map_err(convert)?.map(child).collect();
        let datasets: BTreeMap<_, _> = self.inner.iter_datasets().map_err(convert)?.collect();
        // As a path, such a name would lead back to this group.
        if let Some(name) = groups.keys().find(|name| name.split('/').all(str::is_empty)) {
            return Err(error!(Corrupt, "the HDF5 structure is damaged: a group is named {name:?}"));
        }
        let count = (groups.len() + datasets.len()) as u64;
        let has_room = self.room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(count)).is_ok();
        ensure!(has_room, Corrupt, "the HDF5 structure leads to the same groups over and over");
        Ok(self.members.get_or_init(|| Members { groups, datasets }))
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

fn missing(what: &str, name: &str) -> Error {
    error!(NotFound, "there is no {what} `{name}` (soft and external links are refused)")
}

fn convert(cause: hdf5_pure::Error) -> Error {
    use hdf5_pure::Error::*;
    match cause {
        Io(cause) => cause.into(),
        Format(
            cause @ (FormatError::UnsupportedExternalStorage
            | FormatError::UnsupportedVirtualLayout
            | FormatError::UnsupportedFilter(_)),
        ) => error!(Unsupported, "{cause}"),
        _ => error!(Corrupt, "truncated, damaged or not HDF5 ({cause})"),
    }
}
