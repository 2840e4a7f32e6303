//! Sparse and ragged ops that are other ops in a new arrangement, among them those that saved gradients hold.

use super::{check, part_shapes};
use crate::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    let mut ops = vec![
        OpDef::new(
            "SparseSplit",
            "(split_dim: int64, indices: int64, values: T, shape: int64)
                -> (output_indices: num_split * int64, output_values: num_split * T, output_shape: num_split * int64)",
        )
        .attrs("T in data")
        .shape(|args| {
            let parts = part_shapes([dim::UNKNOWN, check(args, [1, 2, 3])?[1]]);
            Ok(parts.into_iter().flat_map(|part| vec![part; args.int("num_split") as usize]).collect::<Vec<_>>())
        })
        .composed(split),
        OpDef::new(
            "RaggedFillEmptyRows",
            "(value_rowids: int64, values: T, nrows: int64, default_value: T)
                -> (output_value_rowids: int64, output_values: T, empty_row_indicator: bool, reverse_index_map: int64)",
        )
        .attrs("T in data")
        .shape(|args| Ok(args.ranked::<1>(0).and(args.ranked::<0>(2)).map(|[]| TensorShape::of_rank(1))?))
        .composed(|call| {
            let sparse =
                [tf::expand_dims(call.input(0), 1), Ok(call.input(1).clone()), tf::expand_dims(call.input(2), 0)];
            let [rows, values, was_empty, places] =
                op("SparseFillEmptyRows").inputs(sparse).input(call.input(3)).unpack()?;
            Ok([tf::reshape(rows, [-1])?, values, was_empty, places])
        })
        .moves(&["values", "default_value"], "output_values"),
    ];
    ops.extend(["SparseFillEmptyRowsGrad", "RaggedFillEmptyRowsGrad"].map(|name| {
        OpDef::new(name, "(reverse_index_map: int64, grad_values: T) -> (d_values: T, d_default_value: T)")
            .attrs("T in numbers")
            .shape(|args| Ok(vec![args.ranked::<1>(1).and(args.ranked::<1>(0))?.into(), TensorShape::scalar()]))
            .composed(|call| {
                let given = tf::gather(call.input(1), call.input(0), 0)?;
                let places = tf::expand_dims(call.input(0), 1);
                let filled = op("TensorScatterUpdate").input(call.input(1)).input(places).input(tf::zeros_like(&given));
                Ok([given, math::reduce_sum(filled.output(), ())?])
            })
    }));
    ops.extend(["SparseSegmentSumGrad", "SparseSegmentMeanGrad", "SparseSegmentSqrtNGrad"].map(|name| {
        segment_gradient(name, "(grad: T, indices: Tidx, segment_ids: Tsegmentids, output_dim0: int32) -> (output: T)")
            .composed(|call| math::unsorted_segment_sum(shares(call), call.input(1), call.input(3)))
    }));
    ops.extend(["SparseSegmentSumGradV2", "SparseSegmentMeanGradV2", "SparseSegmentSqrtNGradV2"].map(|name| {
        const SIGNATURE: &str = "(grad: T, indices: Tidx, segment_ids: Tsegmentids, dense_output_dim0: int32)
            -> (output: T, sorted_unique_indices: Tidx)";
        segment_gradient(name, SIGNATURE).composed(|call| {
            let (rows, _) = tf::unique(tf::sort(call.input(1), ()), ())?;
            let places = tf::searchsorted(&rows, call.input(1), ());
            Ok([math::unsorted_segment_sum(shares(call), places, rows.count())?, rows])
        })
    }));
    ops
}

/// The first slices are one longer than the others, if the size does not divide.
fn split(call: &mut Call) -> Result<Vec<Tensor>> {
    let mut sizes = call.input(3).ints().into_vec();
    let axis = resolve_axis(call.input(0).item()?, sizes.len())?;
    let [whole, count] = [sizes[axis], call.int("num_split")];
    ensure!((1..=whole).contains(&count), "num_split must be from 1 to {whole}, not {count}");
    let mut starts = vec![0; sizes.len()];
    let mut parts: [Vec<Tensor>; 3] = Default::default();
    for slice in 0..count {
        sizes[axis] = whole / count + i64::from(slice < whole % count);
        let sliced: [Tensor; 3] = op("SparseSlice").inputs(&call.inputs[1..]).inputs([&starts, &sizes]).unpack()?;
        parts.iter_mut().zip(sliced).for_each(|(list, part)| list.push(part));
        starts[axis] += sizes[axis];
    }
    Ok(parts.concat())
}

fn segment_gradient(name: &'static str, signature: &'static str) -> OpDef {
    OpDef::new(name, signature)
        .attrs("T in floats; Tidx in index = int32; Tsegmentids in index = int32")
        .shape(|args| Ok(args.same_shape(1..3).and(args.ranked::<1>(1)).map(|_| TensorShape::unknown())?))
}

/// The share of its segment's gradient that each picked row gets.
fn shares(call: &Call) -> Result<Tensor> {
    let [grad, segments] = [call.input(0), call.input(2)];
    let picked = tf::gather(grad, segments, 0)?;
    if call.name().contains("Sum") {
        return Ok(picked);
    }
    let counts = math::unsorted_segment_sum(tf::ones_like(&picked), segments, grad.shape().dim(0)?);
    let divisors = tf::gather(counts, segments, 0);
    (picked / if call.name().contains("Mean") { divisors } else { math::sqrt(divisors) }).eval()
}
