"""Has Keras 3 and Keras 2 write the models under crates/ferroflow/tests/data/keras, with their outputs.

`expected.npz` holds `FILE/input_N` and `FILE/output_N` for each file. For a compiled model it also holds the targets
`FILE/y`, and `FILE/resumed_N`: the weights after one more step on all inputs.
"""

import json
import shutil
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np
import tensorflow as tf
import tf_keras
from tf_keras.src.engine.base_layer import TensorFlowOpLayer

FOLDER = Path(__file__).parent.parent / "crates/ferroflow/tests/data/keras"
EXPECTED: dict[str, Any] = {}


def towers(k: Any) -> Any:
    """Named inputs and outputs, a nested model that is called twice, and one that is frozen."""
    layers = k.layers
    left, right = k.Input((3,), name="left"), k.Input((3,), name="right")
    inner = k.Input((3,))
    tower = k.Model(inner, layers.BatchNormalization()(layers.Dense(4, "tanh")(inner)), name="tower")
    head = k.Sequential([layers.Dense(2), layers.PReLU()], name="head")
    head.trainable = False
    a, b = tower(left), tower(right)
    return k.Model({"left": left, "right": right}, {"gap": head(layers.Subtract()([a, b])), "right": b})


def masked(k: Any) -> Any:
    """Masks through attention, merges and recurrent layers, and states handed from one layer to another."""
    layers, ids = k.layers, k.Input((4,), dtype="int32")
    x = layers.Embedding(9, 4, mask_zero=True, embeddings_initializer="he_normal")(ids)
    steps, *state = layers.LSTM(4, return_sequences=True, return_state=True)(x)
    y = layers.Embedding(9, 4, mask_zero=True, embeddings_initializer="he_normal")(ids)
    attended = layers.MultiHeadAttention(1, 2)(query=y, value=layers.Dense(4)(y), key=layers.Dense(4)(y))
    pooled = layers.GlobalAveragePooling1D()(layers.Add()([y, attended]))
    both = layers.Bidirectional(layers.GRU(2, return_sequences=True))(steps)
    return k.Model(ids, [pooled, layers.GRU(2)(both), layers.LSTM(4)(x, initial_state=state)])


def operations(k: Any) -> Any:
    ops, x = k.ops, k.Input((2, 4))
    positive, ids = ops.abs(x) + 0.5, ops.argmax(x, -1)
    results = [
        *(getattr(ops, name)(x) for name in ("exp", "tanh", "erf", "silu", "gelu", "softmax", "hard_sigmoid", "round")),
        *(ops.sqrt(positive), ops.log10(positive), positive**1.5, 2 / positive, -x % 0.3, 1 - x, ids * 0.5),
        *(x[:, 1], x[..., None, ::-2], ops.where(x > 0, x, 0.1), ops.clip(x, -0.5, 0.5), x * np.arange(4, dtype="f")),
        *(ops.mean(x, 1), ops.sum(x, (1, 2), True), ops.max(x, -1), ops.std(x, 2), ops.logsumexp(x, 1)),
        *(x @ ops.transpose(x, (0, 2, 1)), ops.einsum("abc,adc->abd", x, x), ops.dot(x, np.ones((4, 2), "f"))),
        *(ops.concatenate([x, positive], 1), ops.stack([x, positive], 1), ops.split(x, [1, 3], 2)[1]),
        *(ops.reshape(x, (-1, 8)), ops.squeeze(ops.expand_dims(x, 1), 1), ops.swapaxes(x, 1, 2), ops.flip(x, 2)),
        *(ops.pad(x, [[0, 0], [1, 0], [0, 2]]), ops.tile(x, (1, 2, 1)), ops.repeat(x, 2, 1), ops.roll(x, 1, 2)),
        *(ops.take(x, [-1, 0], 2), ops.take_along_axis(x, ids[..., None], -1), ops.one_hot(ids, 4), ops.tril(x)),
        *(ops.cumsum(x, 2), ops.sort(x), ops.top_k(x, 2)[0], ops.normalize(x), ops.norm(x, axis=2)),
        *(ops.log_softmax(x, 1), ops.leaky_relu(x, 0.1), ops.maximum(x, 0.2), ops.cast(x < 0, "float32")),
    ]
    return k.Model(x, results)


