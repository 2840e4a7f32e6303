//! Colours, margins and filters of images.

use tf::image;

use super::prelude::*;
use crate::engine::dtypes::as_float;
use crate::layers::DataFormat;

definitions! { |a|
    in Some("image") => {
        RGBToGrayscale "images | data_format" on_batch(a, 2, grayscale);
        RGBToHSV "images | data_format" on_batch(a, 2, image::rgb_to_hsv);
        HSVToRGB "images | data_format" on_batch(a, 2, image::hsv_to_rgb);
        PadImages "images | top_padding left_padding bottom_padding right_padding target_height target_width data_format"
            on_batch(a, 2, |images| pad(a, &images));
        CropImages "images | top_cropping left_cropping bottom_cropping right_cropping target_height target_width data_format"
            on_batch(a, 2, |images| crop(a, &images));
        GaussianBlur "images | kernel_size sigma data_format" on_batch(a, 2, |images| blur(a, &images));
        SobelEdges "images | data_format" edges(a);
        SSIM "image1 image2 | max_val filter_size filter_sigma k1 k2 data_format" similarity(a);
    }
}

/// The axis of the channels, counted from the end.
fn channel_axis(a: &Arguments, spatial_count: usize) -> Result<i64> {
    let is_first = a.or("data_format", DataFormat::ChannelsLast)? == DataFormat::ChannelsFirst;
    Ok(if is_first { -1 - spatial_count as i64 } else { -1 })
}

/// Runs `work` on the first argument, which is one image or several, as a batch with its channels last.
pub(super) fn on_batch(
    a: &Arguments,
    spatial_count: usize,
    work: impl FnOnce(Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let (images, axis) = (a.x()?, channel_axis(a, spatial_count)?);
    let is_single = images.rank() == Some(spatial_count + 1);
    let fits = is_single || images.rank() == Some(spatial_count + 2);
    ensure!(
        fits,
        "the images must have rank {} or {}, not shape {}",
        spatial_count + 1,
        spatial_count + 2,
        images.shape()
    );
    let batch = if is_single { tf::expand_dims(images, 0)? } else { images };
    let results = move_axis(&work(move_axis(&batch, axis, -1)?)?, -1, axis)?;
    if is_single { tf::squeeze(results, 0) } else { Ok(results) }
}

fn grayscale(images: Tensor) -> Result<Tensor> {
    if images.shape().get(-1) == Some(1) {
        return Ok(images);
    }
    let floats = as_float(&images)?;
    let weights = tf::cast([[0.2989], [0.587], [0.114]], floats.dtype())?;
    tf::cast(tf::tensordot(floats, weights, 1), images.dtype())
}

/// Two of the amounts before and after an axis, and of the size that it is to have, give the third. The amounts come with
/// the sign that makes the image larger.
fn margins(a: &Arguments, names: [&str; 3], own: Tensor, sign: i32) -> Result<[Tensor; 2]> {
    let [before, after, target] = names.map(|name| a.get::<Option<usize>>(name)?.map(size).transpose());
    match (before?, after?, target?) {
        (Some(before), Some(after), None) => Ok([before, after]),
        (Some(before), None, Some(target)) => Ok([before.clone(), ((target - own) * sign - before).eval()?]),
        (None, Some(after), Some(target)) => Ok([((target - own) * sign - &after).eval()?, after]),
        _ => bail!("exactly two of {} must be given", names.join(", ")),
    }
}

fn pad(a: &Arguments, images: &Tensor) -> Result<Tensor> {
    let rows = margins(a, ["top_padding", "bottom_padding", "target_height"], size_of(images, 1)?, 1)?;
    let columns = margins(a, ["left_padding", "right_padding", "target_width"], size_of(images, 2)?, 1)?;
    let none = [size(0)?, size(0)?];
    tf::pad(images, tf::reshape(tf::stack([none.clone(), rows, columns, none].concat(), 0), [4, 2]), ())
}

fn crop(a: &Arguments, images: &Tensor) -> Result<Tensor> {
    let (height, width) = (size_of(images, 1)?, size_of(images, 2)?);
    let [top, bottom] = margins(a, ["top_cropping", "bottom_cropping", "target_height"], height.clone(), -1)?;
    let [left, right] = margins(a, ["left_cropping", "right_cropping", "target_width"], width.clone(), -1)?;
    let (height, width) = ((height - &top - bottom).eval(), (width - &left - right).eval());
    let sizes = tf::stack([size_of(images, 0), height, width, size_of(images, 3)], 0)?;
    tf::slice(images, tf::stack([size(0)?, top, left, size(0)?], 0), sizes)
}

fn blur(a: &Arguments, images: &Tensor) -> Result<Tensor> {
    let sigmas = tf::broadcast_to(tf::cast(a.tensor_or("sigma", 1), images.dtype()), [2])?;
    blurred(images, &a.per_axis("kernel_size", 2, 3)?, &sigmas)
}

/// Convolves each channel with a Gaussian bell of so many rows and columns.
pub(super) fn blurred(images: &Tensor, counts: &[usize], sigmas: &Tensor) -> Result<Tensor> {
    let taps = |axis: usize| {
        let places = tf::cast(tf::range(size(counts[axis])?), images.dtype())? - (counts[axis] - 1) as f64 / 2.;
        nn::softmax(tf::square(places / part(sigmas, 0, axis as i64))? * -0.5, ())
    };
    let window = tf::multiply(tf::reshape(taps(0), [-1, 1, 1, 1]), tf::reshape(taps(1), [-1, 1, 1]))?;
    nn::depthwise_conv2d(images, tf::tile(window, [1, 1, images.shape().dim(3)?, 1]), 1, "same", ())
}

/// The result has a last axis for the two directions.
fn edges(a: &Arguments) -> Result<Tensor> {
    let axis = channel_axis(a, 2)?;
    move_axis(&image::sobel_edges(move_axis(&a.x()?, axis, -1))?, -2, axis - 1)
}

fn similarity(a: &Arguments) -> Result<Tensor> {
    let options = image::Ssim::new().filter_size(a.or("filter_size", 11)?).filter_sigma(a.or("filter_sigma", 1.5)?);
    let options = options.k1(a.or("k1", 0.01)?).k2(a.or("k2", 0.03)?);
    let (axis, peak) = (channel_axis(a, 2)?, a.or("max_val", 1.)?);
    let found = a.float_pair(|x, y| image::ssim(move_axis(x, axis, -1), move_axis(y, axis, -1), peak, options));
    tf::cast(found, a.x()?.dtype())
}
