"""Has Keras 2 and Keras 3 write the models with ragged tensors under crates/ferroflow/tests/data/ragged.

`expected.npz` holds, under each file's name, its inputs `x0`, `x1` and its outputs, and for a compiled model its
targets `y`, any weights `w`, its figures in three steps, and its outputs after them. Each value is in parts: `/0` is
the flat values, and the rest are splits. Given the command, this instead checks that Keras 3 computes the same from
what `ferroflow convert` makes of Keras 3's files.

Usage: python -m tools.keras_ragged [PATH_TO_FERROFLOW]
"""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf_keras

from .differential.trial import STEPS, Trial, randomized
from .keras_fixtures import deflate

FOLDER = Path(__file__).parent.parent / "crates/ferroflow/tests/data/ragged"


def floats(lengths: list[int], *step: int) -> Any:
    values = np.random.default_rng(lengths).normal(size=(sum(lengths), *step))
    return tf.RaggedTensor.from_row_lengths(np.float32(values), lengths)


STEPS_OF_3 = floats([3, 0, 1, 2], 3)
FULL_ROWS = floats([2, 4, 1, 1], 3)
IDS = tf.ragged.constant([[1, 0, 3], [4], [2, 2], [4, 0]], tf.int64)
WORDS = tf.ragged.constant([["a", "b", "z"], [], ["b"], ["c", "a", "a", "b"]])
TEXTS = tf.constant([["A b, z"], ["b"], ["c a a b"], ["a"]])
TARGETS = tf.constant([[1.0], [0.0], [0.0], [1.0]])


def model_of(k: Any, body: Callable[..., Any], *xs: Any) -> Trial:
    inputs = [k.Input(x.shape[1:], dtype=x.dtype.name, ragged=isinstance(x, tf.RaggedTensor)) for x in xs]
    model = k.Model(inputs if len(inputs) > 1 else inputs[0], body(k.layers, *inputs))
    # Among Keras 2's weights are the lookups' tables.
    has_text = any(x.dtype == tf.string for x in xs)
    return Trial(model if has_text else randomized(model, np.random.default_rng(0)), list(xs))


def trained(k: Any, trial: Trial, targets: Any, loss: str, sample_weight: Any = None, **more: Any) -> Trial:
    trial.model.compile(k.optimizers.SGD(0.1), loss, **more)
    trial.targets, trial.sample_weight = [targets], sample_weight
    return trial


def steps(k: Any) -> Trial:
    def body(L: Any, x: Any, other: Any, context: Any) -> Any:
        alone = [L.Activation("gelu"), L.Activation("softmax"), L.ReLU(), L.LeakyReLU(), L.ELU(), L.Softmax()]
        alone += [L.PReLU(shared_axes=[1]), L.LayerNormalization(), L.Rescaling(2.0, 1.0), L.Identity()]
        alone += [L.Dropout(0.5), L.SpatialDropout1D(0.5), L.GaussianNoise(1.0), L.GlobalMaxPooling1D()]
        alone += [L.GlobalAveragePooling1D(), L.GlobalAveragePooling1D(keepdims=True)]
        if k is keras:
            alone += [L.BatchNormalization(), L.UnitNormalization(), L.RMSNormalization()]
            alone += [L.Normalization(mean=[1, 2, 3], variance=[1, 2, 3])]
        else:
            alone += [L.Dense(2, "softmax"), L.TimeDistributed(L.Dense(2)), L.Masking()]
        merging = [L.Add(), L.Subtract(), L.Multiply(), L.Average(), L.Maximum(), L.Minimum(), L.Concatenate()]
        squashed = L.Activation("tanh")(x)
        outputs = [layer(x) for layer in alone] + [layer([x, squashed]) for layer in merging]
        return [*outputs, L.Concatenate(axis=1)([x, other]), L.Add()([x, context])]

    return model_of(k, body, STEPS_OF_3, FULL_ROWS, floats([4], 1, 3).values)


