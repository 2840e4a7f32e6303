//! `tf.signal`.
//!
//! ```
//! # use ferroflow::{self as tf, signal};
//! let spectrum = signal::rfft([1f32, 0., -1., 0.], ())?;
//! assert_eq!(tf::abs(spectrum)?.to_vec::<f32>()?, [0., 2., 0.]);
//! # tf::Result::<()>::Ok(())
//! ```

pub(crate) mod ops;

use std::f64::consts::TAU;

use ferroflow_core::internal::TensorOption;
use ferroflow_core::internal::ops::{as_vector, op_functions, resolve_axis};
use ferroflow_core::raw_ops::op;
use ferroflow_core::{self as tf, DType, IntoTensor, Result, Tensor, ensure, error, math, options, s};

op_functions! {
    /// The discrete Fourier transform of complex numbers along the last axis.
    fft(input) = "FFT";
    /// The inverse of [`fft`].
    ifft(input) = "IFFT";
    /// [`fft`] along the last two axes.
    fft2d(input) = "FFT2D";
    /// The inverse of [`fft2d`].
    ifft2d(input) = "IFFT2D";
    /// [`fft`] along the last three axes.
    fft3d(input) = "FFT3D";
    /// The inverse of [`fft3d`].
    ifft3d(input) = "IFFT3D";
}

options! {
    /// Python's lone `fft_length` keyword: a length, one for each axis, or `()` for the input's own.
    FftLength {
        /// The sizes of the real signal. The input is cut or padded with zeros to fit them.
        fft_length: TensorOption as tensor = None,
    }
    from i32, usize, [i32; 1], [i32; 2], [i32; 3], &Tensor => fft_length
}

#[track_caller]
fn real_transform(name: &str, axes: i64, input: Tensor, options: FftLength) -> Result<Tensor> {
    let sizes = tf::shape(&input, ())?.slice(s![-axes..])?;
    let is_inverse = name.starts_with('I');
    let lengths = match options.fft_length {
        Some(lengths) => as_vector(tf::cast(lengths, DType::Int32)),
        None if is_inverse => {
            tf::concat([sizes.slice(s![..-1]), math::maximum((sizes.slice(s![-1..])? - 1) * 2, 0)], 0)
        }
        None => Ok(sizes),
    };
    let real = input.dtype().real_dtype();
    let complex = if real == DType::Float64 { DType::Complex128 } else { DType::Complex64 };
    op(name).input(input).input(lengths).attr("Treal", real).attr("Tcomplex", complex).output()
}

macro_rules! real_transforms {
    ($($(#[$doc:meta])* $name:ident = $op:literal $axes:literal;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(input: impl IntoTensor, fft_length: impl Into<FftLength>) -> Result<Tensor> {
            real_transform($op, $axes, input.into_tensor()?, fft_length.into())
        }
    )*};
}

real_transforms! {
    /// The frequencies that are not negative of a real signal along the last axis: `fft_length / 2 + 1` of them.
    rfft = "RFFT" 1;
    /// The inverse of [`rfft`]. By default the signal's length is even.
    irfft = "IRFFT" 1;
    /// [`rfft`] along the last two axes.
    rfft2d = "RFFT2D" 2;
    /// The inverse of [`rfft2d`].
    irfft2d = "IRFFT2D" 2;
    /// [`rfft`] along the last three axes.
    rfft3d = "RFFT3D" 3;
    /// The inverse of [`rfft3d`].
    irfft3d = "IRFFT3D" 3;
}

options! {
    /// The keyword arguments of [`frame`].
    Frame {
        /// Whether frames that start inside the signal but reach past its end are padded, rather than dropped.
        pad_end: bool = false,
        /// What pads them; zero by default.
        pad_value: TensorOption as tensor = None,
        /// The axis of time; the last by default.
        axis: i64 = -1,
    }
}

/// Replaces the axis of time by two: one frame for each `frame_step` samples, and `frame_length` samples in each.
#[track_caller]
pub fn frame(
    signal: impl IntoTensor,
    frame_length: usize,
    frame_step: usize,
    options: impl Into<Frame>,
) -> Result<Tensor> {
    let mut signal = signal.into_tensor()?;
    let Frame { pad_end, pad_value, axis } = options.into();
    ensure!(frame_step > 0, "frame: frame_step must be positive");
    let samples = tf::shape(&signal, DType::Int64)?.slice(s![axis])?;
    let last_start = (&samples - if pad_end { 1 } else { frame_length }).eval()?;
    let count = math::maximum(last_start.floordiv(frame_step)? + 1, 0)?;
    let mut indices = (tf::expand_dims(tf::range(count)? * frame_step, 1)? + tf::range(frame_length)).eval()?;
    if pad_end {
        // One further sample holds the padding, and stands for all that are past the end.
        let rank = signal.rank().ok_or_else(|| error!(InvalidArgument, "frame: pad_end needs a known rank"))?;
        let mut paddings = vec![[0, 0]; rank];
        paddings[resolve_axis(axis, rank)?] = [0, 1];
        signal = tf::pad(signal, paddings, pad_value.into_iter().fold(tf::Pad::new(), tf::Pad::constant_values))?;
        indices = math::minimum(indices, samples)?;
    }
    tf::gather(signal, indices, axis)
}

