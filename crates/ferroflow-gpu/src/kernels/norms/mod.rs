//! Scaling values by statistics of their row or column.

mod batch_norm;
mod row_norm;
mod softmax;

pub use softmax::Labels;

use crate::Array;

/// The gradients of a norm's inputs.
pub struct NormGradients {
    /// Of the values.
    pub x: Array,
    /// Of the scale.
    pub scale: Array,
    /// Of the offset, if the norm has one.
    pub offset: Option<Array>,
}
