//! The entries of a `.keras` file, or of the folder that it unzips to.

use std::path::{Path, PathBuf};

use ferroflow_formats::{Source, archive, hdf5, read_regular};
use tf::internal::{UNPACKED_BYTES, confined_path, map_weights};

use super::WEIGHTS_ENTRY;
use crate::prelude::*;

pub(super) struct Package {
    path: PathBuf,
    /// A folder has none.
    archive: Option<archive::Reader>,
    /// The HDF5 file among the entries, once it has been opened and its checksum checked.
    weights: Option<hdf5::Group>,
}

impl Package {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let archive = if path.is_dir() { None } else { Some(archive::Reader::open_with(path, map_weights)?) };
        Ok(Self { path: path.to_owned(), archive, weights: None })
    }

    /// The whole of an entry.
    pub(super) fn read(&mut self, name: &str) -> Result<Vec<u8>> {
        Ok(match &mut self.archive {
            Some(archive) => archive.read(name, UNPACKED_BYTES.get())?,
            None => read_regular(self.path.join(name))?,
        })
    }

    /// An entry that may be absent, and whose name comes from the file.
    pub(super) fn asset(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        let file = self.path.join(name);
        match &self.archive {
            Some(archive) if archive.contains(name) => {}
            None if file.is_file() => confined_path(&file, &self.path)?,
            _ => return Ok(None),
        }
        self.read(name).map(Some)
    }

    /// The root of the weights, which are read as they are asked for.
    pub(super) fn weights(&mut self) -> Result<hdf5::Group> {
        if let Some(weights) = &self.weights {
            return Ok(weights.clone());
        }
        let file = self.path.join(WEIGHTS_ENTRY);
        let source = match &mut self.archive {
            Some(archive) => archive.source(WEIGHTS_ENTRY, UNPACKED_BYTES.get())?,
            None => Source::open(&file, map_weights)?,
        };
        Ok(self.weights.insert(hdf5::Group::from_source(source, file, UNPACKED_BYTES.get())?).clone())
    }
}
