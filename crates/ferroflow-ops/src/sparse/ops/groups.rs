//! Ops on the groups of a sparse tensor's entries that share part of their index.

use std::collections::{BTreeMap, BTreeSet};

use ferroflow_core::internal::ops::rows::{self, NOWHERE, Update};
use ferroflow_core::internal::ops::{Ints, cast};

use super::{Sparse, check, index_matrix, part_shapes, positions};
use crate::cells::{Cell, cells};
use crate::prelude::*;
use crate::spelled::spelled;

pub(super) fn ops() -> Vec<OpDef> {
    const TO_DENSE: &str =
        "(input_indices: int64, input_values: T, input_shape: int64, reduction_axes: int32) -> (output: T)";
    const TO_SPARSE: &str = "(input_indices: int64, input_values: T, input_shape: int64, reduction_axes: int32)
        -> (output_indices: int64, output_values: T, output_shape: int64)";
    let softmax = OpDef::new("SparseSoftmax", "(sp_indices: int64, sp_values: T, sp_shape: int64) -> (output: T)")
        .attrs("T in floats")
        .shape(|args| {
            let [count, rank] = check(args, [0, 1, 2])?;
            ensure!(rank >= 2, "the input must have rank 2 or more");
            Ok([count])
        });
    vec![
        reduction("SparseReduceSumSparse", TO_SPARSE, "numbers").composed(|call| reduce(call, "UnsortedSegmentSum")),
        reduction("SparseReduceMaxSparse", TO_SPARSE, "real").composed(|call| reduce(call, "UnsortedSegmentMax")),
        reduction("SparseReduceMax", TO_DENSE, "real").composed(|call| {
            let [indices, values, shape] = reduce(call, "UnsortedSegmentMax")?;
            let dims: Dims = shape.ints().into_iter().map(|size| size as usize).collect();
            let mut output = Tensor::zeros(values.dtype(), &dims)?;
            let places = if dims.is_empty() { vec![0] } else { positions(&indices, &dims)? };
            rows::scatter(Update::Replace, &mut output, &places, &values)?;
            Ok(output)
        }),
        spelled(softmax, &[1], |_, inputs| {
            let [rows, ids] = op("UniqueV2").input(inputs[0].slice(s![.., ..-1])).input([0]).unpack()?;
            let count = tf::shape(rows, ())?.slice(s![0])?;
            let peaks = tf::stop_gradient(math::unsorted_segment_max(&inputs[1], &ids, &count));
            let powers = tf::exp(&inputs[1] - tf::gather(peaks, &ids, 0))?;
            (&powers / tf::gather(math::unsorted_segment_sum(&powers, &ids, count), &ids, 0)).eval()
        }),
        pairwise("SparseSparseMaximum", "Maximum"),
        pairwise("SparseSparseMinimum", "Minimum"),
        OpDef::new(
            "EditDistance",
            "(hypothesis_indices: int64, hypothesis_values: T, hypothesis_shape: int64, truth_indices: int64,
                truth_values: T, truth_shape: int64) -> (output: float32)",
        )
        .attrs("T in real | bool | string; normalize: bool = true")
        .shape(|args| {
            check(args, [0, 1, 2]).and(check(args, [3, 4, 5]))?;
            let [first, second] = [args.shape_input(2)?, args.shape_input(5)?];
            ensure!(first.len() == second.len() && first.len() >= 2, "the inputs must have one rank, of 2 or more");
            Ok((0..first.len() - 1).map(|axis| first[axis].max(second[axis])).collect::<Dims>())
        })
        .kernel(edit_distances)
        .not_differentiable(),
    ]
}

fn reduction(name: &'static str, signature: &'static str, dtypes: &str) -> OpDef {
    OpDef::new(name, signature)
        .attrs(format!("T in {dtypes}; keep_dims: bool = false"))
        .shape(|args| Ok(check(args, [0, 1, 2]).map(|_| TensorShape::unknown())?))
}

