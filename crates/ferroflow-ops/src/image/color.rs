//! Dtypes, colour spaces, and adjustments of colour.

use ferroflow_core::internal::ops::op_functions;
use ferroflow_core::random::{self, Uniform, WithSeed};
use ferroflow_core::raw_ops::op;
use ferroflow_core::{self as tf, DType, IntoTensor, Result, Tensor, cast, ensure, math, options, s};

op_functions! {
    /// Hue, saturation and value, each from 0 to 1, of float pixels.
    rgb_to_hsv(images) = "RGBToHSV";
    /// The inverse of [`rgb_to_hsv`].
    hsv_to_rgb(images) = "HSVToRGB";
}

options! {
    /// The keyword arguments of [`convert_image_dtype`].
    ConvertDType {
        /// Clips values that the dtype cannot hold, which would otherwise wrap around.
        saturate: bool = false,
    }
}

/// The pixels as another dtype, scaled to its range.
#[track_caller]
pub fn convert_image_dtype(image: impl IntoTensor, dtype: DType, options: impl Into<ConvertDType>) -> Result<Tensor> {
    let image = image.into_tensor()?;
    let saturates = options.into().saturate;
    let is_real = |dtype: DType| dtype.is_floating() || dtype.is_integer();
    ensure!(is_real(dtype) && is_real(image.dtype()), "pixels cannot be converted from {} to {dtype}", image.dtype());
    let convert = |x: Result<Tensor>| if saturates { tf::saturate_cast(x, dtype) } else { cast(x, dtype) };
    let levels = |dtype: DType| dtype.integer_range().map(|(_, greatest)| greatest + 1);
    match (levels(image.dtype()), levels(dtype)) {
        (Some(from), Some(to)) if from > to => convert(image.floordiv((from / to) as u64)),
        (Some(from), Some(to)) => (convert(Ok(image))? * (to / from) as u64).eval(),
        (Some(from), None) => (cast(image, dtype)? * ((from - 1) as f64).recip()).eval(),
        (None, Some(to)) => convert((image * (to as f64 - 0.5)).eval()),
        (None, None) => cast(image, dtype),
    }
}

