//! Files from elsewhere: downloading, checking, caching and unpacking them.
//!
//! Depend on the `ferroflow` crate, where [`get_file`] is `keras::utils::get_file`.

mod cache;
mod download;
mod extract;
mod hash;
pub mod progress;

use std::path::{Component, Path, PathBuf};

pub use download::{download, is_url};
pub use extract::extract;
use ferroflow_core::{self as tf, Result, ensure, error, options};
use ferroflow_formats::atomic;
pub use hash::{Hash, sha1, sha256};

options! {
    /// The options of [`get_file`].
    GetFile {
        /// The file's name in the cache; by default the last part of the URL, in a folder of its own if another URL has it.
        fname: String as some_into = None,
        /// The SHA-256 or MD5 that the file must have, in hexadecimal.
        file_hash: String as some_into = None,
        /// Whether to unpack the file, which is a zip, tar or gzipped tar archive without links, and return the folder.
        extract: bool = false,
        /// By default `$KERAS_HOME`, or else `~/.keras`.
        cache_dir: PathBuf as some_into = None,
        /// The folder inside the cache; by default `datasets`.
        cache_subdir: PathBuf as into = "datasets".into(),
        /// Whether to download even what is cached.
        force_download: bool = false,
        /// 0 is silent, and 1, the default, shows progress.
        verbose: u8 = 1,
    }
}

/// The cache that is shared with Python's Keras.
pub fn keras_home() -> Result<PathBuf> {
    let chosen = std::env::var_os("KERAS_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let home = chosen.or_else(|| Some(std::env::home_dir()?.join(".keras")));
    home.ok_or_else(|| error!(FailedPrecondition, "there is no home folder for the cache; set KERAS_HOME"))
}

/// Makes an I/O error name its file.
pub fn about(path: &Path) -> impl Fn(std::io::Error) -> tf::Error {
    move |cause| tf::Error::from(cause).of(&path.display().to_string())
}

/// The path of a cached copy of the file at the URL `origin`, which is downloaded if it is absent or fails its hash.
///
/// The cache only ever holds whole files that passed their check.
///
/// ```
/// use ferroflow::keras::utils::{GetFile, get_file};
///
/// # let cache = tempfile::tempdir()?;
/// # std::fs::create_dir(cache.path().join("datasets"))?;
/// # std::fs::write(cache.path().join("datasets/notes.txt"), "cached")?;
/// let path = get_file("https://example.invalid/notes.txt", GetFile::new().cache_dir(cache.path()))?;
/// assert_eq!(std::fs::read_to_string(path)?, "cached");
/// # ferroflow::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If the download fails or has another hash, or an archive has a link or a path that leaves its folder.
pub fn get_file(origin: &str, options: impl Into<GetFile>) -> Result<PathBuf> {
    options.into().fetch(origin)
}

impl GetFile {
    fn fetch(self, origin: &str) -> Result<PathBuf> {
        let last_part = || origin.split(['?', '#']).next()?.rsplit('/').next();
        let name = self.fname.as_deref().or_else(last_part).unwrap_or_default();
        let is_plain = Path::new(name).components().eq([Component::Normal(name.as_ref())]);
        ensure!(is_plain, "{name:?} is not a file's name; give one as fname");
        let hash = self.file_hash.as_deref().map(Hash::parse).transpose()?;
        let folder = self.cache_dir.map_or_else(keras_home, Ok)?.join(self.cache_subdir);
        let entry = cache::Entry::new(&folder, name, self.fname.is_some(), self.extract, origin, hash.as_ref())?;

        let is_cached = match &hash {
            _ if self.force_download => false,
            Some(hash) => hash.check_file(&entry.file).is_ok(),
            None => entry.file.is_file() && !entry.is_from_another_url(),
        };
        if is_cached {
            // A cache that can only be read still serves what it has.
            entry.record_origin().ok();
        } else {
            std::fs::create_dir_all(entry.folder()).map_err(about(entry.folder()))?;
            let mut file = atomic::File::create(&entry.file)?;
            download(origin, &mut file, hash.as_ref(), self.verbose)?;
            file.commit()?;
            entry.record_origin()?;
        }
        let Some(unpacked) = &entry.unpacked else { return Ok(entry.file) };
        if !is_cached || !entry.is_unpacked(unpacked)? {
            extract(&entry.file, unpacked, |_| Ok(()))?;
        }
        entry.claim(unpacked).ok();
        Ok(unpacked.clone())
    }
}