def functions(k: Any) -> Any:
    """TensorFlow's functions that have a counterpart in Keras 3."""
    x = k.Input((2, 4))
    positive = tf.abs(x) + 0.5
    results = [
        *(tf.exp(x), tf.nn.gelu(x), tf.nn.softmax(x, 1), tf.nn.leaky_relu(x, 0.1), tf.math.log(positive), 1 - x),
        *(positive**1.5, x / positive, x * np.arange(4, dtype="f"), x[:, 1], x[..., None, ::-2], tf.where(x > 0, x, 0)),
        *(tf.reduce_mean(x, 1), tf.reduce_sum(x, [1, 2], True), tf.math.reduce_std(x, 2), tf.cumsum(x, 2)),
        *(tf.matmul(x, tf.transpose(x, [0, 2, 1])), tf.concat([x, positive], -1), tf.stack([x, positive], 1)),
        *(tf.split(x, [1, 3], 2)[1], tf.unstack(x, axis=1)[1], tf.reshape(x, [-1, 8]), tf.expand_dims(x, 1)),
        *(tf.pad(x, [[0, 0], [1, 0], [0, 2]]), tf.tile(x, [1, 2, 1]), tf.gather(x, [3, 0], axis=2)),
        *(tf.clip_by_value(x, -0.5, 0.5), tf.math.l2_normalize(x, -1), tf.cast(tf.equal(x, positive), "float32")),
    ]
    return k.Model(x, results)


def shapes(k: Any) -> Any:
    """What only TensorFlow has: sizes as tensors, other functions, and the op layers of its versions 2.0 to 2.3."""
    x = k.Input((2, 4))
    sizes = tf.shape(x)
    flat = k.layers.Dense(2)(tf.reshape(x, [sizes[0], sizes[1] * sizes[2]]))
    attrs = {"T": {"type": "DT_FLOAT"}, "Tidx": {"type": "DT_INT32"}, "keep_dims": {"b": True}}
    node = {"name": "Max", "op": "Max", "input": ["x", "axis"], "attr": attrs}
    greatest = TensorFlowOpLayer(node, "Max", {1: np.int32(2)})([x])
    others = [tf.math.squared_difference(x, 1.0), tf.argmax(x, 2), tf.matmul(x, x, transpose_b=True)]
    return k.Model(x, [flat, greatest, *others])


def renamed(k: Any) -> Any:
    """Options that Keras 3 names otherwise, or lacks."""
    layers = k.layers
    return k.Sequential(
        [
            layers.Dense(4, input_shape=(3, 2), name="block/dense"),
            layers.LeakyReLU(alpha=0.05),
            layers.ThresholdedReLU(0.01),
            layers.GRU(3, recurrent_activation="hard_sigmoid", reset_after=False, return_sequences=True),
        ]
    )


def time_major(k: Any) -> Any:
    lstm = k.layers.LSTM(2, time_major=True, return_sequences=True)
    return k.Sequential([k.Input((3, 2)), k.layers.Bidirectional(lstm)])


def hard_sigmoid(k: Any) -> Any:
    return k.Sequential([k.Input((2,)), k.layers.Activation("hard_sigmoid")])


@keras.saving.register_keras_serializable("Example")
class Gate(keras.layers.Layer):
    """A layer of the user's own, with an option, a weight and a sublayer."""

    def __init__(self, units: int, **common: Any) -> None:
        super().__init__(**common)
        self.units, self.projection = units, keras.layers.Dense(units)

    def build(self, shape: Any) -> None:
        self.gain = self.add_weight((self.units,), "random_normal")
        self.projection.build(shape)

    def call(self, x: Any) -> Any:
        return keras.ops.sigmoid(self.projection(x)) * self.gain

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units}


def custom(k: Any) -> Any:
    return k.Sequential([k.Input((2,)), Gate(3)])


def regression(k: Any) -> Any:
    dense = k.layers.Dense(3, "tanh", activity_regularizer=k.regularizers.L2(0.1))
    return k.Sequential([k.Input((2,)), dense, k.layers.Dense(1)])


def inputs_for(model: Any) -> list[Any]:
    ids = np.array([[3, 1, 0, 0], [5, 2, 7, 8], [4, 0, 0, 0]], "int32")
    is_whole = [tf.as_dtype(spec.dtype).is_integer for spec in model.inputs]
    floats = [np.random.randn(3, *spec.shape[1:]).astype("float32") for spec in model.inputs]
    return [ids if whole else values for whole, values in zip(is_whole, floats, strict=True)]


