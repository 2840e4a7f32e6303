//! The ops, by family. Each is defined in one place, with its schema, shape rule, kernel and gradient side by side.

mod blocks;
pub(crate) mod cast;
mod combine;
pub(crate) mod compiled;
mod control;
mod creation;
mod debugging;
mod diagonals;
mod elementwise;
mod expansion;
mod fused;
mod gather;
pub(crate) mod host;
mod identity;
mod image;
pub(crate) mod imported;
pub(crate) mod io;
mod joining;
mod layout;
mod linalg;
pub(crate) mod lists;
pub(crate) mod lookup;
mod movement;
pub(crate) mod nn;
mod padding;
mod partition;
pub(crate) mod products;
mod ragged;
pub(crate) mod random;
mod ranking;
mod reduction;
pub(crate) mod region;
mod rows;
mod scan;
mod scatter;
mod segments;
mod sets;
mod shapes;
mod signal;
pub(crate) mod slicing;
pub(crate) mod sparse;
mod strings;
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
        compiled::ops,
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
        strings::ops,
        lookup::ops,
        diagonals::ops,
        linalg::ops,
        signal::ops,
        image::ops,
        io::ops,
        sparse::ops,
        ragged::ops,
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
