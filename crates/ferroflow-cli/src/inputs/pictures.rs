//! PNG and JPEG files, as a batch of the size and channels that an input wants.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use ferroflow::{self as tf, ByteString, DType, Tensor, TensorSpec};
use image::{DynamicImage, ImageDecoder, ImageReader, imageops::FilterType};

/// The values of black and white.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Range {
    #[value(name = "0..255")]
    Bytes,
    #[value(name = "0..1")]
    Unit,
    #[value(name = "-1..1")]
    Signed,
}

pub fn is_picture(path: &Path) -> bool {
    image::ImageFormat::from_path(path).is_ok()
}

fn decode(path: &Path) -> Result<DynamicImage> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    // Cameras store pictures as the sensor saw them, with a note on which way is up.
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    Ok(picture)
}

/// An input of strings gets the files' bytes, which such models decode themselves.
pub fn batch(files: &[PathBuf], spec: &TensorSpec, range: Range) -> Result<Tensor> {
    let in_file = |file: &Path| file.display().to_string();
    if spec.dtype() == DType::String {
        let bytes = files.iter().map(|file| Ok(ByteString::from(std::fs::read(file).with_context(|| in_file(file))?)));
        return Ok(Tensor::from_vec(bytes.collect::<Result<_>>()?, [files.len()])?);
    }
    let sizes = spec.shape().as_list().unwrap_or(vec![None; 4]);
    let is_channels = |size: Option<usize>| matches!(size, None | Some(1 | 3 | 4));
    let (mut height, mut width, channels, is_channels_first) = match sizes[..] {
        [_, height, width, channels] if is_channels(channels) => (height, width, channels.unwrap_or(3), false),
        [_, Some(channels @ (1 | 3 | 4)), height, width] => (height, width, channels, true),
        [_, height, width] => (height, width, 1, false),
        _ => bail!("an input of shape {} does not take pictures", spec.shape()),
    };
    let mut pixels = Vec::new();
    for file in files {
        let mut picture = decode(file).with_context(|| in_file(file))?;
        let rows = *height.get_or_insert(picture.height() as usize);
        let columns = *width.get_or_insert(picture.width() as usize);
        ensure!(rows.saturating_mul(columns) <= 1 << 28, "pictures of {rows} by {columns} are too large");
        if (picture.height() as usize, picture.width() as usize) != (rows, columns) {
            picture = picture.resize_exact(columns.try_into()?, rows.try_into()?, FilterType::Triangle);
        }
        pixels.extend(match channels {
            1 => picture.into_luma8().into_raw(),
            3 => picture.into_rgb8().into_raw(),
            _ => picture.into_rgba8().into_raw(),
        });
    }
    let batch = Tensor::from_vec(pixels, [files.len(), height.unwrap_or(0), width.unwrap_or(0), channels])?;
    let batch = if is_channels_first { tf::transpose(batch, [0, 3, 1, 2])? } else { batch };
    Ok(match range {
        Range::Bytes => batch,
        Range::Unit => (tf::cast(batch, DType::Float32)? / 255).eval()?,
        Range::Signed => (tf::cast(batch, DType::Float32)? / 127.5 - 1).eval()?,
    })
}
