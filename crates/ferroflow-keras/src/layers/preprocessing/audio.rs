//! Layers that turn sound into spectrograms.

use tf::signal;

use crate::backend::epsilon;
use crate::initializers::{STFT, SignalWindow, WindowScaling};
use crate::layers::prelude::*;

named_enum! {
    /// What [`STFTSpectrogram`] returns of each frequency.
    SpectrogramMode "mode" {
        /// The logarithm of the magnitude.
        Log = "log",
        /// The magnitude.
        Magnitude = "magnitude",
        /// The power spectral density, with the negative frequencies counted in.
        Psd = "psd",
        /// The real part.
        Real = "real",
        /// The imaginary part.
        Imag = "imag",
        /// The phase.
        Angle = "angle",
        /// All real parts, followed by all imaginary ones.
        Stft = "stft",
    }
}

configurable! {
    /// Turns `[batch, samples]` of sound, or one clip, into `[batch, mel bins, frames]`.
    MelSpectrogram {
        new()
        options {
            /// The length of each transform; 2048 by default.
            fft_length: usize = 2048,
            /// The samples from one frame to the next; 512 by default.
            sequence_stride: usize = 512,
            /// The length of the window; by default `fft_length`.
            sequence_length: usize as some = None,
            /// `"hann"`, the default, `"hamming"`, the window's values, or `None`.
            window: SignalWindow as into = "hann".into(),
            /// The samples in a second; 16000 by default.
            sampling_rate: f64 = 16000.0,
            /// The number of bins; 128 by default.
            num_mel_bins: usize = 128,
            /// The lowest frequency; 20 by default.
            min_freq: f64 = 20.0,
            /// The highest frequency; by default half the sampling rate.
            max_freq: f64 as some = None,
            /// Whether the result is in decibels, as it is by default.
            power_to_db: bool = true,
            /// How many decibels below the batch's loudest value the result is cut off; 80 by default.
            top_db: f64 = 80.0,
            /// The power that magnitudes are raised to; 2 by default.
            mag_exp: f64 = 2.0,
            /// The least power that the logarithm is taken of; 1e-10 by default.
            min_power: f64 = 1e-10,
            /// The power that is 0 decibels; 1 by default.
            ref_power: f64 = 1.0,
        }
    }

    /// The short-time Fourier transform of `[batch, samples, channels]`, as convolutions whose kernels can train.
    STFTSpectrogram {
        new()
        options {
            /// By default `"log"`.
            mode: SpectrogramMode as into = SpectrogramMode::Log,
            /// The length of the window; 256 by default.
            frame_length: usize = 256,
            /// The samples from one frame to the next; by default half a window.
            frame_step: usize as some = None,
            /// The length of each transform; by default the least power of 2 that holds a window.
            fft_length: usize as some = None,
            /// By default `"hann"`.
            window: SignalWindow as into = "hann".into(),
            /// Whether the window is periodic, rather than symmetric.
            periodic: bool = false,
            /// By default `"density"`.
            scaling: Option<WindowScaling> = Some(WindowScaling::Density),
            /// `"valid"`, the default, or `"same"`.
            padding: Padding as into = Padding::Valid,
            /// Whether the frequencies and the channels each get an axis, as in an image.
            expand_dims: bool = false,
            /// By default the channels are last.
            data_format: DataFormat as into = DataFormat::ChannelsLast,
        }
        state { real_kernel: Option<Variable>, imag_kernel: Option<Variable>, }
    }
}

impl MelSpectrogram {
    /// The magnitudes of frames that are centred on their samples.
    fn magnitudes(&self, sound: &Tensor) -> Result<Tensor> {
        let length = self.sequence_length.unwrap_or(self.fft_length);
        Sizes([length, self.fft_length, self.sequence_stride, self.num_mel_bins]).check()?;
        let Some(spare) = self.fft_length.checked_sub(length) else {
            bail!("fft_length must be at least sequence_length");
        };
        let rank = rank_of(sound.shape())?;
        ensure!(rank > 0, "the sound must have an axis of samples");
        let margins = [vec![0; 2 * rank - 2], vec![self.fft_length as i64 / 2; 2]].concat();
        let padded = tf::pad(sound, Tensor::from_vec(margins, [rank, 2]), tf::Pad::new().mode("REFLECT"))?;
        // TensorFlow's periodic windows are symmetric where their length is odd.
        let window = match self.window.values(length, length.is_multiple_of(2))? {
            Some(values) => tf::pad(values, [[spare / 2, spare - spare / 2]], ())?,
            None => tf::ones([self.fft_length], DType::Float64)?,
        };
        let options = signal::Stft::new().fft_length(self.fft_length).window(tf::cast(window, sound.dtype()));
        tf::abs(signal::stft(padded, self.fft_length, self.sequence_stride, options))
    }

