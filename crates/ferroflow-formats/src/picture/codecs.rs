//! The codecs, by way of the `image` crate.

use std::io::Cursor;

use image::codecs::gif::GifDecoder;
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{
    AnimationDecoder, ExtendedColorType as Color, ImageDecoder, ImageEncoder, ImageError, ImageFormat, ImageReader,
    Limits,
};

use super::{Encoding, Jpeg};
use crate::error::{ensure, error};
use crate::{ArrayData, DataType, Error, RawArray, Result, memory};

fn describe(cause: ImageError) -> Error {
    match cause {
        ImageError::Limits(_) => error!(TooLarge, "the image is too large: {cause}"),
        _ => error!(Corrupt, "not a valid PNG, JPEG, BMP or GIF image: {cause}"),
    }
}

/// The pixels as `[height, width, channels]` of uint8 or uint16, or for a GIF as `[frames, height, width, 4]`.
pub fn decode(bytes: &[u8], max_bytes: usize) -> Result<RawArray> {
    let (format, mut limits) = (image::guess_format(bytes).map_err(describe)?, Limits::default());
    limits.max_alloc = Some(max_bytes as u64);
    if format == ImageFormat::Gif {
        let mut decoder = GifDecoder::new(Cursor::new(bytes)).map_err(describe)?;
        decoder.set_limits(limits).map_err(describe)?;
        let ((width, height), mut pixels, mut frames) = (decoder.dimensions(), Vec::new(), 0);
        for frame in decoder.into_frames() {
            let frame = frame.map_err(describe)?.into_buffer();
            let fits = pixels.len() + frame.len() <= max_bytes && pixels.try_reserve(frame.len()).is_ok();
            ensure!(fits, TooLarge, "the animation is too large");
            pixels.extend_from_slice(&frame);
            frames += 1;
        }
        return RawArray::from_bytes(DataType::UInt8, vec![frames, height as usize, width as usize, 4], pixels);
    }
    // The decoder would fill in what a JPEG file lacks. A marker's bytes cannot occur inside a scan.
    let last = |marker: u8| bytes.windows(2).rposition(|pair| pair == [0xff, marker]);
    ensure!(format != ImageFormat::Jpeg || last(0xd9) > last(0xda), Corrupt, "the JPEG image is cut short");
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits);
    let decoder = reader.into_decoder().map_err(describe)?;
    let ((width, height), color) = (decoder.dimensions(), decoder.color_type());
    let mut pixels = memory::zeroed(memory::bounded(decoder.total_bytes(), 1, max_bytes)?)?;
    decoder.read_image(&mut pixels).map_err(describe)?;
    let dtype = if color.bytes_per_pixel() == color.channel_count() { DataType::UInt8 } else { DataType::UInt16 };
    RawArray::from_bytes(dtype, vec![height as usize, width as usize, color.channel_count().into()], pixels)
}

/// A file of pixels that are `[height, width, channels]` of uint8, or for PNG also of uint16.
pub fn encode(pixels: &RawArray, encoding: Encoding) -> Result<Vec<u8>> {
    pixels.check()?;
    let format = if matches!(encoding, Encoding::Png(_)) { "PNG" } else { "JPEG" };
    let unfit = || error!(InvalidArgument, "{format} cannot hold {} pixels of shape {:?}", pixels.dtype, pixels.shape);
    let (&[height @ (1..), width @ (1..), channels], ArrayData::Bytes(data)) = (&pixels.shape[..], &pixels.data) else {
        return Err(unfit());
    };
    let (level, colors) = match (encoding, pixels.dtype, channels) {
        (Encoding::Png(level), DataType::UInt16, 1..=4) => {
            (level, [Color::L16, Color::La16, Color::Rgb16, Color::Rgba16])
        }
        (Encoding::Png(level), DataType::UInt8, 1..=4) => (level, [Color::L8, Color::La8, Color::Rgb8, Color::Rgba8]),
        (Encoding::Jpeg(jpeg), DataType::UInt8, 1 | 3) => {
            let size = u16::try_from(width).ok().zip(height.try_into().ok()).ok_or_else(unfit)?;
            return encode_jpeg(data, size, channels, jpeg).map_err(|cause| error!(InvalidArgument, "{cause}"));
        }
        _ => return Err(unfit()),
    };
    let (width, height, mut file) =
        (width.try_into().map_err(|_| unfit())?, height.try_into().map_err(|_| unfit())?, Vec::new());
    let level = level.map_or(CompressionType::Default, CompressionType::Level);
    PngEncoder::new_with_quality(&mut file, level, FilterType::Adaptive)
        .write_image(data, width, height, colors[channels - 1])
        .map_err(|cause| error!(InvalidArgument, "{cause}"))?;
    Ok(file)
}

fn encode_jpeg(
    data: &[u8],
    (width, height): (u16, u16),
    channels: usize,
    jpeg: Jpeg,
) -> Result<Vec<u8>, jpeg_encoder::EncodingError> {
    use jpeg_encoder::{ChromaSubsamplingMethod, ColorType, Encoder, PixelDensity, PixelDensityUnit, SamplingFactor};
    const XMP_MARK: &[u8] = b"http://ns.adobe.com/xap/1.0/\0";

    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, jpeg.quality.max(1));
    let unit = if jpeg.is_metric { PixelDensityUnit::Centimeters } else { PixelDensityUnit::Inches };
    encoder.set_density(PixelDensity { density: jpeg.density, unit });
    encoder.set_sampling_factor(if jpeg.chroma_downsampling { SamplingFactor::F_2_2 } else { SamplingFactor::F_1_1 });
    encoder.set_chroma_subsampling_method(ChromaSubsamplingMethod::Average);
    encoder.set_progressive(jpeg.progressive);
    encoder.set_optimized_huffman_tables(jpeg.optimize_size);
    if !jpeg.xmp_metadata.is_empty() {
        encoder.add_app_segment(1, [XMP_MARK, jpeg.xmp_metadata].concat())?;
    }
    encoder.encode(data, width, height, if channels == 1 { ColorType::Luma } else { ColorType::Rgb })?;
    Ok(file)
}

/// A camera's note on which way is up: EXIF's number from 1 to 8, where 1 is upright.
///
/// # Errors
/// If the header is damaged.
pub fn orientation(bytes: &[u8]) -> Result<u8> {
    let reader = ImageReader::with_format(Cursor::new(bytes), image::guess_format(bytes).map_err(describe)?);
    Ok(reader.into_decoder().and_then(|mut decoder| decoder.orientation()).map_err(describe)?.to_exif())
}
