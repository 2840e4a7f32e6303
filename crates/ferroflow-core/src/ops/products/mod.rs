//! Products of matrices and tensors.

mod band;
mod einsum;
pub(crate) mod equation;
pub(crate) mod matmul;

use super::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    [band::ops, einsum::ops, matmul::ops].into_iter().flat_map(|family| family()).collect()
}
