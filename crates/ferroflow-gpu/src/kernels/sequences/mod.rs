//! Kernels over whole sequences.

mod attention;
mod recurrence;

pub use attention::Attending;
pub use recurrence::{Sequence, SequenceGradients};
