//! Ops that round floats to the levels of a quantised type, and leave them floats.
//!
//! Their gradients are the straight-through estimates that quantisation-aware training uses.

mod nudged;
mod symmetric;

use crate::prelude::*;

pub(crate) fn ops() -> Vec<OpDef> {
    nudged::ops().into_iter().chain(symmetric::ops()).collect()
}
