//! Colour spaces, and adjustments of colour.

use ferroflow_core::internal::ops::{Stored, gradient_of};
use num_traits::Float;

use super::number;
use crate::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    let converter = |name| per_pixel(name, "(images: T) -> (output: T)");
    vec![
        converter("RGBToHSV")
            .kernel(|call| with_type!(call.specs[0].dtype, floats, T => map::<T>(call, to_hsv)))
            .gradient(0, |forward, grad| gradient_of(|inputs| hsv_in_ops(&inputs[0]), forward, 0, grad)),
        converter("HSVToRGB")
            .kernel(|call| with_type!(call.specs[0].dtype, floats, T => map::<T>(call, |[h, s, v]| from_hue(h, v - s * v, v))))
            .not_differentiable(),
        per_pixel("AdjustHue", "(images: T, delta: float32) -> (output: T)").kernel(|call| {
            let delta = number(call, 1)?;
            with_type!(call.specs[0].dtype, floats, T => map::<T>(call, |rgb @ [r, g, b]| {
                from_hue((to_hsv(rgb)[0] + T::from(delta)).rem_euclid(1.0), r.min(g).min(b), r.max(g).max(b))
            }))
        }),
        per_pixel("AdjustSaturation", "(images: T, scale: float32) -> (output: T)").kernel(|call| {
            let scale = number(call, 1)?;
            with_type!(call.specs[0].dtype, floats, T => map::<T>(call, |rgb| {
                let [h, s, v] = to_hsv(rgb);
                from_hue(h, v - (s * T::from(scale)).clamp(0.0, 1.0) * v, v)
            }))
        }),
        OpDef::new("AdjustContrastv2", "(images: T, contrast_factor: float32) -> (output: T)")
            .attrs("T in floats = float32")
            .shape(|args| Ok(Dims::from_slice(args.at_least(0, 3)?)))
            .composed(|call| {
                let mean = math::reduce_mean(call.input(0), math::Reduce::from([-3, -2]).keepdims(true))?;
                ((call.input(0) - &mean) * number(call, 1)? + mean).eval()
            }),
    ]
}

fn per_pixel(name: &'static str, signature: &'static str) -> OpDef {
    OpDef::new(name, signature).attrs("T in floats = float32").shape(|args| {
        let dims = args.at_least(0, 1)?;
        ensure!(dim::agree(dims[dims.len() - 1], 3), "the last axis must have 3 channels");
        Ok(Dims::from_slice(dims))
    })
}

fn map<T: Stored + Copy>(call: &Call, function: impl Fn([T; 3]) -> [T; 3]) -> Result<Tensor> {
    let mut output = call.allocate(0)?;
    let pixels = output.data_mut::<T>().as_chunks_mut().0.iter_mut().zip(call.input(0).data::<T>().as_chunks().0);
    pixels.for_each(|(out, &pixel)| *out = function(pixel));
    Ok(output)
}

fn to_hsv<T: Float + From<f32>>([r, g, b]: [T; 3]) -> [T; 3] {
    let constant = <T as From<f32>>::from;
    let value = r.max(g).max(b);
    let zero = T::zero();
    let range = value - r.min(g).min(b);
    let sixths = match value {
        _ if range <= zero => zero,
        _ if value == r => (g - b) / range + constant(if g < b { 6.0 } else { 0.0 }),
        _ if value == g => (b - r) / range + constant(2.0),
        _ => (r - g) / range + constant(4.0),
    };
    [sixths / constant(6.0), if value > zero { range / value } else { zero }, value]
}

/// The colour of a hue whose channels lie between `least` and `greatest`.
fn from_hue<T: Float + From<f32>>(hue: T, least: T, greatest: T) -> [T; 3] {
    let constant = <T as From<f32>>::from;
    let from = |sixths: f32| (hue * constant(6.0) - constant(sixths)).abs();
    let shares = [from(3.0) - T::one(), constant(2.0) - from(2.0), constant(2.0) - from(4.0)];
    shares.map(|share| least + (greatest - least) * share.max(T::zero()).min(T::one()))
}

/// [`to_hsv`] but for constant terms, which is all that its gradient needs. Ties are broken as in TensorFlow, where a
/// channel that is not positive also has no effect on the saturation.
fn hsv_in_ops(rgb: &Tensor) -> Result<Tensor> {
    let [r, g, b] = [0, 1, 2].map(|channel| rgb.slice(s![..., channel]));
    let r = r?;
    let g = g?;
    let b = b?;
    let value = math::maximum(&r, math::maximum(&g, &b))?;
    let least = math::minimum(&b, math::minimum(&g, &r))?;
    let held = tf::where_(least.greater(0), &least, tf::stop_gradient(&least));
    let difference = tf::where_(value.equal(&r), &g - &b, tf::where_(value.equal(&g), &b - &r, &r - &g));
    let saturation = tf::where_(value.greater(0), -math::divide_no_nan(held, &value)?, 0)?;
    tf::stack([math::divide_no_nan(difference, (&value - least) * 6)?, saturation, value], -1)
}
