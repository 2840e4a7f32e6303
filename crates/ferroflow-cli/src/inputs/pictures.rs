//! Picture files, as a batch of the size and channels that an input wants.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use ferroflow::keras::utils::{ColorMode, LoadImg, load_img};
use ferroflow::{self as tf, ByteString, DType, Tensor, TensorSpec};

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
    let has = |wanted| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted));
    ["bmp", "gif", "jpeg", "jpg", "png"].into_iter().any(has)
}

/// An input of strings gets the files' bytes, which such models decode themselves.
pub fn batch(files: &[PathBuf], spec: &TensorSpec, range: Range) -> Result<Tensor> {
    if spec.dtype() == DType::String {
        let read =
            |file: &PathBuf| std::fs::read(file).map(ByteString::from).with_context(|| file.display().to_string());
        return Ok(Tensor::from_vec(files.iter().map(read).collect::<Result<_>>()?, [files.len()])?);
    }
    let sizes = spec.shape().as_list().unwrap_or(vec![None; 4]);
    let is_channels = |size: Option<usize>| matches!(size, None | Some(1 | 3 | 4));
    let (height, width, channels, is_channels_first) = match sizes[..] {
        [_, height, width, channels] if is_channels(channels) => (height, width, channels.unwrap_or(3), false),
        [_, Some(channels @ (1 | 3 | 4)), height, width] => (height, width, channels, true),
        [_, height, width] => (height, width, 1, false),
        _ => bail!("an input of shape {} does not take pictures", spec.shape()),
    };
    let color_mode = match channels {
        1 => ColorMode::Grayscale,
        3 => ColorMode::Rgb,
        _ => ColorMode::Rgba,
    };
    let options = LoadImg::new().color_mode(color_mode).interpolation("bilinear").exif_transpose(true);
    let first = load_img(files.first().context("there are no pictures")?, options.clone())?;
    let [rows, columns] = [height.unwrap_or(first.shape().dim(0)?), width.unwrap_or(first.shape().dim(1)?)];
    ensure!(rows.saturating_mul(columns) <= 1 << 28, "pictures of {rows} by {columns} are too large");
    let pictures = files.iter().map(|file| load_img(file, options.clone().target_size([rows, columns])));
    let batch = tf::stack(pictures.collect::<tf::Result<Vec<_>>>()?, 0)?;
    let batch = if is_channels_first { tf::transpose(batch, [0, 3, 1, 2])? } else { batch };
    Ok(match range {
        Range::Bytes => batch,
        Range::Unit => (tf::cast(batch, DType::Float32)? / 255).eval()?,
        Range::Signed => (tf::cast(batch, DType::Float32)? / 127.5 - 1).eval()?,
    })
}
