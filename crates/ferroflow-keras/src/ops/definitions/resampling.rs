//! Reading images between their pixels, to resize or to warp them.

use std::f64::consts::PI;

use tf::image;

use super::images::{blurred, on_batch};
use super::prelude::*;
use crate::engine::DtypeRule;
use crate::engine::dtypes::as_float;
use crate::layers::interpolation::{Coordinate, interpolate, positions, sample_pixels};
use crate::layers::preprocessing::images::distorting::homography;
use crate::layers::preprocessing::images::sizing::cropped_to_aspect;

definitions! { |a|
    in Some("image") => {
        Resize "images | size interpolation antialias crop_to_aspect_ratio pad_to_aspect_ratio fill_mode fill_value data_format"
            on_batch(a, 2, |images| resize(a, images));
        AffineTransform "images transform | interpolation fill_mode fill_value data_format"
            project(a, a.cast("transform", DType::Float32)?);
        PerspectiveTransform "images start_points end_points | interpolation fill_value data_format" {
            let corners = |name| tf::reshape(a.cast(name, DType::Float32), [-1, 4, 2]);
            project(a, homography(&corners("end_points")?, &corners("start_points")?)?)
        };
        ElasticTransform "images | alpha sigma interpolation fill_mode fill_value seed data_format"
            on_batch(a, 2, |images| elastic(a, &images));
        MapCoordinates "inputs coordinates | order fill_mode fill_value" map_coordinates(a);
        ScaleAndTranslate "images output_shape scale translation | spatial_dims method antialias" scale_and_translate(a);
    }
}

fn resize(a: &Arguments, images: Tensor) -> Result<Tensor> {
    let fitted = match (a.or("crop_to_aspect_ratio", false)?, a.or("pad_to_aspect_ratio", false)?) {
        (false, false) => images.clone(),
        (true, false) => cropped_to_aspect(&images, two_sizes(a)?)?,
        (false, true) => padded_to_aspect(&images, two_sizes(a)?, a.or("fill_value", 0.)?)?,
        (true, true) => bail!("images are cropped or padded, not both"),
    };
    let method = image::Resize::from(&*a.text("interpolation", "bilinear")?).antialias(a.or("antialias", false)?);
    let resized = image::resize(fitted, a.vector("size"), method)?;
    if resized.dtype() == images.dtype() {
        Ok(resized)
    } else {
        DtypeRule::Resized.cast_output(&resized, images.dtype(), a.dialect)
    }
}

fn two_sizes(a: &Arguments) -> Result<[usize; 2]> {
    a.per_axis("size", 2, 1).map(|sizes| [sizes[0], sizes[1]])
}

/// Equal margins on two sides give the images the proportions of `wanted`, as nearly as they can.
fn padded_to_aspect(images: &Tensor, wanted: [usize; 2], filler: f64) -> Result<Tensor> {
    let margin = |axis: usize| {
        let other = 1 - axis;
        let needed = math::floordiv(size_of(images, other as i64 + 1)? * size(wanted[axis]), size(wanted[other]))?;
        math::floordiv(tf::maximum(needed - size_of(images, axis as i64 + 1), 0), 2)
    };
    let margins = tf::stack([size(0), margin(0), margin(1), size(0)], 0)?;
    let options = tf::Pad::new().constant_values(tf::cast(filler, images.dtype()));
    let padded = tf::pad(images, tf::stack([&margins, &margins], 1), options);
    tf::ensure_shape(padded, [images.shape().get(0), None, None, images.shape().get(3)])
}

/// Each row of `transforms` maps an output pixel to where it is read.
fn project(a: &Arguments, transforms: Tensor) -> Result<Tensor> {
    on_batch(a, 2, |images| {
        let call = op("ImageProjectiveTransformV3").input(&images).input(tf::reshape(transforms, [-1, 8]));
        let call = call.input(tf::stack(sizes_of(&images, [1, 2])?, 0)).input(a.or("fill_value", 0f32)?);
        let call = call.attr("interpolation", &*a.text("interpolation", "bilinear")?.to_uppercase());
        let projected = call.attr("fill_mode", &*a.text("fill_mode", "constant")?.to_uppercase()).output();
        tf::ensure_shape(projected, images.shape())
    })
}

fn map_coordinates(a: &Arguments) -> Result<Tensor> {
    let order: i64 = a.get("order")?;
    ensure!(order == 0 || order == 1, "order must be 0 or 1, not {order}");
    let coordinates = tf::unstack(as_float(&a.tensor("coordinates")?), 0)?;
    let coordinates = coordinates.into_iter().map(if order == 0 { Coordinate::Nearest } else { Coordinate::Linear });
    interpolate(&a.x()?, coordinates.collect(), &a.text("fill_mode", "constant")?, a.or("fill_value", 0.)?)
}

