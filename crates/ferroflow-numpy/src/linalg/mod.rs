//! `np.linalg`. Integers and bools are computed with as float64.

mod decompositions;
mod norms;

pub use decompositions::*;
pub use norms::*;
