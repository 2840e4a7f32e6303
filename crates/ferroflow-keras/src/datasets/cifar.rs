//! The two CIFAR datasets, which are archives of pickled batches.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use tf::NDArray;

use super::{Source, Splits};
use crate::prelude::*;

/// CIFAR-10: 50,000 and 10,000 small photographs in 10 classes.
pub mod cifar10 {
    use super::*;

    /// Images of 32 by 32 by 3 and a column of labels, all `uint8`, from `cifar-10-python.tar.gz`.
    ///
    /// # Errors
    /// If the file cannot be fetched or read.
    pub fn load_data(source: impl Into<Source>) -> Result<Splits> {
        let hash = "6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce";
        let cached = "cifar-10-batches-py-target_archive";
        source.into().read_cached_as("cifar-10-python.tar.gz", cached, hash, |path| {
            read(path, "data_batch", "labels", DType::UInt8)
        })
    }
}

/// CIFAR-100: 50,000 and 10,000 small photographs in 100 classes, which make 20 groups.
pub mod cifar100 {
    use super::*;

    options! {
        /// The options of [`load_data`].
        Options {
            /// `"fine"`, the default, for the classes, or `"coarse"` for their groups.
            label_mode: String as into = "fine".into(),
            /// Where the file comes from.
            source: Source as into = Source::new(),
        }
        from Source, &Path => source
    }

    /// `uint8` images of 32 by 32 by 3 and a column of `int64` labels, from `cifar-100-python.tar.gz`.
    ///
    /// # Errors
    /// If the file cannot be fetched or read, or the label mode is unknown.
    pub fn load_data(options: impl Into<Options>) -> Result<Splits> {
        let Options { label_mode, source } = options.into();
        ensure!(["fine", "coarse"].contains(&&*label_mode), "label_mode must be fine or coarse, not {label_mode:?}");
        let hash = "85cd44d02ba6437773c5bbd22e183051d648de2e7d6b014e1ef29b855ba677a7";
        let labels = format!("{label_mode}_labels");
        let cached = "cifar-100-python-target_archive";
        source
            .read_cached_as("cifar-100-python.tar.gz", cached, hash, |path| read(path, "train", &labels, DType::Int64))
    }
}

fn read(path: &Path, training_prefix: &str, labels_key: &str, labels_dtype: DType) -> Result<Splits> {
    // The archive is in no order.
    let mut batches = BTreeMap::new();
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(std::fs::File::open(path)?)).entries()? {
        let (mut entry, mut bytes) = (entry?, Vec::new());
        let name = entry.path()?.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if name.starts_with(training_prefix) || name.starts_with("test") {
            entry.read_to_end(&mut bytes)?;
            let field = |key| tf::internal::from_raw(ferroflow_formats::pickled_field(&bytes, key)?);
            let images = tf::transpose(tf::reshape(field("data"), [-1, 3, 32, 32]), [0, 2, 3, 1])?;
            batches.insert(name, (images, tf::reshape(tf::cast(field(labels_key), labels_dtype), [-1, 1])?));
        }
    }
    let split = |prefix: &str| {
        let chosen = batches.iter().filter(|(name, _)| name.starts_with(prefix));
        let (images, labels): (Vec<_>, Vec<_>) = chosen.map(|(_, batch)| batch.clone()).unzip();
        ensure!(!images.is_empty(), "the archive has no {prefix} file");
        Result::<_>::Ok((NDArray::new(tf::concat(images, 0))?, NDArray::new(tf::concat(labels, 0))?))
    };
    Ok((split(training_prefix)?, split("test")?))
}
