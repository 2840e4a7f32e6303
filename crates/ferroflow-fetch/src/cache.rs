//! Where in the cache a download is kept. The names are those of Python's Keras, so that each uses what the other fetched.

use std::fs;
use std::path::{Path, PathBuf};

use ferroflow_core::Result;

use crate::{Hash, about, sha256};

/// The paths of one download.
pub(crate) struct Entry {
    pub file: PathBuf,
    /// Where it is unpacked, if that was asked for.
    pub unpacked: Option<PathBuf>,
    /// The hash of the URL, which may itself hold a secret.
    origin: String,
}

impl Entry {
    /// `is_chosen` is whether the caller gave the name. Otherwise it is the end of the URL, which others may share.
    pub(crate) fn new(
        folder: &Path,
        name: &str,
        is_chosen: bool,
        extracts: bool,
        url: &str,
        hash: Option<&Hash>,
    ) -> Result<Self> {
        let (file, unpacked) = match name.split_once('.') {
            _ if !extracts => (name.to_owned(), None),
            Some((stem, _)) if is_chosen => (name.to_owned(), Some(unpacked_name(folder, name, stem))),
            _ => (format!("{name}_archive"), Some(name.to_owned())),
        };
        let origin = sha256(url.as_bytes())?;
        let within = |folder: &Path| Self {
            file: folder.join(&file),
            unpacked: unpacked.as_ref().map(|name| folder.join(name)),
            origin: origin.clone(),
        };
        // A hash names the content whatever the URL is, whose query may hold a signature that changes.
        let key = hash.map_or(&*origin, Hash::digits);
        let usual = within(folder);
        let apart = within(&folder.join(&key[..16]));
        let is_taken = || usual.is_from_another_url() && hash.is_none_or(|hash| hash.check_file(&usual.file).is_err());
        let is_of_another_kind = usual.file.is_dir() || usual.unpacked.as_deref().is_some_and(Path::is_file);
        Ok(if is_of_another_kind || !is_chosen && is_taken() { apart } else { usual })
    }

    pub(crate) fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    pub(crate) fn is_from_another_url(&self) -> bool {
        self.file.exists() && fs::read_to_string(note_of(&self.file)).is_ok_and(|origin| origin != self.origin)
    }

    pub(crate) fn record_origin(&self) -> Result<()> {
        record(&self.file, &self.origin)
    }

    /// Marks the folder as this archive's, so that no other whose name begins alike is unpacked into it.
    pub(crate) fn claim(&self, folder: &Path) -> Result<()> {
        let name = self.file.file_name().unwrap_or_default().to_string_lossy();
        record(folder, &name)
    }

    /// Whether the folder was filled after the archive came.
    pub(crate) fn is_unpacked(&self, folder: &Path) -> Result<bool> {
        let changed = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).map_err(about(path));
        Ok(folder.is_dir() && changed(folder)? >= changed(&self.file)?)
    }
}

/// The hidden file that says where a download or an unpacked folder came from. What Python cached has none.
fn note_of(path: &Path) -> PathBuf {
    path.with_file_name(format!(".{}.origin", path.file_name().unwrap_or_default().to_string_lossy()))
}

fn record(path: &Path, origin: &str) -> Result<()> {
    let note = note_of(path);
    let is_recorded = fs::read_to_string(&note).is_ok_and(|recorded| recorded == origin);
    if is_recorded { Ok(()) } else { Ok(ferroflow_formats::atomic::write(note, origin.as_bytes())?) }
}

/// Python's name for the folder, unless another archive has claimed that, as `data.v1.zip` may before `data.v2.zip`.
fn unpacked_name(folder: &Path, name: &str, stem: &str) -> String {
    let usual = format!("{stem}_extracted");
    let is_taken = fs::read_to_string(note_of(&folder.join(&usual))).is_ok_and(|archive| archive != name);
    if is_taken { format!("{name}_extracted") } else { usual }
}
