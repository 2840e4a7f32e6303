//! Slicing, joining and padding.

use ferroflow_gpu::{Array, Layout, Operand};
use smallvec::smallvec;

use super::Way;
use crate::Tensor;
use crate::backend::gpu::call::{GpuCall, Lowered};
use crate::backend::gpu::device::GpuDevice;
use crate::ops::region::Region;
use crate::ops::{padding, slicing};
use crate::value::shape::resolve_axis;

pub(super) fn way_of(name: &str) -> Option<Way> {
    Some(match name {
        "Slice" | "StridedSlice" | "Transpose" | "BroadcastTo" | "Tile" | "ReverseV2" | "SplitV" | "Unpack" => {
            Way::Region { input: 0 }
        }
        "Split" => Way::Region { input: 1 },
        "Pack" => Way::Shader(|call| join_along(call, call.inputs, call.int("axis"))),
        "Concat" => Way::Shader(|call| join_along(call, &call.inputs[1..], call.inputs[0].ints()[0])),
        "ConcatV2" => Way::Shader(|call| {
            let (parts, axis) = call.inputs.split_at(call.inputs.len() - 1);
            join_along(call, parts, axis[0].ints()[0])
        }),
        "Pad" | "PadV2" => Way::Shader(pad),
        "StridedSliceGrad" => Way::Shader(|call| assign_slice(call, Operand::Scalar(0))),
        "TensorStridedSliceUpdate" => Way::Shader(|call| assign_slice(call, call.operand(0)?)),
        _ => return None,
    })
}

/// Lays tensors side by side, each seen as a matrix of `rows` rows.
pub(in crate::backend::gpu) fn join(device: &'static GpuDevice, parts: &[Tensor], rows: usize) -> Lowered<Array> {
    let parts =
        parts.iter().filter(|part| part.count() > 0).map(|part| device.array_of(part)).collect::<Lowered<Vec<_>>>()?;
    if let [only] = &parts[..] {
        return Ok(only.clone());
    }
    device.record(|stream| {
        let joined = stream.allocate(parts.iter().map(Array::len).sum())?;
        let mut start = 0;
        for part in &parts {
            let width = part.len() / rows;
            let place = Layout::new(start, [(rows, (joined.len() / rows) as isize), (width, 1)].into_iter());
            stream.copy_into(&part.into(), part.len(), &joined, &place)?;
            start += width;
        }
        Ok(joined)
    })
}

fn join_along(call: &GpuCall, parts: &[Tensor], axis: i64) -> Lowered {
    let dims = call.output_dims();
    let rows = dims[..resolve_axis(axis, dims.len())?].iter().product();
    Ok(smallvec![call.moved(0, join(call.device, parts, rows)?)])
}

/// The output as `background`, with `value` in one part.
fn overlay(call: &GpuCall, background: Operand, part: &Region, value: impl FnOnce() -> Lowered<Operand>) -> Lowered {
    let output = call.record(|stream| stream.copy(background, call.output_len()))?;
    let len = part.dims.iter().product();
    if len > 0 {
        let (value, place) = (value()?, Layout::new(part.offset(), part.axes()));
        call.record(|stream| stream.copy_into(&value, len, &output, &place))?;
    }
    Ok(smallvec![call.moved(0, output)])
}

fn pad(call: &GpuCall) -> Lowered {
    let borders = padding::borders(&call.args(), 1)?.into_iter().enumerate();
    let inside = borders.fold(Region::whole(call.output_dims()), |part, (axis, [before, _])| {
        part.narrow(axis, before, call.dims(0)[axis])
    });
    let background = if call.inputs.len() > 2 { call.operand(2)? } else { Operand::Scalar(0) };
    overlay(call, background, &inside, || call.device.laid_out(&call.inputs[0], Layout::whole()))
}

fn assign_slice(call: &GpuCall, background: Operand) -> Lowered {
    let (part, dims) = slicing::assigned_part(&call.args(), call.output_dims())?;
    overlay(call, background, &part, || call.device.operand(&call.inputs[4], &dims))
}
