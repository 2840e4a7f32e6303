//! Counting the values of each row into a sparse tensor, as `tf.sparse.bincount` does.

use std::collections::BTreeSet;

use super::{Sparse, check, index_matrix};
use crate::prelude::*;
use crate::ragged::ops::row_splits;

/// The number of rows unless the input is a vector, and the row of each value.
type Layout = (Option<usize>, Vec<usize>);

pub(super) fn ops() -> Vec<OpDef> {
    macro_rules! signature {
        ($inputs:literal) => {
            concat!($inputs, " -> (output_indices: int64, output_values: output_type, output_dense_shape: int64)")
        };
    }
    vec![
        counter("DenseCountSparseOutput", signature!("(values: T, weights: output_type)"), 0, |call| {
            let positions = 0..call.input(0).count();
            match *call.input(0).dims() {
                [_] => Ok((None, vec![0; positions.len()])),
                [rows, width] => Ok((Some(rows), positions.map(|at| at / width).collect())),
                _ => bail!("the input must be a vector or a matrix"),
            }
        }),
        counter(
            "SparseCountSparseOutput",
            signature!("(indices: int64, values: T, dense_shape: int64, weights: output_type)"),
            1,
            |call| {
                let [count, rank] = check(&call.args(), [0, 1, 2])?;
                let sparse = Sparse::new(call, [0, 1, 2])?;
                match rank {
                    1 => Ok((None, vec![0; count])),
                    2 => Ok((Some(sparse.dims[0]), sparse.entries().map(|index| index[0] as usize).collect())),
                    _ => bail!("the input must be a vector or a matrix"),
                }
            },
        ),
        counter("RaggedCountSparseOutput", signature!("(splits: int64, values: T, weights: output_type)"), 1, |call| {
            let count = call.input(1).count();
            let splits = row_splits(call.input(0), count)?;
            let rows = (0..count).map(|at| splits.partition_point(|&bound| bound <= at) - 1);
            Ok((Some(splits.len() - 1), rows.collect()))
        }),
    ]
}

fn counter(name: &'static str, signature: &'static str, values: usize, layout: fn(&Call) -> Result<Layout>) -> OpDef {
    OpDef::new(name, signature)
        .attrs("T in index; output_type in index | float32 | float64")
        .attrs("minlength: int = -1; maxlength: int = -1; binary_output: bool")
        .shape(|_| Ok([2, 1, 1].map(TensorShape::of_rank).to_vec()))
        .composed(move |call| count(call, call.input(values), layout(call)?))
        .not_differentiable()
}

fn count(call: &Call, values: &Tensor, (batch, rows): Layout) -> Result<[Tensor; 3]> {
    let weights = call.input(call.inputs.len() - 1);
    ensure!(weights.count() == 0 || weights.dims() == values.dims(), "there must be no weights, or one for each value");
    let bins = values.ints();
    ensure!(bins.iter().all(|&bin| (0..i64::MAX).contains(&bin)), "the values must not be negative");
    let seen = bins.iter().max().map_or(1, |greatest| greatest + 1);
    let width = if call.int("maxlength") < 0 { seen.max(call.int("minlength")) } else { call.int("maxlength") };
    let keys: Vec<[i64; 2]> = rows.into_iter().zip(bins).map(|(row, bin)| [row as i64, bin]).collect();
    let groups = Vec::from_iter(BTreeSet::from_iter(keys.iter().filter(|[_, bin]| *bin < width)));
    let ones = |count: usize| tf::ones([count], weights.dtype());
    let totals = if call.flag("binary_output") {
        ones(groups.len())?
    } else {
        let ids: Vec<_> = keys.iter().map(|key| groups.binary_search(&key).map_or(-1, |group| group as i64)).collect();
        let weights = if weights.count() == 0 { ones(ids.len())? } else { weights.reshaped(&[ids.len()]) };
        math::unsorted_segment_sum(weights, ids.into_tensor(), groups.len())?
    };
    let shape: Vec<_> = batch.map(|rows| rows as i64).into_iter().chain([width]).collect();
    Ok([index_matrix(groups.iter().map(|key| &key[2 - shape.len()..]), shape.len())?, totals, shape.into_tensor()?])
}
