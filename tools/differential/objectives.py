"""Each built-in loss and metric with one option at a time off its default, with masks and with sample weights."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from .signatures import Options, instance, label, subclasses, variations
from .trial import Case, Trial, padded, randomized

CLASSES = 4
REQUIRED = {
    "fn": lambda k: k.losses.cosine_similarity,
    "normalizer": [1.0, 2.0, 0.0, 4.0],
    "num_classes": CLASSES,
    "precision": 0.3,
    "recall": 0.5,
    "sensitivity": 0.5,
    "specificity": 0.5,
    "target_class_ids": [0],
}
# Where Keras contradicts its own documentation, which docs/keras-files.md lists.
COUNTS_PADDING = "Precision|Recall|AUC|tives|Specificity|RootMeanSquaredError|IoU|Score"
DEPARTURES = (
    rf"keras\.metrics\.\w*({COUNTS_PADDING}).* masked",
    r"keras\.metrics\.SparseCategoricalCrossentropy\(ignore_class=0\) \.",
    r".*IoU.* weighted",
    r"keras\.metrics\.(\w*Hinge|KLDivergence|Poisson)\(\) vector",
    r"tf_keras\.metrics\.CategoricalAccuracy\(\) vector",
)


def classes(k: Any) -> list[type]:
    return subclasses(k.losses, k.losses.Loss) + subclasses(k.metrics, k.metrics.Metric)


def trial(k: Any, cls: type, options: Options, setting: str, rng: np.random.Generator) -> Trial:
    is_masked, is_sparse = setting == "masked", re.search("Sparse|Circle|Generalized", cls.__name__)
    x = rng.normal(size=(3, 5, 4) if is_masked else (6, 4)).astype("float32")
    labels = rng.integers(0, CLASSES, x.shape[:-1])
    targets = labels if is_sparse else np.eye(CLASSES)[labels]
    # Keras finds the logits behind a last activation, but not behind a ReLU that follows it.
    head = [setting] if setting in ("sigmoid", "softmax") else [] if options.get("from_logits") else ["sigmoid", "relu"]
    masking = [k.layers.Masking()] if is_masked else []
    units = 1 if setting == "vector" else CLASSES
    model = k.Sequential([k.Input(x.shape[1:]), *masking, k.layers.Dense(units), *map(k.layers.Activation, head)])
    made = instance(k, cls, options, REQUIRED)
    objectives = {"loss": made}
    if not issubclass(cls, k.losses.Loss) or setting == "as metric":
        objectives = {"loss": "sparse_categorical_crossentropy" if is_sparse else "mse", "weighted_metrics": [made]}
    randomized(model, rng).compile(k.optimizers.SGD(0.05), **objectives, run_eagerly=True)
    return Trial(
        model,
        [padded(rng, x) if is_masked else x],
        [(labels % 2 if setting == "vector" else targets).astype("float32")],
        rng.choice([0.0, 0.5, 2.0], len(x)).astype("float32") if setting == "weighted" else None,
    )


def settings(k: Any, cls: type, options: Options) -> list[str]:
    if options:
        return ["", "masked", "weighted"] if options.keys() <= {"reduction", "ignore_class"} else [""]
    heads = ["sigmoid", "softmax"] if "Crossentropy" in cls.__name__ else []
    return ["", "masked", "weighted", "vector", *heads, *(["as metric"] if issubclass(cls, k.losses.Loss) else [])]


def cases(k: Any) -> Iterator[Case]:
    for cls in classes(k):
        module = "losses" if issubclass(cls, k.losses.Loss) else "metrics"
        for options in variations(cls):
            for setting in settings(k, cls, options):
                for ending in (".keras",) if options or setting else (".keras", ".h5"):
                    name = f"{k.__name__}.{module}.{label(k, cls, options)} {setting}{ending}"
                    if not re.match("|".join(DEPARTURES), name):
                        yield Case(name, k, partial(trial, k, cls, options, setting), ending)
