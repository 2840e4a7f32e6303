//! Reading images at places that other inputs give: crops, glimpses and projective transforms.

use ferroflow_core::internal::ops::{Draws, cast, gradient_of};

use super::{images, number, size_input};
use crate::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    const GLIMPSE: &str = "(input: float32, size: int32, offsets: float32) -> (glimpse: float32)";
    let glimpses = ["ExtractGlimpse", "ExtractGlimpseV2"].map(|name| {
        OpDef::new(name, GLIMPSE)
            .attrs(
                "centered: bool = true; normalized: bool = true; uniform_noise: bool = true; noise: string = uniform",
            )
            .shape(|args| {
                let [batch, _, _, channels] = images(args, 0)?;
                let [height, width] = size_input(args, 1)?;
                args.input(2).shape().merge_with(&[batch, 2].into())?;
                Ok([batch, height, width, channels])
            })
            .kernel(glimpse)
            .reads_state()
            .not_differentiable()
    });
    let transforms = [
        (
            "ImageProjectiveTransformV2",
            "(images: dtype, transforms: float32, output_shape: int32) -> (transformed_images: dtype)",
        ),
        (
            "ImageProjectiveTransformV3",
            "(images: dtype, transforms: float32, output_shape: int32, fill_value: float32)
                -> (transformed_images: dtype)",
        ),
    ];
    let transforms = transforms.map(|(name, signature)| {
        OpDef::new(name, signature)
            .attrs("dtype in real; interpolation: one of NEAREST BILINEAR")
            .attrs("fill_mode: one of CONSTANT REFLECT WRAP NEAREST = CONSTANT")
            .shape(|args| {
                let [batch, _, _, channels] = images(args, 0)?;
                let [count, len] = args.ranked(1)?;
                let [height, width] = size_input(args, 2)?;
                ensure!(
                    dim::agree(len, 8) && (count == 1 || dim::agree(count, batch)),
                    "transforms must be 8 numbers, for all images or for each"
                );
                Ok([batch, height, width, channels])
            })
            .kernel(project)
            .gradient(0, move |forward, grad| warp_back(name, forward, grad))
    });
    let crop =
        OpDef::new("CropAndResize", "(image: T, boxes: float32, box_ind: int32, crop_size: int32) -> (crops: float32)")
            .attrs("T in real; method: one of bilinear nearest = bilinear; extrapolation_value: float = 0")
            .shape(|args| {
                let [.., channels] = images(args, 0)?;
                let [count, corners] = args.ranked(1)?;
                let [indices] = args.ranked(2)?;
                ensure!(
                    dim::agree(count, indices) && dim::agree(corners, 4),
                    "each box needs 4 coordinates and an image's index"
                );
                let [height, width] = size_input(args, 3)?;
                Ok([count.min(indices), height, width, channels])
            })
            .composed(|call| crop(call.inputs, call.text("method"), call.float("extrapolation_value")))
            .gradient(0, |forward, grad| {
                gradient_of(|inputs| crop(inputs, forward.op().text("method"), 0.0), forward, 0, grad)
            })
            // The nearest pixel has no slope, so TensorFlow lets the boxes follow the bilinear one.
            .gradient(1, |forward, grad| gradient_of(|inputs| crop(inputs, "bilinear", 0.0), forward, 1, grad));
    glimpses.into_iter().chain(transforms).chain([crop]).collect()
}

