//! Edges in an image, and the likeness of two.

use ferroflow_core::raw_ops::op;
use ferroflow_core::{self as tf, DType, IntoTensor, Result, Tensor, cast, debugging, ensure, math, options, s};

use super::{Images, convert_image_dtype};

/// The differences between neighbouring rows, and between neighbouring columns.
fn steps(images: &Tensor) -> Result<[Tensor; 2]> {
    let down = images.slice(s![..., 1.., .., ..])? - images.slice(s![..., ..-1, .., ..]);
    Ok([down.eval()?, (images.slice(s![..., 1.., ..])? - images.slice(s![..., ..-1, ..])).eval()?])
}

/// For each image, the sum of the sizes of the differences between neighbouring pixels.
#[track_caller]
pub fn total_variation(images: impl IntoTensor) -> Result<Tensor> {
    let [down, across] =
        steps(&Images::new(images)?.tensor)?.map(|steps| math::reduce_sum(math::abs(steps), [-3, -2, -1]));
    math::add(down, across)
}

/// For a batch, the difference to the next row and to the next column. Each is zero at the far edge.
#[track_caller]
pub fn image_gradients(image: impl IntoTensor) -> Result<(Tensor, Tensor)> {
    let [down, across] = steps(&tf::ensure_shape(image, [-1; 4])?)?;
    Ok((tf::pad(down, [[0, 0], [0, 1], [0, 0], [0, 0]], ())?, tf::pad(across, [[0, 0], [0, 0], [0, 1], [0, 0]], ())?))
}

/// Slides `filters`, of shape `[rows, columns, 1, count]`, over each channel of a batch.
fn filter_channels(batch: &Tensor, filters: impl IntoTensor) -> Result<Tensor> {
    let filters = tf::tile(cast(filters, batch.dtype()), (1, 1, tf::shape(batch, ())?.slice(s![3]), 1));
    op("DepthwiseConv2dNative").input(batch).input(filters).attr("strides", [1; 4]).attr("padding", "VALID").output()
}