def sequences(k: Any) -> Trial:
    def body(L: Any, x: Any, other: Any, state: Any) -> Any:
        every = {"return_sequences": True}
        layers = [L.LSTM(2), L.LSTM(2, go_backwards=True), L.GRU(2, return_state=True, **every)]
        layers += [L.SimpleRNN(2, go_backwards=True, **every), L.LSTM(2, go_backwards=True, **every)]
        layers += [L.RNN([L.GRUCell(2), L.LSTMCell(2)], **every), L.Bidirectional(L.LSTM(2))]
        layers += [L.Bidirectional(L.GRU(2, **every)), L.Bidirectional(L.GRU(2, go_backwards=True, **every), "sum")]
        outputs = [layer(x) for layer in layers] + [L.GRU(3)(other, initial_state=state)]
        outputs += [L.Attention()([other, L.Concatenate(axis=1)([x, other])])]
        return tf.nest.flatten(outputs)

    return model_of(k, body, STEPS_OF_3, FULL_ROWS, floats([4], 3).values)


def tokens(k: Any) -> Trial:
    def body(L: Any, ids: Any, words: Any, numbers: Any) -> Any:
        known = {"vocabulary": ["a", "b"]}
        of_ids = [L.Embedding(5, 2), L.IntegerLookup(vocabulary=[1, 2], invert=True), L.CategoryEncoding(5, "count")]
        of_words = [L.StringLookup(output_mode="tf_idf", idf_weights=[1.0, 2.0], **known)]
        of_words += [L.TextVectorization(split=None, **known), L.TextVectorization(split=None, ragged=True, **known)]
        of_numbers = [L.Softmax()]
        for mode in ["int", "multi_hot", "count"] + ["one_hot"] * (k is keras):
            of_ids += [L.IntegerLookup(vocabulary=[1, 2], output_mode=mode)]
            of_words += [L.StringLookup(output_mode=mode, **known), L.Hashing(3, output_mode=mode)]
            of_numbers += [L.Discretization([0.0, 1.0], output_mode=mode)]
        groups = ((of_ids, ids), (of_words, words), (of_numbers, numbers))
        return [layer(x) for layers, x in groups for layer in layers]

    return model_of(k, body, IDS, WORDS, floats([3, 0, 1, 2]))


def texts(k: Any) -> Trial:
    def body(L: Any, x: Any) -> Any:
        options = [{}, {"ngrams": 2}, {"split": "character"}] + [{"output_sequence_length": 2}] * (k is keras)
        return [L.TextVectorization(vocabulary=["a", "b", "a b"], ragged=True, **each)(x) for each in options]

    return model_of(k, body, TEXTS)


def operations(k: Any) -> Trial:
    def body(_: Any, x: Any) -> Any:
        if k is keras:
            ops = keras.ops
            return [x * 2 + x, ops.exp(x), ops.mean(x, 1), ops.sum(x, 1), ops.max(x, 1), ops.sum(x, -1)]
        pooled = [tf.reduce_mean(x, 1), tf.reduce_sum(x, 1), tf.reduce_min(x, 1)]
        return [x * 2 + x, tf.exp(x), *pooled, tf.reduce_sum(x, -1)]

    return model_of(k, body, FULL_ROWS)


def masks(k: Any) -> Trial:
    return model_of(k, lambda L, x: L.GlobalAveragePooling1D()(L.Embedding(5, 2, mask_zero=True)(x)), IDS)


def classifier(k: Any) -> Trial:
    L = k.layers
    vectorize = L.TextVectorization(vocabulary=["a", "b", "c"], ragged=True)
    layers = [vectorize, L.Embedding(5, 3), L.GlobalAveragePooling1D(), L.Dense(1, "sigmoid")]
    model = randomized(k.Sequential([k.Input((1,), dtype="string"), *layers]), np.random.default_rng(0))
    return trained(k, Trial(model, [TEXTS]), TARGETS, "binary_crossentropy")


def bag(k: Any) -> Trial:
    trial = model_of(k, lambda L, x: L.Dense(1)(L.GlobalMaxPooling1D()(L.Embedding(5, 3)(x))), IDS)
    return trained(k, trial, TARGETS, "mse")