/// Moves each pixel diagonally by smoothed noise.
fn elastic(a: &Arguments, images: &Tensor) -> Result<Tensor> {
    let (alpha, sigma) = (a.or("alpha", 20.)?, a.or("sigma", 5f64)?);
    let options = a.get::<Option<u64>>("seed")?.into_iter().fold(tf::random::Normal::new(), tf::random::Normal::seed);
    let noise = tf::random::normal(tf::stack([sizes_of(images, 0..3)?, vec![size(1)?]].concat(), 0), options)?;
    let taps = (sigma as usize).saturating_mul(6) | 1;
    let shifts = (blurred(&noise, &[taps; 2], &tf::cast([sigma; 2], DType::Float32)?)? * (sigma * alpha)).eval()?;
    let moved = |axis: i64| tf::add(tf::cast(positions(images, axis), DType::Float32), &shifts);
    let is_nearest = a.text("interpolation", "bilinear")? == "nearest";
    let fill_mode = a.text("fill_mode", "reflect")?;
    sample_pixels(images, [moved(1)?, moved(2)?], is_nearest, &fill_mode, a.or("fill_value", 0.)?)
}

/// The weight of a pixel at each distance.
fn tap_weights(distances: &Tensor, method: &str) -> Result<Tensor> {
    let d = distances;
    let lanczos = |radius: f64| {
        let angle = (tf::maximum(d, 1e-3)? * PI).eval()?;
        let lobes = tf::sin(&angle)? * tf::sin(&angle / radius) * radius / tf::square(&angle);
        tf::where_(d.greater(radius), 0, tf::where_(d.greater(1e-3), lobes, 1))
    };
    match method {
        "linear" | "bilinear" | "trilinear" | "triangle" => tf::maximum(1 - d, 0),
        "cubic" | "bicubic" | "tricubic" => {
            let (near, far) = ((d * 1.5 - 2.5) * d * d + 1, ((2.5 - d * 0.5) * d - 4) * d + 2);
            tf::where_(d.less(1), near, tf::where_(d.less(2), far, 0))
        }
        "lanczos3" => lanczos(3.),
        "lanczos5" => lanczos(5.),
        _ => bail!("method must be linear, cubic, lanczos3 or lanczos5, not {method:?}"),
    }
}

/// The `[inputs, outputs]` matrix that resamples one axis.
fn resampling(a: &Arguments, [inputs, outputs]: [Tensor; 2], scale: &Tensor, shift: &Tensor) -> Result<Tensor> {
    let places = |count: &Tensor| tf::cast(tf::range(count), scale.dtype());
    let sources = ((places(&outputs)? + 0.5 - shift) / scale - 0.5).eval()?;
    let mut distances = tf::abs(&sources - tf::expand_dims(places(&inputs), 1))?;
    if a.or("antialias", true)? {
        distances = tf::multiply(distances, tf::minimum(scale, 1))?;
    }
    let weights = tap_weights(&distances, &a.get::<String>("method")?)?;
    let totals = tf::reduce_sum(&weights, 0)?;
    let last = (tf::cast(inputs, scale.dtype())? - 0.5).eval()?;
    let is_covered = tf::logical_and(sources.greater_equal(-0.5), sources.less_equal(last))?;
    let has_weight = tf::abs(&totals)?.greater(1000. * f64::from(f32::EPSILON))?;
    tf::where_(tf::logical_and(is_covered, has_weight), math::divide_no_nan(weights, totals), 0)
}

fn scale_and_translate(a: &Arguments) -> Result<Tensor> {
    let (x, shape) = (a.x()?, a.vector("output_shape")?);
    let mut result = as_float(&x)?;
    let (scales, shifts) = (a.like("scale", &result)?, a.like("translation", &result)?);
    for (index, axis) in (0..).zip(a.get::<Vec<i64>>("spatial_dims")?) {
        let lengths = [size_of(&x, axis)?, part(&shape, 0, axis)?];
        let matrix = resampling(a, lengths, &part(&scales, 0, index)?, &part(&shifts, 0, index)?)?;
        result = move_axis(&tf::tensordot(move_axis(&result, axis, -1), matrix, 1)?, -1, axis)?;
    }
    if !x.dtype().is_integer() {
        return Ok(result);
    }
    let [least, greatest] = [tf::reduce_min(&x, ()), tf::reduce_max(&x, ())].map(|end| tf::cast(end, result.dtype()));
    tf::cast(tf::clip_by_value(tf::round(result), least, greatest), x.dtype())
}
