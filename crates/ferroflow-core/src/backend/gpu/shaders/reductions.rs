//! Reducing along axes, and the softmax.

use ferroflow_gpu::{Labels, Reduction};
use smallvec::smallvec;

use super::Way;
use crate::backend::gpu::call::{GpuCall, Lowered, require};
use crate::ops::nn::{sliding, softmax};
use crate::ops::{reduction, region};
use crate::value::shape::{Dims, resolve_axis};

pub(super) fn way_of(name: &str) -> Option<Way> {
    Some(Way::Shader(match name {
        "Sum" | "Mean" => |call| along_given_axes(call, Reduction::SUM),
        "Prod" => |call| along_given_axes(call, Reduction::Product),
        "Max" | "Any" => |call| along_given_axes(call, Reduction::Max),
        "Min" | "All" => |call| along_given_axes(call, Reduction::Min),
        "BiasAddGrad" => bias_gradient,
        "ArgMax" | "ArgMin" => find_extremes,
        "Softmax" | "LogSoftmax" => normalize,
        "SoftmaxCrossEntropyWithLogits" => cross_entropy,
        "SparseSoftmaxCrossEntropyWithLogits" => sparse_cross_entropy,
        _ => return None,
    }))
}

fn reduce(call: &GpuCall, how: Reduction, axes: &[usize]) -> Lowered {
    let (mut partial, passes) = (call.floats(0)?, reduction::passes(call.dims(0), axes));
    for (pass, &sizes) in passes.iter().enumerate() {
        let ends_a_mean = call.name() == "Mean" && pass + 1 == passes.len();
        let how =
            if ends_a_mean { Reduction::SumOver((call.inputs[0].count() / call.output_len()) as f32) } else { how };
        partial = call.record(|stream| stream.reduce(how, &partial, sizes))?;
    }
    call.computed([partial])
}

fn along_given_axes(call: &GpuCall, how: Reduction) -> Lowered {
    reduce(call, how, &reduction::reduced_axes(&call.args())?)
}

fn bias_gradient(call: &GpuCall) -> Lowered {
    let rank = call.dims(0).len();
    let channels = sliding::Layout::of(call).channel_axis(rank);
    reduce(call, Reduction::SUM, &Dims::from_iter((0..rank).filter(|&axis| axis != channels)))
}

fn find_extremes(call: &GpuCall) -> Lowered {
    require(call.specs[0].dtype.size() >= 4, "a position may not fit in its dtype")?;
    let sizes = region::around(call.dims(0), resolve_axis(call.inputs[1].ints()[0], call.dims(0).len())?);
    let x = call.floats(0)?;
    Ok(smallvec![call.moved(0, call.record(|stream| stream.find_extremes(call.name() == "ArgMax", &x, sizes))?)])
}

fn normalize(call: &GpuCall) -> Lowered {
    let (logits, classes) = (call.floats(0)?, call.dims(0)[call.dims(0).len() - 1]);
    call.computed([call.record(|stream| stream.softmax(&logits, classes, call.name() == "LogSoftmax"))?])
}

fn cross_entropy(call: &GpuCall) -> Lowered {
    let dims = call.specs[1].shape.raw();
    let whole = |input: usize| {
        let operand = call.device.only_here(&call.inputs[input])?;
        call.device.array_of(&region::broadcast(&operand, dims)?)
    };
    let (logits, labels) = (whole(0)?, whole(1)?);
    call.computed(call.record(|stream| stream.cross_entropy(&logits, dims[1], Labels::Dense(&labels)))?)
}

fn sparse_cross_entropy(call: &GpuCall) -> Lowered {
    let classes = call.dims(0)[1];
    softmax::check_labels(&call.inputs[1].ints(), classes)?;
    let (logits, labels) = (call.floats(0)?, call.words(1)?);
    call.computed(call.record(|stream| stream.cross_entropy(&logits, classes, Labels::Sparse(&labels)))?)
}
