//! From pixels to a PNG or JPEG file.

use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{ExtendedColorType as Color, ImageEncoder};

use super::{Encoding, Jpeg};
use crate::error::error;
use crate::{ArrayData, DataType, RawArray, Result};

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
