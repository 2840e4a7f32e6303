"""Has several versions of Keras write the small models under crates/ferroflow/tests/data/versions.

Each shows one thing that versions do differently, or that is easy to get wrong. `expected.npz` holds, under each file's
name, its inputs `x0`, `x1`, its outputs, and for a compiled model its targets `y`, its figures in three steps, and its
outputs after them. Older versions of Keras 3 are installed into a temporary folder.

Usage: python -m tools.keras_versions
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from keras.src.ops.nn import DotProductAttention

from .differential.trial import Trial, keras_figures, randomized
from .keras_fixtures import deflate

FOLDER = Path(__file__).parent.parent / "crates/ferroflow/tests/data/versions"
K2, K3 = "2.21.0", "3.16.0"
OLDER = ("3.3.3", "3.6.0", "3.10.0")
Maker = Callable[[Any], Trial]
CASES: list[tuple[str, str, Maker]] = []

PIXELS = np.uint8([[[[1], [2]], [[4], [200]]]])
PADDED = np.float32([[[1, 2], [3, 4], [0, 0]], [[5, -1], [0, 0], [0, 0]]])
IDS = np.int32([[1, 3, 0], [2, 2, 1]])
ROWS = np.float32([[2, -1], [0.5, 3], [-2, 1]])
ONE_HOT = np.float32([[0, 1], [1, 0], [0, 1]])


def add(name: str, versions: str, make: Maker, ending: str = ".keras") -> None:
    CASES.extend((f"{name}_{version.rsplit('.', 1)[0]}{ending}", version, make) for version in versions.split())


def model_of(k: Any, body: Callable[..., Any], *xs: Any) -> Trial:
    inputs = [k.Input(x.shape[1:], dtype="string" if x.dtype.kind == "U" else x.dtype.name) for x in xs]
    model = k.Model(inputs if len(inputs) > 1 else inputs[0], body(k.layers, *inputs))
    return Trial(randomized(model, np.random.default_rng(0)), list(xs))


def adapted(k: Any, body: Callable[..., Any], x: Any) -> Trial:
    """A model whose weights stay as they are, because some hold what `adapt` has learned."""
    k.utils.set_random_seed(0)
    given = k.Input(x.shape[1:])
    return Trial(k.Model(given, body(k.layers, given)), [x])


def predicts(name: str, versions: str, body: Callable[..., Any], *xs: Any, ending: str = ".keras") -> None:
    add(name, versions, lambda k: model_of(k, body, *xs), ending)


def trains(
    name: str,
    versions: str,
    body: Callable[..., Any],
    x: Any,
    settings: Callable[[Any], dict[str, Any]] = lambda k: {},
    y: Any = None,
    ending: str = ".keras",
) -> None:
    def make(k: Any) -> Trial:
        trial = model_of(k, body, x)
        trial.model.compile(**{"optimizer": k.optimizers.SGD(0.1), "loss": "mse", "run_eagerly": True} | settings(k))
        trial.targets = [np.ones((len(x), *trial.model.output_shape[1:]), "float32") if y is None else y]
        return trial

    add(name, versions, make, ending)


def integer_cases() -> None:
    both, hot = f"{K2} {K3}", {"vocabulary": [1, 2], "output_mode": "multi_hot"}
    predicts(
        "integers",
        both,
        lambda L, x: [
            L.BatchNormalization()(x),
            L.UpSampling2D(interpolation="bilinear")(x),
            L.Resizing(3, 3)(x),
            L.GlobalAveragePooling2D()(x),
            L.LayerNormalization(axis=[1, 2], center=False, scale=False)(x),
        ],
        PIXELS,
    )
    predicts(
        "pooled_encoding",
        both,
        lambda L, x: L.GlobalAveragePooling1D()(L.Reshape((3, 1))(L.IntegerLookup(**hot)(x))),
        IDS,
    )
    predicts("joined_encoding", both, lambda L, x, y: L.Concatenate()([L.IntegerLookup(**hot)(x), y]), IDS, ROWS[:2])
    predicts("normalized_encoding", K2, lambda L, x: L.LayerNormalization()(L.IntegerLookup(**hot)(x)), IDS)
    predicts("integer_mean", "3.10.0", lambda L, x: keras.ops.mean(x, 1), IDS.astype("int64"))
    predicts("flags_multiply", K3, lambda L, x, y: L.Multiply()([x, y]), ROWS > 0, ROWS)
    ops = keras.ops
    predicts(
        "integer_ops", K3, lambda L, x: [ops.sum(x, 1), x + np.int32([255]), ops.round(x, -1)], np.uint8([[200, 104]])
    )
    v1 = tf.compat.v1
    predicts(
        "integer_ops",
        K2,
        lambda L, x: [tf.reduce_mean(x, 1), v1.div(x, 2), v1.where(x[:, 0] > 2, x, -x)],
        np.int32([[2, 5], [3, -7]]),
        ending=".h5",
    )


def mask_cases() -> None:
    both = f"{K2} {K3}"

    def embedded(L: Any, ids: Any) -> Any:
        return L.Embedding(4, 2, mask_zero=True)(ids)

    def pooled(L: Any, x: Any) -> Any:
        return L.GlobalAveragePooling1D()(x)

    def gated(L: Any, x: Any) -> Any:
        h = L.Masking()(x)
        return pooled(L, L.GroupQueryAttention(3, 4, 2, sliding_window=2, use_gate=True)(h, h))

    trains("gated_attention", K3, gated, PADDED)
    predicts("masked_group_norm", K3, lambda L, x: L.GroupNormalization(1)(L.Masking()(x)), PADDED)
    predicts("masked_rescaling", both, lambda L, x: pooled(L, L.Rescaling(2.0, 1.0)(L.Masking()(x))), PADDED)
    predicts("masked_softmax", both, lambda L, x: L.Softmax()(L.Masking()(x)), PADDED[:, 1:])
    predicts("masked_infinity", K3, lambda L, x: pooled(L, L.Masking(np.inf)(x)), np.float32([[[1], [np.inf]]]))
    predicts(
        "all_masked_attention",
        both,
        lambda L, x, y: L.Attention()([x, L.Dense(2)(L.Masking()(y))]),
        PADDED,
        PADDED * 0,
    )
    predicts(
        "merged_masks",
        f"{K2} 3.3.3 {K3}",
        lambda L, x, y: pooled(L, L.Add()([embedded(L, x), embedded(L, y)])),
        IDS,
        IDS[::-1],
    )
    predicts(
        "masked_sentences",
        K2,
        lambda L, x: L.GRU(2)(L.TimeDistributed(L.LSTM(2))(L.TimeDistributed(L.Embedding(4, 2, mask_zero=True))(x))),
        np.int32([[[1, 3, 0], [2, 0, 0], [0, 0, 0]]]),
    )
    predicts(
        "stacked_recurrence", f"{K2} {K3}", lambda L, x: L.GRU(2)(L.GRU(2, return_sequences=True)(embedded(L, x))), IDS
    )


def none_cases() -> None:
    ops = keras.ops
    predicts("no_axis", K3, lambda L, x: [L.Softmax(axis=None)(x), ops.reshape(ops.sort(x, axis=None), (-1, 2))], ROWS)
    trains("no_reduction", K3, lambda L, x: L.Dense(2)(x), ROWS, lambda k: {"loss": k.losses.MeanSquaredError(None)})
    trains("no_cosine_axis", K3, lambda L, x: L.Dense(2)(x), ROWS, lambda k: {"loss": k.losses.CosineSimilarity(None)})
    constraint = keras.constraints.MaxNorm(0.5, axis=None)
    trains("no_constraint_axis", K3, lambda L, x: L.Dense(2, kernel_constraint=constraint)(x), ROWS)


def arithmetic_cases() -> None:
    picture = np.arange(16, dtype="float32").reshape(1, 4, 4, 1)

    def characters(L: Any, x: Any) -> Any:
        layer = L.TextVectorization(split="character")
        layer.adapt(["aaa\n\nb"])
        return layer(x)

    def decoder_block(L: Any, x: Any) -> Any:
        h = L.RMSNormalization()(x)
        return x + L.GroupQueryAttention(3, 4, 2)(h, h, use_causal_mask=True)

    def frozen(L: Any, x: Any) -> Any:
        return L.Dense(1)(L.Dense(2, kernel_regularizer="l2", trainable=False)(x))

    predicts("tiny_unit_norm", f"{K2} {K3}", lambda L, x: L.UnitNormalization()(x), np.float32([[1e-7, 0]]))
    predicts("random_crop", f"{K2} 3.3.3", lambda L, x: L.RandomFlip()(L.RandomCrop(2, 2)(x)), picture)
    predicts("augmented", "3.10.0", lambda L, x: L.RandomBrightness((0.2, 0.2))(x), picture)
    predicts("newline_character", K3, characters, np.array([["a\nbc"]]))
    trains("fine_tuned", f"{K2} 3.10.0 {K3}", lambda L, x: L.BatchNormalization(momentum=0.5)(x, training=False), ROWS)
    trains("decoder_block", f"3.10.0 {K3}", decoder_block, PADDED)
    trains("image_batch_norm", K2, lambda L, x: L.BatchNormalization(momentum=0.0)(x), np.float32([[[[0], [2]]]]))
    trains(
        "batch_norm_by_step",
        f"{K2} {K3}",
        lambda L, x: L.TimeDistributed(L.BatchNormalization(momentum=0.5))(x),
        PADDED,
    )
    trains("frozen_penalty", f"{K2} {K3}", frozen, ROWS)
    trains("activity_penalty", f"3.10.0 {K3}", lambda L, x: L.Dense(1, activity_regularizer="l2")(x), ROWS)


def rare_option_cases() -> None:
    samples = np.float32(np.arange(24).reshape(4, 3, 2) ** 2 % 11)

    def binned(L: Any, x: Any) -> Any:
        layers = [L.Discretization(num_bins=4), L.Discretization(num_bins=3, output_mode="count")]
        for layer in layers:
            layer.adapt(np.arange(50.0) ** 2)
        return [layers[0](x), L.Dense(2)(layers[1](x))]

    def nested(L: Any, x: Any) -> Any:
        layer = L.Discretization(num_bins=5, output_mode="multi_hot")
        layer.adapt(np.arange(500.0) * 3)
        return tf_keras.Sequential([L.Dense(3), layer, L.Dense(2)])(x)

    def unplanned(L: Any, x: Any) -> Any:
        """Three values give fewer bins than were asked for, and rounding gives one more than 49."""
        few, many = (L.Discretization(num_bins=count, output_mode="one_hot") for count in (5, 49))
        few.adapt([100.0, 500.0, 900.0])
        many.adapt(np.arange(500.0) * 3)
        return [L.Dense(2)(few(x)), tf_keras.Sequential([many, L.Dense(2)])(x)]

    def in_virtual_batches(L: Any, x: Any) -> Any:
        x = L.BatchNormalization(momentum=0.5, virtual_batch_size=2)(x)
        return L.BatchNormalization(1, 0.5, virtual_batch_size=2, renorm=True, renorm_momentum=0.5)(x)

    def capped(L: Any, x: Any) -> Any:
        return DotProductAttention(attn_logits_soft_cap=0.5)(x, x, x)

    def of_any_size(k: Any) -> Trial:
        x = k.Input((2, None, None, 1))
        y = k.layers.ConvLSTM2D(2, 2, strides=(1, 2), return_sequences=True)(x)
        model = randomized(k.Model(x, k.layers.ConvLSTM2D(1, 3, padding="same")(y)), np.random.default_rng(0))
        model.compile(k.optimizers.SGD(0.1), "mse", run_eagerly=True)
        trial = Trial(model, [np.float32(np.sin(np.arange(40)).reshape(1, 2, 4, 5, 1))])
        trial.targets = [np.ones((1, 3, 2, 1), "float32")]
        return trial

    near_boundaries = np.float32([[132.5, 132.6, 575.9], [576, 1332.4, 1332.5]])
    for ending in (".keras", ".h5"):
        add("adapted_bins", K2, lambda k: adapted(k, binned, near_boundaries), ending)
        add("unplanned_bins", K2, lambda k: adapted(k, unplanned, near_boundaries.reshape(-1, 1)), ending)
    add("nested_bins", K2, lambda k: adapted(k, nested, near_boundaries), ".h5")
    trains("virtual_batches", K2, in_virtual_batches, samples, y=np.cos(samples))
    predicts("capped_attention", K3, capped, samples[None] / 4)
    add("conv_lstm_of_any_size", K2, of_any_size)


def objective_cases() -> None:
    def head(activation: str, units: int = 2) -> Callable[..., Any]:
        return lambda L, x: L.Dense(units, activation)(x)

    def metrics(k: Any) -> dict[str, Any]:
        return {"metrics": [k.losses.cosine_similarity, k.losses.Huber(0.5)]}

    trains("sigmoid_logits", K3, head("sigmoid"), ROWS, lambda k: {"loss": "categorical_crossentropy"}, ONE_HOT)
    trains("softmax_logits", K3, head("softmax"), ROWS, lambda k: {"loss": "binary_crossentropy"}, ONE_HOT)
    trains("losses_as_metrics", f"{K2} {K3}", head("linear"), ROWS, metrics, ONE_HOT)
    trains(
        "adjusted_r2", K2, head("linear"), ROWS, lambda k: {"metrics": [k.metrics.R2Score(num_regressors=1)]}, ONE_HOT
    )
    trains("dice_of_a_vector", K3, head("sigmoid", 1), ROWS, lambda k: {"loss": "dice"}, np.float32([0, 0, 1]))


def optimizer_cases() -> None:
    def resumed(make_optimizer: Callable[[Any], Any], policy: str = "float32") -> Maker:
        def make(k: Any) -> Trial:
            k.mixed_precision.set_global_policy(policy)
            trial = model_of(k, lambda L, x: L.Dense(1, dtype="float32")(x), ROWS)
            trial.model.compile(make_optimizer(k), "mse", run_eagerly=True)
            k.mixed_precision.set_global_policy("float32")
            trial.targets = [ONE_HOT[:, :1]]
            trial.model.fit(ROWS, trial.targets[0], epochs=2, verbose=0)
            return trial

        return make

    def embedding(L: Any, x: Any) -> Any:
        return L.Flatten()(L.Embedding(4, 1)(x))

    legacy = tf_keras.optimizers.legacy
    trains(
        "tiny_gradients",
        K2,
        lambda L, x: L.Dense(1, use_bias=False)(x),
        ROWS * 1e-4,
        lambda k: {"optimizer": legacy.RMSprop(100.0)},
        ending=".h5",
    )
    trains("repeated_rows", K2, embedding, IDS, lambda k: {"optimizer": k.optimizers.Adam(0.1)})
    add("legacy_nadam", K2, resumed(lambda k: legacy.Nadam(0.1)), ".h5")
    add("nadam", "3.6.0", resumed(lambda k: k.optimizers.Nadam(0.1)))
    add("named_optimizer", f"{K2} 3.3.3", resumed(lambda k: "nadam"))
    add("loss_scaling", K3, resumed(lambda k: k.optimizers.Adam(0.1), "mixed_float16"))


def write_namesakes(k: Any, version: str) -> None:
    """Models with a user's class or function that has the name of a built-in one."""

    def mish(x: Any) -> Any:
        return 3 * x

    def recall(y_true: Any, y_pred: Any) -> Any:
        return tf.reduce_mean(y_pred, -1)

    def dice(y_true: Any, y_pred: Any) -> Any:
        return tf.reduce_mean(y_pred, -1)

    softmax = type("Softmax", (k.layers.Layer,), {"call": lambda self, x: 2 * x, "__module__": "__main__"})
    pooler = type("Pooler", (k.layers.Layer,), {"call": lambda self, x: x, "__module__": "__main__"})
    variants: dict[str, tuple[list[Any], dict[str, Any]]] = {
        "layers": ([softmax(), pooler()], {}),
        "activation": ([k.layers.Activation(mish)], {}),
        "loss": ([], {"loss": dice}),
        "metric": ([], {"loss": "mse", "metrics": [recall]}),
    }
    for name, (layers, settings) in variants.items():
        model = k.Sequential([k.Input((2,)), k.layers.Dense(1), *layers])
        if settings:
            model.compile("sgd", **settings)
        if version == K3 or name != "activation":
            save(model, f"own_{name}_{version.rsplit('.', 1)[0]}{'.keras' if version == K3 else '.h5'}")


