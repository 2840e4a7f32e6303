//! Sliding windows over a series.

use ferroflow_data::{Dataset, Shuffle};

use crate::prelude::*;

options! {
    /// The options of [`timeseries_dataset_from_array`].
    Timeseries {
        /// The steps from one window's start to the next's; by default 1.
        sequence_stride: usize = 1,
        /// The steps between the samples of a window; by default 1.
        sampling_rate: usize = 1,
        /// By default 128.
        batch_size: usize = 128,
        /// Whether each pass has the windows in a new order.
        shuffle: bool = false,
        /// The seed of that order.
        seed: u64 as some = None,
        /// The first step to use.
        start_index: usize = 0,
        /// The step before which windows end.
        end_index: usize as some = None,
    }
}

/// Batches of windows of `sequence_length` steps along the first axis of `data`.
///
/// `targets[i]` is the target of the window that starts at step `i`. With `Tensors::new()`, there are only windows.
///
/// ```
/// use ferroflow::{self as tf, keras::utils::timeseries_dataset_from_array, s};
///
/// let series = tf::range(5)?;
/// let windows = timeseries_dataset_from_array(&series, series.slice(s![3..]), 3, ())?;
/// let batch = windows.iter().next().unwrap()?;
/// assert_eq!((batch[0].to_vec::<i32>()?, batch[1].to_vec::<i32>()?), (vec![0, 1, 2, 1, 2, 3], vec![3, 4]));
/// # tf::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If a length or stride is 0, or no window fits.
pub fn timeseries_dataset_from_array(
    data: impl IntoTensor,
    targets: impl IntoTensors,
    sequence_length: usize,
    options: impl Into<Timeseries>,
) -> Result<Dataset> {
    options.into().windows(data.into_tensor()?, targets.into_tensors()?, sequence_length)
}

impl Timeseries {
    fn windows(self, data: Tensor, targets: Tensors, length: usize) -> Result<Dataset> {
        let Self { sequence_stride, sampling_rate, batch_size, start_index, .. } = self;
        let are_positive = ![length, sequence_stride, sampling_rate, batch_size].contains(&0);
        ensure!(are_positive, "sequence_length, sequence_stride, sampling_rate and batch_size must be positive");
        let steps = data.shape().dim(0)?;
        let end = self.end_index.unwrap_or(steps);
        ensure!(end <= steps, "end_index is {end}, but the data has {steps} steps");
        let reach = (length - 1).saturating_mul(sampling_rate);
        let stop = targets
            .iter()
            .try_fold(end.saturating_sub(reach), |stop, target| target.shape().dim(0).map(|count| stop.min(count)))?;
        ensure!(start_index < stop, "no window of {length} steps with a target fits from step {start_index} to {end}");

        let starts: Vec<_> = (start_index..stop).step_by(sequence_stride).map(|start| start as i64).collect();
        let (count, mut starts) = (starts.len(), Dataset::from_tensor_slices(tf::constant(starts))?);
        if self.shuffle {
            starts = starts.shuffle(count, self.seed.map_or_else(Shuffle::new, Shuffle::from));
        }
        let offsets = tf::constant((0..length).map(|step| (step * sampling_rate) as i64).collect::<Vec<_>>())?;
        let cut = move |starts: Tensor| {
            let windows = tf::gather(&data, tf::expand_dims(&starts, 1)? + &offsets, ())?;
            if targets.is_empty() {
                return Ok(windows.into());
            }
            (windows, targets.map(|target| tf::gather(target, &starts, ()))).into_tensors()
        };
        Ok(starts.batch(batch_size, ()).map(cut, ()))
    }
}
