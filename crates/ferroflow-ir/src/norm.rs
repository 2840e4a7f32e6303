//! Normalising values by their own statistics.

/// Divides values by their deviation, and multiplies them by a learned scale.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Norm {
    /// Whether the mean is subtracted first and a learned offset added last. An RMS norm does neither.
    pub centers: bool,
    /// What is added to the variance, or to the mean square.
    pub epsilon: f32,
}
