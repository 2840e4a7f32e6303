//! Between image files and pixels.

use ferroflow_core::internal::ops::op_functions;
use ferroflow_core::raw_ops::op;
use ferroflow_core::{self as tf, ByteString, DType, IntoTensor, Result, Tensor, options};

use crate::strings;

op_functions! {
    /// The frames of a GIF, as `[frames, height, width, 3]`.
    decode_gif(contents) = "DecodeGif";
    /// The height, width and channels of a JPEG file, without decoding it.
    extract_jpeg_shape(contents) = "ExtractJpegShape";
    /// An image of 1 to 4 channels of uint8 or uint16 as the contents of a PNG file, or a batch as one for each.
    encode_png(image) = "EncodePng";
}

options! {
    /// The keyword arguments of the decoders. A number of channels converts into it.
    Decode {
        /// 1 for grey, 3 for colour, and 4 for colour with opacity. The default, 0, keeps the file's.
        channels: i64 = 0,
        /// uint8, which is the default, uint16 or float32.
        dtype: DType = DType::UInt8,
        /// Whether [`decode_image`] gives all the frames of a GIF or WebP file along a further axis, which is the default.
        expand_animations: bool = true,
    }
    from i64 => channels
}

/// The pixels of a PNG, JPEG, BMP, GIF or WebP file.
///
/// # Errors
/// If the file is broken or of another format, or its pixels pass [`Limits::max_image_bytes`](ferroflow_core::Limits).
#[track_caller]
pub fn decode_image(contents: impl IntoTensor, options: impl Into<Decode>) -> Result<Tensor> {
    let Decode { channels, dtype, expand_animations } = options.into();
    let call = op("DecodeImage").input(contents).attr("channels", channels).attr("dtype", dtype);
    call.attr("expand_animations", expand_animations).output()
}

macro_rules! still_decoders {
    ($($name:ident $format:literal,)*) => {$(
        #[doc = concat!("The pixels of a ", $format, " file. It is [`decode_image`] with a result that always has rank 3.")]
        #[track_caller]
        pub fn $name(contents: impl IntoTensor, options: impl Into<Decode>) -> Result<Tensor> {
            decode_image(contents, options.into().expand_animations(false))
        }
    )*};
}

still_decoders!(decode_png "PNG", decode_jpeg "JPEG", decode_bmp "BMP",);

/// The part `[top, left, height, width]` of a JPEG file's pixels.
#[track_caller]
pub fn decode_and_crop_jpeg(
    contents: impl IntoTensor,
    crop_window: impl IntoTensor,
    options: impl Into<Decode>,
) -> Result<Tensor> {
    op("DecodeAndCropJpeg").input(contents).input(crop_window).attr("channels", options.into().channels).output()
}

/// The frames of a WebP file, as `[frames, height, width, channels]`. It is [`decode_image`] with all frames.
#[track_caller]
pub fn decode_webp(contents: impl IntoTensor, options: impl Into<Decode>) -> Result<Tensor> {
    tf::ensure_shape(decode_image(contents, options.into().expand_animations(true)), [-1; 4])
}

options! {
    /// The keyword arguments of [`encode_jpeg`]. A quality converts into it.
    EncodeJpeg {
        /// From 0 to 100; 95 by default.
        quality: i64 = 95,
        /// Whether the file shows a coarse image first.
        progressive: bool = false,
        /// Whether to spend time on a smaller file of the same quality.
        optimize_size: bool = false,
        /// Whether colour is kept at half the resolution, which is the default.
        chroma_downsampling: bool = true,
        /// The unit of the densities: `in`, which is the default, or `cm`.
        density_unit: String as into = "in".into(),
        /// Pixels to the unit across; 300 by default.
        x_density: i64 = 300,
        /// Pixels to the unit down; 300 by default.
        y_density: i64 = 300,
        /// An XMP packet to put in the file.
        xmp_metadata: String as into = String::new(),
    }
    from i64 => quality
}

/// An image of 1 or 3 channels of uint8 as the contents of a JPEG file.
#[track_caller]
pub fn encode_jpeg(image: impl IntoTensor, options: impl Into<EncodeJpeg>) -> Result<Tensor> {
    let options = options.into();
    op("EncodeJpeg")
        .input(image)
        .attr("quality", options.quality)
        .attr("progressive", options.progressive)
        .attr("optimize_size", options.optimize_size)
        .attr("chroma_downsampling", options.chroma_downsampling)
        .attr("density_unit", options.density_unit)
        .attr("x_density", options.x_density)
        .attr("y_density", options.y_density)
        .attr("xmp_metadata", options.xmp_metadata)
        .output()
}

/// Whether a string starts as a JPEG file does.
#[track_caller]
pub fn is_jpeg(contents: impl IntoTensor) -> Result<Tensor> {
    strings::substr(contents, 0, 3, ())?.equal(ByteString::from(b"\xff\xd8\xff"))
}
