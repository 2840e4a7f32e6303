//! Flipping, turning, cropping and padding.

use ferroflow_core::random::{self, Uniform, WithSeed};
use ferroflow_core::raw_ops::op;
use ferroflow_core::{
    self as tf, DType, IntoTensor, Result, Tensor, cast, concat, debugging, ensure, math, options, s,
};

use super::Images;

/// Reverses the columns.
#[track_caller]
pub fn flip_left_right(image: impl IntoTensor) -> Result<Tensor> {
    tf::reverse(Images::new(image)?.tensor, [-2])
}

/// Reverses the rows.
#[track_caller]
pub fn flip_up_down(image: impl IntoTensor) -> Result<Tensor> {
    tf::reverse(Images::new(image)?.tensor, [-3])
}

#[track_caller]
fn random_flip(images: &Images, axis: i32, seed: WithSeed) -> Result<Tensor> {
    images.map(|batch| {
        let coins = random::uniform((tf::shape(&batch, ())?.slice(s![0]), 1, 1, 1), Uniform::new().seeded_as(seed))?;
        tf::where_(coins.less(0.5), tf::reverse(&batch, [axis]), &batch)
    })
}

/// [`flip_left_right`] for about half of the images.
#[track_caller]
pub fn random_flip_left_right(image: impl IntoTensor, seed: impl Into<WithSeed>) -> Result<Tensor> {
    random_flip(&Images::new(image)?, -2, seed.into())
}

/// [`flip_up_down`] for about half of the images.
#[track_caller]
pub fn random_flip_up_down(image: impl IntoTensor, seed: impl Into<WithSeed>) -> Result<Tensor> {
    random_flip(&Images::new(image)?, -3, seed.into())
}

/// Exchanges the rows and the columns.
#[track_caller]
pub fn transpose(image: impl IntoTensor) -> Result<Tensor> {
    Images::new(image)?.map(|batch| tf::transpose(batch, [0, 2, 1, 3]))
}

/// Turns by `k` quarters, anticlockwise.
#[track_caller]
pub fn rot90(image: impl IntoTensor, k: i64) -> Result<Tensor> {
    match k.rem_euclid(4) {
        0 => tf::identity(Images::new(image)?.tensor),
        1 => transpose(flip_left_right(image)),
        2 => flip_up_down(flip_left_right(image)),
        _ => flip_left_right(transpose(image)),
    }
}

/// `start` and `size` each hold a row and a column.
#[track_caller]
fn crop(images: &Images, start: Result<Tensor>, size: Result<Tensor>) -> Result<Tensor> {
    let whole = |pair: Result<Tensor>, others: i32| {
        concat([[others].into_tensor(), cast(pair, DType::Int32), [others].into_tensor()], 0)
    };
    images.map(|batch| tf::slice(batch, whole(start, 0), whole(size, -1)))
}

/// Pads with zeros, by `before` rows and columns and then up to `size`.
#[track_caller]
pub(super) fn pad_to(images: &Images, before: Result<Tensor>, size: Result<Tensor>) -> Result<Tensor> {
    let before = cast(before, DType::Int32)?;
    let after = (cast(size, DType::Int32)? - &before - images.size(DType::Int32)).eval()?;
    debugging::assert_non_negative(&after, "the image does not fit in the target")?;
    images.map(|batch| tf::pad(batch, tf::pad(tf::stack([before, after], 1), [[1, 1], [0, 0]], ()), ()))
}

/// The middle of each image, with about `central_fraction` of its height and of its width.
#[track_caller]
pub fn central_crop(image: impl IntoTensor, central_fraction: f64) -> Result<Tensor> {
    ensure!(
        central_fraction > 0.0 && central_fraction <= 1.0,
        "central_fraction must be in (0, 1], not {central_fraction}"
    );
    let images = Images::new(image)?;
    let size = images.size(DType::Float64)?;
    let margins = math::floor((&size - &size * central_fraction) / 2)?;
    crop(&images, Ok(margins.clone()), (size - margins * 2).eval())
}

