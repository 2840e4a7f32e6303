//! Which ops run on a GPU, and how. Each family's file has a table and the rules that it names.

mod elementwise;
mod fused;
mod images;
mod movement;
mod products;
mod random;
mod reductions;
mod rows;

pub(super) use movement::join;

use super::call::{GpuCall, Lowered};
use crate::dispatch::Op;

type Rule = fn(&GpuCall) -> Lowered;

#[derive(Clone, Copy)]
pub(super) enum Way {
    Shader(Rule),
    /// A shader for which integers are values like any other, so that they stay where they are.
    Elementwise(Rule),
    /// The same words under another shape.
    View,
    /// The op's own kernel, which only reads [regions](crate::ops::region) of this input.
    Region {
        input: usize,
    },
    /// The op's own kernel, which only passes so many first inputs to other ops.
    Composed {
        inputs: usize,
    },
}

impl Way {
    /// From this input on, integers are sizes or indices, which the host has to read.
    pub(super) fn first_index_input(self) -> usize {
        match self {
            Self::Elementwise(_) => usize::MAX,
            Self::View | Self::Region { input: 0 } => 1,
            _ => 0,
        }
    }
}

pub(super) fn way_of(op: &Op) -> Option<Way> {
    let families = [
        elementwise::way_of,
        fused::way_of,
        movement::way_of,
        reductions::way_of,
        products::way_of,
        images::way_of,
        rows::way_of,
        random::way_of,
    ];
    families.into_iter().find_map(|family| family(op.name()))
}
