//! Gathers and scatters. The host checks their indices with the CPU's own code, so a bad one is the CPU's error.

use ferroflow_gpu::{Array, RowUpdate, SortedRows};
use smallvec::smallvec;

use super::Way;
use crate::backend::gpu::call::{GpuCall, Lowered, require};
use crate::ops::gather::{self, Gather, addressed_positions, skipped_indices};
use crate::ops::region;
use crate::ops::rows::{self, Skip};
use crate::ops::variables::{updated_dims, variable};
use crate::{DType, Tensor};

pub(super) fn way_of(name: &str) -> Option<Way> {
    Some(Way::Shader(match name {
        "Gather" => |call| gather(call, &call.inputs[0], Gather { axis: 0, batch_dims: 0 }),
        "GatherV2" => {
            |call| gather(call, &call.inputs[0], Gather::of(&call.args(), gather::given_axes(&call.args())?)?)
        }
        "ResourceGather" => |call| {
            let table = variable(&call.inputs[0])?.value.read().clone();
            let batch_dims = gather::batch_axes(call.int("batch_dims"), call.dims(1).len())?;
            gather(call, &table, Gather { axis: batch_dims, batch_dims })
        },
        "GatherNd" => gather_nd,
        "UnsortedSegmentSum" => {
            |call| sum_rows(call, &rows::positions(&call.inputs[1], &call.output_dims()[..1], Skip::Negative)?, 0)
        }
        "ScatterNd" => |call| sum_rows(call, &addressed(call, 0)?, 1),
        "TensorScatterAdd" => |call| update_copy(call, RowUpdate::Add),
        "TensorScatterSub" => |call| update_copy(call, RowUpdate::Subtract),
        "TensorScatterUpdate" => |call| update_copy(call, RowUpdate::Replace),
        "ResourceScatterAdd" => |call| update_variable(call, RowUpdate::Add),
        "ResourceScatterSub" => |call| update_variable(call, RowUpdate::Subtract),
        "ResourceScatterUpdate" => |call| update_variable(call, RowUpdate::Replace),
        _ => return None,
    }))
}

fn pick_rows(call: &GpuCall, source: &Tensor, sizes: [usize; 4], positions: &[usize]) -> Lowered {
    require(!positions.is_empty() && !sizes.contains(&0), "a tensor is empty")?;
    let source = call.device.array_of(source)?;
    Ok(smallvec![call.moved(0, call.record(|stream| stream.gather(&source, sizes, positions))?)])
}

fn gather(call: &GpuCall, source: &Tensor, axes: Gather) -> Lowered {
    // A variable's value may have another shape than was declared.
    require(*axes.dims(source.dims(), call.dims(1))? == *call.output_dims(), "the variable's shape is not fixed")?;
    let sizes = axes.sizes(source.dims());
    pick_rows(call, source, sizes, &rows::positions(&call.inputs[1], &sizes[2..3], Skip::Nothing)?)
}

fn gather_nd(call: &GpuCall) -> Lowered {
    let (positions, addressed) = addressed_positions(call.dims(0), &call.inputs[1], skipped_indices(call)?)?;
    let sizes = [1, 1, addressed.iter().product(), call.dims(0)[addressed.len()..].iter().product()];
    pick_rows(call, &call.inputs[0], sizes, &positions)
}

/// The rows of the output that an input of indices addresses.
fn addressed(call: &GpuCall, indices: usize) -> Lowered<Vec<usize>> {
    Ok(addressed_positions(call.output_dims(), &call.inputs[indices], skipped_indices(call)?)?.0)
}

fn scatter(call: &GpuCall, how: RowUpdate, target: &Array, positions: &[usize], values: &Array) -> Lowered<()> {
    call.record(|stream| {
        let rows = match how {
            RowUpdate::Replace => SortedRows::last_of_each(stream.gpu(), positions)?,
            _ => SortedRows::new(stream.gpu(), positions)?,
        };
        stream.scatter(how, target, &rows, values)
    })
}

fn summands(call: &GpuCall, input: usize) -> Lowered<Array> {
    require(call.inputs[input].dtype() != DType::Bool, "its shader takes no flags")?;
    call.floats(input)
}

fn sum_rows(call: &GpuCall, positions: &[usize], values: usize) -> Lowered {
    let (values, sums) = (summands(call, values)?, call.record(|stream| stream.allocate(call.output_len()))?);
    scatter(call, RowUpdate::Sum, &sums, positions, &values)?;
    call.computed([sums])
}

fn update_copy(call: &GpuCall, how: RowUpdate) -> Lowered {
    let (positions, original, values) = (addressed(call, 1)?, call.floats(0)?, summands(call, 2)?);
    let copy = call.record(|stream| stream.copy((&original).into(), original.len()))?;
    scatter(call, how, &copy, &positions, &values)?;
    call.computed([copy])
}

fn update_variable(call: &GpuCall, how: RowUpdate) -> Lowered {
    let shape = variable(&call.inputs[0])?.value.read().shape().clone();
    let dims = updated_dims(&call.args(), &shape)?;
    let positions = rows::positions(&call.inputs[1], &shape.raw()[..1], Skip::Nothing)?;
    let values = call.device.array_of(&region::broadcast(&call.device.only_here(&call.inputs[2])?, &dims)?)?;
    scatter(call, how, &call.device.array_to_update(&call.inputs[0])?, &positions, &values)?;
    Ok(smallvec![])
}