fn reduce(call: &Call, segment_op: &str) -> Result<[Tensor; 3]> {
    let sparse = Sparse::new(call, [0, 1, 2])?;
    let rank = sparse.dims.len();
    let axes = call.input(3).ints().into_iter().map(|axis| resolve_axis(axis, rank)).collect::<Result<Vec<_>>>()?;
    let keeps_dims = call.flag("keep_dims");
    let collapse = |items: &[i64], reduced: i64| -> Ints {
        let item = |axis| if axes.contains(&axis) { keeps_dims.then_some(reduced) } else { Some(items[axis]) };
        (0..rank).filter_map(item).collect()
    };
    let keys: Vec<_> = sparse.entries().map(|index| collapse(index, 0)).collect();
    let groups = Vec::from_iter(BTreeSet::from_iter(&keys));
    let ids: Vec<_> = keys.iter().map(|key| groups.partition_point(|&group| group < key) as i64).collect();
    let values = op(segment_op).input(sparse.values).input(ids.into_tensor()).input(groups.len()).output()?;
    let shape = collapse(&call.input(2).ints(), 1).into_vec();
    Ok([index_matrix(groups, shape.len())?, values, shape.into_tensor()?])
}

/// An entry that only one operand has is compared with zero.
fn pairwise(name: &'static str, operator: &'static str) -> OpDef {
    const SIGNATURE: &str =
        "(a_indices: int64, a_values: T, a_shape: int64, b_indices: int64, b_values: T, b_shape: int64)
        -> (output_indices: int64, output_values: T)";
    OpDef::new(name, SIGNATURE)
        .attrs("T in real")
        .shape(|args| Ok(part_shapes([dim::UNKNOWN, check(args, [0, 1, 2]).and(check(args, [3, 4, 5]))?[1]])))
        .composed(move |call| {
            let operands = [Sparse::new(call, [0, 1, 2])?, Sparse::new(call, [3, 4, 5])?];
            let [a, b] = &operands;
            ensure!(a.dims == b.dims, "the shapes {} and {} differ", Show(&a.dims), Show(&b.dims));
            let mut pairs = BTreeMap::new();
            for (side, operand) in operands.iter().enumerate() {
                operand
                    .entries()
                    .zip(0..)
                    .for_each(|(index, at)| pairs.entry(index).or_insert([NOWHERE; 2])[side] = at);
            }
            let aligned = [0, 1].map(|side| {
                rows::gather_along(operands[side].values, 0, &Vec::from_iter(pairs.values().map(|pair| pair[side])))
            });
            Ok([index_matrix(pairs.keys(), a.dims.len())?, op(operator).inputs(aligned).output()?])
        })
}

fn edit_distances(call: &mut Call) -> Result<Tensor> {
    let dims = call.output_dims(0);
    let mut distances = Tensor::zeros(DType::Float64, dims)?;
    let mut pairs = BTreeMap::<&[i64], [Vec<Cell>; 2]>::new();
    for (side, parts) in [[0, 1, 2], [3, 4, 5]].into_iter().enumerate() {
        let sparse = Sparse::new(call, parts)?;
        for (index, cell) in sparse.entries().zip(cells(sparse.values)) {
            pairs.entry(&index[..dims.len()]).or_default()[side].push(cell);
        }
    }
    let places = positions(&index_matrix(pairs.keys(), dims.len())?, dims)?;
    for (place, [hypothesis, truth]) in places.into_iter().zip(pairs.values()) {
        let scale = if call.flag("normalize") { truth.len() } else { 1 };
        distances.data_mut::<f64>()[place] = levenshtein(hypothesis, truth) as f64 / scale as f64;
    }
    cast(&distances, DType::Float32)
}

fn levenshtein(a: &[Cell], b: &[Cell]) -> usize {
    let mut row: Vec<usize> = (0..=b.len()).collect();
    for (done, from) in a.iter().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], done + 1);
        for (at, to) in b.iter().enumerate() {
            let best = (diagonal + usize::from(from != to)).min(row[at] + 1).min(row[at + 1] + 1);
            diagonal = std::mem::replace(&mut row[at + 1], best);
        }
    }
    row[b.len()]
}
