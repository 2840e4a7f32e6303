//! The work that the compiler puts in the place of several ops.

use crate::{Chain, Contraction};

/// A fused step that only the compiler makes. Norms, attention and recurrences are ops, since layers call them too.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// A product or a convolution.
    Contraction(Box<Contraction>),
    /// Elementwise work.
    Chain(Chain),
    /// One step of an LSTM: from the sums of its gates `[rows, 4 * units]` and the last `c`, the new `h` and `c`.
    LstmGates,
}
