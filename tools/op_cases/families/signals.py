"""Fourier transforms and audio."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from ..calls import Call, call, normal, unit


def calls() -> Iterator[Call]:
    for length in (5, 8):
        yield call("RFFT", input=normal(2, length), fft_length=[length])
        yield call("IRFFT", input=normal(2, length // 2 + 1, dtype="complex64"), fft_length=[length])
        yield call("RFFT2D", input=normal(2, 3, length), fft_length=[3, length])
        yield call("IRFFT2D", input=np.fft.rfft2(normal(3, length)).astype("complex64"), fft_length=[3, length])
    yield call("RFFT3D", input=normal(2, 3, 4), fft_length=[2, 3, 4]).without_gradients()
    yield call(
        "IRFFT3D", input=np.fft.rfftn(normal(2, 3, 4)).astype("complex64"), fft_length=[2, 3, 4]
    ).without_gradients()
    yield call("AudioSpectrogram", input=normal(30, 2), window_size=12, stride=5)
    yield call("Mfcc", spectrogram=unit(1, 2, 129), sample_rate=16000)
    sound = tf.audio.encode_wav(unit(3, 2), 8000).numpy()
    yield call("DecodeWav", contents=sound, desired_channels=3, desired_samples=5)
    yield call("DecodeWav", contents=sound[:-3])
