"""Records what real Keras computes for the layers of images and sound, the rarer ones, and those of Keras 2 alone.

Usage: python tools/keras_layer_records.py crates/ferroflow/tests/keras/records
"""

import gzip
import json
import sys
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from keras import layers as L
from keras.src.applications.convnext import LayerScale, StochasticDepth
from keras.src.applications.inception_resnet_v2 import CustomScaleLayer
from keras_records import FIRST, IDS, RNG, WORDS, floats, record, stored

Record = dict[str, Any]
BOXES: dict[str, Any] = {"bounding_box_format": "xyxy"}


def pixels(*shape: int) -> Any:
    return RNG.integers(0, 256, (2, *shape)).astype("float32")


def without_gradients(layer: Any, x: Any, **call: Any) -> Record:
    """For layers whose gradients are undefined, or depend on the last digits of large outputs."""
    return record(layer, x, **call) | {"gradients": None}


def image_layers() -> list[Record]:
    """A range of one value makes a random layer repeatable. The others are recorded outside of training."""
    unit = {"value_range": (0, 1)}
    fixed = [
        L.RandomColorDegeneration((0.4, 0.4), **unit),
        L.RandomColorJitter(brightness_factor=(0.1, 0.1), contrast_factor=(0, 0), saturation_factor=(0.3, 0.3), **unit),
        L.RandomErasing((1, 1), (1, 1), fill_value=0.5, **unit),
        L.RandomGaussianBlur((1, 1), (3, 5), (0.8, 0.8), **unit),
        L.RandomGrayscale(1.0),
        L.RandomHue((1, 1), **unit),
        L.RandomInvert((1, 1), **unit),
        L.RandomPerspective(scale=0.0),
        L.RandomSaturation((0.6, 0.6), **unit),
        L.RandomSharpness((0.9, 0.9), **unit),
        L.Solarization(**unit),
        L.AutoContrast(**unit),
        L.Pipeline([L.Rescaling(0.5), L.RandomInvert((1, 1), **unit)]),
    ]
    stepped = [
        L.RandomPosterization((3, 3)),
        # By itself this layer returns its symbolic input, and so cannot be in a functional model.
        *(L.Pipeline([L.Equalization(bins=bins)]) for bins in (256, 8)),
        L.ContrastLimitedAdaptiveHistogramEqualization(tile_grid_size=(2, 3)),
        L.ContrastLimitedAdaptiveHistogramEqualization(clip_limit=0.0, tile_grid_size=(2, 1)),
    ]
    idle = [L.AugMix(), L.CutMix(), L.MixUp(), L.Mosaic(), L.RandAugment(), L.RandomElasticTransform()]
    idle += [L.RandomShear(0.2, 0.2), L.MaxNumBoundingBoxes(2)]
    return [
        *(without_gradients(layer, (pixels(5, 4, 3) / 256).round(3), training=True) for layer in fixed),
        *(without_gradients(layer, pixels(5, 4, 3), training=True) for layer in stepped),
        *(record(layer, (3, 2, 3)) for layer in idle),
    ]


def sound_layers() -> list[Record]:
    found = [
        without_gradients(L.MelSpectrogram(16, 5, 12, num_mel_bins=3, sampling_rate=800), floats(2, 30)),
        record(L.MelSpectrogram(8, 4, None, "hamming", num_mel_bins=2, power_to_db=False, mag_exp=1.0), (20,)),
    ]
    modes = ["log", "magnitude", "psd", "real", "imag", "angle", "stft"]
    found += [record(L.STFTSpectrogram(mode, 4), (9, 2)) for mode in modes]
    found += [record(L.STFTSpectrogram("real", 3, 2, 6, padding="same", expand_dims=True), (7, 2))]
    return found + [record(L.STFTSpectrogram("stft", 4, expand_dims=flag, **FIRST), (2, 7)) for flag in (False, True)]


