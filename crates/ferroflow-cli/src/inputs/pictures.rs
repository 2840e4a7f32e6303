//! Picture files, in the size and channels that an input wants.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use ferroflow::keras::utils::{ColorMode, LoadImg, load_img};
use ferroflow::{self as tf, ByteString, DType, Tensor, TensorSpec};

/// The values of black and white.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Range {
    #[value(name = "0..255")]
    Bytes,
    #[value(name = "0..1")]
    Unit,
    #[value(name = "-1..1")]
    Signed,
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}

pub fn is_picture(path: &Path) -> bool {
    super::files::has_extension(path, &["bmp", "gif", "jpeg", "jpg", "png", "webp"])
}

/// Whether the input leaves the height or the width to the picture.
pub fn takes_any_size(spec: &TensorSpec) -> bool {
    spec.dtype() != DType::String && Axes::of(spec).is_ok_and(|axes| axes.height.is_none() || axes.width.is_none())
}

struct Axes {
    height: Option<usize>,
    width: Option<usize>,
    channels: usize,
    is_channels_first: bool,
}

impl Axes {
    fn of(spec: &TensorSpec) -> Result<Self> {
        let (height, width, channels, is_channels_first) = match spec.shape().as_list().unwrap_or(vec![None; 4])[..] {
            [_, height, width, channels @ (None | Some(1 | 3 | 4))] => (height, width, channels.unwrap_or(3), false),
            [_, Some(channels @ (1 | 3 | 4)), height, width] => (height, width, channels, true),
            [_, height, width] => (height, width, 1, false),
            _ => bail!("an input of shape {} does not take pictures", spec.shape()),
        };
        Ok(Self { height, width, channels, is_channels_first })
    }
}

#[derive(Clone)]
pub enum Loader {
    /// For an input of strings, which such models decode themselves.
    Encoded,
    Pixels {
        options: LoadImg,
        is_channels_first: bool,
        range: Range,
    },
}

impl Loader {
    /// A size that the input leaves open is that of the `first` picture.
    pub fn new(spec: &TensorSpec, range: Range, first: &Path) -> Result<Self> {
        if spec.dtype() == DType::String {
            return Ok(Self::Encoded);
        }
        let axes = Axes::of(spec)?;
        let color_mode = match axes.channels {
            1 => ColorMode::Grayscale,
            3 => ColorMode::Rgb,
            _ => ColorMode::Rgba,
        };
        let options = LoadImg::new().color_mode(color_mode).interpolation("bilinear").exif_transpose(true);
        let [rows, columns] = match (axes.height, axes.width) {
            (Some(height), Some(width)) => [height, width],
            (height, width) => {
                let first = load_img(first, options.clone())?;
                [height.unwrap_or(first.shape().dim(0)?), width.unwrap_or(first.shape().dim(1)?)]
            }
        };
        ensure!(rows.saturating_mul(columns) <= 1 << 28, "pictures of {rows} by {columns} are too large");
        Ok(Self::Pixels {
            options: options.target_size([rows, columns]),
            is_channels_first: axes.is_channels_first,
            range,
        })
    }

    pub fn load(&self, file: &Path) -> tf::Result<Tensor> {
        let Self::Pixels { options, is_channels_first, range } = self else {
            let bytes = std::fs::read(file).map_err(|cause| tf::Error::from(cause).context(file.display()))?;
            return tf::constant(ByteString::from(bytes));
        };
        let pixels = load_img(file, options.clone())?;
        let pixels = if *is_channels_first { tf::transpose(pixels, [2, 0, 1])? } else { pixels };
        match range {
            Range::Bytes => Ok(pixels),
            Range::Unit => (tf::cast(pixels, DType::Float32)? / 255).eval(),
            Range::Signed => (tf::cast(pixels, DType::Float32)? / 127.5 - 1).eval(),
        }
    }

    pub fn batch(&self, files: &[PathBuf]) -> tf::Result<Tensor> {
        tf::stack(files.iter().map(|file| self.load(file)).collect::<tf::Result<Vec<_>>>()?, 0)
    }
}