/// The box of the target size whose top left corner is at the offsets.
///
/// # Errors
/// If it reaches out of the image.
#[track_caller]
pub fn crop_to_bounding_box(
    image: impl IntoTensor,
    offset_height: impl IntoTensor,
    offset_width: impl IntoTensor,
    target_height: impl IntoTensor,
    target_width: impl IntoTensor,
) -> Result<Tensor> {
    let size = (target_height, target_width).into_tensor()?;
    debugging::assert_positive(&size, "the target size must be positive")?;
    crop(&Images::new(image)?, (offset_height, offset_width).into_tensor(), Ok(size))
}

/// Zeros of the target size, with the image's top left corner at the offsets.
///
/// # Errors
/// If the image does not fit there.
#[track_caller]
pub fn pad_to_bounding_box(
    image: impl IntoTensor,
    offset_height: impl IntoTensor,
    offset_width: impl IntoTensor,
    target_height: impl IntoTensor,
    target_width: impl IntoTensor,
) -> Result<Tensor> {
    pad_to(
        &Images::new(image)?,
        (offset_height, offset_width).into_tensor(),
        (target_height, target_width).into_tensor(),
    )
}

/// Cuts each side that is too long to its middle, and pads each that is too short evenly with zeros.
#[track_caller]
pub fn resize_with_crop_or_pad(
    image: impl IntoTensor,
    target_height: impl IntoTensor,
    target_width: impl IntoTensor,
) -> Result<Tensor> {
    let images = Images::new(image)?;
    let target = cast((target_height, target_width), DType::Int32)?;
    debugging::assert_positive(&target, "the target size must be positive")?;
    let size = images.size(DType::Int32)?;
    let kept = math::minimum(&size, &target)?;
    let middle = Images::new(crop(&images, math::floordiv(size - &kept, 2), Ok(kept.clone())))?;
    pad_to(&middle, math::floordiv(&target - kept, 2), Ok(target))
}

/// A block of `size`, which has a number for each axis, from a random place.
///
/// # Errors
/// If the tensor is smaller than that.
#[track_caller]
pub fn random_crop(value: impl IntoTensor, size: impl IntoTensor, seed: impl Into<WithSeed>) -> Result<Tensor> {
    let value = value.into_tensor()?;
    let size = cast(size, DType::Int64)?;
    let slack = (tf::shape(&value, DType::Int64)? - &size).eval()?;
    debugging::assert_non_negative(&slack, "the crop is larger than the tensor")?;
    let options = Uniform::from(DType::Int64).seeded_as(seed.into()).maxval(i64::MAX);
    tf::slice(value, random::uniform(tf::shape(&size, ()), options)? % (slack + 1), size)
}

options! {
    /// The keyword arguments of [`extract_glimpse`].
    Glimpse {
        /// Whether offsets count from the image's centre, which is the default, or from its top left corner.
        centered: bool = true,
        /// Whether offsets are shares of the image's size, which is the default, or pixels.
        normalized: bool = true,
        /// What fills the parts off the image: `uniform`, which is the default, `gaussian` or `zero`.
        noise: String as into = "uniform".into(),
    }
}

/// A window of `size` from each of a batch of float32 images, at its row of `offsets`.
#[track_caller]
pub fn extract_glimpse(
    input: impl IntoTensor,
    size: impl IntoTensor,
    offsets: impl IntoTensor,
    options: impl Into<Glimpse>,
) -> Result<Tensor> {
    let Glimpse { centered, normalized, noise } = options.into();
    let call = op("ExtractGlimpseV2").input(input).input(size).input(offsets).attr("uniform_noise", false);
    call.attr("centered", centered).attr("normalized", normalized).attr("noise", noise).output()
}

/// The pixels under each place of a sliding window, flattened into the channels. Each list is `[1, rows, columns, 1]`,
/// and `padding` is `SAME` or `VALID`.
#[track_caller]
pub fn extract_patches(
    images: impl IntoTensor,
    sizes: [usize; 4],
    strides: [usize; 4],
    rates: [usize; 4],
    padding: &str,
) -> Result<Tensor> {
    let call = op("ExtractImagePatches").input(images).attr("ksizes", sizes).attr("strides", strides);
    call.attr("rates", rates).attr("padding", padding).output()
}
