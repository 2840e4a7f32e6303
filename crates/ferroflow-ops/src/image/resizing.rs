//! Resampling to another size.

use ferroflow_core::internal::ops::as_indices;
use ferroflow_core::raw_ops::op;
use ferroflow_core::{DType, IntoTensor, Result, Tensor, bail, cast, math, options};

use super::Images;
use super::geometry::pad_to;

options! {
    /// The keyword arguments of [`resize`] and [`resize_with_pad`]. A method converts into it.
    Resize {
        /// `bilinear`, which is the default, `nearest`, `bicubic`, `area`, `lanczos3`, `lanczos5`, `gaussian` or
        /// `mitchellcubic`.
        method: String as into = "bilinear".into(),
        /// Makes the image as large as fits in the size without changing its shape.
        preserve_aspect_ratio: bool = false,
        /// Widens the filter when shrinking, so that fine patterns do not alias.
        antialias: bool = false,
    }
    from &str => method
}

/// The images at a new height and width. The result is float32, but `nearest` keeps the dtype.
#[track_caller]
pub fn resize(images: impl IntoTensor, size: impl IntoTensor, options: impl Into<Resize>) -> Result<Tensor> {
    let size = cast(as_indices("resize: size", size), DType::Int32)?;
    resample(&Images::new(images)?, size, options.into())
}

#[track_caller]
fn resample(
    images: &Images,
    mut size: Tensor,
    Resize { method, preserve_aspect_ratio, antialias }: Resize,
) -> Result<Tensor> {
    let scales =
        |size: &Tensor| cast(size, DType::Float32).and_then(|size| (size / images.size(DType::Float32)).eval());
    if preserve_aspect_ratio {
        size = cast(math::round(images.size(DType::Float32)? * math::reduce_min(scales(&size), ())), DType::Int32)?;
    }
    images.map(|batch| {
        let call = |name| op(name).input(&batch).input(&size);
        let centred = |name| call(name).attr("half_pixel_centers", true).output();
        let kernel = match (method.as_str(), antialias) {
            ("nearest", _) => return centred("ResizeNearestNeighbor"),
            ("bilinear", false) => return centred("ResizeBilinear"),
            ("bicubic", false) => return centred("ResizeBicubic"),
            ("area", _) => return call("ResizeArea").output(),
            ("bilinear", true) => "triangle",
            ("bicubic", true) => "keyscubic",
            (kernel @ ("lanczos3" | "lanczos5" | "gaussian" | "mitchellcubic"), _) => kernel,
            _ => bail!("resize: there is no method {method:?}"),
        };
        call("ScaleAndTranslate")
            .input(scales(&size))
            .input([0f32; 2])
            .attr("kernel_type", kernel)
            .attr("antialias", antialias)
            .output()
    })
}

/// Resizes as far as fits in the target without changing the image's shape, and pads the rest evenly with zeros.
#[track_caller]
pub fn resize_with_pad(
    image: impl IntoTensor,
    target_height: impl IntoTensor,
    target_width: impl IntoTensor,
    options: impl Into<Resize>,
) -> Result<Tensor> {
    let images = Images::new(image)?;
    let target = cast((target_height, target_width), DType::Float32)?;
    let size = images.size(DType::Float32)?;
    let fitted = (&size / math::reduce_max(&size / &target, ())).eval()?;
    let resized = resample(&images, cast(&fitted, DType::Int32)?, options.into().preserve_aspect_ratio(false));
    pad_to(&Images::new(resized)?, math::maximum((&target - fitted) / 2, 0), Ok(target))
}

options! {
    /// The keyword arguments of [`crop_and_resize`]. A method converts into it.
    CropAndResize {
        /// `bilinear`, which is the default, or `nearest`.
        method: String as into = "bilinear".into(),
        /// What lies off the image; zero by default.
        extrapolation_value: f32 = 0.0,
    }
    from &str => method
}

/// Each box of the image that `box_indices` names for it, resized to `crop_size`. A box is `[top, left, bottom, right]`
/// as float32 shares of the image. Gradients reach both the images and the boxes.
#[track_caller]
pub fn crop_and_resize(
    image: impl IntoTensor,
    boxes: impl IntoTensor,
    box_indices: impl IntoTensor,
    crop_size: impl IntoTensor,
    options: impl Into<CropAndResize>,
) -> Result<Tensor> {
    let CropAndResize { method, extrapolation_value } = options.into();
    let call = op("CropAndResize").input(image).input(boxes).input(box_indices).input(crop_size);
    call.attr("method", method).attr("extrapolation_value", extrapolation_value).output()
}
