//! SavedModels from a folder, an archive or a URL, to run or to use as a layer: Python's `tensorflow_hub`.
//!
//! ```
//! use ferroflow::{self as tf, hub, keras, keras::layers::*};
//!
//! # let folder = tempfile::tempdir()?;
//! # keras::sequential![keras::Input::new([2]), Dense::new(3).kernel_initializer("ones")]?.export(&folder)?;
//! let features = hub::KerasLayer::new(folder.path(), ())?;
//! assert_eq!(features.apply(tf::ones([1, 2], ()))?[0].to_vec::<f32>()?, [2.0; 3]);
//!
//! let model = keras::sequential![keras::Input::new([2]), features, Dense::new(1)]?;
//! assert_eq!((model.weights().len(), model.trainable_weights().len()), (4, 2));
//! # tf::Result::<()>::Ok(())
//! ```

mod layer;

use std::path::{Path, PathBuf};

use ferroflow_fetch::{about, download, extract, is_url, keras_home, sha1, sha256};
use ferroflow_formats::{FileKind, sniff};
pub use layer::{KerasLayer, LayerOptions};
use tf::saved_model::{LoadOptions, SavedModel};

use crate::prelude::*;

options! {
    /// The options of [`resolve`].
    Resolve {
        /// Where archives are unpacked; by default `$TFHUB_CACHE_DIR`, or else `hub` in Keras's cache.
        cache_dir: PathBuf as some_into = None,
        /// 0 is silent, and 1, the default, shows a download's progress.
        verbose: u8 = 1,
    }
}

options! {
    /// The options of [`load`].
    Load {
        /// How to fetch the model.
        resolve: Resolve = Resolve::new(),
        /// How to load it, such as by which tags.
        options: LoadOptions = LoadOptions::new(),
    }
    from Resolve => resolve
    from LoadOptions => options
}

/// The folder of the SavedModel that `handle` names: a folder, a zip, tar or gzipped tar archive, or an archive's URL.
///
/// An archive is unpacked into the cache once, and a URL is downloaded once.
///
/// # Errors
/// If it cannot be fetched, holds no SavedModel, or has a link or a path that leaves its folder.
pub fn resolve(handle: impl AsRef<Path>, options: impl Into<Resolve>) -> Result<PathBuf> {
    let handle = handle.as_ref();
    options.into().folder_of(handle).map_err(|error| error.context(format_args!("the model {}", handle.display())))
}

/// Loads the SavedModel that [`resolve`] finds.
///
/// # Errors
/// As `resolve` and [`saved_model::load`](tf::saved_model::load).
pub fn load(handle: impl AsRef<Path>, options: impl Into<Load>) -> Result<SavedModel> {
    let load = options.into();
    tf::saved_model::load(resolve(handle, load.resolve)?, load.options)
}

fn model_in(folder: &Path) -> Result<PathBuf> {
    match sniff(folder)? {
        FileKind::SavedModel => Ok(folder.to_owned()),
        FileKind::SavedModelParent(child) => Ok(child),
        kind => bail!("it is {kind}, not a SavedModel"),
    }
}

impl Resolve {
    fn folder_of(self, handle: &Path) -> Result<PathBuf> {
        if handle.is_dir() {
            return model_in(handle);
        }
        let url = handle.to_str().filter(|text| is_url(text));
        let key = match url {
            // As in Python's `tensorflow_hub`, so that the two can share a cache.
            Some(url) => sha1(url),
            None => std::fs::File::open(handle).and_then(sha256)?,
        };
        let of_environment = || std::env::var_os("TFHUB_CACHE_DIR").filter(|path| !path.is_empty()).map(PathBuf::from);
        let cache =
            self.cache_dir.or_else(of_environment).map_or_else(|| keras_home().map(|home| home.join("hub")), Ok)?;
        let (folder, holds_model) = (cache.join(key), |folder: &Path| model_in(folder).map(drop));
        if !folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            std::fs::create_dir_all(&cache).map_err(about(&cache))?;
            if let Some(url) = url {
                // Without this query, a hub answers with the model's web page.
                let url = format!("{url}{}tf-hub-format=compressed", if url.contains('?') { '&' } else { '?' });
                let mut archive = tempfile::NamedTempFile::new_in(&cache).map_err(about(&cache))?;
                download(&url, &mut archive, None, self.verbose)?;
                extract(archive.path(), &folder, holds_model)?;
            } else {
                extract(handle, &folder, holds_model)?;
            }
        }
        model_in(&folder)
    }
}
