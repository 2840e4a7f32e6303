//! Where in the cache a download is kept. The names are those of Python's Keras, so that each uses what the other fetched.

use std::fs;
use std::path::{Path, PathBuf};

use super::{about, sha256};
use crate::prelude::*;

/// The paths of one download.
pub(super) struct Entry {
    pub file: PathBuf,
    /// Where it is unpacked, if that was asked for.
    pub unpacked: Option<PathBuf>,
    /// The hash of the URL, which may itself hold a secret.
    origin: String,
}

impl Entry {
    /// `is_chosen` is whether the caller gave the name. Otherwise it is the end of the URL, which others may share.
    pub(super) fn new(folder: &Path, name: &str, is_chosen: bool, extracts: bool, url: &str) -> Result<Self> {
        let (file, unpacked) = match name.split_once('.') {
            _ if !extracts => (name.to_owned(), None),
            Some((stem, _)) if is_chosen => (name.to_owned(), Some(format!("{stem}_extracted"))),
            _ => (format!("{name}_archive"), Some(name.to_owned())),
        };
        let origin = sha256(url.as_bytes())?;
        let within = |folder: &Path| Self {
            file: folder.join(&file),
            unpacked: unpacked.as_ref().map(|name| folder.join(name)),
            origin: origin.clone(),
        };
        let (usual, apart) = (within(folder), within(&folder.join(&origin[..16])));
        let is_of_another_kind = usual.file.is_dir() || usual.unpacked.as_deref().is_some_and(Path::is_file);
        Ok(if is_of_another_kind || !is_chosen && usual.is_from_another_url() { apart } else { usual })
    }

    pub(super) fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    /// The hidden file that says where the download came from. What Python cached has none.
    fn origin_file(&self) -> PathBuf {
        self.file.with_file_name(format!(".{}.origin", self.file.file_name().unwrap_or_default().to_string_lossy()))
    }

    pub(super) fn is_from_another_url(&self) -> bool {
        self.file.exists() && fs::read_to_string(self.origin_file()).is_ok_and(|origin| origin != self.origin)
    }

    pub(super) fn record_origin(&self) -> Result<()> {
        let is_recorded = fs::read_to_string(self.origin_file()).is_ok_and(|origin| origin == self.origin);
        if is_recorded {
            Ok(())
        } else {
            Ok(ferroflow_formats::atomic::write(self.origin_file(), self.origin.as_bytes())?)
        }
    }

    /// Whether the folder was filled after the archive came.
    pub(super) fn is_unpacked(&self, folder: &Path) -> Result<bool> {
        let changed = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).map_err(about(path));
        Ok(folder.is_dir() && changed(folder)? >= changed(&self.file)?)
    }
}
