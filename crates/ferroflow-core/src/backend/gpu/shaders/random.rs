//! Random floats. The host keeps the streams, so a seed gives the same values on either device.

use ferroflow_gpu::Distribution;

use super::Way;
use crate::DType;
use crate::backend::gpu::call::{GpuCall, Lowered, require};
use crate::ops::random::{stateless, streams};

pub(super) fn way_of(name: &str) -> Option<Way> {
    Some(Way::Shader(match name {
        "RandomUniform" | "StatelessRandomUniform" | "StatelessRandomUniformV2" => {
            |call| draw(call, Distribution::Uniform)
        }
        "RandomStandardNormal" | "StatelessRandomNormal" | "StatelessRandomNormalV2" => {
            |call| draw(call, Distribution::Normal)
        }
        "TruncatedNormal" | "StatelessTruncatedNormal" | "StatelessTruncatedNormalV2" => {
            |call| draw(call, Distribution::TruncatedNormal)
        }
        _ => return None,
    }))
}

fn draw(call: &GpuCall, distribution: Distribution) -> Lowered {
    // A refusal must come before the draw, or the CPU would draw again.
    require(call.specs[0].dtype == DType::Float32 && call.output_len() > 0, "only float32 is drawn on the GPU")?;
    let generator = match call.inputs {
        [_] => streams::next(call.op),
        [_, seed] => stateless::from_seed(seed)?,
        keyed => stateless::from_key(keyed)?,
    };
    call.computed([call.record(|stream| stream.random(distribution, generator, call.output_len()))?])
}
