//! A sparse tensor as three strings or variants, one for each of its parts.

use std::sync::Arc;

use ferroflow_core::internal::ops::{Ints, rows};

use super::{Sparse, check, index_matrix};
use crate::prelude::*;

/// One part inside a variant.
struct Part(Tensor);

pub(super) fn ops() -> Vec<OpDef> {
    const SERIALIZE: &str =
        "(sparse_indices: int64, sparse_values: T, sparse_shape: int64) -> (serialized_sparse: out_type)";
    const DTYPES: &str = "T in data; out_type in string | variant = string";
    let parts = |_: &Args| Ok([2, 1, 1].map(TensorShape::of_rank).to_vec());
    let ops = [
        OpDef::new("SerializeSparse", SERIALIZE)
            .attrs(DTYPES)
            .shape(|args| Ok(check(args, [0, 1, 2]).map(|_| [3])?))
            .composed(|call| serialize(call, call.inputs, &[3])),
        OpDef::new("SerializeManySparse", SERIALIZE)
            .attrs(DTYPES)
            .shape(|args| {
                ensure!(check(args, [0, 1, 2])?[1] >= 2, "the input must have rank 2 or more");
                Ok([args.shape_input(2)?[0], 3])
            })
            .composed(serialize_rows),
        OpDef::new(
            "DeserializeSparse",
            "(serialized_sparse: Tserialized) -> (sparse_indices: int64, sparse_values: dtype, sparse_shape: int64)",
        )
        .attrs("dtype in data; Tserialized in string | variant = string")
        .shape(parts)
        .composed(deserialize),
        OpDef::new(
            "DeserializeManySparse",
            "(serialized_sparse: string) -> (sparse_indices: int64, sparse_values: dtype, sparse_shape: int64)",
        )
        .attrs("dtype in data")
        .shape(move |args| args.ranked::<2>(0).map(|_| parts(args))?)
        .composed(deserialize),
    ];
    ops.map(OpDef::not_differentiable).into()
}

fn serialize(call: &Call, parts: &[Tensor], dims: &[usize]) -> Result<Tensor> {
    if call.specs[0].dtype == DType::Variant {
        let wrap = |part: &Tensor| Tensor::from_object(DType::Variant, Arc::new(Part(part.clone())));
        return Ok(Tensor::from_variants(parts.iter().map(wrap).collect(), dims));
    }
    let strings = parts.iter().map(|part| op("SerializeTensor").input(part).output()?.item());
    Ok(Tensor::from_strings(strings.collect::<Result<_>>()?, dims))
}

fn serialize_rows(call: &mut Call) -> Result<Tensor> {
    let sparse = Sparse::new(call, [0, 1, 2])?;
    sparse.check_order()?;
    // The limit on a tensor's size also bounds the number of rows.
    Tensor::allocate(DType::String, call.output_dims(0))?;
    let entries: Vec<_> = sparse.entries().collect();
    let shape = shape_vector(&sparse.dims[1..], DType::Int64)?;
    let mut parts = rows::with_capacity(3 * sparse.dims[0])?;
    for row in 0..sparse.dims[0] as i64 {
        let [start, end] = [row, row + 1].map(|row| entries.partition_point(|index| index[0] < row));
        let indices = index_matrix(entries[start..end].iter().map(|index| &index[1..]), shape.count())?;
        parts.extend([indices, sparse.values.view(start, &[end - start]), shape.clone()]);
    }
    serialize(call, &parts, call.output_dims(0))
}

/// The parts of one of the serialized tensors.
fn parts_at(call: &Call, tensor: usize) -> Result<[Tensor; 3]> {
    let input = call.input(0);
    let part = |part: usize| {
        let dtype = call.specs[part].dtype;
        let at = 3 * tensor + part;
        if input.dtype() == DType::String {
            return op("ParseTensor").input(input.view(at, &[])).attr("out_type", dtype).output();
        }
        let held = input.variants()[at].object::<Part>().filter(|held| held.0.dtype() == dtype);
        held.map(|held| held.0.clone()).ok_or_else(|| error!(InvalidArgument, "the variant is not a tensor of {dtype}"))
    };
    let parts = [part(0)?, part(1)?, part(2)?];
    let fits = matches!(parts.each_ref().map(Tensor::dims), [indices, &[count], &[rank]] if indices == [count, rank]);
    ensure!(fits, "the parts of sparse tensor {tensor} do not fit together");
    Ok(parts)
}

/// The leading axes of the input become those of the result, which along the others is as large as any tensor.
fn deserialize(call: &mut Call) -> Result<[Tensor; 3]> {
    let Some((3, batch)) = call.input(0).dims().split_last().filter(|_| call.input(0).count() > 0) else {
        bail!("serialized_sparse must not be empty, and must have a last axis of size 3")
    };
    let tensors = (0..dim::product(batch)).map(|tensor| parts_at(call, tensor)).collect::<Result<Vec<_>>>()?;
    let largest = math::reduce_max(tf::stack(tensors.iter().map(|[_, _, shape]| shape), 0), 0)?;
    let rank = largest.count();
    let mut indices = Vec::new();
    for (tensor, [own, values, _]) in tensors.iter().enumerate() {
        let place = |axis: usize| (tensor / dim::product(&batch[axis + 1..]) % batch[axis]) as i64;
        let outer: Ints = (0..batch.len()).map(place).collect();
        indices.extend((0..values.count()).map(|entry| [&outer[..], &own.data()[entry * rank..][..rank]].concat()));
    }
    let values = tf::concat(tensors.iter().map(|[_, values, _]| values), 0)?;
    let shape = tf::concat([shape_vector(batch, DType::Int64)?, largest], 0)?;
    Ok([index_matrix(indices, shape.count())?, values, shape])
}