/// Applies a function of float pixels, and converts its result back.
#[track_caller]
fn as_floats(image: Tensor, function: impl FnOnce(Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let dtype = image.dtype();
    let floats = if dtype.is_floating() { image } else { convert_image_dtype(image, DType::Float32, ())? };
    convert_image_dtype(function(floats), dtype, ConvertDType::new().saturate(true))
}

/// Mixes the channels by a matrix with a row for each.
#[track_caller]
fn mix<const N: usize>(images: Tensor, matrix: [[f64; N]; 3]) -> Result<Tensor> {
    tf::tensordot(&images, cast(matrix, images.dtype()), 1)
}

/// The brightness of each pixel, as one channel.
#[track_caller]
pub fn rgb_to_grayscale(images: impl IntoTensor) -> Result<Tensor> {
    as_floats(images.into_tensor()?, |rgb| mix(rgb, [[0.2989], [0.5870], [0.1140]]))
}

/// The one channel, three times.
#[track_caller]
pub fn grayscale_to_rgb(images: impl IntoTensor) -> Result<Tensor> {
    tf::stack(vec![tf::squeeze(images, -1)?; 3], -1)
}

macro_rules! color_spaces {
    ($($(#[$doc:meta])* $name:ident = $matrix:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(images: impl IntoTensor) -> Result<Tensor> {
            let images = images.into_tensor()?;
            ensure!(images.dtype().is_floating(), "{}: the pixels must be floats, not {}", stringify!($name), images.dtype());
            mix(images, $matrix)
        }
    )*};
}

color_spaces! {
    /// Float pixels in NTSC's YIQ.
    rgb_to_yiq = [[0.299, 0.59590059, 0.2115], [0.587, -0.27455667, -0.52273617], [0.114, -0.32134392, 0.31119955]];
    /// The inverse of [`rgb_to_yiq`].
    yiq_to_rgb = [[1., 1., 1.], [0.95598634, -0.27201283, -1.10674021], [0.6208248, -0.64720424, 1.70423049]];
    /// Float pixels in PAL's YUV.
    rgb_to_yuv = [[0.299, -0.14714119, 0.61497538], [0.587, -0.28886916, -0.51496512], [0.114, 0.43601035, -0.10001026]];
    /// The inverse of [`rgb_to_yuv`].
    yuv_to_rgb = [[1., 1., 1.], [0., -0.394642334, 2.03206185], [1.13988303, -0.58062185, 0.]];
}

/// Adds `delta` to the pixels as floats.
#[track_caller]
pub fn adjust_brightness(image: impl IntoTensor, delta: impl IntoTensor) -> Result<Tensor> {
    as_floats(image.into_tensor()?, |image| (cast(delta, image.dtype())? + image).eval())
}

macro_rules! adjustments {
    ($($(#[$doc:meta])* $name:ident($amount:ident) = $op:literal;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(image: impl IntoTensor, $amount: impl IntoTensor) -> Result<Tensor> {
            as_floats(image.into_tensor()?, |image| op($op).input(image).input($amount).output())
        }
    )*};
}

adjustments! {
    /// Scales each pixel's distance from the mean of its channel.
    adjust_contrast(contrast_factor) = "AdjustContrastv2";
    /// Scales the saturation.
    adjust_saturation(saturation_factor) = "AdjustSaturation";
}

/// Turns the hue by a share of the whole circle, from -1 to 1.
#[track_caller]
pub fn adjust_hue(image: impl IntoTensor, delta: impl IntoTensor) -> Result<Tensor> {
    let delta = delta.into_tensor_like(DType::Float32)?;
    if let Ok(share) = delta.item::<f32>() {
        ensure!(share.abs() <= 1.0, "adjust_hue: delta must be from -1 to 1, not {share}");
    }
    as_floats(image.into_tensor()?, |image| op("AdjustHue").input(image).input(delta).output())
}

/// `gain * image^gamma`, of the pixels as floats.
#[track_caller]
pub fn adjust_gamma(image: impl IntoTensor, gamma: f64, gain: f64) -> Result<Tensor> {
    ensure!(gamma >= 0.0, "adjust_gamma: gamma must not be negative, but is {gamma}");
    as_floats(image.into_tensor()?, |image| (image.pow(gamma)? * gain).eval())
}

/// One image after a trip through JPEG at a quality from 0 to 100.
#[track_caller]
pub fn adjust_jpeg_quality(image: impl IntoTensor, jpeg_quality: impl IntoTensor) -> Result<Tensor> {
    let image = image.into_tensor()?;
    let bytes = convert_image_dtype(&image, DType::UInt8, ConvertDType::new().saturate(true));
    let decoded = super::decode_jpeg(op("EncodeJpegVariableQuality").input(bytes).input(jpeg_quality).output(), ());
    convert_image_dtype(tf::ensure_shape(decoded, image.shape()), image.dtype(), ())
}

/// One number from `least` up to `bound`.
#[track_caller]
fn draw(least: f64, bound: f64, seed: WithSeed) -> Result<Tensor> {
    ensure!(least <= bound, "the range from {least} to {bound} is empty");
    random::uniform((), Uniform::new().seeded_as(seed).minval(least).maxval(bound))
}

/// [`adjust_brightness`] by a random amount of at most `max_delta` either way.
#[track_caller]
pub fn random_brightness(image: impl IntoTensor, max_delta: f64, seed: impl Into<WithSeed>) -> Result<Tensor> {
    adjust_brightness(image, draw(-max_delta, max_delta, seed.into()))
}

/// [`adjust_contrast`] by a random factor.
#[track_caller]
pub fn random_contrast(image: impl IntoTensor, lower: f64, upper: f64, seed: impl Into<WithSeed>) -> Result<Tensor> {
    ensure!(lower >= 0.0, "random_contrast: lower is a factor, and must not be negative, but is {lower}");
    adjust_contrast(image, draw(lower, upper, seed.into()))
}

/// [`adjust_hue`] by a random amount of at most `max_delta` either way.
#[track_caller]
pub fn random_hue(image: impl IntoTensor, max_delta: f64, seed: impl Into<WithSeed>) -> Result<Tensor> {
    ensure!(max_delta <= 0.5, "random_hue: max_delta must be at most 0.5, not {max_delta}");
    adjust_hue(image, draw(-max_delta, max_delta, seed.into()))
}

/// [`adjust_saturation`] by a random factor.
#[track_caller]
pub fn random_saturation(image: impl IntoTensor, lower: f64, upper: f64, seed: impl Into<WithSeed>) -> Result<Tensor> {
    ensure!(lower >= 0.0, "random_saturation: lower is a factor, and must not be negative, but is {lower}");
    adjust_saturation(image, draw(lower, upper, seed.into()))
}

/// [`adjust_jpeg_quality`] at a random quality from the first up to but without the second.
#[track_caller]
pub fn random_jpeg_quality(
    image: impl IntoTensor,
    min_jpeg_quality: u8,
    max_jpeg_quality: u8,
    seed: impl Into<WithSeed>,
) -> Result<Tensor> {
    ensure!(max_jpeg_quality <= 100, "random_jpeg_quality: a quality is at most 100, not {max_jpeg_quality}");
    adjust_jpeg_quality(image, cast(draw(min_jpeg_quality.into(), max_jpeg_quality.into(), seed.into()), DType::Int32))
}

/// Each image as float32 with mean 0 and, unless it is nearly flat, variance 1.
#[track_caller]
pub fn per_image_standardization(image: impl IntoTensor) -> Result<Tensor> {
    let image = cast(image, DType::Float32)?;
    let each = math::Reduce::from([-3, -2, -1]).keepdims(true);
    let count = cast(math::reduce_prod(tf::shape(&image, DType::Int64)?.slice(s![-3..]), ()), DType::Float32);
    let deviation = math::maximum(math::reduce_std(&image, each.clone()), math::rsqrt(count));
    ((&image - math::reduce_mean(&image, each)) / deviation).eval()
}
