//! Fourier transforms. Keras gives and takes a complex tensor as its real and imaginary parts.

use ferroflow_ops::signal;

use super::prelude::*;

definitions! { |a|
    in Some("math") => {
        ExtractSequences "x | sequence_length sequence_stride"
            signal::frame(a.x(), a.get("sequence_length")?, a.get("sequence_stride")?, ());
        FFT "x" parts(signal::fft(complex(a)));
        FFT2 "x" parts(signal::fft2d(complex(a)));
        IFFT2 "x" parts(signal::ifft2d(complex(a)));
        RFFT "x | fft_length" parts(signal::rfft(a.float(), fft_length(a)?));
        IRFFT "x | fft_length" signal::irfft(complex(a), fft_length(a)?);
        STFT "x | sequence_length sequence_stride fft_length window center" parts(short_time_transform(a));
        ISTFT "x | sequence_length sequence_stride fft_length length window center" inverse_short_time_transform(a);
    }
}

fn complex(a: &Arguments) -> Result<Tensor> {
    let [real, imaginary] = &a.list()?[..] else { bail!("it takes a real and an imaginary part") };
    tf::complex(real, imaginary)
}

fn parts(z: Result<Tensor>) -> Result<Tensors> {
    let z = z?;
    (math::real(&z), math::imag(&z)).into_tensors()
}

fn fft_length(a: &Arguments) -> Result<signal::FftLength> {
    let length = signal::FftLength::new();
    Ok(if a.has("fft_length") { length.fft_length(a.vector("fft_length")?) } else { length })
}

/// The window in the middle of `fft_length` zeros, unless it is `None`.
fn window(a: &Arguments, dtype: DType) -> Result<Option<Tensor>> {
    let (length, whole): (usize, usize) = (a.get("sequence_length")?, a.get("fft_length")?);
    ensure!(length <= whole, "sequence_length must be at most fft_length, not {length} for {whole}");
    let options = signal::Window::new().dtype(dtype);
    let values = match a.value("window").as_str() {
        _ if a.mentions("window") && !a.has("window") => return Ok(None),
        Some("hamming") => signal::hamming_window(length, options)?,
        Some("hann") => signal::hann_window(length, options)?,
        Some(other) => bail!("window must be hann, hamming or a tensor, not {other:?}"),
        None if a.has("window") => tf::ensure_shape(a.cast("window", dtype), [length])?,
        None => signal::hann_window(length, options)?,
    };
    let before = (whole - length) / 2;
    tf::pad(values, [[before, whole - length - before]], ()).map(Some)
}

fn short_time_transform(a: &Arguments) -> Result<Tensor> {
    let (mut x, length) = (a.float()?, a.get::<usize>("fft_length")?);
    if a.or("center", true)? {
        let margins = [vec![0; 2 * rank_of(x.shape())?.saturating_sub(1)], vec![length / 2; 2]].concat();
        x = tf::pad(x, tf::reshape(margins, [-1, 2]), tf::Pad::new().mode("REFLECT"))?;
    }
    let frames = signal::frame(&x, length, a.get("sequence_stride")?, ());
    signal::rfft(window(a, x.dtype())?.into_iter().fold(frames, tf::multiply), fft_length(a)?)
}

/// Adds frames up, each `stride` after the last.
fn overlapped(frames: &Tensor, stride: usize) -> Result<Tensor> {
    let (count, length) = (size_of(frames, -2)?, size_of(frames, -1)?);
    let places = tf::add(tf::expand_dims(tf::range(&count)? * size(stride), 1), tf::range(&length))?;
    let frames_first = move_axis(&move_axis(frames, -1, 0)?, -1, 0)?;
    move_axis(&math::unsorted_segment_sum(frames_first, places, (count - 1) * size(stride) + length)?, 0, -1)
}

fn inverse_short_time_transform(a: &Arguments) -> Result<Tensor> {
    let (length, stride): (usize, usize) = (a.get("fft_length")?, a.get("sequence_stride")?);
    let mut frames = signal::irfft(complex(a), fft_length(a)?)?;
    if let Some(window) = window(a, frames.dtype())? {
        // Each sample has been weighed by the square of the window, once for each frame that covers it.
        let phases = math::floormod(tf::range(size(length)?), size(stride))?;
        let weights = math::unsorted_segment_sum(tf::square(&window), &phases, size(stride))?;
        frames = (frames * window / tf::gather(weights, phases, 0)).eval()?;
    }
    let samples = overlapped(&frames, stride)?;
    let margin = if a.or("center", true)? { length as i64 / 2 } else { 0 };
    match a.get::<Option<i64>>("length")? {
        Some(wanted) => part(&samples, -1, margin..margin.saturating_add(wanted)),
        None if margin > 0 => part(&samples, -1, margin..-margin),
        None => Ok(samples),
    }
}
