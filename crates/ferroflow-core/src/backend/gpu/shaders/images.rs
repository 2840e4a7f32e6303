//! Convolutions and poolings over two axes. Channels that come first go through transposes, as on the CPU.

use ferroflow_gpu::{Array, Epilogue, Factors, Geometry, Pooling};
use ferroflow_kernels::pool::Pool;
use smallvec::smallvec;

use super::Way;
use crate::DType;
use crate::backend::gpu::call::{GpuCall, Lowered, Refusal, require};
use crate::ops::nn::conv::Kind;
use crate::ops::nn::pool;
use crate::ops::nn::sliding::Layout;

pub(super) fn way_of(name: &str) -> Option<Way> {
    Some(Way::Shader(match name {
        "Conv2D" => |call| convolve(call, Kind::Planar),
        "DepthwiseConv2dNative" => |call| convolve(call, Kind::Depthwise),
        "Conv2DBackpropInput" => |call| input_gradient(call, Kind::Planar),
        "DepthwiseConv2dNativeBackpropInput" => |call| input_gradient(call, Kind::Depthwise),
        "Conv2DBackpropFilter" => |call| filter_gradient(call, Kind::Planar),
        "DepthwiseConv2dNativeBackpropFilter" => |call| filter_gradient(call, Kind::Depthwise),
        "MaxPool" | "MaxPoolV2" => |call| pool(call, Pooling::Max),
        "AvgPool" => |call| pool(call, Pooling::Average),
        "MaxPoolGrad" | "MaxPoolGradV2" => |call| pool_gradient(call, Some(&images(call, 0)?), 2),
        "AvgPoolGrad" => |call| pool_gradient(call, None, 1),
        _ => return None,
    }))
}

/// An input with its channels last.
fn images(call: &GpuCall, input: usize) -> Lowered<Array> {
    let (array, layout) = (call.floats(input)?, Layout::of(call));
    if !layout.channels_first {
        return Ok(array);
    }
    call.device.array_of(&layout.read(&call.device.only_here(&call.inputs[input])?)?)
}

/// The output, from images whose channels are last.
fn as_output(call: &GpuCall, images: Array) -> Lowered {
    let (layout, dtype) = (Layout::of(call), call.specs[0].dtype);
    let channels_last = call.device.tensor(call.rounded(images, dtype)?, dtype, &layout.to_last(call.output_dims()));
    Ok(smallvec![layout.write(channels_last)?])
}

fn product(call: &GpuCall, geometry: &Geometry, arrays: [Array; 2]) -> Lowered<Array> {
    let factors = Factors { arrays, are_halves: call.specs[0].dtype == DType::Float16 };
    call.record(|stream| stream.product(geometry, &factors, &Epilogue::default()))
}

fn convolve(call: &GpuCall, kind: Kind) -> Lowered {
    let conv = kind.geometry(call, call.dims(0), call.dims(1))?.conv();
    as_output(call, product(call, &Geometry::Convolution(conv), [images(call, 0)?, call.floats(1)?])?)
}

fn input_gradient(call: &GpuCall, kind: Kind) -> Lowered {
    let conv = kind.geometry(call, call.output_dims(), call.dims(1))?.conv();
    as_output(call, product(call, &Geometry::InputGradient(conv), [images(call, 2)?, call.floats(1)?])?)
}

fn filter_gradient(call: &GpuCall, kind: Kind) -> Lowered {
    let conv = kind.geometry(call, call.dims(0), call.output_dims())?.conv();
    call.computed([product(call, &Geometry::FilterGradient(conv), [images(call, 0)?, images(call, 2)?])?])
}

fn pool_of(call: &GpuCall, input: &[usize]) -> Lowered<Pool> {
    let pool = pool::over_pixels(&call.args(), input)?.ok_or(Refusal::NoShader("it pools over channels".into()))?;
    // Only then does each window cover some pixel.
    let fits =
        |window: &ferroflow_kernels::window::Window| window.output > 0 && !window.taps(window.output - 1).is_empty();
    require(fits(&pool.rows) && fits(&pool.cols), "a window is all padding").map(|()| pool)
}

fn pool(call: &GpuCall, how: Pooling) -> Lowered {
    let (pool, x) = (pool_of(call, call.dims(0))?, images(call, 0)?);
    as_output(call, call.record(|stream| stream.pool(how, &pool, &x))?)
}

fn pool_gradient(call: &GpuCall, max_of: Option<&Array>, gradient: usize) -> Lowered {
    let (pool, dy) = (pool_of(call, call.output_dims())?, images(call, gradient)?);
    as_output(call, call.record(|stream| stream.pool_gradient(&pool, max_of, &dy))?)
}