def other_layers() -> list[Record]:
    steps, everything = (4, 3), {"return_sequences": True, "return_state": True}
    found = [
        record(L.Dense(2, lora_rank=2, lora_alpha=3), steps),
        record(L.EinsumDense("abc,cde->abde", (4, 2, 2), lora_rank=1), steps),
        record(L.Conv1D(2, 2, lora_rank=2), steps),
        record(L.Embedding(8, 2, lora_rank=2), IDS),
        record(L.ReversibleEmbedding(8, 2), IDS),
        record(L.ReversibleEmbedding(4, 3, logit_soft_cap=0.5), steps, reverse=True),
        record(L.ReversibleEmbedding(4, 3, tie_weights=False), steps, reverse=True),
        record(L.TernaryDense(2), steps),
        record(L.TernaryDense(2, 0.3, "tanh"), steps),
        record(L.SpectralNormalization(L.Dense(2)), steps),
        record(L.ActivityRegularization(0.1, 0.2), steps),
        record(L.BatchNormalization(renorm=True), steps),
        record(L.LayerNormalization(rms_scaling=True), steps),
        record(L.RMSNormalization(axis=1), (3, 3)),
        record(L.MultiHeadAttention(2, 2, value_dim=3, use_gate=True, sliding_window=2), steps, steps),
        record(L.ConvLSTM1D(2, 2, dilation_rate=2, **everything), (3, 4, 2)),
        record(L.ConvLSTM1D(1, 2, **everything, **FIRST), (3, 2, 4)),
        record(L.ConvLSTM3D(1, 2, padding="same"), (2, 2, 2, 2, 1)),
        record(L.HashedCrossing(7), WORDS[:, :1], IDS[:, :1]),
        record(L.HashedCrossing(5, "one_hot"), IDS[:, :1], IDS[:, 1:2]),
        record(L.IntegerLookup(vocabulary=[1], num_oov_indices=5, oov_method="farmhash", salt=3), IDS),
        record(LayerScale(0.5, 3), steps),
        record(StochasticDepth(0.5), steps),
        record(CustomScaleLayer(0.2), steps, steps),
    ]
    for kind in ("Average", "Max"):
        for rank in (1, 2, 3):
            layer = getattr(L, f"Adaptive{kind}Pooling{rank}D")((3, 2, 2)[:rank] if rank > 1 else 3)
            found.append(record(layer, RNG.permutation(80).reshape(2, *(5, 4, 2)[:rank], -1).astype("float32") / 40))
    return found


def keras2_record(layer: Any, *shape: int) -> Record:
    """It is marked as training, which keeps its file from those that Keras 3 must read back."""
    model, x = tf_keras.Sequential([tf_keras.Input(shape), layer]), tf.constant(floats(2, *shape))
    weights = [floats(*weight.shape) / 4 + 0.5 for weight in model.weights]
    model.set_weights(weights)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = model(x, training=True)
        total = tf.reduce_sum(tf.sin(y))
    gradients = tape.gradient(total, [x, *model.trainable_weights], unconnected_gradients="zero")
    arrays = {"weights": weights, "inputs": [x], "outputs": [y], "gradients": gradients}
    described = {"name": layer.name, "model": json.loads(model.to_json()), "training": True, "adapt": None}
    return described | {key: [stored(array) for array in values] for key, values in arrays.items()}


def keras2_layers() -> list[Record]:
    old = tf_keras.layers
    found = [
        keras2_record(old.RandomHeight((0.5, 0.5)), 2, 3, 1),
        keras2_record(old.RandomWidth((-0.3, -0.3)), 2, 3, 1),
    ]
    found += [keras2_record(old.UpSampling2D(interpolation=name), 2, 2, 1) for name in ("lanczos3", "mitchellcubic")]
    found += [
        keras2_record(old.BatchNormalization((1, 3)), 2, 3, 2),
        keras2_record(old.LayerNormalization((2, 1)), 2, 3),
    ]
    for implementation, padding in ((1, "valid"), (2, "same"), (3, "valid"), (3, "same")):
        for layout in ({}, FIRST):
            options = {"padding": padding, "implementation": implementation, **layout}
            found.append(keras2_record(old.LocallyConnected1D(2, 2, strides=2, **options), 3, 4))
            found.append(keras2_record(old.LocallyConnected2D(2, (1, 2), **options), 2, 2, 3))
    return [*found, keras2_record(old.experimental.RandomFourierFeatures(3, trainable=True), 2)]