def write_weights_by_position() -> None:
    """The head is made first, so the layers' automatic names are the other way round in the model."""
    head, body = (keras.layers.Dense(1, kernel_initializer=keras.initializers.Constant(value)) for value in (2, 3))
    x = keras.Input((1,))
    head.name, body.name = "dense", "dense_1"
    save(keras.Model(x, head(body(x))), "head_before_body.h5")


def write_checkpoint() -> None:
    """A variable after one step from 1 to 0.9, and its optimizer."""
    w, optimizer = keras.Variable(1.0), keras.optimizers.Adam(0.1)
    optimizer.apply([tf.constant(1.0)], [w])
    tf.train.Checkpoint(w=w, optimizer=optimizer).write(str(FOLDER / "adam_3.16"))


def write_json() -> None:
    (FOLDER / "dropout_3.10.json").write_text(model_of(keras, lambda L, x: L.Dropout(0.5)(x), ROWS).model.to_json())


def save(model: Any, file: str) -> None:
    model.save(str(FOLDER / file))
    if file.endswith(".keras"):
        deflate(FOLDER / file)


def write(k: Any, version: str) -> None:
    record = FOLDER / "expected.npz"
    expected = dict(np.load(record)) if record.exists() else {}
    for file, _, make in (case for case in CASES if case[1] == version):
        trial = make(k)
        save(trial.model, file)
        arrays = {f"x{index}": np.char.encode(x) if x.dtype.kind == "U" else x for index, x in enumerate(trial.inputs)}
        arrays |= {"y": y for y in trial.targets or []} | keras_figures(trial.model, trial)
        expected |= {f"{file}/{key}": array for key, array in arrays.items()}
    np.savez_compressed(record, **expected)


def main() -> None:
    for declare in (integer_cases, mask_cases, none_cases, arithmetic_cases, objective_cases, optimizer_cases):
        declare()
    rare_option_cases()
    if keras.__version__ == "3.10.0":
        write_json()
    if keras.__version__ in OLDER:
        return write(keras, keras.__version__)
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    for k, version in ((tf_keras, K2), (keras, K3)):
        write(k, version)
        write_namesakes(k, version)
    write_weights_by_position()
    write_checkpoint()
    for version in OLDER:
        with tempfile.TemporaryDirectory() as packages:
            install = ["install", "--quiet", "--no-deps", "--target", packages, f"keras=={version}"]
            subprocess.run([sys.executable, "-m", "pip", *install], check=True)
            subprocess.run(
                [sys.executable, "-m", "tools.keras_versions"], env=os.environ | {"PYTHONPATH": packages}, check=True
            )


if __name__ == "__main__":
    main()
