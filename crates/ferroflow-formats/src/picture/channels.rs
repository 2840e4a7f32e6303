//! Between grey and colour, each with or without opacity.

use crate::{DataType, RawArray, Result, memory};

/// Decoded pixels, of grey or colour and then perhaps opacity.
pub(super) struct Pixels {
    pub frames: Option<usize>,
    pub height: usize,
    pub width: usize,
    pub channels: usize,
    /// The bytes of one channel of one pixel: 1 or 2.
    pub sample_size: usize,
    pub bytes: Vec<u8>,
}

/// How a colour becomes a grey.
#[derive(Clone, Copy)]
pub(super) enum Grey {
    /// The rounded luma of the stored values.
    Luma,
    /// As libpng does it for TensorFlow: in linear light, if the file says what its values are a power of.
    Png { gamma: Option<f64> },
}

impl Grey {
    fn of(self, color: [u16; 3], white: u16) -> u16 {
        /// The weights of red, green and blue, as libpng's fractions of 2¹⁵.
        const PNG_WEIGHTS: [f64; 3] = [9797.0 / 32768.0, 19234.0 / 32768.0, 3737.0 / 32768.0];
        /// libpng takes a gamma this near to 1 for 1.
        const GAMMA_TOLERANCE: f64 = 0.05;

        if color == [color[0]; 3] {
            return color[0];
        }
        let weighted = |[r, g, b]: [f64; 3], weights: [f64; 3]| r * weights[0] + g * weights[1] + b * weights[2];
        let raised = |value: f64, power: f64| ((value / f64::from(white)).powf(power) * f64::from(white)).round();
        let color = color.map(f64::from);
        let grey = match self {
            Self::Luma => weighted(color, [0.299, 0.587, 0.114]).round(),
            Self::Png { gamma: Some(gamma) } if gamma > 0.0 && (gamma - 1.0).abs() > GAMMA_TOLERANCE => {
                let linear = color.map(|value| raised(value, gamma.recip()));
                raised(weighted(linear, PNG_WEIGHTS).round(), gamma)
            }
            Self::Png { .. } if white == u16::MAX => weighted(color, PNG_WEIGHTS).round(),
            Self::Png { .. } => weighted(color, PNG_WEIGHTS).floor(),
        };
        grey as u16
    }
}

impl Pixels {
    /// The same picture with 1, 3 or 4 channels, or with the number that it has.
    pub(super) fn with_channels(self, channels: usize, grey: Grey) -> Result<Self> {
        if channels == self.channels {
            return Ok(self);
        }
        let size = self.sample_size;
        let white = if size == 1 { u8::MAX.into() } else { u16::MAX };
        let sources = self.bytes.chunks_exact(self.channels * size);
        let mut bytes = memory::zeroed(sources.len() * channels * size)?;
        for (source, target) in sources.zip(bytes.chunks_exact_mut(channels * size)) {
            let sample = |channel: usize| match size {
                1 => source[channel].into(),
                _ => u16::from_ne_bytes([source[2 * channel], source[2 * channel + 1]]),
            };
            let color = if self.channels < 3 { [sample(0); 3] } else { [0, 1, 2].map(sample) };
            let opacity = if matches!(self.channels, 2 | 4) { sample(self.channels - 1) } else { white };
            let samples =
                if channels == 1 { [grey.of(color, white); 4] } else { [color[0], color[1], color[2], opacity] };
            for (slot, sample) in target.chunks_exact_mut(size).zip(samples) {
                slot.copy_from_slice(&sample.to_le_bytes()[..size]);
            }
        }
        Ok(Self { channels, bytes, ..self })
    }

    /// A picture of bytes in colour, with these opacities.
    pub(super) fn with_opacities(self, opacities: impl Iterator<Item = u8>) -> Result<Self> {
        let mut pixels = self.with_channels(4, Grey::Luma)?;
        pixels.bytes.chunks_exact_mut(4).zip(opacities).for_each(|(pixel, opacity)| pixel[3] = opacity);
        Ok(pixels)
    }

    pub(super) fn into_array(self) -> Result<RawArray> {
        let dtype = if self.sample_size == 1 { DataType::UInt8 } else { DataType::UInt16 };
        let shape = Vec::from_iter(self.frames.into_iter().chain([self.height, self.width, self.channels]));
        RawArray::from_bytes(dtype, shape, self.bytes)
    }
}
