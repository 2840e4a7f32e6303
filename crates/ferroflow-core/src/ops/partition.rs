//! Sorting rows into several tensors, and interleaving them again.

use super::joining::dense_gradients;
use super::prelude::*;
use super::rows::{self, Skip, Update};
use super::segments::{row_dims, stacked};

pub(super) fn ops() -> Vec<OpDef> {
    vec![partition(), stitch("DynamicStitch"), stitch("ParallelDynamicStitch")]
}

fn partition() -> OpDef {
    OpDef::new("DynamicPartition", "(data: T, partitions: int32) -> (outputs: num_partitions * T)")
        .attrs("T in data")
        .shape(|args| {
            ensure!(args.int("num_partitions") > 0, "num_partitions must be positive");
            Ok(stacked(dim::UNKNOWN, row_dims(args, 0, 1)?))
        })
        .kernel(|call| {
            let (mut members, row) = (vec![Vec::new(); call.specs.len()], &call.output_dims(0)[1..]);
            for (index, part) in
                rows::positions(call.input(1), &[members.len()], Skip::Nothing)?.into_iter().enumerate()
            {
                members[part].push(index);
            }
            let data = call.input(0).reshaped(&stacked(call.input(1).count(), row));
            members.iter().map(|members| rows::gather_along(&data, 0, members)).collect::<Result<Outputs>>()
        })
        .gradients(|forward, grads| {
            let partitions = forward.input(1);
            let origins = reshape_like(tf::range(tf::size(partitions, ())), partitions);
            let origins = tf::dynamic_partition(origins, partitions, grads.len())?;
            let rows = tf::dynamic_stitch(origins, dense_gradients(forward, grads)?);
            Ok(vec![reshape_like(rows, forward.input(0))?.into()])
        })
}

fn stitch(name: &'static str) -> OpDef {
    OpDef::new(name, "(indices: N * int32, data: N * T) -> (merged: T)")
        .attrs("T in data")
        .shape(stitched_dims)
        .kernel(|call| {
            let ((indices, data), mut output) = (call.inputs.split_at(call.inputs.len() / 2), call.zeros(0)?);
            for (indices, data) in indices.iter().zip(data) {
                let positions = rows::positions(indices, &output.dims()[..1], Skip::Nothing)?;
                rows::scatter(Update::Replace, &mut output, &positions, data)?;
            }
            Ok(output)
        })
        .gradients(|forward, grads| {
            let (indices, grad) = (&forward.inputs()[..forward.inputs().len() / 2], grads[0].to_tensor()?);
            let for_data = indices.iter().map(|indices| tf::gather(&grad, indices, 0).map(Gradient::from));
            indices.iter().map(|_| Ok(Gradient::NONE)).chain(for_data).collect()
        })
}

fn stitched_dims(args: &Args) -> Inferred<Dims> {
    let (count, mut rows, mut row) = (args.inputs.len() / 2, 0, TensorShape::unknown());
    for part in 0..count {
        row = row.merge_with(&row_dims(args, count + part, part)?.into())?;
        for index in args.ints(part).map_or_else(|| vec![None], |indices| indices.into_iter().map(Some).collect()) {
            rows = dim::add(args.partial_size(part, index)?, 1).max(rows);
        }
    }
    Ok(stacked(rows, row.raw()))
}