/// For a batch of float images, Sobel's slopes down and across, along a new last axis.
#[track_caller]
pub fn sobel_edges(image: impl IntoTensor) -> Result<Tensor> {
    let image = image.into_tensor()?;
    let down = tf::constant([[-1, -2, -1], [0, 0, 0], [1, 2, 1]])?;
    let filters = tf::expand_dims(tf::stack([down.clone(), tf::transpose(down, [1, 0])?], -1), 2);
    let edges = filter_channels(&tf::pad(&image, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")?, filters);
    tf::reshape(edges, tf::concat([tf::shape(&image, ()), [2].into_tensor()], 0))
}

/// Two images as float32 in one shape, and the span of their values on that scale.
fn comparable(a: Tensor, b: Tensor, max_val: f64) -> Result<([Tensor; 2], f64)> {
    let full = a.dtype().integer_range().map_or(1.0, |(_, greatest)| greatest as f64);
    let (a, b) = (convert_image_dtype(a, DType::Float32, ())?, convert_image_dtype(b, DType::Float32, ())?);
    let [a_size, b_size] = [&a, &b].map(|image| tf::shape(image, ())?.slice(s![-3..]));
    debugging::assert_equal(a_size, b_size, "the images must have the same height, width and channels")?;
    Ok(([(&a + tf::zeros_like(&b)).eval()?, (b + tf::zeros_like(a)).eval()?], max_val / full))
}

/// The peak signal-to-noise ratio between images, in decibels. `max_val` is the span of their values.
#[track_caller]
pub fn psnr(a: impl IntoTensor, b: impl IntoTensor, max_val: f64) -> Result<Tensor> {
    let ([a, b], span) = comparable(a.into_tensor()?, b.into_tensor()?, max_val)?;
    let error = math::reduce_mean(math::squared_difference(a, b), [-3, -2, -1]);
    (20.0 * span.log10() - math::log(error)? * (10.0 / std::f64::consts::LN_10)).eval()
}

options! {
    /// The keyword arguments of [`ssim`] and [`ssim_multiscale`].
    Ssim {
        /// The side of the Gaussian window; 11 by default.
        filter_size: usize = 11,
        /// Its standard deviation; 1.5 by default.
        filter_sigma: f64 = 1.5,
        /// Steadies the comparison of brightness; 0.01 by default.
        k1: f64 = 0.01,
        /// Steadies the comparison of contrast; 0.03 by default.
        k2: f64 = 0.03,
        /// For [`ssim_multiscale`], the weight of each scale, finest first; by default the five of the paper.
        power_factors: Vec<f64> as into = vec![0.0448, 0.2856, 0.3001, 0.2363, 0.1333],
    }
}

/// For each channel of two batches: their similarity, and the part of it that is not brightness.
fn similarity([a, b]: &[Tensor; 2], span: f64, options: &Ssim) -> Result<[Tensor; 2]> {
    let side = options.filter_size;
    debugging::assert_greater_equal(tf::shape(a, ())?.slice(s![1..3]), side, "the images are smaller than the filter")?;
    let offsets = cast(tf::range(side), DType::Float32)? - (side as f64 - 1.0) / 2.0;
    let bell = tf::nn::softmax(math::square(offsets)? * (-0.5 / options.filter_sigma.powi(2)), ())?;
    let blur = |x: Result<Tensor>| {
        filter_channels(&filter_channels(&x?, tf::reshape(&bell, [-1, 1, 1, 1]))?, tf::reshape(&bell, [1, -1, 1, 1]))
    };
    let mean_a = blur(Ok(a.clone()))?;
    let mean_b = blur(Ok(b.clone()))?;
    let [c1, c2] = [options.k1, options.k2].map(|k| (k * span).powi(2));
    let (products, squares) = ((&mean_a * &mean_b * 2).eval()?, (&mean_a * &mean_a + &mean_b * &mean_b).eval()?);
    let structure =
        ((blur((a * b).eval())? * 2 - &products + c2) / (blur((a * a + b * b).eval())? - &squares + c2)).eval()?;
    Ok([
        math::reduce_mean((products + c1) / (squares + c1) * &structure, [1, 2])?,
        math::reduce_mean(structure, [1, 2])?,
    ])
}

/// Averages a measure of each channel of two batches, for images with any axes before their own.
fn per_image(
    a: Tensor,
    b: Tensor,
    max_val: f64,
    measure: &dyn Fn([Tensor; 2], f64) -> Result<Tensor>,
) -> Result<Tensor> {
    let ([a, b], span) = comparable(a, b, max_val)?;
    let sizes = tf::shape(&a, ())?;
    let batch = tf::concat([[-1].into_tensor(), sizes.slice(s![-3..])], 0)?;
    let measures = measure([tf::reshape(a, &batch)?, tf::reshape(b, &batch)?], span);
    tf::reshape(math::reduce_mean(measures, -1), sizes.slice(s![..-3]))
}

/// The structural similarity of Wang and others (2004), which is 1 for equal images. `max_val` is the span of their
/// values.
#[track_caller]
pub fn ssim(img1: impl IntoTensor, img2: impl IntoTensor, max_val: f64, options: impl Into<Ssim>) -> Result<Tensor> {
    let options = options.into();
    per_image(img1.into_tensor()?, img2.into_tensor()?, max_val, &|pair, span| {
        similarity(&pair, span, &options).map(|[whole, _]| whole)
    })
}

/// [`ssim`] over several scales, each half the size of the one before.
#[track_caller]
pub fn ssim_multiscale(
    img1: impl IntoTensor,
    img2: impl IntoTensor,
    max_val: f64,
    options: impl Into<Ssim>,
) -> Result<Tensor> {
    let options = options.into();
    ensure!(!options.power_factors.is_empty(), "ssim_multiscale: there must be a power factor");
    // Averaging only what is there is the same as mirroring an odd edge.
    let halve = |batch: &Tensor| {
        op("AvgPool")
            .input(batch)
            .attr("ksize", [1, 2, 2, 1])
            .attr("strides", [1, 2, 2, 1])
            .attr("padding", "SAME")
            .output()
    };
    per_image(img1.into_tensor()?, img2.into_tensor()?, max_val, &|mut pair, span| {
        let mut product = 1f32.into_tensor()?;
        for (scale, &power) in options.power_factors.iter().enumerate() {
            let [whole, structure] = similarity(&pair, span, &options)?;
            let factor = if scale + 1 == options.power_factors.len() { whole } else { structure };
            product = (product * tf::nn::relu(factor)?.pow(power)).eval()?;
            pair = [halve(&pair[0])?, halve(&pair[1])?];
        }
        Ok(product)
    })
}
