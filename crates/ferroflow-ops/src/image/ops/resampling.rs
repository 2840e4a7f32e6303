//! Resizing images by filters that work on one axis at a time. Coordinates are float32, as in TensorFlow.

use std::f32::consts::PI;

use ferroflow_core::internal::ops::cast;
use ferroflow_core::internal::ops::region::around;
use ferroflow_kernels::parallel;

use super::{images, size_input};
use crate::prelude::*;

/// For each position of a resized axis, the original positions that it mixes and their weights.
type Taps = Vec<Vec<(usize, f32)>>;
/// From the axis, which is 1 or 2, and its original and resized lengths.
type Filter = fn(&Call, usize, [usize; 2]) -> Result<Taps>;

pub(super) fn ops() -> Vec<OpDef> {
    const RESIZE: &str = "(images: T, size: int32) -> (resized_images: float32)";
    const CORNERS: &str = "align_corners: bool = false; half_pixel_centers: bool = false";
    const KERNEL: &str = "kernel_type: string = lanczos3; antialias: bool = true";
    let bicubic = pair(
        ["ResizeBicubic", "ResizeBicubicGrad"],
        [RESIZE, "(grads: float32, original_image: T) -> (output: T)"],
        bicubic,
    );
    let scaled = pair(
        ["ScaleAndTranslate", "ScaleAndTranslateGrad"],
        [
            "(images: T, size: int32, scale: float32, translation: float32) -> (resized_images: float32)",
            "(grads: float32, original_image: T, scale: float32, translation: float32) -> (output: T)",
        ],
        scaled,
    );
    let area = resizer("ResizeArea", RESIZE, area).attrs("align_corners: bool = false");
    bicubic.map(|def| def.attrs(CORNERS)).into_iter().chain(scaled.map(|def| def.attrs(KERNEL))).chain([area]).collect()
}

fn resizer(name: &'static str, signature: &'static str, filter: Filter) -> OpDef {
    OpDef::new(name, signature)
        .attrs("T in real")
        .shape(|args| {
            let [batch, _, _, channels] = images(args, 0)?;
            let [height, width] = size_input(args, 1)?;
            Ok([batch, height, width, channels])
        })
        .kernel(move |call| resample(call, |axis, [from, to]| filter(call, axis, [from, to])))
}

/// A resizing op and its transpose, each of which is the other's gradient.
fn pair([forward, backward]: [&'static str; 2], signatures: [&'static str; 2], filter: Filter) -> [OpDef; 2] {
    let other = |name, of: &Operation, grad: &Tensor, second: Result<Tensor>| {
        op(name).input(grad).input(second).inputs(&of.inputs()[2..]).attrs_of(of.op()).output()
    };
    [
        resizer(forward, signatures[0], filter)
            .gradient(0, move |of, grad| other(backward, of, grad, Ok(of.input(0).clone()))),
        OpDef::new(backward, signatures[1])
            .attrs("T in floats")
            .shape(|args| {
                let ([batch, _, _, channels], original) = (images(args, 0)?, images(args, 1)?);
                Ok(TensorShape::from(original).merge_with(&[batch, dim::UNKNOWN, dim::UNKNOWN, channels].into())?)
            })
            .kernel(move |call| {
                resample(call, |axis, [from, to]| {
                    let mut transposed = vec![Vec::new(); to];
                    for (position, taps) in filter(call, axis, [to, from])?.into_iter().enumerate() {
                        taps.into_iter().for_each(|(source, weight)| transposed[source].push((position, weight)));
                    }
                    Ok(transposed)
                })
            })
            .gradient(0, move |of, grad| other(forward, of, grad, tf::shape(of.input(0), ())?.slice(s![1..3]))),
    ]
}

fn resample(call: &Call, taps: impl Fn(usize, [usize; 2]) -> Result<Taps>) -> Result<Tensor> {
    let mut pixels = cast(call.input(0), DType::Float32)?;
    for axis in [1, 2] {
        let [_, from, inner] = around(pixels.dims(), axis);
        let mut dims = Dims::from_slice(pixels.dims());
        dims[axis] = call.output_dims(0)[axis];
        let mut mixed = Tensor::zeros(DType::Float32, &dims)?;
        let taps = taps(axis, [from, dims[axis]])?;
        let source = pixels.data::<f32>();
        let cycles = 4 * mixed.count();
        parallel::for_each_rows(mixed.data_mut::<f32>(), inner, cycles, |first, lines| {
            for (line, out) in (first..).zip(lines.chunks_mut(inner)) {
                for &(position, weight) in &taps[line % taps.len()] {
                    let values = &source[(line / taps.len() * from + position) * inner..];
                    out.iter_mut().zip(values).for_each(|(out, value)| *out += value * weight);
                }
            }
        });
        pixels = mixed;
    }
    cast(&pixels, call.specs[0].dtype)
}

/// Original pixels for each resized one.
fn step(call: &Call, [from, to]: [usize; 2]) -> f32 {
    let margin = usize::from(call.flag("align_corners") && to > 1);
    (from - margin) as f32 / (to - margin) as f32
}

