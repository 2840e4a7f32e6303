"""Each built-in optimizer and schedule with one option at a time off its default, fresh and resumed from a file."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from .signatures import Options, instance, label, subclasses, variations
from .trial import Case, Trial, as_argument, randomized

REQUIRED = {
    "boundaries": [0, 1],
    "decay_rate": 0.5,
    "decay_steps": 2,
    "first_decay_steps": 2,
    "initial_learning_rate": 0.1,
    "inner_optimizer": lambda k: k.optimizers.Adam(0.05),
    "optimizer_map": lambda k: k.optimizers.OptimizerMap(k.optimizers.SGD(0.05), {".*/bias": k.optimizers.Adam(0.05)}),
    "values": [0.1, 0.2, 0.05],
}
# The legacy optimizers take these as keywords that their signatures do not show.
LEGACY_KEYWORDS: list[Options] = [{"clipnorm": 0.1}, {"clipvalue": 0.05}, {"global_clipnorm": 0.1}, {"decay": 0.3}]


def families(k: Any) -> dict[str, list[type]]:
    schedules = k.optimizers.schedules
    found = {
        "optimizers": subclasses(k.optimizers, k.optimizers.Optimizer),
        "schedules": subclasses(schedules, schedules.LearningRateSchedule),
    }
    if k.__name__ == "tf_keras":
        found["legacy"] = subclasses(k.optimizers.legacy, k.optimizers.legacy.Optimizer)
    return found


def classes(k: Any) -> list[type]:
    return [cls for family in families(k).values() for cls in family]


def optimizer(k: Any, family: str, cls: type, options: Options) -> Any:
    if family == "schedules":
        return k.optimizers.SGD(instance(k, cls, options, REQUIRED))
    rate = {} if cls.__name__ in ("LossScaleOptimizer", "MultiOptimizer") else {"learning_rate": 0.05}
    return instance(k, cls, rate | options, REQUIRED)


def trial(k: Any, make_optimizer: Callable[[], Any], is_resumed: bool, rng: np.random.Generator) -> Trial:
    """The embedding gets a sparse gradient, in which rows repeat and some are left out."""
    layers = [k.layers.Embedding(7, 2), k.layers.Flatten(), k.layers.Dense(3, "tanh", name="hidden"), k.layers.Dense(1)]
    model = randomized(k.Sequential([k.Input((3,), dtype="int32"), *layers]), rng)
    model.compile(make_optimizer(), "mse", run_eagerly=True)
    targets = rng.normal(size=(4, 1)).astype("float32")
    for _ in range(2 if is_resumed else 0):
        model.train_step((as_argument([rng.integers(0, 7, (4, 3), "int32")]), as_argument([targets])))
    return Trial(model, [rng.integers(0, 4, (4, 3), "int32")], [targets])


def cases(k: Any) -> Iterator[Case]:
    for family, members in families(k).items():
        for cls in members:
            for options in [*variations(cls), *(LEGACY_KEYWORDS if family == "legacy" else [])]:
                make = partial(optimizer, k, family, cls, options)
                name = f"{k.__name__}.{family}.{label(k, cls, options)}"
                yield Case(f"{name} fresh.keras", k, partial(trial, k, make, False))
                # Keras 2 leaves a legacy optimizer's state out of a .keras file.
                for ending in (".h5",) if family == "legacy" else (".keras", ".h5"):
                    yield Case(f"{name} resumed{ending}", k, partial(trial, k, make, True), ending)
