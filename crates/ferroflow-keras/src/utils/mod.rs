//! Helpers around models: preparing data, fetching files and drawing.

mod arrays;
mod directories;
mod feature_space;
mod images;
mod plots;
mod timeseries;

pub use arrays::{Classes, PadSequences, Side, pad_sequences, to_categorical};
pub use directories::{
    DirectoryDataset, ImageDirectory, LabelMode, Subset, TextDirectory, image_dataset_from_directory,
    text_dataset_from_directory,
};
pub use feature_space::{Cross, Feature, FeatureOutput, FeatureSpace, FeatureSpaceOutput};
pub use images::{ColorMode, LoadImg, img_to_array, load_img};
pub use plots::{PlotModel, plot_history, plot_model};
pub use timeseries::{Timeseries, timeseries_dataset_from_array};

use crate::prelude::{Result, error};
pub use ferroflow_fetch::{GetFile, get_file};

/// Seeds all randomness: initial weights, dropout and shuffling. See [`ferroflow_core::random::set_seed`].
pub fn set_random_seed(seed: u64) {
    ferroflow_core::random::set_seed(seed);
    ferroflow_core::internal::numpy::seed(seed);
}

/// The permutations of NumPy's `RandomState(seed)`, so that a seed splits data here as it does in Python.
pub(crate) fn numpy_permutations(seed: u64) -> Result<impl FnMut(usize) -> Vec<usize>> {
    let seed = u32::try_from(seed)
        .map_err(|_| error!(InvalidArgument, "as in NumPy, the seed must be below 2³², not {seed}"))?;
    let mut twister = rand_mt::Mt::new(seed);
    Ok(move |count: usize| {
        let mut order: Vec<_> = (0..count).collect();
        for last in (1..count).rev() {
            let mask = usize::MAX >> last.leading_zeros();
            let mut draws = std::iter::repeat_with(|| twister.next_u32() as usize & mask);
            order.swap(last, draws.find(|&draw| draw <= last).unwrap_or(last));
        }
        order
    })
}
