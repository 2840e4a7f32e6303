//! The ops, by family. Each is defined in one place, with its schema, shape rule, kernel and gradient side by side.

pub(crate) mod cast;
mod elementwise;
pub(crate) mod random;
pub(crate) mod region;

use crate::op::OpDef;

pub(crate) fn definitions() -> impl Iterator<Item = OpDef> {
    let families = [cast::ops, elementwise::ops, random::ops];
    families.into_iter().flat_map(|family| family())
}

/// What every family's file needs.
mod prelude {
    pub(super) use super::elementwise::unbroadcast;
    pub(super) use crate::dtype::{with_type, with_width};
    pub(super) use crate::op::{Args, Call, Inferred, OpDef, Stop};
    pub(super) use crate::shape::{Dims, IntoShape, Show, dim, resolve_axis};
    pub(super) use crate::{
        self as tf, DType, Gradient, IntoTensor, Operation, Result, Tensor, TensorShape, bail, ensure, error, math, op,
        s,
    };
}
