//! Ops that see the last axis of a dense or sparse tensor as a set.

use std::collections::{BTreeMap, BTreeSet};

use ferroflow_core::internal::ops::Ints;

use crate::cells::{Cell, cells, store};
use crate::prelude::*;
use crate::sparse::ops::{Sparse, check, index_matrix, part_shapes, positions};

const ATTRS: &str = "T in int8 | int16 | int32 | int64 | uint8 | uint16 | string; validate_indices: bool = true";

pub(crate) fn ops() -> Vec<OpDef> {
    vec![
        operation(
            "DenseToDenseSetOperation",
            "(set1: T, set2: T) -> (result_indices: int64, result_values: T, result_shape: int64)",
            [Operand::Dense(0), Operand::Dense(1)],
        ),
        operation(
            "DenseToSparseSetOperation",
            "(set1: T, set2_indices: int64, set2_values: T, set2_shape: int64)
                -> (result_indices: int64, result_values: T, result_shape: int64)",
            [Operand::Dense(0), Operand::Sparse(1)],
        ),
        operation(
            "SparseToSparseSetOperation",
            "(set1_indices: int64, set1_values: T, set1_shape: int64, set2_indices: int64, set2_values: T,
                set2_shape: int64) -> (result_indices: int64, result_values: T, result_shape: int64)",
            [Operand::Sparse(0), Operand::Sparse(3)],
        ),
        OpDef::new("SetSize", "(set_indices: int64, set_values: T, set_shape: int64) -> (size: int32)")
            .attrs(ATTRS)
            .shape(|args| {
                Operand::Sparse(0).rank(args)?;
                let dims = args.shape_input(2)?;
                Ok(Dims::from_slice(&dims[..dims.len() - 1]))
            })
            .kernel(|call| {
                let Sets { dims, members } = Operand::Sparse(0).read(call)?;
                let mut sizes = call.zeros(0)?;
                for (at, set) in
                    positions(&index_matrix(members.keys(), dims.len())?, &dims)?.iter().zip(members.values())
                {
                    sizes.data_mut::<i32>()[*at] = set.len() as i32;
                }
                Ok(sizes)
            })
            .not_differentiable(),
    ]
}

/// Which inputs hold a tensor of sets, by the first of them.
#[derive(Clone, Copy)]
enum Operand {
    Dense(usize),
    Sparse(usize),
}

/// The sets that are not empty, by their index into `dims`.
struct Sets {
    dims: Dims,
    members: BTreeMap<Ints, BTreeSet<Cell>>,
}

impl Operand {
    fn rank(self, args: &Args) -> Result<usize> {
        let rank = match self {
            Self::Dense(input) => args.input(input).rank().unwrap_or(dim::UNKNOWN),
            Self::Sparse(first) => check(args, [first, first + 1, first + 2])?[1],
        };
        ensure!(rank >= 2, "a tensor of sets must have rank 2 or more, not {rank}");
        Ok(rank)
    }

    fn read(self, call: &Call) -> Result<Sets> {
        let mut members = BTreeMap::<Ints, BTreeSet<Cell>>::new();
        let mut dims = match self {
            Self::Dense(input) => {
                let dims = call.input(input).dims();
                for (position, cell) in cells(call.input(input)).enumerate() {
                    let index = unraveled(position / dims[dims.len() - 1], &dims[..dims.len() - 1]);
                    members.entry(index).or_default().insert(cell);
                }
                Dims::from_slice(dims)
            }
            Self::Sparse(first) => {
                let sparse = Sparse::new(call, [first, first + 1, first + 2])?;
                if call.flag("validate_indices") {
                    sparse.check_order()?;
                }
                for (index, cell) in sparse.entries().zip(cells(sparse.values)) {
                    members.entry(index[..index.len() - 1].into()).or_default().insert(cell);
                }
                sparse.dims
            }
        };
        dims.pop();
        Ok(Sets { dims, members })
    }
}

/// The index of a row-major position.
fn unraveled(mut position: usize, dims: &[usize]) -> Ints {
    let mut index = Ints::from_elem(0, dims.len());
    for (at, size) in index.iter_mut().zip(dims).rev() {
        *at = (position % size) as i64;
        position /= size;
    }
    index
}

fn operation(name: &'static str, signature: &'static str, operands: [Operand; 2]) -> OpDef {
    OpDef::new(name, signature)
        .attrs(ATTRS)
        .attrs("set_operation: one of a-b b-a intersection union")
        .shape(move |args| {
            let [first, second] = [operands[0].rank(args)?, operands[1].rank(args)?];
            ensure!(dim::agree(first, second), "the ranks {first} and {second} differ");
            Ok(part_shapes([dim::UNKNOWN, first.min(second)]))
        })
        .kernel(move |call| combine(call, operands[0].read(call)?, operands[1].read(call)?))
        .not_differentiable()
}

fn combine(call: &Call, a: Sets, b: Sets) -> Result<[Tensor; 3]> {
    ensure!(a.dims == b.dims, "the shapes {} and {} of the sets differ", Show(&a.dims), Show(&b.dims));
    let nothing = BTreeSet::new();
    let mut indices = Vec::new();
    let mut members = Vec::new();
    let mut widest = 0;
    for index in a.members.keys().chain(b.members.keys()).collect::<BTreeSet<_>>() {
        let [first, second] = [&a, &b].map(|sets| sets.members.get(index).unwrap_or(&nothing));
        let result = match call.text("set_operation") {
            "a-b" => first - second,
            "b-a" => second - first,
            "intersection" => first & second,
            _ => first | second,
        };
        widest = widest.max(result.len());
        indices.extend((0..result.len() as i64).map(|place| [&index[..], &[place]].concat()));
        members.extend(result);
    }
    let mut values = Tensor::allocate(call.specs[1].dtype, &[members.len()])?;
    store(&mut values, 0, &members);
    let dims = [&a.dims[..], &[widest]].concat();
    Ok([index_matrix(indices, dims.len())?, values, shape_vector(&dims, DType::Int64)?])
}
