//! The bits of integers.

use super::{binary, each, elementwise, unary};
use crate::ops::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    let ops = [
        binary("BitwiseAnd", each!(ints => |x, y| x & y)),
        binary("BitwiseOr", each!(ints => |x, y| x | y)),
        binary("BitwiseXor", each!(ints => |x, y| x ^ y)),
        unary("Invert", each!(ints => |x| !x)),
        binary("LeftShift", each!(ints => |x, y| x << distance(y))),
        binary("RightShift", each!(ints => |x, y| x >> distance(y))),
        elementwise("PopulationCount", "(x: T) -> (y: uint8)", each!(ints => |x| x.count_ones() as u8)),
    ];
    ops.map(OpDef::not_differentiable).into()
}

/// A shift is at least nothing, and less than the whole width.
fn distance<T: Into<i128>>(bits: T) -> u32 {
    bits.into().clamp(0, 8 * size_of::<T>() as i128 - 1) as u32
}
