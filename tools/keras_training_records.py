"""Records the rarer losses, metrics and optimizers of real Keras, its shards, a file with Python code, and its lists of names.

Usage: python tools/keras_training_records.py crates/ferroflow/tests/keras/records
"""

import gzip
import inspect
import json
import sys
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tf_keras
from keras import layers as L
from keras import losses, metrics, optimizers
from keras_records import RNG, floats, scored, stored

Record = dict[str, Any]
BATCHES = 7


def scorer_records() -> Record:
    labels, logits = RNG.integers(0, 3, 12), floats(12, 3)
    hot, chances = np.eye(3, dtype="float32")[labels], np.asarray(keras.ops.softmax(logits), "f")
    units = logits / np.linalg.norm(logits, axis=1, keepdims=True)
    # The sample of class 3 has no partner, and some sequences are shorter than others.
    groups, spellings = np.array([3, *labels[1:]]), RNG.integers(1, 4, (12, 2))
    spellings[::3, 1] = 0
    relative = tf_keras.metrics.MeanRelativeError([1.0, 2.0, 0.0])
    figures = []
    for weights in (None, np.linspace(0.5, 2, 12, dtype="float32")):
        relative.reset_state()
        figures.append(stored(relative(hot, chances, sample_weight=None if weights is None else weights[:, None])))
    relative_record = scored(metrics.MeanAbsoluteError(), hot, chances) | {"figures": figures}
    relative_record["object"] = tf_keras.saving.serialize_keras_object(relative)
    return {
        "losses": [
            scored(losses.CTC(), spellings, floats(12, 5, 4)),
            scored(losses.Circle(), groups, units),
            scored(losses.Circle(4.0, 0.2, remove_diagonal=False), groups, units),
            scored(losses.CategoricalGeneralizedCrossEntropy(0.7), labels, chances),
            scored(losses.SparseCategoricalFocalCrossentropy(), labels, chances),
            scored(losses.SparseCategoricalFocalCrossentropy([0.2, 0.3, 0.5], 1.5, True, 1), labels, logits),
            scored(losses.SparseCategoricalFocalCrossentropy(ignore_class=-1), labels - 1, chances),
        ],
        "metrics": [
            scored(metrics.PearsonCorrelation(), logits + floats(12, 3), logits),
            scored(metrics.ConcordanceCorrelation(), logits + floats(12, 3), logits),
            scored(metrics.OneHotIoU(3, [0, 2]), hot, chances),
            scored(metrics.OneHotMeanIoU(3, ignore_class=1, sparse_y_pred=True), hot, chances.argmax(-1)),
            scored(metrics.MeanIoU(3), np.array([255, -1, *labels[2:]]), chances.argmax(-1)),
            scored(metrics.AUC(curve="PRGAIN"), hot, (hot + 3 * chances) / 4),
            scored(metrics.SparseTopKCategoricalAccuracy(2, from_sorted_ids=True), labels, np.argsort(logits)),
            relative_record,
        ],
    }


def all_optimizers() -> list[Any]:
    restarts = optimizers.schedules.CosineDecayRestarts
    strengths = {"l1_regularization_strength": 0.05, "l2_regularization_strength": 0.1, "beta": 0.2}
    by_path = {"net/hidden/.*": optimizers.Adam(0.1), ".*/out/bias": optimizers.Adam(0.01)}
    return [
        optimizers.Adafactor(0.1),
        optimizers.Adafactor(0.9, -0.5, 1e-3, 0.7, 0.5),
        optimizers.Ftrl(0.1),
        optimizers.Ftrl(0.1, -0.3, 0.2, l2_shrinkage_regularization_strength=0.1, **strengths),
        optimizers.Lamb(0.1, weight_decay=0.1),
        optimizers.Muon(0.1),
        optimizers.Muon(0.1, exclude_layers=["net/out"], nesterov=False, rms_rate=None, adam_lr_ratio=0.5, ns_steps=2),
        optimizers.Muon(0.1, exclude_embeddings=False, weight_decay=0.3, adam_weight_decay=None),
        optimizers.ScheduleFreeAdamW(0.1, warmup_steps=3),
        optimizers.SGD(restarts(0.1, 2, 1.5, 0.5, 0.1)),
        optimizers.SGD(restarts(0.1, 3, 1.0)),
        optimizers.Adam(0.1, gradient_accumulation_steps=2, clipnorm=0.5, weight_decay=0.1),
        optimizers.Nadam(0.1, gradient_accumulation_steps=2, use_ema=True, ema_momentum=0.5),
        optimizers.SGD(restarts(0.1, 2), 0.5, gradient_accumulation_steps=3),
        optimizers.Adagrad(0.1, loss_scale_factor=8.0),
        optimizers.LossScaleOptimizer(optimizers.Adam(0.1, epsilon=0.1), 4.0, 2),
        optimizers.LossScaleOptimizer(optimizers.SGD(0.1, gradient_accumulation_steps=2)),
        optimizers.MultiOptimizer(optimizers.OptimizerMap(optimizers.SGD(0.1, 0.5), by_path)),
    ]