fn crop(inputs: &[Tensor], method: &str, outside: f32) -> Result<Tensor> {
    let image = tf::cast(&inputs[0], DType::Float32)?;
    let boxes = &inputs[1];
    let sizes = tf::shape(&inputs[0], ())?;
    // Along an axis, the coordinates of each box's samples, and whether they are on the image.
    let samples = |axis: usize| {
        let float = |size: Result<Tensor>| tf::cast(size, DType::Float32);
        let last = (float(sizes.slice(s![axis + 1]))? - 1).eval()?;
        let count = float(inputs[3].slice(s![axis]))?;
        let (start, end) = (boxes.slice(s![.., axis, NewAxis])?, boxes.slice(s![.., axis + 2, NewAxis])?);
        let spread = &start * &last + (&end - &start) * &last / math::maximum(&count - 1, 1) * tf::range(&count);
        let places = tf::where_(count.greater(1), spread, (start + end) * 0.5 * &last)?;
        let is_inside = (places.greater_equal(0)? & places.less_equal(last)).eval()?;
        let shaped = |x: Result<Tensor>| tf::expand_dims(x, 2 - axis);
        Result::<_>::Ok((shaped(tf::where_(&is_inside, places, 0))?, shaped(Ok(is_inside))?))
    };
    let ((y, is_y_inside), (x, is_x_inside)) = (samples(0)?, samples(1)?);
    let batch = tf::gather(tf::range(sizes.slice(s![0])), &inputs[2], ())?.slice(s![.., NewAxis, NewAxis])?;
    let pixels = tf::reshape(&image, (-1, sizes.slice(s![3])))?;
    let at = |round_y: fn(&Tensor) -> Result<Tensor>, round_x: fn(&Tensor) -> Result<Tensor>| {
        let wide = |x: Result<Tensor>| tf::cast(x, DType::Int64);
        let row = wide(Ok(batch.clone()))? * wide(sizes.slice(s![1])) + wide(round_y(&y));
        tf::gather(&pixels, row * wide(sizes.slice(s![2])) + wide(round_x(&x)), 0)
    };
    let mix = |from: Tensor, to: Tensor, place: &Tensor| {
        (&from + (to - &from) * tf::expand_dims(place - math::floor(place), -1)).eval()
    };
    let crops = if method == "nearest" {
        at(|y| math::floor(y + 0.5), |x| math::floor(x + 0.5))?
    } else {
        let row = |round_y| mix(at(round_y, |x| math::floor(x))?, at(round_y, |x| math::ceil(x))?, &x);
        mix(row(|y| math::floor(y))?, row(|y| math::ceil(y))?, &y)?
    };
    tf::where_(tf::expand_dims(is_y_inside & is_x_inside, -1), crops, outside)
}

fn glimpse(call: &mut Call) -> Result<Tensor> {
    let dims = call.input(0).dims();
    let size = call.output_dims(0);
    let mut output = call.zeros(0)?;
    let is_centred = call.flag("centered");
    let is_normalized = call.flag("normalized");
    let channels = dims[3];
    let noise = if call.flag("uniform_noise") { "uniform" } else { call.text("noise") };
    ensure!(["uniform", "gaussian", "zero"].contains(&noise), "noise must be uniform, gaussian or zero, not {noise:?}");
    let first = |offset: f32, axis: usize| {
        let len = dims[axis] as f32;
        let is_first_version = call.name() == "ExtractGlimpse";
        let offset = if is_normalized { offset * len } else { offset };
        let offset = if is_centred && (is_normalized || is_first_version) { offset / 2.0 } else { offset };
        let offset = if is_centred { offset + len / 2.0 } else { offset };
        (if is_first_version || (is_centred && is_normalized) { offset - size[axis] as f32 / 2.0 } else { offset })
            as i64
    };
    let mut draws = None;
    let image_len = dims[1] * dims[2] * channels;
    let glimpses = output.data_mut::<f32>().chunks_mut((size[1] * size[2] * channels).max(1));
    for ((glimpse, image), offsets) in
        glimpses.zip(call.input(0).data::<f32>().chunks(image_len.max(1))).zip(call.input(2).data::<f32>().chunks(2))
    {
        let mut spans = None;
        for (pixel, out) in glimpse.chunks_mut(channels).enumerate() {
            let place = |axis: usize, at: usize| {
                usize::try_from(first(offsets[axis - 1], axis).saturating_add(at as i64))
                    .ok()
                    .filter(|&at| at < dims[axis])
            };
            if let Some((y, x)) = place(1, pixel / size[2]).zip(place(2, pixel % size[2])) {
                out.copy_from_slice(&image[(y * dims[2] + x) * channels..][..channels]);
            } else if noise != "zero" {
                let draws = draws.get_or_insert_with(Draws::unseeded);
                let spans = spans.get_or_insert_with(|| {
                    (0..channels).map(|at| Statistics::of(&image[at..], channels)).collect::<Vec<_>>()
                });
                out.iter_mut().zip(spans).for_each(|(out, span)| *out = span.draw(draws, noise));
            }
        }
    }
    Ok(output)
}

/// Of one channel of an image, for noise that looks like it.
struct Statistics {
    least: f32,
    greatest: f32,
    mean: f32,
    deviation: f32,
}

impl Statistics {
    fn of(image: &[f32], channels: usize) -> Self {
        let values = || image.iter().copied().step_by(channels);
        let mean = values().sum::<f32>() / values().len() as f32;
        let deviation = (values().map(|value| (value - mean).powi(2)).sum::<f32>() / values().len() as f32).sqrt();
        Self {
            least: values().fold(f32::INFINITY, f32::min),
            greatest: values().fold(f32::NEG_INFINITY, f32::max),
            mean,
            deviation,
        }
    }