def named(values: Any) -> Any:
    return {key: named(value) for key, value in values.items()} if isinstance(values, dict) else stored(values)


def sample_record(layer: Any, boxes: Any = ((1, 1, 4, 3), (6, 4, 8, 6))) -> Record:
    """A layer that is given masks and bounding boxes beside its images."""
    sample = {
        "images": floats(1, 6, 8, 1),
        "segmentation_masks": RNG.integers(0, 5, (1, 6, 8, 1)).astype("float32"),
        "bounding_boxes": {"boxes": np.array([boxes], "float32"), "labels": np.array([[3, 4]], "int32")},
    }
    found = {"name": layer.name, "object": keras.saving.serialize_keras_object(layer), "inputs": named(sample)}
    return found | {"outputs": named(layer(sample, training=True))}


def sample_records() -> list[Record]:
    shifting = {"height_factor": (0.5, 0.5), "width_factor": (0.25, 0.25)}
    formats = "xyxy yxyx xywh center_xywh center_yxhw"
    shares = ((0.25, 0.125, 0.375, 0.25), (0.5, 0.5, 0.75, 0.875))
    return [
        *(sample_record(L.RandomTranslation(**shifting, bounding_box_format=name)) for name in formats.split()),
        *(
            sample_record(L.RandomTranslation(**shifting, bounding_box_format=f"rel_{name}"), shares)
            for name in formats.split()[:4]
        ),
        sample_record(L.RandomZoom((-0.4, -0.4), **BOXES)),
        sample_record(L.RandomRotation((0.1, 0.1), **BOXES)),
        sample_record(L.Resizing(3, 16, **BOXES)),
        sample_record(L.CenterCrop(4, 4, **BOXES)),
        sample_record(L.Mosaic((0.5, 0.5), **BOXES)),
        sample_record(L.RandomInvert((1, 1), **BOXES)),
        *(sample_record(L.MaxNumBoundingBoxes(count, **BOXES)) for count in (1, 3)),
    ]


def window_records() -> list[Record]:
    names = "boxcar hann hamming blackman blackmanharris nuttall flattop bartlett triang cosine barthann bohman tukey"
    found = []
    for index, window in enumerate([*names.split(), "lanczos", "parzen", None]):
        for periodic, side in ((False, "real"), (True, "imag")):
            first = keras.initializers.STFT(side, window, ("density", "spectrum", None)[index % 3], periodic)
            found.append({"object": keras.saving.serialize_keras_object(first), "value": stored(first((7, 1, 3)))})
    return found


def save_feature_space(folder: Path) -> Record:
    """Saves an adapted feature space, and gives its table with what it makes of that."""
    features = {"size": "float_normalized", "age": "float_discretized", "city": "string_categorical", "raw": "float"}
    features |= {"rooms": "integer_categorical", "id": "integer_hashed"}
    space = keras.utils.FeatureSpace(
        features, crosses=[("city", "age")], crossing_dim=4, hashing_dim=3, num_discretization_bins=2
    )
    table = {"size": floats(4), "age": floats(4), "raw": floats(4), "city": np.array(["a", "b", "a", "c"])}
    table |= {"rooms": np.array([3, 3, 1, 2], "int32"), "id": np.array([7, 8, 9, 10], "int32")}
    space.adapt(tf.data.Dataset.from_tensor_slices(table), verbose=0)
    space.save(folder / "feature_space.keras")
    return {"inputs": named(table), "outputs": stored(space(dict(table)))}


def main() -> None:
    folder = Path(sys.argv[1])
    records = {
        "layers": [*image_layers(), *sound_layers(), *other_layers(), *keras2_layers()],
        "samples": sample_records(),
        "windows": window_records(),
        "feature_space": save_feature_space(folder),
    }
    (folder / "layers.json.gz").write_bytes(gzip.compress(json.dumps(records).encode(), mtime=0))


if __name__ == "__main__":
    main()