def record(name: str, kind: str, arrays: Any) -> None:
    EXPECTED.update({f"{name}/{kind}_{index}": np.array(array) for index, array in enumerate(tf.nest.flatten(arrays))})


def deflate(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)


def write(k: Any, build: Callable[[Any], Any], ending: str, optimizer: Any = None) -> Any:
    k.backend.clear_session()
    k.utils.set_random_seed(1)
    name = f"{build.__name__}_{'keras3' if k is keras else 'keras2'}{ending}"
    model = build(k)
    model.set_weights([weight + np.random.uniform(0, 0.2, weight.shape) for weight in model.get_weights()])
    xs, y = inputs_for(model), np.float32([[1], [-1], [2]])
    x = {spec.name: x for spec, x in zip(model.inputs, xs, strict=True)} if len(xs) > 1 else xs[0]
    if optimizer:
        model.compile(optimizer(), "mse", metrics=["mae"])
        model.fit(x, y, epochs=3, shuffle=False, verbose=0)
    model.save(str(FOLDER / name))
    if ending == ".keras":
        deflate(FOLDER / name)
    record(name, "input", xs)
    record(name, "output", model(x))
    if optimizer:
        model.fit(x, y, shuffle=False, verbose=0)
        record(name, "resumed", model.get_weights())
        EXPECTED[f"{name}/y"] = y
    return model


def write_cudnn() -> None:
    """A file as Keras 2.1 wrote it on a GPU: a bare list of layers, names of fixed width, and cuDNN's weights."""
    name, layers = "cudnn_keras2.h5", tf_keras.layers
    model = tf_keras.Sequential([layers.LSTM(2, input_shape=(3, 4), return_sequences=True), layers.GRU(3)])
    first = {"name": "a", "units": 2, "return_sequences": True, "batch_input_shape": [None, 3, 4], "dtype": "float32"}
    config = [
        {"class_name": "CuDNNLSTM", "config": first},
        {"class_name": "CuDNNGRU", "config": {"name": "b", "units": 3}},
    ]
    with h5py.File(FOLDER / name, "w") as file:
        file.attrs["model_config"] = json.dumps({"class_name": "Sequential", "config": config})
        weights = file.create_group("model_weights")
        file.attrs["keras_version"] = weights.attrs["keras_version"] = np.bytes_("2.1.6")
        weights.attrs["layer_names"] = np.array(["a", "b"], "S")
        for layer, sizes in {"a": [(4, 8), (2, 8), (16,)], "b": [(2, 9), (3, 9), (18,)]}.items():
            names = [f"{layer}/{weight}:0" for weight in ("kernel", "recurrent_kernel", "bias")]
            weights.create_group(layer).attrs["weight_names"] = np.array(names, "S")
            for path, size in zip(names, sizes, strict=True):
                weights[layer][path] = np.random.randn(*size).astype("float32")
    model.load_weights(FOLDER / name)
    xs = inputs_for(model)
    record(name, "input", xs)
    record(name, "output", model(xs[0]))


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    for build in (towers, masked, operations, hard_sigmoid, custom):
        write(keras, build, ".keras")
    for build in (towers, masked):
        write(tf_keras, build, ".keras")
    for build in (towers, functions, shapes, renamed, time_major, hard_sigmoid):
        write(tf_keras, build, ".h5")
    write(keras, regression, ".h5", lambda: keras.optimizers.RMSprop(0.1, momentum=0.5))
    write(keras, regression, ".keras", lambda: keras.optimizers.Adam(0.1)).save_weights(FOLDER / "resumed.weights.h5")
    write(tf_keras, regression, ".keras", lambda: tf_keras.optimizers.Adam(0.1, amsgrad=True))
    write(tf_keras, regression, ".h5", lambda: tf_keras.optimizers.legacy.Adam(0.1, decay=0.1))
    write(tf_keras, regression, "", lambda: tf_keras.optimizers.Adam(0.1))
    (FOLDER / "regression_keras2/fingerprint.pb").unlink()
    write_cudnn()
    np.savez_compressed(FOLDER / "expected.npz", **EXPECTED)


if __name__ == "__main__":
    main()
