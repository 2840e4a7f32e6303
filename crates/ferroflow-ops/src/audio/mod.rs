//! `tf.audio`: WAV files of 16-bit PCM. A sound is float32 from -1 to 1, of shape `[samples, channels]`.

pub(crate) mod ops;

use ferroflow_core::internal::ops::op_functions;
use ferroflow_core::raw_ops::op;
use ferroflow_core::{IntoTensor, Result, Tensor, options};

op_functions! {
    /// A sound as the contents of a file. Values out of range are clipped.
    encode_wav(audio, sample_rate) = "EncodeWav";
}

options! {
    /// The keyword arguments of [`decode_wav`].
    DecodeWav {
        /// The channels to keep, with the last repeated if the file has fewer; all by default.
        desired_channels: i64 = -1,
        /// The samples to cut or pad the sound to; all by default.
        desired_samples: i64 = -1,
    }
}

/// The sound in a file's contents, and its sample rate.
///
/// # Errors
/// If the file is broken, or is not 16-bit PCM.
#[track_caller]
pub fn decode_wav(contents: impl IntoTensor, options: impl Into<DecodeWav>) -> Result<(Tensor, Tensor)> {
    let DecodeWav { desired_channels, desired_samples } = options.into();
    let call = op("DecodeWav").input(contents).attr("desired_channels", desired_channels);
    call.attr("desired_samples", desired_samples).unpack().map(Into::into)
}
