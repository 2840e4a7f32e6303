"""Writes the GPU benchmark's Keras models: `gpu_keras.py FOLDER NAME...` makes each `FOLDER/NAME/model.keras`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import workloads
from gpu_workloads import WORKLOADS
from keras import layers


def normalized_conv(x: Any, filters: int, strides: int = 1, activation: str = "relu") -> Any:
    x = layers.Conv2D(filters, 3, strides, "same", use_bias=False)(x)
    return layers.Activation(activation)(layers.BatchNormalization()(x))


def cifar_resnet(x: Any) -> Any:
    x = normalized_conv(x, 16)
    for filters, strides in ((16, 1), (16, 1), (32, 2), (32, 1), (64, 2), (64, 1)):
        skip = layers.Conv2D(filters, 1, strides)(x) if strides > 1 else x
        x = layers.ReLU()(skip + normalized_conv(normalized_conv(x, filters, strides), filters, activation="linear"))
    return layers.Dense(10)(layers.GlobalAveragePooling2D()(x))


def efficientnet_b0(x: Any) -> Any:
    return keras.applications.EfficientNetB0(weights=None, input_tensor=x, classifier_activation=None).output


def unet(x: Any) -> Any:
    skips = []
    for filters in (16, 32, 64):
        skips.append(normalized_conv(normalized_conv(x, filters), filters))
        x = layers.MaxPooling2D()(skips[-1])
    for filters in (64, 32, 16):
        x = layers.Conv2DTranspose(filters, 3, 2, "same")(x)
        x = normalized_conv(layers.Concatenate()([x, skips.pop()]), filters)
    return layers.Conv2D(3, 1)(x)


def decoder(x: Any) -> Any:
    x = layers.Embedding(4000, 128)(x)
    for _ in range(2):
        h = layers.RMSNormalization()(x)
        x = x + layers.GroupQueryAttention(32, 4, 2, dropout=0.1)(h, h, use_causal_mask=True)
        h = layers.RMSNormalization()(x)
        x = x + layers.Dense(128, use_bias=False)(layers.Dense(384, "silu")(h) * layers.Dense(384)(h))
    return layers.Dense(4000)(layers.RMSNormalization()(x))


def masked(x: Any, recurrence: Any) -> Any:
    x = layers.Embedding(10000, 64, mask_zero=True)(x)
    x = layers.Bidirectional(recurrence(64, return_sequences=True))(x)
    return layers.Dense(10)(recurrence(64)(x))


def dilated(x: Any) -> Any:
    x = layers.Conv1D(64, 1)(x)
    for rate in (1, 2, 4, 8):
        x = x + layers.Conv1D(64, 3, padding="causal", dilation_rate=rate, activation="relu")(x)
    return layers.Dense(10)(layers.GlobalMaxPooling1D()(x))


def recommender(x: Any) -> Any:
    x = layers.Concatenate()([layers.Embedding(50000, 32)(x[:, field]) for field in range(8)])
    for width in (256, 128):
        x = layers.Dropout(0.1)(layers.BatchNormalization()(layers.Dense(width, "relu")(x)))
    return layers.Dense(2)(x)


LOGITS: dict[str, Callable[[Any], Any]] = {
    "cifar_resnet": cifar_resnet,
    "efficientnet_b0": efficientnet_b0,
    "unet": unet,
    "decoder": decoder,
    "masked_gru": lambda x: masked(x, layers.GRU),
    "masked_lstm": lambda x: masked(x, layers.LSTM),
    "dilated": dilated,
    "recommender": recommender,
}


def compiled(name: str) -> Any:
    workload = WORKLOADS[name]
    if name in workloads.TRAINING:
        inputs, features = workloads.features(name)
        logits = layers.Dense(workload.classes)(features)
    else:
        inputs = keras.Input(workload.shape, dtype="int32" if workload.words else "float32")
        logits = LOGITS[name](inputs)
    model = keras.Model(inputs, logits)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(workload.optimizer, loss, metrics=["accuracy"] if workload.has_accuracy else None)
    return model


def main() -> None:
    folder, *names = sys.argv[1:]
    for name in names:
        keras.backend.clear_session()
        keras.utils.set_random_seed(0)
        Path(folder, name).mkdir(parents=True, exist_ok=True)
        compiled(name).save(Path(folder, name, "model.keras"))


if __name__ == "__main__":
    main()
