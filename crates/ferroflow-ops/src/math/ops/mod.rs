//! The rarer ops on dense tensors.

mod scans;
mod selection;
mod series;
mod special;
mod utilities;

use crate::prelude::*;

pub(crate) fn ops() -> Vec<OpDef> {
    [scans::ops, selection::ops, special::ops, utilities::ops].into_iter().flat_map(|family| family()).collect()
}
