//! WAV files of 16-bit PCM, the only kind that TensorFlow reads and writes.

use crate::Result;
use crate::error::{ensure, error};

const PCM: u16 = 1;
/// A header that names its real format further on, as files of more than two channels have.
const EXTENSIBLE: u16 = 0xfffe;

/// A sound.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wav {
    /// How many samples each instant has; at least one.
    pub channels: u16,
    /// Instants in a second.
    pub sample_rate: u32,
    /// The samples of one instant after another.
    pub samples: Vec<i16>,
}

impl Wav {
    /// Reads a whole file's bytes.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        ensure!(bytes.starts_with(b"RIFF") && bytes.get(8..12) == Some(b"WAVE"), Corrupt, "not a WAV file");
        let (format, data) = (chunk(&bytes[12..], b"fmt ")?, chunk(&bytes[12..], b"data")?);
        ensure!(format.len() >= 16, Corrupt, "the format chunk is too short");
        let field = |at: usize| u16::from_le_bytes([format[at], format[at + 1]]);
        let coding = if field(0) == EXTENSIBLE && format.len() >= 26 { field(24) } else { field(0) };
        let (channels, sample_rate, bits) = (field(2), u32::from(field(4)) | u32::from(field(6)) << 16, field(14));
        ensure!(
            coding == PCM && bits == 16,
            Unsupported,
            "only 16-bit PCM is supported, not {bits} bits of format {coding}"
        );
        ensure!(channels > 0, Corrupt, "there are no channels");
        let whole = data.len() - data.len() % (2 * usize::from(channels));
        Ok(Self {
            channels,
            sample_rate,
            samples: data[..whole].as_chunks().0.iter().map(|&pair| i16::from_le_bytes(pair)).collect(),
        })
    }

    /// A whole file's bytes.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let sizes = || {
            let (data, instant) = (u32::try_from(2 * self.samples.len()).ok()?, self.channels.checked_mul(2)?);
            Some((data.checked_add(36)?, data, instant, self.sample_rate.checked_mul(instant.into())?))
        };
        let (file, data, instant, second) =
            sizes().ok_or_else(|| error!(TooLarge, "the sound is too large for a WAV file"))?;
        let format = [
            &PCM.to_le_bytes()[..],
            &self.channels.to_le_bytes(),
            &self.sample_rate.to_le_bytes(),
            &second.to_le_bytes(),
            &instant.to_le_bytes(),
            &16u16.to_le_bytes(),
        ];
        let mut bytes =
            [b"RIFF", &file.to_le_bytes()[..], b"WAVEfmt \x10\0\0\0", &format.concat(), b"data", &data.to_le_bytes()]
                .concat();
        bytes.extend(self.samples.iter().flat_map(|sample| sample.to_le_bytes()));
        Ok(bytes)
    }
}

fn chunk<'a>(mut chunks: &'a [u8], name: &[u8; 4]) -> Result<&'a [u8]> {
    while let Some(([id @ .., a, b, c, d], rest)) = chunks.split_first_chunk::<8>() {
        let len = u32::from_le_bytes([*a, *b, *c, *d]) as usize;
        let body = rest.get(..len).ok_or_else(|| error!(Corrupt, "the file ends inside a chunk"))?;
        if id == name {
            return Ok(body);
        }
        chunks = rest.get(len.next_multiple_of(2)..).unwrap_or_default();
    }
    Err(error!(Corrupt, "there is no \"{}\" chunk", name.escape_ascii()))
}