    fn draw(&self, draws: &mut Draws, noise: &str) -> f32 {
        match noise {
            "uniform" => self.least + (self.greatest - self.least) * draws.uniform() as f32,
            _ => (self.mean + self.deviation * draws.normal() as f32).max(self.least).min(self.greatest),
        }
    }
}

/// Brings a coordinate that is off an axis of `len` back onto it, unless the fill is constant.
fn fold(mode: &str, place: f32, len: f32) -> f32 {
    let repeated = place % (2.0 * len);
    let folded = match mode {
        "CONSTANT" => return place,
        "REFLECT" => match repeated {
            _ if repeated < -len => repeated + 2.0 * len,
            ..0.0 => -repeated - 1.0,
            _ if repeated < len => repeated,
            _ => 2.0 * len - repeated - 1.0,
        },
        "WRAP" if place < 0.0 => place + len * ((-place / (len - 1.0).max(1.0)).trunc() + 1.0),
        "WRAP" if place > len - 1.0 => place - len * (place / (len - 1.0).max(1.0)).trunc(),
        _ => place,
    };
    folded.max(0.0).min(len - 1.0)
}

fn project(call: &mut Call) -> Result<Tensor> {
    let source = cast(call.input(0), DType::Float32)?;
    let size = call.output_dims(0);
    let mode = call.text("fill_mode");
    let [_, height, width, channels] = call.args().ranked(0)?;
    let is_nearest = call.text("interpolation") == "NEAREST";
    let fill = if call.inputs.len() > 3 { number(call, 3)? } else { 0.0 };
    let transforms = call.input(1).data::<f32>().as_chunks::<8>().0;
    let mut output = Tensor::allocate(DType::Float32, size)?;
    for (pixel, out) in output.data_mut::<f32>().chunks_mut(channels).enumerate() {
        let image = pixel / (size[1] * size[2]);
        let y = (pixel / size[2] % size[1]) as f32;
        let x = (pixel % size[2]) as f32;
        let t = transforms[image % transforms.len()];
        let depth = t[6] * x + t[7] * y + 1.0;
        let (y, x) = (
            fold(mode, (t[3] * x + t[4] * y + t[5]) / depth, height as f32),
            fold(mode, (t[0] * x + t[1] * y + t[2]) / depth, width as f32),
        );
        for (channel, out) in out.iter_mut().enumerate() {
            let read = |y: f32, x: f32| match y >= 0.0 && x >= 0.0 && (y as usize) < height && (x as usize) < width {
                true => source.data::<f32>()[((image * height + y as usize) * width + x as usize) * channels + channel],
                false => fill,
            };
            let (top, left) = (y.floor(), x.floor());
            let row = |y| (left + 1.0 - x) * read(y, left) + (x - left) * read(y, left + 1.0);
            *out = match is_nearest {
                _ if depth == 0.0 => fill,
                true => read(y.round(), x.round()),
                false => (top + 1.0 - y) * row(top) + (y - top) * row(top + 1.0),
            };
        }
    }
    cast(&output, call.specs[0].dtype)
}

/// TensorFlow's gradient of a projective transform: `grad` under the inverse one. It is exact where pixels only move.
fn warp_back(name: &str, forward: &Operation, grad: &Tensor) -> Result<Tensor> {
    let inputs = forward.inputs();
    let text = |attr| forward.op().text(attr);
    let entry = |index: usize| inputs[1].slice(s![.., index]);
    let [a, b, c, d, e, f, g, h] =
        [entry(0)?, entry(1)?, entry(2)?, entry(3)?, entry(4)?, entry(5)?, entry(6)?, entry(7)?];
    // The adjugate is the inverse up to a factor, which is chosen to make the ninth entry 1.
    let top = [&e - &f * &h, &c * &h - &b, &b * &f - &c * &e];
    let middle = [&f * &g - &d, &a - &c * &g, &c * &d - &a * &f];
    let bottom = [&d * &h - &e * &g, &b * &g - &a * &h];
    let ninth = (&a * &e - &b * &d).eval()?;
    let inverse = top.into_iter().chain(middle).chain(bottom).map(|entry| (entry / &ninth).eval());
    let inverse = tf::stack(inverse.collect::<Result<Vec<_>>>()?, 1);
    let call = op(name).input(grad).input(inverse).input(tf::shape(&inputs[0], ())?.slice(s![1..3]));
    let call = if inputs.len() > 3 { call.input(0f32) } else { call };
    call.attr("interpolation", text("interpolation")).attr("fill_mode", text("fill_mode")).output()
}