def tagger(k: Any) -> Trial:
    def body(L: Any, x: Any) -> Any:
        both_ways = L.Bidirectional(L.LSTM(2, return_sequences=True))
        return L.Dense(3, "softmax")(both_ways(L.Embedding(5, 3)(x)))

    weights = IDS.with_flat_values(tf.range(8.0) / 4)
    return trained(k, model_of(k, body, IDS), IDS % 3, "sparse_categorical_crossentropy", weights, metrics=["accuracy"])


def regression(k: Any) -> Trial:
    trial = model_of(k, lambda L, x: L.Dense(2)(L.GRU(2, return_sequences=True)(x)), STEPS_OF_3)
    return trained(k, trial, floats([3, 0, 1, 2], 2), "mse", tf.constant([[1.0], [2.0], [0.5], [3.0]]), metrics=["mae"])


def documents(k: Any) -> Trial:
    """Each sample has sentences, and each of those has words."""
    sentences = tf.RaggedTensor.from_row_lengths(IDS, [3, 1])
    return model_of(k, lambda L, x: L.Embedding(5, 2)(L.Hashing(5)(x)), sentences)


def files() -> Iterator[tuple[str, Any, Callable[[Any], Trial]]]:
    for make in (steps, tokens, texts, operations, classifier, bag, documents):
        yield f"{make.__name__}_2.21.keras", tf_keras, make
        yield f"{make.__name__}_3.16.keras", keras, make
    # Keras 3 fails on these.
    for make in (sequences, masks, tagger, regression):
        yield f"{make.__name__}_2.21.keras", tf_keras, make
    yield "bag_2.21.h5", tf_keras, bag
    yield "documents_3.16.h5", keras, documents


def in_parts(name: str, value: Any) -> dict[str, Any]:
    parts = [value.flat_values, *value.nested_row_splits] if isinstance(value, tf.RaggedTensor) else [value]
    arrays = [np.array(part.numpy().tolist()) if part.dtype == tf.string else part.numpy() for part in parts]
    return {f"{name}/{index}": array for index, array in enumerate(arrays)}


def numbered(prefix: str, values: Any) -> dict[str, Any]:
    each = (in_parts(f"{prefix}{index}", value) for index, value in enumerate(tf.nest.flatten(values)))
    return {key: array for parts in each for key, array in parts.items()}


def figures(model: Any, trial: Trial) -> dict[str, Any]:
    x = trial.inputs if len(trial.inputs) > 1 else trial.inputs[0]
    arrays = numbered("x", x) | numbered("output_", model(x, training=False))
    if not trial.targets:
        return arrays
    batch = [*trial.targets] + [trial.sample_weight] * (trial.sample_weight is not None)
    logs = []
    for _ in range(STEPS):
        model.reset_metrics()
        logs.append(model.train_on_batch(x, *batch, return_dict=True))
    for name, value in zip(("y", "w"), batch, strict=False):
        arrays |= in_parts(name, value)
    arrays |= {key: np.array([log[key] for log in logs]) for key in logs[0]}
    return arrays | numbered("trained output_", model(x, training=False))


def write() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    expected: dict[str, Any] = {}
    for file, k, make in files():
        k.utils.set_random_seed(0)
        trial = make(k)
        trial.model.save(str(FOLDER / file))
        if file.endswith(".keras"):
            deflate(FOLDER / file)
        expected |= {f"{file}/{key}": array for key, array in figures(trial.model, trial).items()}
    np.savez_compressed(FOLDER / "expected.npz", **expected)


def read_back(command: str) -> None:
    expected = np.load(FOLDER / "expected.npz")
    for file, _, make in (case for case in files() if case[1] is keras):
        with tempfile.TemporaryDirectory() as scratch:
            subprocess.run([command, "convert", FOLDER / file, f"{scratch}/{file}"], check=True)
            model = keras.models.load_model(f"{scratch}/{file}")
        trial = make(keras)
        assert [x.ragged for x in model.inputs] == [x.ragged for x in trial.model.inputs], file
        for key, array in figures(model, trial).items():
            if array.dtype.kind != "S":
                np.testing.assert_allclose(array, expected[f"{file}/{key}"], 1e-4, 1e-5, err_msg=f"{file}/{key}")
        print(f"Keras 3 reads {file}")


if __name__ == "__main__":
    read_back(sys.argv[1]) if len(sys.argv) > 1 else write()
