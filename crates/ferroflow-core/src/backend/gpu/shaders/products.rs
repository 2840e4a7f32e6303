//! Matrix products that the compiler has not made steps of.

use ferroflow_gpu::{Batches, Epilogue, Factors, Geometry, Layout};
use ferroflow_kernels::matmul::Product;

use super::Way;
use crate::DType;
use crate::backend::gpu::call::{GpuCall, Lowered, require};
use crate::ops::fused::quantized_matmul;
use crate::ops::products::matmul;

pub(super) fn way_of(name: &str) -> Option<Way> {
    match name {
        "MatMul" | "BatchMatMul" | "BatchMatMulV2" | "BatchMatMulV3" => Some(Way::Shader(multiply)),
        "FusedQuantizedMatMul" => Some(Way::Shader(multiply_quantized)),
        "Einsum" => Some(Way::Composed { inputs: 2 }),
        _ => None,
    }
}

fn multiply(call: &GpuCall) -> Lowered {
    require(call.inputs.iter().all(|input| input.dtype() == call.specs[0].dtype), "its dtypes differ")?;
    let each = matmul::product(call, call.dims(0), call.dims(1))?;
    let [a_batch, b_batch, batch] =
        [call.dims(0), call.dims(1), call.output_dims()].map(|dims| &dims[..dims.len() - 2]);
    let count = batch.iter().product();
    let geometry = if b_batch.iter().all(|&size| size == 1) && !each.transpose_a {
        // The left matrices lie one below the other, so they are one tall matrix.
        Geometry::Matrices(Product { m: each.m * count, ..each }, Batches::one())
    } else {
        Geometry::Matrices(
            each,
            Batches { count, matrices: [a_batch, b_batch].map(|own| Layout::broadcast(own, batch)) },
        )
    };
    let factors =
        Factors { arrays: [call.floats(0)?, call.floats(1)?], are_halves: call.specs[0].dtype == DType::Float16 };
    call.computed([call.record(|stream| stream.product(&geometry, &factors, &Epilogue::default()))?])
}

fn multiply_quantized(call: &GpuCall) -> Lowered {
    let layout = quantized_matmul::layout(call, call.inputs)?;
    require(layout.k > 0, "it has no terms")?;
    let (codes, scales) = (call.device.bytes_of(&call.inputs[1])?, call.optional(2)?);
    let zero_points = (call.dims(3) != [0]).then(|| call.device.bytes_of(&call.inputs[3])).transpose()?;
    let weights = call.record(|stream| stream.widen(layout, &codes, scales.as_ref(), zero_points.as_ref()))?;
    let weights = call.device.tensor(weights, DType::Float32, &layout.lines());
    Ok([crate::init_scope(|| quantized_matmul::multiply(call, &call.inputs[0], &weights))?].into_iter().collect())
}
