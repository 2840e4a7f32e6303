//! `tf::signal` and `tf::audio`. The expected values are TensorFlow's.

use ferroflow::signal::{self, Frame};
use ferroflow::{self as tf, IntoTensor, Result, Tensor, audio, math};

use crate::support::{assert_close, assert_invalid, assert_same};

fn parts(z: impl IntoTensor) -> Result<Tensor> {
    let z = z.into_tensor()?;
    (math::real(&z), math::imag(&z)).into_tensor()
}

#[test]
fn complex_transforms_and_their_inverses() -> Result<()> {
    let x = tf::complex([1f32, 2., 3., 4.], 0)?;
    assert_close(parts(signal::fft(&x)), [[10, -2, -2, -2], [0, 2, 0, -2]]);
    assert_close(parts(signal::ifft(signal::fft(&x))), parts(&x));
    let (square, cube) = (tf::reshape(&x, [2, 2])?, tf::reshape(&x, [2, 1, 2])?);
    assert_close(math::real(signal::fft2d(&square)), [[10, -2], [-4, 0]]);
    assert_close(math::real(signal::ifft2d(&square)), [[2.5, -0.5], [-1., 0.]]);
    assert_close(math::real(signal::fft3d(&cube)), [[[10, -2]], [[-4, 0]]]);
    assert_close(parts(signal::ifft3d(signal::fft3d(&cube))), parts(&cube));
    assert_invalid(signal::fft2d(x), "rank 2");
    Ok(())
}

#[test]
fn real_transforms_cut_and_pad() -> Result<()> {
    assert_close(parts(signal::rfft([1., 2., 3.], 4)), [[6, -2, 2], [0, -2, 0]]);
    assert_close(parts(signal::rfft([1., 2., 3.], 2)), [[3, -1], [0, 0]]);
    assert_close(signal::irfft(signal::rfft([1., 2., 3.], ()), 3), [1, 2, 3]);
    let x = tf::reshape(tf::range(12f32), [2, 3, 2])?;
    assert_close(signal::irfft2d(signal::rfft2d(&x, ()), ()), &x);
    assert_close(signal::irfft3d(signal::rfft3d(&x, ()), ()), &x);
    Ok(())
}

#[test]
fn frames_windows_and_spectrograms() {
    assert_same(signal::frame([1, 2, 3, 4], 3, 2, ()), [[1, 2, 3]]);
    assert_same(signal::frame([1, 2, 3, 4], 3, 2, Frame::new().pad_end(true).pad_value(9)), [[1, 2, 3], [3, 4, 9]]);
    assert_same(signal::frame([[1], [2], [3]], 2, 1, Frame::new().axis(0)), [[[1], [2]], [[2], [3]]]);
    assert_same(signal::frame([1], 3, 1, ()), [[0; 3]; 0]);
    assert_close(signal::hann_window(4, ()), [0., 0.5, 1., 0.5]);
    assert_close(signal::hann_window(5, ()), [0., 0.5, 1., 0.5, 0.]);
    assert_close(signal::hamming_window(4, signal::Window::new().periodic(false)), [0.08, 0.77, 0.77, 0.08]);
    assert_close(tf::abs(signal::stft(tf::range(7f32), 3, 2, ())), [[1; 3], [3; 3], [5; 3]]);
    let filters =
        signal::linear_to_mel_weight_matrix(signal::MelWeights::new().num_mel_bins(2).num_spectrogram_bins(5));
    assert_close(filters, [[0., 0.], [0.721447, 0.278553], [0., 0.903344], [0., 0.346155], [0., 0.]]);
}

#[test]
fn a_sound_survives_a_wav_file() -> Result<()> {
    let (sound, rate) = audio::decode_wav(audio::encode_wav([[0.5f32, -2.], [0.25, 0.]], 8000), ())?;
    assert_same(sound, [[0.5f32, -1.], [0.25, 0.]]);
    assert_same(rate, 8000);
    assert_invalid(audio::decode_wav("RIFF", ()), "not a WAV file");
    Ok(())
}
