"""Writes small .tflite models of each kind, with inputs and the outputs that TensorFlow Lite gives.

Usage: python tools/lite_fixtures.py
"""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras
from tensorflow.lite.tools import flatbuffer_utils
from tf_keras import layers

DATA = Path(__file__).resolve().parent.parent / "crates/ferroflow/tests/api/lite"
RANDOM = np.random.default_rng(0)


def noise(*shape: int) -> Any:
    return RANDOM.normal(size=shape).astype("float32")


def write(name: str, converter: Any, x: Any, **settings: Any) -> None:
    for setting, value in settings.items():
        setattr(converter.target_spec if setting.startswith("supported") else converter, setting, value)
    record(name, converter.convert(), x)


def record(name: str, model: bytes, x: Any) -> None:
    """Records two calls, since a model may keep a state."""
    (DATA / f"{name}.tflite").write_bytes(model)
    lite = tf.lite.Interpreter(str(DATA / f"{name}.tflite"))
    [given] = lite.get_input_details()
    lite.resize_tensor_input(given["index"], x.shape)
    lite.allocate_tensors()
    arrays = {"x": x}
    for call in range(2):
        lite.set_tensor(given["index"], x)
        lite.invoke()
        arrays |= {f"{call}_{i}": lite.get_tensor(out["index"]) for i, out in enumerate(lite.get_output_details())}
    np.savez_compressed(DATA / f"{name}.npz", **arrays)


def traced(function: Callable[[Any], Any], x: Any, owner: Any = None) -> Any:
    concrete = tf.function(function).get_concrete_function(tf.TensorSpec(x.shape))
    return tf.lite.TFLiteConverter.from_concrete_functions([concrete], owner or tf.Module())


def vision() -> Any:
    x = image = layers.Input((8, 6, 3), name="image")
    x = layers.DepthwiseConv2D((3, 2), 1, "same", 2, activation="relu6")(layers.Conv2D(8, (2, 3), (2, 1))(x))
    x = layers.Conv2DTranspose(4, 3, (2, 1), "same", activation="relu")(layers.MaxPooling2D((2, 1))(x))
    x = layers.Concatenate()([layers.AveragePooling2D(2)(layers.UpSampling2D(interpolation="bilinear")(x)), x])
    return tf_keras.Model(image, layers.Dense(10, "softmax", name="classes")(layers.Flatten()(x)))


def assorted(x: Any) -> list[Any]:
    images, (low, high) = tf.reshape(x, [1, 2, 2, 4]), tf.split(x, [1, 3], 1)
    rows = tf.nn.gelu(x) * tf.nn.relu6(x + 3) / 6 + tf.nn.leaky_relu(x) - tf.math.l2_normalize(x, -1) / tf.exp(low)
    halve = tf.while_loop(lambda y: tf.reduce_max(y) > 0.1, lambda y: [y / 2], [tf.abs(x)])[0]
    return [
        rows @ tf.transpose(tf.cond(x[0, 0] > 0, lambda: halve, lambda: tf.sigmoid(x))),
        tf.pad(high[::-1, 1:], [[1, 0], [1, 1]], "REFLECT"),
        tf.nn.depth_to_space(tf.image.resize(images, [3, 3], "nearest"), 2),
        tf.gather(tf.cumsum(x, 1, reverse=True), tf.argmax(x, 0), axis=1),
        tf.one_hot(tf.math.top_k(x, 2).indices, 4),
        tf.stack(tf.unstack(tf.where(x > 0, tf.floor(x), tf.math.rsqrt(x * x + 1)))[1:], 1),
        tf.abs(tf.signal.rfft(x)),
    ]


