//! One picture from a file.

use std::path::Path;

use ferroflow_fetch::about;
use tf::NDArray;
use tf::image::{Decode, Resize};

use crate::layers::preprocessing::images::sizing::cropped_to_aspect;
use crate::prelude::*;

named_enum! {
    /// The channels that a picture is converted to.
    ColorMode "color mode" {
        /// One.
        Grayscale = "grayscale",
        /// Three.
        Rgb = "rgb",
        /// Four, the last for opacity.
        Rgba = "rgba",
    }
}

impl ColorMode {
    pub(super) fn channels(&self) -> Result<usize> {
        self.check()?;
        Ok(match self {
            Self::Grayscale => 1,
            Self::Rgba => 4,
            _ => 3,
        })
    }
}

options! {
    /// The options of [`load_img`].
    LoadImg {
        /// By default RGB.
        color_mode: ColorMode as into = ColorMode::Rgb,
        /// The height and width to resize to.
        target_size: [usize; 2] as some = None,
        /// A method of [`tf::image::resize`]; by default `"nearest"`. The others also smooth what they shrink.
        interpolation: String as into = "nearest".into(),
        /// Whether to crop to the target's proportions before resizing.
        keep_aspect_ratio: bool = false,
        /// Whether to turn a photograph upright, by its camera's note. Keras does not.
        exif_transpose: bool = false,
    }
    from [usize; 2] => target_size
}

/// A PNG, JPEG or BMP file, or a GIF's first frame, as `uint8` pixels of shape `[height, width, channels]`.
///
/// ```
/// use ferroflow::{self as tf, keras::utils::{img_to_array, load_img}};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("grey.png");
/// # tf::io::write_file(path.to_str().unwrap(), tf::image::encode_png(tf::fill([4, 4, 1], tf::constant(9u8))))?;
/// assert_eq!(img_to_array(load_img(&path, [1, 2]))?.to_vec::<f32>()?, [9.0; 6]);
/// # tf::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If the file is missing or is no such picture, or an option is unknown.
pub fn load_img(path: impl AsRef<Path>, options: impl Into<LoadImg>) -> Result<Tensor> {
    let (path, options) = (path.as_ref(), options.into());
    options.decode(std::fs::read(path).map_err(about(path))?).map_err(|error| error.context(path.display()))
}

/// A picture as TensorFlow decodes it, which is how Keras reads those of a dataset.
pub(super) fn decode_file(path: &Path, color_mode: &ColorMode) -> Result<Tensor> {
    decoded(std::fs::read(path).map_err(about(path))?, color_mode).map_err(|error| error.context(path.display()))
}

fn decoded(bytes: Vec<u8>, color_mode: &ColorMode) -> Result<Tensor> {
    let decoding = Decode::from(color_mode.channels()? as i64).expand_animations(false);
    tf::image::decode_image(tf::ByteString::from(bytes), decoding)
}

impl LoadImg {
    fn decode(&self, bytes: Vec<u8>) -> Result<Tensor> {
        let orientation = if self.exif_transpose { ferroflow_formats::picture::orientation(&bytes)? } else { 1 };
        let pixels = match self.color_mode {
            // Keras has PIL weigh the stored values, where TensorFlow's decoder would heed a PNG's gamma.
            ColorMode::Grayscale => {
                let weighted = tf::cast(decoded(bytes, &ColorMode::Rgb), DType::Float32)? * [0.299f32, 0.587, 0.114];
                tf::cast(math::round(math::reduce_sum(weighted, tf::Reduce::from(-1).keepdims(true))), DType::UInt8)?
            }
            _ => decoded(bytes, &self.color_mode)?,
        };
        let mut pixels = upright(pixels, orientation)?;
        let is_needed = |size: &[usize; 2]| pixels.shape().dims().is_ok_and(|dims| dims[..2] != *size);
        let Some(size) = self.target_size.filter(is_needed) else { return Ok(pixels) };
        if self.keep_aspect_ratio {
            pixels = cropped_to_aspect(&pixels, size)?;
        }
        let resized = tf::image::resize(pixels, size, Resize::from(&*self.interpolation).antialias(true));
        tf::saturate_cast(math::round(resized), DType::UInt8)
    }
}

/// EXIF's orientations 1 to 4 are mirrorings, and 5 to 8 the same of the transposed picture.
fn upright(pixels: Tensor, orientation: u8) -> Result<Tensor> {
    let pixels = if orientation > 4 { tf::image::transpose(pixels)? } else { pixels };
    match orientation % 4 {
        1 => Ok(pixels),
        2 => tf::image::flip_left_right(pixels),
        3 => tf::image::rot90(pixels, 2),
        _ => tf::image::flip_up_down(pixels),
    }
}

/// A picture as an array of [`floatx`](crate::backend::floatx) with an axis of channels. Values are not scaled.
///
/// # Errors
/// If its rank is not 2 or 3.
pub fn img_to_array(img: impl IntoTensor) -> Result<NDArray> {
    let pixels = tf::cast(img, crate::backend::floatx())?;
    match pixels.rank() {
        Some(2) => tf::expand_dims(pixels, -1)?.numpy(),
        Some(3) => pixels.numpy(),
        _ => bail!("img_to_array: a picture has 2 or 3 axes, not the shape {}", pixels.shape()),
    }
}
