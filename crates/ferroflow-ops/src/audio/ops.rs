//! WAV files, and the features that speech models take from them.

use std::f64::consts::PI;

use ferroflow_formats::wav::Wav;

use crate::prelude::*;
use crate::signal::{self, hertz_to_mel};

const FULL_SCALE: f32 = 32768.0;

pub(crate) fn ops() -> Vec<OpDef> {
    let ops = [
        OpDef::new("DecodeWav", "(contents: string) -> (audio: float32, sample_rate: int32)")
            .attrs("desired_channels: int = -1; desired_samples: int = -1")
            .shape(|args| {
                args.ranked::<0>(0)?;
                Ok(vec![[args.int("desired_samples"), args.int("desired_channels")].into(), TensorShape::scalar()])
            })
            .kernel(decode),
        OpDef::new("EncodeWav", "(audio: float32, sample_rate: int32) -> (contents: string)")
            .shape(|args| Ok(args.ranked::<2>(0).and(args.ranked::<0>(1)).map(drop)?))
            .kernel(|call| {
                let channels = u16::try_from(call.input(0).dims()[1]).unwrap_or(0);
                let sample_rate = u32::try_from(call.input(1).ints()[0]).unwrap_or(0);
                ensure!(
                    channels > 0 && sample_rate > 0,
                    "there must be from 1 to 65535 channels, and a positive sample_rate"
                );
                let samples =
                    call.input(0).data::<f32>().iter().map(|sample| (sample * FULL_SCALE).round() as i16).collect();
                tf::ByteString::from(Wav { channels, sample_rate, samples }.encode()?).into_tensor()
            }),
        OpDef::new("AudioSpectrogram", "(input: float32) -> (spectrogram: float32)")
            .attrs("window_size: int; stride: int; magnitude_squared: bool = false")
            .shape(|args| {
                let [samples, channels] = args.ranked(0)?;
                let size = args.int("window_size");
                let stride = args.int("stride");
                ensure!(size > 1 && stride > 0, "window_size must be at least 2, and stride at least 1");
                let frames = dim::known(samples)
                    .map(|samples| samples.checked_sub(size as usize).map_or(0, |rest| rest / stride as usize + 1));
                Ok([channels, frames.unwrap_or(dim::UNKNOWN), (size as usize).next_power_of_two() / 2 + 1])
            })
            .composed(|call| {
                let (size, stride) = (call.int("window_size") as usize, call.int("stride") as usize);
                let window =
                    0.5 - math::cos(tf::cast(tf::range(size), DType::Float64)? * (2.0 * PI / size as f64))? * 0.5;
                let frames =
                    signal::frame(tf::cast(tf::transpose(call.input(0), [1, 0]), DType::Float64), size, stride, ())?;
                let sizes = math::abs(signal::rfft(frames * window, size.next_power_of_two()))?;
                tf::cast(if call.flag("magnitude_squared") { math::square(sizes)? } else { sizes }, DType::Float32)
            }),
        OpDef::new("Mfcc", "(spectrogram: float32, sample_rate: int32) -> (output: float32)")
            .attrs("upper_frequency_limit: float = 4000; lower_frequency_limit: float = 20")
            .attrs("filterbank_channel_count: int = 40; dct_coefficient_count: int = 13")
            .shape(|args| {
                let [channels, frames, bins] = args.ranked(0)?;
                let [] = args.ranked(1)?;
                let count = args.int("dct_coefficient_count");
                let is_valid = bins > 1 && (1..=args.int("filterbank_channel_count")).contains(&count);
                ensure!(
                    is_valid,
                    "there must be two frequencies or more, and from one coefficient to one for each filter"
                );
                Ok([channels, frames, count as usize])
            })
            .composed(mfcc),
    ];
    ops.map(OpDef::not_differentiable).into()
}

fn decode(call: &mut Call) -> Result<[Tensor; 2]> {
    let wav = Wav::decode(&call.input(0).strings()[0]).map_err(|cause| error!(InvalidArgument, "{cause}"))?;
    let channels = usize::from(wav.channels);
    let desired = call.output_dims(0);
    let dims =
        [dim::known(desired[0]).unwrap_or(wav.samples.len() / channels), dim::known(desired[1]).unwrap_or(channels)];
    let mut audio = Tensor::zeros(DType::Float32, &dims)?;
    for (out, instant) in audio.data_mut::<f32>().chunks_mut(dims[1].max(1)).zip(wav.samples.chunks(channels)) {
        // Channels that the file lacks repeat its last.
        out.iter_mut().enumerate().for_each(|(at, out)| *out = f32::from(instant[at.min(channels - 1)]) / FULL_SCALE);
    }
    Ok([audio, wav.sample_rate.into_tensor_like(DType::Int32)?])
}

fn mfcc(call: &mut Call) -> Result<Tensor> {
    let bins = call.input(0).dims()[2];
    let filters = call.int("filterbank_channel_count") as usize;
    let rate = call.input(1).ints()[0];
    let [low, high] = ["lower_frequency_limit", "upper_frequency_limit"].map(|name| f64::from(call.float(name)));
    ensure!(rate > 0 && 0.0 <= low && low < high, "sample_rate must be positive, and the frequency limits in order");
    let bin_width = 0.5 * rate as f64 / (bins - 1) as f64;
    let spacing = (hertz_to_mel(high) - hertz_to_mel(low)) / (filters as f64 + 1.0);
    let mut weights = Tensor::zeros(DType::Float64, &[bins, filters])?;
    let used = (1.5 + low / bin_width) as usize..=(high / bin_width) as usize;
    for (bin, row) in weights.data_mut::<f64>().chunks_mut(filters).enumerate().filter(|(bin, _)| used.contains(bin)) {
        signal::mel_filters(row, (hertz_to_mel(bin as f64 * bin_width) - hertz_to_mel(low)) / spacing);
    }
    let indices = |count: usize| tf::cast(tf::range(count), DType::Float64);
    let angles = tf::expand_dims(indices(filters)? + 0.5, 1)? * indices(call.output_dims(0)[2]) * (PI / filters as f64);
    let energies = math::sqrt(tf::cast(call.input(0), DType::Float64))?.matmul(weights);
    tf::cast(
        math::log(math::maximum(energies, 1e-12))?.matmul(math::cos(angles)? * (2.0 / filters as f64).sqrt()),
        DType::Float32,
    )
}