def edges(x: Any) -> list[Any]:
    """Where TensorFlow Lite's kernels differ from TensorFlow's."""
    boxes, scores, numbers = x[:5], x[:5, 3] / 10 + 0.1, x[5]
    hard = {"iou_threshold": 0.5, "score_threshold": 0.0, "pad_to_max_output_size": True}
    return [
        *tf.raw_ops.NonMaxSuppressionV4(boxes=boxes, scores=scores, max_output_size=5, **hard),
        *tf.image.non_max_suppression_with_scores(boxes, scores, 5, 0.6, 0.05, 0.5),
        tf.math.top_k(numbers, 2, index_type=tf.int16).indices,
        *(tf.cast(numbers, dtype) for dtype in (tf.uint8, tf.int16, tf.int32)),
        tf.reduce_mean(tf.cast(numbers * 0 + 2**30, tf.int32)),
        numbers // 0.3,
    ]


def write_edges() -> None:
    boxes = [[0, 0, 1, 1], [0, 0, 1, 0.5], [0, 0, 1, 0.9], [2, 2, 3, 3], [0, 0, 1, 0.3]]
    x = np.array([*boxes, [295.4, -3, 7e4, 1.5]], "float32")
    write("edges", traced(edges, x), x)

    def looped(x: Any) -> Any:
        return tf.while_loop(lambda n, _: n < 3, lambda n, y: (n + 1, tf.tanh(y @ weights)), (0, x * 2))[1] + x

    x, weights, smaller = noise(2, 4), noise(4, 4) / 2, [tf.lite.Optimize.DEFAULT]
    write("int8_loop", traced(looped, x), x, optimizations=smaller, representative_dataset=lambda: ([x], [-x]))

    x, weights = noise(2, 64), noise(64, 16) / 8
    converter = traced(lambda x: x @ weights, x)
    converter.optimizations, converter._experimental_disable_per_channel_quantization_for_dense_layers = smaller, True
    model = flatbuffer_utils.convert_bytearray_to_object(bytearray(converter.convert()))
    # As the converters of TensorFlow 1 typed the weights.
    int8, uint8 = 9, 3
    for tensor in model.subgraphs[0].tensors:
        tensor.type = uint8 if tensor.type == int8 else tensor.type
    record("old_hybrid", bytes(flatbuffer_utils.convert_object_to_bytearray(model)), x)

    a, b = (layers.Input((1,), name=name) for name in "ab")
    gap = tf_keras.Model([a, b], layers.Subtract(name="gap")([a, b]))
    (DATA / "gap.tflite").write_bytes(tf.lite.TFLiteConverter.from_keras_model(gap).convert())


def main() -> None:
    shutil.rmtree(DATA, ignore_errors=True)
    DATA.mkdir()
    tf_keras.utils.set_random_seed(0)
    model, images, convert = vision(), noise(2, 8, 6, 3), tf.lite.TFLiteConverter.from_keras_model
    smaller = [tf.lite.Optimize.DEFAULT]
    write("float32", convert(model), images)
    write("float16", convert(model), images, optimizations=smaller, supported_types=[tf.float16])
    write("dynamic_range", convert(model), images, optimizations=smaller)
    write(
        "int8",
        convert(model),
        (images * 30).astype("int8"),
        optimizations=smaller,
        representative_dataset=lambda: ([noise(1, 8, 6, 3)] for _ in range(50)),
        inference_input_type=tf.int8,
        inference_output_type=tf.int8,
    )
    words = layers.Input((5,), 2, dtype="int32")
    steps = layers.LSTM(3, return_sequences=True)(layers.Embedding(9, 4, "normal")(words) * 20)
    write(
        "lstm", convert(tf_keras.Model(words, layers.Dense(2)(steps))), RANDOM.integers(9, size=(2, 5), dtype="int32")
    )

    x, counter = noise(4, 4), tf.Module()
    write("assorted", traced(assorted, x), x)
    counter.total = tf.Variable(tf.ones([4, 4]))
    write("variable", traced(lambda x: counter.total.assign_add(x), x, counter), x)
    write_edges()


if __name__ == "__main__":
    main()