options! {
    /// The keyword arguments of [`hann_window`] and [`hamming_window`]. A dtype converts into it.
    Window {
        /// Whether a window of even length is one period, which is the default, rather than symmetric.
        periodic: bool = true,
        /// The dtype; float32 by default.
        dtype: DType = DType::Float32,
    }
    from DType => dtype
}

fn raised_cosine(len: usize, level: f64, Window { periodic, dtype }: Window) -> Result<Tensor> {
    if len <= 1 {
        return tf::ones([len], dtype);
    }
    let period = if periodic && len.is_multiple_of(2) { len } else { len - 1 };
    let angles = tf::cast(tf::range(len), DType::Float64)? * (TAU / period as f64);
    tf::cast(level - math::cos(angles)? * (1.0 - level), dtype)
}

/// The Hann window.
pub fn hann_window(window_length: usize, options: impl Into<Window>) -> Result<Tensor> {
    raised_cosine(window_length, 0.5, options.into())
}

/// The Hamming window.
pub fn hamming_window(window_length: usize, options: impl Into<Window>) -> Result<Tensor> {
    raised_cosine(window_length, 0.54, options.into())
}

options! {
    /// The keyword arguments of [`stft`].
    Stft {
        /// The length of each transform; by default the least power of two that holds a frame.
        fft_length: usize as some = None,
        /// What each frame is multiplied by; a periodic Hann window by default.
        window: TensorOption as tensor = None,
        /// See [`Frame::pad_end`].
        pad_end: bool = false,
    }
}

/// The short-time Fourier transform along the last axis, of shape `[..., frames, fft_length / 2 + 1]`.
#[track_caller]
pub fn stft(
    signals: impl IntoTensor,
    frame_length: usize,
    frame_step: usize,
    options: impl Into<Stft>,
) -> Result<Tensor> {
    let Stft { fft_length, window, pad_end } = options.into();
    let frames = frame(signals, frame_length, frame_step, Frame::new().pad_end(pad_end))?;
    let window = window.unwrap_or_else(|| hann_window(frame_length, frames.dtype()).into_operand());
    rfft(frames * window, fft_length.unwrap_or(frame_length.next_power_of_two()))
}

/// The mel scale of HTK.
pub(crate) fn hertz_to_mel(hertz: f64) -> f64 {
    1127.0 * (hertz / 700.0).ln_1p()
}

options! {
    /// The keyword arguments of [`linear_to_mel_weight_matrix`].
    MelWeights {
        /// The number of filters; 20 by default.
        num_mel_bins: usize = 20,
        /// The number of frequencies, which is `fft_length / 2 + 1`; 129 by default.
        num_spectrogram_bins: usize = 129,
        /// Samples in a second; 8000 by default.
        sample_rate: f64 = 8000.0,
        /// Where the lowest filter starts; 125 Hz by default.
        lower_edge_hertz: f64 = 125.0,
        /// Where the highest filter ends; 3800 Hz by default.
        upper_edge_hertz: f64 = 3800.0,
        /// The dtype; float32 by default.
        dtype: DType = DType::Float32,
    }
}

/// Triangular filters, one to a column, that turn a spectrogram into one on the mel scale.
///
/// # Errors
/// Unless there are filters, and their edges are in order and at most half the sample rate.
pub fn linear_to_mel_weight_matrix(options: impl Into<MelWeights>) -> Result<Tensor> {
    let MelWeights {
        num_mel_bins: filters,
        num_spectrogram_bins: bins,
        sample_rate,
        lower_edge_hertz: low,
        upper_edge_hertz: high,
        dtype,
    } = options.into();
    ensure!(
        filters > 0 && 0.0 <= low && low < high && high <= sample_rate / 2.0,
        "linear_to_mel_weight_matrix: {filters} filters from {low} to {high} Hz do not fit a sample rate of {sample_rate}"
    );
    let spacing = (hertz_to_mel(high) - hertz_to_mel(low)) / (filters as f64 + 1.0);
    let mut weights = Tensor::zeros(DType::Float64, &[bins, filters])?;
    for (bin, row) in weights.data_mut::<f64>().chunks_mut(filters).enumerate().skip(1) {
        let mel = hertz_to_mel(sample_rate / 2.0 * bin as f64 / (bins - 1) as f64);
        mel_filters(row, (mel - hertz_to_mel(low)) / spacing);
    }
    tf::cast(weights, dtype)
}

/// Each filter's weight for a frequency that is `place` spacings above the lower edge.
pub(crate) fn mel_filters(weights: &mut [f64], place: f64) {
    (1..).zip(weights).for_each(|(peak, weight)| *weight = (1.0 - (place - f64::from(peak)).abs()).max(0.0));
}
