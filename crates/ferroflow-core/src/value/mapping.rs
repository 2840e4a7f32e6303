//! Whether the weights in files are mapped, which [`set_map_weights`](crate::config::set_map_weights) decides.

use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ferroflow_formats::Bytes;
use ferroflow_kernels::Buffer;

pub(crate) static MAPS_WEIGHTS: AtomicBool = AtomicBool::new(false);

/// A file of weights as memory, if the user has asked for that and the system can do it. Otherwise it is to be read.
pub fn map_weights(file: &File) -> Option<Bytes> {
    MAPS_WEIGHTS.load(Relaxed).then(|| Buffer::map(file).ok())?.map(Bytes::from_owner)
}
