//! The ops, by family. Each is defined in one place, with its schema, shape rule, kernel and gradient side by side.

mod blocks;
pub(crate) mod cast;
mod combine;
pub(crate) mod control;
pub mod creation;
pub(crate) mod debugging;
mod diagonals;
pub(crate) mod elementwise;
pub(crate) mod expansion;
pub(crate) mod fused;
pub(crate) mod gather;
pub(crate) mod host;
mod identity;
pub(crate) mod imported;
mod joining;
mod layout;
pub(crate) mod lists;
mod movement;
pub(crate) mod nn;
pub(crate) mod padding;
mod partition;
pub(crate) mod products;
pub(crate) mod random;
mod ranking;
pub(crate) mod reduction;
pub mod region;
pub mod rows;
mod scan;
mod scatter;
pub(crate) mod segments;
mod sets;
pub(crate) mod shapes;
pub(crate) mod slicing;
pub(crate) mod variables;

use crate::dispatch::OpDef;

crate::register_ops!(definitions);

fn definitions() -> Vec<OpDef> {
    let families = [
        cast::ops,
        elementwise::ops,
        random::ops,
        host::ops,
        identity::ops,
        imported::ops,
        shapes::ops,
        layout::ops,
        creation::ops,
        control::ops,
        fused::ops,
        lists::ops,
        reduction::ops,
        joining::ops,
        slicing::ops,
        gather::ops,
        scatter::ops,
        variables::ops,
        segments::ops,
        scan::ops,
        padding::ops,
        blocks::ops,
        partition::ops,
        sets::ops,
        ranking::ops,
        debugging::ops,
        products::ops,
        nn::ops,
        diagonals::ops,
    ];
    families.into_iter().flat_map(|family| family()).collect()
}

/// What every family's file needs.
mod prelude {
    pub(super) use super::elementwise::unbroadcast;
    pub(super) use super::shapes::{reshape_like, shape_vector, sizes_of};
    pub(super) use crate::dispatch::{Args, Call, Inferred, OpDef, Outputs, PartialInts, Shapes, Stop};
    pub(super) use crate::value::dtype::{with_type, with_width};
    pub(super) use crate::value::shape::{Dims, IntoShape, Show, dim, resolve_axis};
    pub(super) use crate::{
        self as tf, DType, Gradient, IntoTensor, Operation, Result, Tensor, TensorShape, bail, ensure, error, math, op,
        s,
    };
}
