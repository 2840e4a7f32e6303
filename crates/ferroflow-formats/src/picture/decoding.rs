//! From a file to the pixels that TensorFlow reads in it, by way of the `image` crate.

use std::io::Cursor;

use image::codecs::gif::GifDecoder;
use image::codecs::png::PngDecoder;
use image::codecs::webp::WebPDecoder;
use image::{AnimationDecoder, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits};

use super::channels::{Grey, Pixels};
use super::layout;
use crate::error::{ensure, error};
use crate::{Error, RawArray, Result, memory};

fn describe(cause: ImageError) -> Error {
    match cause {
        ImageError::Limits(_) => error!(TooLarge, "the image is too large: {cause}"),
        _ => error!(Corrupt, "not a valid PNG, JPEG, BMP, GIF or WebP image: {cause}"),
    }
}

/// The pixels as `[height, width, channels]` of uint8 or uint16, or for GIF and WebP with an axis of frames before those.
///
/// `channels` is 1, 3 or 4, or `None` for the number that the file stores.
pub fn decode(bytes: &[u8], channels: Option<usize>, max_bytes: usize) -> Result<RawArray> {
    let mut limits = Limits::default();
    limits.max_alloc = Some(max_bytes as u64);
    let (pixels, own_channels, grey) = match image::guess_format(bytes).map_err(describe)? {
        ImageFormat::Gif => {
            let mut decoder = GifDecoder::new(Cursor::new(bytes)).map_err(describe)?;
            decoder.set_limits(limits).map_err(describe)?;
            (animation(decoder, max_bytes)?, Some(3), Grey::Luma)
        }
        ImageFormat::WebP => {
            let mut decoder = WebPDecoder::new(Cursor::new(bytes)).map_err(describe)?;
            decoder.set_limits(limits).map_err(describe)?;
            let mut pixels =
                if decoder.has_animation() { animation(decoder, max_bytes) } else { still(decoder, max_bytes) }?;
            pixels.frames.get_or_insert(1);
            (pixels, None, Grey::Luma)
        }
        ImageFormat::Png => {
            let decoder = PngDecoder::with_limits(Cursor::new(bytes), limits).map_err(describe)?;
            (still(decoder, max_bytes)?, layout::png_channels(bytes), Grey::Png { gamma: layout::png_gamma(bytes) })
        }
        ImageFormat::Bmp => {
            let mut pixels = still(open(bytes, ImageFormat::Bmp, limits)?, max_bytes)?;
            if let Some(opacities) = layout::bmp_opacities(bytes, pixels.height, pixels.width) {
                pixels = pixels.with_opacities(opacities)?;
            }
            (pixels, layout::is_grey_bmp(bytes).then_some(1), Grey::Luma)
        }
        ImageFormat::Jpeg => {
            // The decoder would fill in what the file lacks.
            let len = layout::jpeg_len(bytes).ok_or_else(|| error!(Corrupt, "the JPEG image is cut short"))?;
            (still(open(&bytes[..len], ImageFormat::Jpeg, limits)?, max_bytes)?, None, Grey::Luma)
        }
        other => return Err(error!(Corrupt, "not a valid PNG, JPEG, BMP, GIF or WebP image, but one in {other:?}")),
    };
    let channels = channels.or(own_channels).unwrap_or(pixels.channels);
    pixels.with_channels(channels, grey)?.into_array()
}

/// The height, width and channels of a JPEG file, from its header.
pub fn jpeg_shape(bytes: &[u8]) -> Result<[usize; 3]> {
    let decoder = open(bytes, ImageFormat::Jpeg, Limits::no_limits())?;
    let (width, height) = decoder.dimensions();
    Ok([height as usize, width as usize, decoder.color_type().channel_count().into()])
}

fn open(bytes: &[u8], format: ImageFormat, limits: Limits) -> Result<impl ImageDecoder> {
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits);
    reader.into_decoder().map_err(describe)
}

fn still(decoder: impl ImageDecoder, max_bytes: usize) -> Result<Pixels> {
    let ((width, height), color) = (decoder.dimensions(), decoder.color_type());
    let mut bytes = memory::zeroed(memory::bounded(decoder.total_bytes(), 1, max_bytes)?)?;
    decoder.read_image(&mut bytes).map_err(describe)?;
    let channels = usize::from(color.channel_count());
    let sample_size = usize::from(color.bytes_per_pixel()) / channels;
    Ok(Pixels { frames: None, height: height as usize, width: width as usize, channels, sample_size, bytes })
}

fn animation<'a>(decoder: impl AnimationDecoder<'a> + ImageDecoder, max_bytes: usize) -> Result<Pixels> {
    let (width, height) = decoder.dimensions();
    memory::bounded(u64::from(width) * u64::from(height), 4, max_bytes)?;
    let (mut bytes, mut frames) = (Vec::new(), 0);
    for frame in decoder.into_frames() {
        let frame = frame.map_err(describe)?.into_buffer();
        let fits = bytes.len() + frame.len() <= max_bytes && bytes.try_reserve(frame.len()).is_ok();
        ensure!(fits, TooLarge, "the animation is too large");
        bytes.extend_from_slice(&frame);
        frames += 1;
    }
    Ok(Pixels {
        frames: Some(frames),
        height: height as usize,
        width: width as usize,
        channels: 4,
        sample_size: 1,
        bytes,
    })
}

/// A camera's note on which way is up: EXIF's number from 1 to 8, where 1 is upright.
///
/// # Errors
/// If the header is damaged.
pub fn orientation(bytes: &[u8]) -> Result<u8> {
    let reader = ImageReader::with_format(Cursor::new(bytes), image::guess_format(bytes).map_err(describe)?);
    Ok(reader.into_decoder().and_then(|mut decoder| decoder.orientation()).map_err(describe)?.to_exif())
}
