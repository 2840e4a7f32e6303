//! California Housing: the median house value in 20,640 districts.

use std::path::Path;

use super::{Source, Splits, training_count};
use crate::prelude::*;
use crate::utils::numpy_permutations;

options! {
    /// The options of [`load_data`].
    Options {
        /// `"large"`, the default, or `"small"` for the first 600 districts.
        version: String as into = "large".into(),
        /// The share for testing; by default 0.2.
        test_split: f64 = 0.2,
        /// The seed of the shuffle before the split; by default 113.
        seed: u64 = 113,
        /// Where the file comes from.
        source: Source as into = Source::new(),
    }
    from Source, &Path => source
}

/// Eight features and a value for each district, from `california_housing.npz`.
///
/// # Errors
/// If the file cannot be fetched or read, or an option is out of range.
pub fn load_data(options: impl Into<Options>) -> Result<Splits> {
    let Options { version, test_split, seed, source } = options.into();
    let limit = match version.as_str() {
        "small" => 600,
        "large" => usize::MAX,
        _ => bail!("version must be small or large, not {version:?}"),
    };
    let hash = "1a2e3a52e0398de6463aebe6f4a8da34fb21fbb6b934cf88c3425e766f2a1a6f";
    source.read("california_housing.npz", hash, |path| {
        let arrays = ferroflow_numpy::load_npz(path)?;
        let (x, y) = (arrays.get("x")?, arrays.get("y")?);
        let order = numpy_permutations(seed)?(y.size().min(limit));
        let (training, test) = order.split_at(training_count(order.len(), test_split)?);
        let rows =
            |rows: &[usize]| Result::<_>::Ok((tf::gather(&x, rows, ())?.numpy()?, tf::gather(&y, rows, ())?.numpy()?));
        Ok((rows(training)?, rows(test)?))
    })
}