fn normalized(mut taps: Vec<(usize, f32)>) -> Vec<(usize, f32)> {
    let total: f32 = taps.iter().map(|tap| tap.1).sum();
    taps.iter_mut().for_each(|tap| tap.1 = if total.abs() >= 1e3 * f32::MIN_POSITIVE { tap.1 / total } else { 0.0 });
    taps
}

/// Keys's cubic convolution kernel.
fn cubic(a: f32, x: f32) -> f32 {
    match x {
        ..=1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
        ..2.0 => ((a * x - 5.0 * a) * x + 8.0 * a) * x - 4.0 * a,
        _ => 0.0,
    }
}

fn bicubic(call: &Call, _: usize, [from, to]: [usize; 2]) -> Result<Taps> {
    /// TensorFlow looks its weights up in a table of this many steps.
    const STEPS: f32 = 1024.0;
    let step = step(call, [from, to]);
    let is_centred = call.flag("half_pixel_centers");
    ensure!(!(is_centred && call.flag("align_corners")), "align_corners and half_pixel_centers cannot both be set");
    let taps = |position: usize| {
        let place = if is_centred { (position as f32 + 0.5) * step - 0.5 } else { position as f32 * step };
        let fraction = ((place - place.floor()) * STEPS).round_ties_even() / STEPS;
        let near = (-1..=2).map(|offset| (place.floor() as i64 + offset, (fraction - offset as f32).abs()));
        if is_centred {
            let inside = near.filter(|(source, _)| (0..from as i64).contains(source));
            normalized(inside.map(|(source, distance)| (source as usize, cubic(-0.5, distance))).collect())
        } else {
            near.map(|(source, distance)| (source.clamp(0, from as i64 - 1) as usize, cubic(-0.75, distance))).collect()
        }
    };
    Ok((0..to).map(taps).collect())
}

fn area(call: &Call, _: usize, [from, to]: [usize; 2]) -> Result<Taps> {
    let step = step(call, [from, to]);
    let taps = |position: usize| {
        let (start, end) = (position as f32 * step, (position + 1) as f32 * step);
        let covered = |source: usize| (end.min(source as f32 + 1.0) - start.max(source as f32)) / step;
        (start as usize..end.ceil() as usize).map(|source| (source.min(from - 1), covered(source))).collect()
    };
    Ok((0..to).map(taps).collect())
}

fn lanczos(radius: f32, x: f32) -> f32 {
    match x {
        _ if x > radius => 0.0,
        ..=1e-3 => 1.0,
        _ => radius * (PI * x).sin() * (PI * x / radius).sin() / (PI * PI * x * x),
    }
}

fn scaled(call: &Call, axis: usize, [from, to]: [usize; 2]) -> Result<Taps> {
    let (radius, kernel): (f32, fn(f32) -> f32) = match call.text("kernel_type").to_lowercase().as_str() {
        "lanczos1" => (1.0, |x| lanczos(1.0, x)),
        "lanczos3" => (3.0, |x| lanczos(3.0, x)),
        "lanczos5" => (5.0, |x| lanczos(5.0, x)),
        "gaussian" => (1.5, |x| if x < 1.5 { (-2.0 * x * x).exp() } else { 0.0 }),
        "box" => (1.0, |x| if x == 0.5 { 0.5 } else { f32::from(x < 0.5) }),
        "triangle" => (1.0, |x| (1.0 - x).max(0.0)),
        "keyscubic" => (2.0, |x| cubic(-0.5, x)),
        "mitchellcubic" => (2.0, |x| match x {
            ..1.0 => (7.0 / 6.0 * x - 2.0) * x * x + 8.0 / 9.0,
            ..2.0 => ((-7.0 / 18.0 * x + 2.0) * x - 10.0 / 3.0) * x + 16.0 / 9.0,
            _ => 0.0,
        }),
        other => bail!("there is no kernel_type {other:?}"),
    };
    let (scales, shifts) = (call.input(2).data::<f32>(), call.input(3).data::<f32>());
    ensure!(
        scales.len() == 2 && shifts.len() == 2 && scales[axis - 1] > 0.0,
        "scale must be two positive numbers, and translation two numbers"
    );
    let step = scales[axis - 1].recip();
    let spread = if call.flag("antialias") { step.max(1.0) } else { 1.0 };
    let taps = |position: usize| {
        let place = (position as f32 + 0.5) * step - step * shifts[axis - 1];
        let [first, last] = [(place - radius * spread - 0.5).ceil(), (place + radius * spread - 0.5).floor()];
        let sources = ((first as usize).min(from - 1)..=(last as usize).min(from - 1))
            .filter(|_| (0.0..=from as f32).contains(&place));
        normalized(sources.map(|source| (source, kernel(((source as f32 + 0.5 - place) / spread).abs()))).collect())
    };
    Ok((0..to).map(taps).collect())
}
