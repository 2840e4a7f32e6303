//! Ops that turn raw features into sparse or counted ones.

use ferroflow_core::ByteString;
use ferroflow_core::internal::ops::cast;
use ferroflow_core::internal::ops::creation::filled;
use ferroflow_core::internal::ops::rows::{self, Skip, Update};

use super::{Sparse, check, from_rows, part_shapes};
use crate::prelude::*;
use crate::ragged::ops::{row_count, row_splits};
use crate::strings::ops::hashing::combine_fingerprints;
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
        OpDef::new(
            "SparseCross",
            "(indices: N * int64, values: sparse_types, shapes: N * int64, dense_inputs: dense_types)
                -> (output_indices: int64, output_values: out_type, output_shape: int64)",
        )
        .attrs("N: int; sparse_types: types; dense_types: types; hashed_output: bool; num_buckets: int; hash_key: int")
        .attrs("out_type in int64 | string; internal_type in int64 | string")
        .shape(|args| {
            let sparse = sparse_count(args)?;
            let is_hashed = args.dtype("out_type") == DType::Int64;
            ensure!(args.flag("hashed_output") == is_hashed, "a hashed cross is int64, and any other is string");
            for part in 0..sparse {
                ensure!(
                    dim::agree(check(args, [part, sparse + part, 2 * sparse + part])?[1], 2),
                    "inputs must be matrices"
                );
            }
            (3 * sparse..args.inputs.len()).try_for_each(|dense| args.ranked::<2>(dense).map(drop))?;
            Ok(part_shapes([dim::UNKNOWN, 2]))
        })
        .kernel(cross),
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

fn sparse_count(args: &Args) -> Result<usize> {
    let declared = args.schema().input_args(args, args.inputs.len())?;
    let [indices, values] = ["indices", "values"].map(|name| declared.iter().filter(|arg| arg.name == name).count());
    ensure!(indices == values && !declared.is_empty(), "each sparse input needs indices, values and a shape");
    Ok(indices)
}

/// For each row of the batch, every way to pick one feature from each input.
fn cross(call: &mut Call) -> Result<[Tensor; 3]> {
    // For each input: its values, the row of each in rising order, and the number of rows.
    let sparse = sparse_count(&call.args())?;
    let mut columns = Vec::<(&Tensor, Vec<usize>, usize)>::new();
    for part in 0..sparse {
        let input = Sparse::new(call, [part, sparse + part, 2 * sparse + part])?;
        columns.push((input.values, input.entries().map(|index| index[0] as usize).collect(), input.dims[0]));
    }
    let dense = call.inputs[3 * sparse..].iter();
    columns.extend(
        dense.map(|input| (input, (0..input.count()).map(|at| at / input.dims()[1]).collect(), input.dims()[0])),
    );
    let batch = columns[0].2;
    for (values, rows, size) in &columns {
        ensure!(*size == batch && rows.is_sorted(), "the inputs must have the same rows, in order");
        ensure!(matches!(values.dtype(), DType::Int64 | DType::String), "features are int64 or string");
    }
    let spans = |row: usize| {
        columns.iter().map(move |(_, rows, _)| rows.partition_point(|&r| r < row)..rows.partition_point(|&r| r <= row))
    };
    let mut lengths = rows::with_capacity(batch)?;
    lengths.extend((0..batch).map(|row| spans(row).map(|span| span.len()).fold(1, dim::mul)));
    let mut output = Tensor::allocate(call.specs[1].dtype, &[lengths.iter().copied().fold(0, dim::add)])?;
    let combinations = (0..batch).flat_map(|row| (0..lengths[row]).map(move |choice| (row, choice)));
    for (place, (row, choice)) in combinations.enumerate() {
        let mut stride = lengths[row];
        let picks = spans(row).zip(&columns).map(|(span, (values, ..))| {
            stride /= span.len();
            (*values, span.start + choice / stride % span.len())
        });
        if call.flag("hashed_output") {
            let fingerprint = |(values, at): (&Tensor, usize)| {
                values.strings().get(at).map_or_else(|| values.data::<u64>()[at], |text| farmhash::fingerprint64(text))
            };
            let hash = picks.map(fingerprint).fold(call.int("hash_key").cast_unsigned(), combine_fingerprints);
            let buckets = Some(call.int("num_buckets")).filter(|&buckets| buckets > 0).unwrap_or(i64::MAX);
            output.data_mut::<u64>()[place] = hash % buckets.cast_unsigned();
        } else {
            let text = |(values, at): (&Tensor, usize)| {
                values
                    .strings()
                    .get(at)
                    .map_or_else(|| values.data::<i64>()[at].to_string().into_bytes(), |text| text.to_vec())
            };
            output.strings_mut()[place] = ByteString::from(picks.map(text).collect::<Vec<_>>().join(&b"_X_"[..]));
        }
    }
    from_rows(&lengths, output)
}
