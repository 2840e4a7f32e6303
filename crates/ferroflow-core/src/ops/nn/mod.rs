//! The ops of neural networks.

mod bias;
pub(crate) mod conv;
mod normalization;
mod patches;
pub(crate) mod pool;
mod resize;
pub(crate) mod sliding;
pub(crate) mod softmax;

use super::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    let families = [bias::ops, conv::ops, normalization::ops, patches::ops, pool::ops, resize::ops, softmax::ops];
    families.into_iter().flat_map(|family| family()).collect()
}