def step_records() -> list[Record]:
    found = []
    for optimizer in all_optimizers():
        weight = keras.Variable([1.0, -2.0, 0.5])
        for _ in range(5):
            optimizer.apply_gradients([(optimizer.scale_loss(2 * weight), weight)])
        found.append({"object": keras.saving.serialize_keras_object(optimizer), "weight": stored(weight)})
    return found


def network() -> Any:
    """It has a sparse gradient in which rows repeat, a tall and a wide matrix, a kernel of rank 3 and vectors."""
    first = [keras.Input((3,), dtype="int32"), L.Embedding(5, 2, name="embedding"), L.Conv1D(2, 2, name="window")]
    last = [L.Flatten(name="flat"), L.Dense(2, "tanh", name="hidden"), L.Dense(3, name="out")]
    return keras.Sequential(first + last, name="net")


def training_records() -> Record:
    """The weights and the optimizer's variables after some steps on one batch."""
    x, y, model = RNG.integers(0, 4, (6, 3), "int32"), floats(6, 3), network()
    weights = [floats(*weight.shape) / 2 for weight in model.weights]
    cases = []
    for optimizer in all_optimizers():
        saved = keras.saving.serialize_keras_object(optimizer)
        model.set_weights(weights)
        model.compile(optimizer, "mse", run_eagerly=True)
        try:
            for _ in range(BATCHES):
                model.train_on_batch(x, y)
        except TypeError:
            # Keras cannot divide a sparse gradient by a loss_scale_factor.
            assert optimizer.loss_scale_factor
            continue
        after = {"weights": list(map(stored, model.weights)), "state": list(map(stored, optimizer.variables))}
        cases.append({"object": saved, "iterations": int(optimizer.iterations)} | after)
    start = {"model": json.loads(network().to_json()), "weights": list(map(stored, weights))}
    return start | {"x": stored(x), "y": stored(y), "batches": BATCHES, "cases": cases}


def save_shards(folder: Path) -> None:
    """The second layer's kernel and bias are in different shards. Each weight counts up from one."""
    model = keras.Sequential([keras.Input((2,)), L.Dense(3), L.Dense(1)])
    model.set_weights([np.arange(np.prod(weight.shape)).reshape(weight.shape) + 1 for weight in model.weights])
    folder.mkdir(exist_ok=True)
    model.save_weights(folder / "model.weights.json", max_shard_size=48 / 2**30)


def save_python_code(path: Path) -> None:
    """For ones it predicts 2 * (2 * 2 + 1) = 10. The file holds the names of all that is defined here."""

    def double(x: Any) -> Any:
        return 2 * x

    def twice(x: Any) -> Any:
        return 2 * x

    def closeness(y_true: Any, y_pred: Any) -> Any:
        return y_true * y_pred

    def gap(y_true: Any, y_pred: Any) -> Any:
        return abs(y_true - y_pred)

    class Units(keras.initializers.Ones):
        pass

    class Steady(optimizers.schedules.LearningRateSchedule):
        def __call__(self, step: Any) -> float:
            return 0.1

        def get_config(self) -> Record:
            return {}

    # Compiled from text, the bytecode does not hold the path of this file.
    inner = keras.Sequential([L.Lambda(eval("lambda x: x + 1"), name="shift")], name="inner")
    dense = L.Dense(1, twice, use_bias=False, kernel_initializer=Units())
    model = keras.Sequential([keras.Input((2,)), dense, inner, L.Lambda(double, name="scale")])
    model.compile(optimizers.SGD(Steady()), gap, metrics=["mae", closeness])
    model.save(path)


def public_names(k: Any) -> dict[str, list[str]]:
    def classes(*modules: Any) -> list[str]:
        return [name for module in modules for name, member in vars(module).items() if inspect.isclass(member)]

    def functions(module: Any) -> list[str]:
        found = [name for name, member in vars(module).items() if inspect.isfunction(member)]
        return [name for name in found if name not in ("deserialize", "get", "serialize")]

    return {
        "layer": classes(k.layers),
        "activation": functions(k.activations),
        "loss": classes(k.losses) + functions(k.losses),
        "metric": classes(k.metrics) + functions(k.metrics),
        "optimizer": classes(k.optimizers, k.optimizers.legacy),
        "schedule": classes(k.optimizers.schedules),
    }


def main() -> None:
    folder = Path(sys.argv[1])
    current, older = public_names(keras), public_names(tf_keras)
    records = scorer_records() | {"optimizers": step_records(), "training": training_records()}
    records["names"] = {kind: sorted({*names, *older[kind]}) for kind, names in current.items()}
    (folder / "training.json.gz").write_bytes(gzip.compress(json.dumps(records).encode(), mtime=0))
    save_shards(folder / "shards")
    save_python_code(folder / "python_code.keras")


if __name__ == "__main__":
    main()
