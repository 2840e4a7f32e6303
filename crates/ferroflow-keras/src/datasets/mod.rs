//! Keras's small datasets. Each `load_data` returns `((x_train, y_train), (x_test, y_test))`, in Python's order.
//!
//! Files are downloaded once, checked against their published hashes, and cached where Python's Keras caches them. Name
//! a folder that holds the files, and nothing is downloaded.
//!
//! ```
//! use ferroflow::{keras::datasets::mnist, np};
//!
//! # let folder = tempfile::tempdir()?;
//! # let (x, y) = (np::zeros([2, 28, 28], ferroflow::uint8)?, np::array([5u8, 0])?);
//! # np::savez(folder.path().join("mnist.npz"), [("x_train", &x), ("y_train", &y), ("x_test", &x), ("y_test", &y)])?;
//! let ((images, labels), _test) = mnist::load_data(folder.path())?; // or `load_data(())`, to download
//! assert_eq!((&images.dims()[1..], labels.to_vec::<u8>()?[0]), (&[28, 28][..], 5));
//! # ferroflow::Result::<()>::Ok(())
//! ```

pub mod california_housing;
mod cifar;
pub mod fashion_mnist;
pub mod mnist;
mod texts;

use std::path::{Path, PathBuf};

pub use cifar::{cifar10, cifar100};
pub use texts::{Words, imdb, reuters};
use tf::NDArray;

use crate::prelude::*;
use crate::utils::{GetFile, get_file};

/// Inputs and targets for training, and then for testing.
pub type Splits<X = NDArray> = ((X, NDArray), (X, NDArray));

options! {
    /// Where a dataset's files come from. A path converts into the [`folder`](Self::folder).
    Source {
        /// A folder that holds the files under their published names. They are read as they are, and never downloaded.
        folder: PathBuf as some_into = None,
        /// The URL of the folder to download from; by default Keras's.
        origin: String as into = "https://storage.googleapis.com/tensorflow/tf-keras-datasets".into(),
        /// By default `$KERAS_HOME`, or else `~/.keras`.
        cache_dir: PathBuf as some_into = None,
        /// 0 is silent, and 1, the default, shows a download's progress.
        verbose: u8 = 1,
    }
    from &str, &Path, &PathBuf, PathBuf => folder
}

impl Source {
    /// Reads a published file, whose `name` may follow the folder that it has in the cache.
    fn read<T>(&self, name: &str, hash: &str, read: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        let published = name.rsplit('/').next().unwrap_or(name);
        self.read_cached_as(published, name, hash, read)
    }

    /// Reads the published file `name`, for which Python's Keras has the path `cached` among its datasets.
    fn read_cached_as<T>(
        &self,
        name: &str,
        cached: &str,
        hash: &str,
        read: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<T> {
        let (subfolder, cached) = cached.split_once('/').unwrap_or(("", cached));
        let path = match &self.folder {
            Some(folder) if folder.join(name).is_file() => folder.join(name),
            Some(folder) => return Err(error!(NotFound, "there is no {name} in {}", folder.display())),
            None => {
                let mut options = GetFile::new().verbose(self.verbose);
                if let Some(folder) = &self.cache_dir {
                    options = options.cache_dir(folder);
                }
                let options = options.cache_subdir(Path::new("datasets").join(subfolder)).fname(cached).file_hash(hash);
                get_file(&format!("{}/{name}", self.origin.trim_end_matches('/')), options)?
            }
        };
        read(&path).map_err(|error| error.context(path.display()))
    }
}

/// How many of `count` samples are for training.
fn training_count(count: usize, test_split: f64) -> Result<usize> {
    ensure!((0.0..1.0).contains(&test_split), "test_split must be at least 0 and below 1, not {test_split}");
    Ok((count as f64 * (1.0 - test_split)) as usize)
}
