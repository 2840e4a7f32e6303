//! `np.linalg`. Integers and bools are computed with as float64.

mod norms;

pub use norms::*;