    /// `[frequencies, mel bins]`: a triangle for each bin. Unlike TensorFlow's matrix, it may reach past half the rate.
    fn filters(&self, dtype: DType) -> Result<Tensor> {
        let mel = |hertz: Tensor| (math::log1p(hertz / 700)? * 1127).eval();
        let highest = self.max_freq.unwrap_or((self.sampling_rate / 2.0).floor());
        let limits = mel(Tensor::from_vec(vec![self.min_freq, highest], [2])?)?;
        let edges = tf::linspace(limits.slice(s![0]), limits.slice(s![1]), self.num_mel_bins + 2)?;
        let (lower, centre, upper) = (edges.slice(s![..-2])?, edges.slice(s![1..-1])?, edges.slice(s![2..])?);
        let ends = Tensor::from_vec(vec![0.0, self.sampling_rate / 2.0], [2])?;
        let frequencies = tf::linspace(ends.slice(s![0]), ends.slice(s![1]), self.fft_length / 2 + 1)?;
        let mels = tf::expand_dims(mel(frequencies.slice(s![1..])?), 1)?;
        let rising = (&mels - &lower) / (&centre - &lower);
        let falling = (&upper - &mels) / (&upper - &centre);
        tf::cast(tf::pad(tf::maximum(tf::minimum(rising, falling), 0), [[1, 0], [0, 0]], ()), dtype)
    }

    fn decibels(&self, power: Tensor) -> Result<Tensor> {
        let reference = 10.0 * self.ref_power.abs().max(self.min_power).log10();
        let level =
            (math::log(tf::maximum(power, self.min_power))? * (10.0 / std::f64::consts::LN_10) - reference).eval()?;
        tf::maximum(&level, tf::reduce_max(&level, ())? - self.top_db)
    }
}

impl Layer for MelSpectrogram {
    configured!();
    dtype_rule!(Float);

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let given = inputs.single()?;
        let dtype = if given.dtype() == DType::Float64 { DType::Float64 } else { DType::Float32 };
        let power = math::pow(self.magnitudes(&tf::cast(given, dtype)?), self.mag_exp)?;
        let mut by_bin = crate::layers::dense::project(&power, &self.filters(dtype)?, None)?;
        if self.power_to_db {
            by_bin = self.decibels(by_bin)?;
        }
        tf::cast(move_axis(&by_bin, -1, -2), given.dtype()).into_tensors()
    }
}

impl STFTSpectrogram {
    /// `[signals, frames, values]` from `[signals, samples, 1]`.
    fn spectra(&self, signals: &Tensor) -> Result<Tensor> {
        let step = self.frame_step.unwrap_or(self.frame_length / 2);
        let part = |kernel| nn::conv1d(signals, built::<Variable>(kernel)?, step, self.padding.text()?, ());
        let (real, imaginary) = (|| part(&self.real_kernel), || part(&self.imag_kernel));
        let power = || tf::add(tf::square(real()), tf::square(imaginary()));
        let magnitude = || tf::sqrt(tf::maximum(power(), epsilon()));
        match self.mode {
            SpectrogramMode::Real => real(),
            SpectrogramMode::Imag => imaginary(),
            SpectrogramMode::Angle => math::atan2(imaginary(), real()),
            SpectrogramMode::Stft => tf::concat([real(), imaginary()], -1),
            SpectrogramMode::Magnitude => magnitude(),
            SpectrogramMode::Psd => {
                let power = power()?;
                tf::add(&power, tf::pad(power.slice(s![.., .., 1..-1]), [[0, 0], [0, 0], [1, 1]], ()))
            }
            _ => math::log(magnitude()),
        }
    }
}

impl Layer for STFTSpectrogram {
    configured!();

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let length = self.frame_length;
        Sizes([length]).check()?;
        let fft_length = self.fft_length.unwrap_or(length.next_power_of_two());
        ensure!(fft_length >= length, "fft_length must be at least frame_length");
        ensure!(
            (1..=length).contains(&self.frame_step.unwrap_or(length / 2)),
            "frame_step must be from 1 to frame_length"
        );
        ensure!(self.padding != Padding::Causal, "padding must be valid or same");
        let kernel = |side: &str| {
            let first = STFT::new().side(side).window(self.window.clone()).scaling(self.scaling.clone());
            let rules = Weight::new().initializer(first.periodic(self.periodic));
            context.add_weight(&format!("{side}_kernel"), [length, 1, fft_length / 2 + 1], rules)
        };
        let real = (self.mode != SpectrogramMode::Imag).then(|| kernel("real")).transpose()?;
        let imaginary = (self.mode != SpectrogramMode::Real).then(|| kernel("imag")).transpose()?;
        (self.real_kernel, self.imag_kernel) = (real, imaginary);
        Ok(())
    }

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        check_rank(inputs.single()?.shape(), 3)?;
        let x = move_axis(&inputs[0], self.data_format.channel_axis(), 1)?;
        let (batch, channels) = (size_of(&x, 0)?, size_of(&x, 1)?);
        let signals = tf::reshape(&x, tf::stack([(&batch * &channels).eval(), size_of(&x, 2), size(1)], 0))?;
        let spectra = self.spectra(&signals)?;
        let (frames, values) = (size_of(&spectra, 1)?, size_of(&spectra, 2)?);
        let by_channel = tf::reshape(spectra, tf::stack([&batch, &channels, &frames, &values], 0))?;
        if self.expand_dims {
            return move_axis(&by_channel, 1, self.data_format.channel_axis()).into_tensors();
        }
        let joined =
            tf::reshape(move_axis(&by_channel, 1, 2), tf::stack([batch, frames, (channels * values).eval()?], 0))?;
        move_axis(&joined, -1, self.data_format.channel_axis()).into_tensors()
    }
}
