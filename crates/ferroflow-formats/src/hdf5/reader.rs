//! Walks an HDF5 file and reads its datasets on demand.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use hdf5_pure::{ChunkCacheConfig, Dataset, Datatype, FileAccessProperties, FormatError, ReadSeekSource};

use super::Attr;
use super::dataset::Checked;
use super::guard::{Metered, guarded};
use super::soft_links::WithoutSoftLinks;
use crate::error::{ensure, error, in_file};
use crate::{Error, Info, RawArray, Result, Source, UNMAPPED};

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
    source: Source,
    max_bytes: usize,
}

impl Group {
    /// Opens a file, none of whose datasets may expand past `max_bytes`, and returns its root.
    pub fn open(path: impl AsRef<Path>, max_bytes: usize) -> Result<Self> {
        Self::from_source(Source::open(&path, UNMAPPED)?, path, max_bytes)
    }

    /// As [`open`](Self::open), for a file in memory. Errors call it `name`.
    pub fn from_bytes(bytes: Vec<u8>, name: impl AsRef<Path>, max_bytes: usize) -> Result<Self> {
        Self::from_source(Source::in_memory(bytes), name, max_bytes)
    }

    /// As [`open`](Self::open), for a file that may be mapped or lie in an archive. Errors call it `name`.
    pub fn from_source(source: Source, name: impl AsRef<Path>, max_bytes: usize) -> Result<Self> {
        let open = || {
            let input = ReadSeekSource::new(Metered(source.stream())).map_err(hdf5_pure::Error::Format)?;
            // Each dataset is read whole, so a cache of its chunks would only hold memory.
            let access = FileAccessProperties::new().with_chunk_cache(ChunkCacheConfig::disabled());
            hdf5_pure::File::from_source_with_options(WithoutSoftLinks(input), access)
        };
        let inner = in_file(name.as_ref(), || guarded(source.len(), || Ok(open().map_err(convert)?.root())))?;
        let node = Node::new(inner, Arc::new(AtomicU64::new(source.len() / SMALLEST_MEMBER)));
        Ok(Self { node, file: name.as_ref().into(), location: String::new(), source, max_bytes })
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
        self.with_dataset(path, |dataset| dataset.read())
    }

    /// The type and shape of the dataset at `path`. Fails where reading it would, but holds little of it in memory.
    pub fn check_dataset(&self, path: &str) -> Result<Info> {
        self.with_dataset(path, |dataset| dataset.check())
    }

    fn with_dataset<T>(&self, path: &str, work: impl FnOnce(Checked) -> Result<T>) -> Result<T> {
        let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
        self.at(path, || {
            let parent = self.descend(parent)?;
            let dataset = parent.node.members()?.datasets.get(name).ok_or_else(|| missing("dataset", name))?;
            work(Checked::new(dataset, &self.source, self.max_bytes)?)
        })
    }

    fn descend(&self, path: &str) -> Result<Self> {
        let (mut node, mut location) = (&self.node, self.location.clone());
        for name in path.split('/').filter(|name| !name.is_empty()) {
            location.extend([name, "/"]);
            ensure!(location.matches('/').count() <= MAX_DEPTH, TooLarge, "groups nest more than {MAX_DEPTH} deep");
            node = node.members()?.groups.get(name).ok_or_else(|| missing("group", name))?;
        }
        Ok(Self { node: node.clone(), file: self.file.clone(), location, source: self.source.clone(), ..*self })
    }

    fn at<T>(&self, path: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        guarded(self.source.len(), work)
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

fn missing(what: &str, name: &str) -> Error {
    error!(NotFound, "there is no {what} `{name}` (soft and external links are refused)")
}

pub(super) fn convert(cause: hdf5_pure::Error) -> Error {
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
