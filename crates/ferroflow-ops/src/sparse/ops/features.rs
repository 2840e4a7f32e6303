//! Ops that turn raw features into sparse or counted ones.

use ferroflow_core::internal::ops::cast;
use ferroflow_core::internal::ops::creation::filled;
use ferroflow_core::internal::ops::rows::{self, Skip, Update};

use super::{Sparse, check};
use crate::prelude::*;
use crate::ragged::ops::{row_count, row_splits};
use ferroflow_core::internal::ops::one;

pub(super) fn ops() -> Vec<OpDef> {
    const BINS: &str = "Tidx in index; T in index | float32 | float64; binary_output: bool = false";
    let ops = [
        OpDef::new("Bucketize", "(input: T) -> (output: int32)")
            .attrs("T in index | float32 | float64; boundaries: floats")
            .shape(|args| {
                ensure!(args.float_list("boundaries").is_sorted(), "boundaries must be in rising order");
                Ok(args.input(0).shape().clone())
            })
            .kernel(|call| {
                // TensorFlow compares integers with the boundaries as float32.
                let is_wide = call.input(0).dtype() == DType::Float64;
                let values =
                    cast(&cast(call.input(0), if is_wide { DType::Float64 } else { DType::Float32 })?, DType::Float64)?;
                let boundaries = call.float_list("boundaries");
                let bucket =
                    |&value: &f64| boundaries.partition_point(|&bound| value >= bound.into() || value.is_nan()) as i32;
                Tensor::from_vec(values.data().iter().map(bucket).collect(), values.dims())
            }),
        OpDef::new(
            "SparseBincount",
            "(indices: int64, values: Tidx, dense_shape: int64, size: Tidx, weights: T) -> (output: T)",
        )
        .attrs(BINS)
        .shape(|args| match (check(args, [0, 1, 2])?, &*args.shape_input(2)?) {
            (_, [_]) => Ok(Dims::from_slice(&[args.size(3)?])),
            (_, &[rows, _]) => Ok(Dims::from_slice(&[rows, args.size(3)?])),
            (_, dims) => bail!("the input must be a vector or a matrix, not of shape {}", Show(dims)),
        })
        .kernel(|call| {
            let sparse = Sparse::new(call, [0, 1, 2])?;
            count(call, &mut sparse.entries().map(|index| if index.len() == 1 { 0 } else { index[0] as usize }))
        }),
        OpDef::new("RaggedBincount", "(splits: int64, values: Tidx, size: Tidx, weights: T) -> (output: T)")
            .attrs(BINS)
            .shape(|args| {
                let ([splits], [_]) = (args.ranked(0)?, args.ranked(1)?);
                Ok([row_count(splits)?, args.size(2)?])
            })
            .kernel(|call| {
                let splits = row_splits(call.input(0), call.input(1).count())?;
                count(
                    call,
                    &mut splits
                        .windows(2)
                        .enumerate()
                        .flat_map(|(row, span)| std::iter::repeat_n(row, span[1] - span[0])),
                )
            }),
    ];
    ops.map(OpDef::not_differentiable).into()
}

/// Bins the second input's values, each in its row, with the last input as weights.
fn count(call: &Call, value_rows: &mut dyn Iterator<Item = usize>) -> Result<Tensor> {
    let values = call.input(1);
    let weights = call.input(call.inputs.len() - 1);
    let mut output = call.zeros(0)?;
    ensure!(weights.count() == 0 || weights.dims() == values.dims(), "there must be no weights, or one for each value");
    let size = output.shape().dim(-1)?;
    let bins = rows::positions(values, &[size], Skip::TooLarge)?;
    let positions: Vec<_> = bins.into_iter().zip(value_rows).map(|(bin, row)| bin.saturating_add(row * size)).collect();
    let is_binary = call.flag("binary_output");
    let ones = || filled(&one(weights.dtype())?, values.dims());
    let weights = if is_binary || weights.count() == 0 { ones()? } else { weights.clone() };
    rows::scatter(if is_binary { Update::Replace } else { Update::ADD }, &mut output, &positions, &weights)?;
    Ok(output)
}
