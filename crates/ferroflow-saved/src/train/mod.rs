//! Checkpoints in TensorFlow's format, and moving averages of weights: Python's `tf.train`.

mod average;
mod checkpoint;
mod manager;
mod reader;
mod restore;

pub use average::ExponentialMovingAverage;
pub use checkpoint::Checkpoint;
pub(crate) use manager::record;
pub use manager::{CheckpointManager, CheckpointState, get_checkpoint_state, latest_checkpoint};
pub use reader::{CheckpointReader, load_checkpoint};
pub use restore::RestoreStatus;
