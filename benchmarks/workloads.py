"""The models that are timed, and the files that every contestant reads them from."""

import math
from pathlib import Path
from typing import Any

EPOCHS = 4
# The batch size, and the batches in an epoch.
TRAINING = {"mlp": (32, 500), "convnet": (128, 25), "toy_resnet": (64, 10), "lstm": (32, 20), "transformer": (32, 10)}
INFERENCE = ["mlp", "lstm", "transformer", "mobilenet_v2", "resnet50"]
WORDS = 10000


def features(name: str) -> tuple[Any, Any]:
    """A model's input, and what its last layer reads."""
    import keras
    from keras import layers

    def conv(filters: int, padding: str = "valid") -> Any:
        return layers.Conv2D(filters, 3, activation="relu", padding=padding)

    if name == "mlp":
        inputs = keras.Input((784,))
        return inputs, layers.Dense(128, "relu")(layers.Dense(256, "relu")(inputs))
    if name == "convnet":
        inputs = keras.Input((28, 28, 1))
        x = layers.MaxPooling2D()(conv(64)(layers.MaxPooling2D()(conv(32)(inputs))))
        return inputs, layers.Dropout(0.5)(layers.Flatten()(x))
    if name == "toy_resnet":
        inputs = keras.Input((32, 32, 3))
        x = layers.MaxPooling2D(3)(conv(64)(conv(32)(inputs)))
        for _ in range(2):
            x = layers.Add()([conv(64, "same")(conv(64, "same")(x)), x])
        return inputs, layers.Dropout(0.5)(layers.Dense(256, "relu")(layers.GlobalAveragePooling2D()(conv(64)(x))))
    if name == "lstm":
        inputs = keras.Input((80,), dtype="int32")
        return inputs, layers.LSTM(128)(layers.Embedding(WORDS, 64)(inputs))
    inputs = keras.Input((64,), dtype="int32")
    x = layers.Embedding(WORDS, 128)(inputs)
    for _ in range(2):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 32)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(128)(layers.Dense(512, "gelu")(x)))
    return inputs, layers.GlobalAveragePooling1D()(x)


def prepare(name: str, folder: Path) -> None:
    import keras
    import numpy as np
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    if name in TRAINING:
        inputs, x = features(name)
        model = keras.Model(inputs, keras.layers.Dense(10)(x))
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile("rmsprop" if name == "toy_resnet" else "adam", loss, metrics=["accuracy"])
    else:
        application = keras.applications.MobileNetV2 if name == "mobilenet_v2" else keras.applications.ResNet50
        model = application(weights=None, classifier_activation=None)

    shape, dtype, random = model.inputs[0].shape[1:], model.inputs[0].dtype, np.random.default_rng(0)
    rows = math.prod(TRAINING.get(name, (1, 1)))
    x = (random.random((rows, *shape)) * (WORDS if dtype == "int32" else 1)).astype(dtype)
    folder.mkdir(parents=True, exist_ok=True)
    model.save(folder / "model.keras")
    model.export(folder / "saved_model", input_signature=[tf.TensorSpec((1, *shape), dtype, "x")], verbose=False)
    np.savez(folder / "train.npz", x=x, y=random.integers(10, size=rows).astype("int32"))
    np.savez(folder / "one.npz", x=x[:1])
    np.save(folder / "expected.npy", model(x[:1]).numpy())
