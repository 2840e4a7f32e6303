"""One model in both systems: its predictions, three training steps, and the file that Ferroflow writes from it."""

import enum
import json
import subprocess
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

STEPS = 3
Figures = dict[str, Any]


@dataclass
class Trial:
    """A model with its data. With targets it is compiled, and is trained too."""

    model: Any
    inputs: list[Any]
    targets: list[Any] | None = None
    sample_weight: Any = None
    # Whether Keras 3 must also compute the same from Ferroflow's own file, or refuse that.
    is_read_back: bool = False


@dataclass
class Case:
    name: str
    k: Any
    make: Callable[[np.random.Generator], Trial]
    ending: str = ".keras"


class Verdict(enum.Enum):
    AGREES = "agrees"
    DIFFERS = "differs"
    REFUSED = "refused by Ferroflow"
    REJECTED = "rejected by Keras"


class Refusal(Exception):
    """Ferroflow ended with an error message, which is never a silent difference."""


@dataclass
class Command:
    """The `ferroflow` command, in a folder of its own."""

    path: Path
    folder: Path

    def __call__(self, *arguments: object) -> None:
        done = subprocess.run([self.path, *map(str, arguments)], cwd=self.folder, capture_output=True, text=True)
        message = " ".join(done.stderr.split())
        if done.returncode == 1:
            raise Refusal(message)
        assert done.returncode == 0, f"exit status {done.returncode}: {message}"

    def predict(self, file: str, inputs: list[Any]) -> Figures:
        np.savez(self.folder / "in.npz", **{f"input_{index}": x for index, x in enumerate(inputs)})
        self("run", file, "--inputs", "in.npz", "--outputs", "out.npz")
        return dict(np.load(self.folder / "out.npz"))

    def train(self, file: str, trial: Trial) -> Figures:
        arrays = numbered("x", trial.inputs) | numbered("y", trial.targets or [])
        if trial.sample_weight is not None:
            arrays["sample_weight"] = trial.sample_weight
        np.savez(self.folder / "data.npz", **arrays)
        schedule = ("--epochs", STEPS, "--batch-size", len(trial.inputs[0]), "--no-shuffle")
        self("fit", file, "--data", "data.npz", *schedule, "--history", "history.json", "--save", "trained.keras")
        history = json.loads((self.folder / "history.json").read_text())
        figures = {key: np.array(values, float) for key, values in history.items() if key != "epoch_seconds"}
        return figures | prefixed("trained", self.predict("trained.keras", trial.inputs))


def numbered(name: str, arrays: list[Any]) -> Figures:
    return {name: arrays[0]} if len(arrays) == 1 else {f"{name}{index}": array for index, array in enumerate(arrays)}


def prefixed(prefix: str, figures: Figures) -> Figures:
    return {f"{prefix} {key}": value for key, value in figures.items()}


def as_argument(arrays: list[Any]) -> Any:
    tensors = [tf.constant(array) for array in arrays]
    return tensors[0] if len(tensors) == 1 else tensors


def keras_predictions(model: Any, inputs: list[Any]) -> Figures:
    outputs = tf.nest.flatten(model(as_argument(inputs), training=False))
    assert all(isinstance(output, tf.Tensor) for output in outputs), "an output is ragged or sparse"
    for layer in model.layers:
        if getattr(layer, "stateful", False):
            layer.reset_states()
    return {f"output_{index}": output.numpy() for index, output in enumerate(outputs)}


def keras_training(model: Any, trial: Trial) -> Figures:
    batch = [as_argument(trial.inputs), as_argument(trial.targets or [])]
    if trial.sample_weight is not None:
        batch.append(tf.constant(trial.sample_weight))
    logs = []
    for _ in range(STEPS):
        model.reset_metrics()
        logs.append({key: np.asarray(value, float) for key, value in model.train_step(tuple(batch)).items()})
    if getattr(model.optimizer, "use_ema", False):
        model.optimizer.finalize_variable_values(model.trainable_variables)
    figures: dict[str, Any] = {}
    for key in logs[0]:
        columns = np.reshape([log[key] for log in logs], (STEPS, -1)).T
        figures |= {key: columns[0]} if len(columns) == 1 else {f"{key}[{i}]": each for i, each in enumerate(columns)}
    return figures | prefixed("trained", keras_predictions(model, trial.inputs))


def keras_figures(model: Any, trial: Trial) -> Figures:
    return keras_predictions(model, trial.inputs) | (keras_training(model, trial) if trial.targets else {})


def difference(got: Figures, wanted: Figures, checks_dtypes: bool = True) -> str:
    """What differs first, or nothing."""
    if sorted(got) != sorted(wanted):
        return f"the figures are {sorted(got)}, not {sorted(wanted)}"
    for key, expected in wanted.items():
        actual = got[key]
        if expected.dtype.kind in "OS":
            is_same = actual.tolist() == expected.tolist()
        elif actual.shape != expected.shape or checks_dtypes and actual.dtype != expected.dtype:
            return f"{key} is {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
        else:
            is_same = np.allclose(actual.astype(float), expected.astype(float), 2e-3, 2e-4, equal_nan=True)
        if not is_same:
            return f"{key} is {actual.ravel()[:8]}, not {expected.ravel()[:8]}"
    return ""


def read_back(command: Command, file: str, inputs: list[Any], wanted: Figures) -> str:
    command("convert", file, "converted.keras")
    if found := difference(command.predict("converted.keras", inputs), wanted):
        return f"after convert, {found}"
    try:
        model = keras.models.load_model(command.folder / "converted.keras", compile=False)
    except Exception as error:
        return "" if "Keras 3 would" in str(error) else f"Keras 3 cannot load the converted file: {error}"
    found = difference(keras_predictions(model, inputs), wanted, checks_dtypes=False)
    return found and f"in Keras 3 after convert, {found}"


def judge(case: Case, command: Command, seed: int) -> tuple[Verdict, str]:
    file = f"model{case.ending}"
    try:
        trial = case.make(np.random.default_rng([seed, zlib.crc32(case.name.encode())]))
        trial.model.save(str(command.folder / file))
        wanted = keras_figures(trial.model, trial)
    except Exception as error:
        return Verdict.REJECTED, " ".join(str(error).split())[-200:]
    try:
        predictions = command.predict(file, trial.inputs)
        got = predictions | (command.train(file, trial) if trial.targets else {})
        if trial.is_read_back and (found := read_back(command, file, trial.inputs, predictions)):
            return Verdict.DIFFERS, found
    except Refusal as refusal:
        return Verdict.REFUSED, str(refusal)
    except AssertionError as crash:
        return Verdict.DIFFERS, str(crash)
    found = difference(got, wanted)
    if found and not reloaded_difference(case, command.folder / file, trial, got):
        return Verdict.AGREES, ""
    return (Verdict.DIFFERS if found else Verdict.AGREES), found


def reloaded_difference(case: Case, path: Path, trial: Trial, got: Figures) -> str:
    """Keras leaves some options out of its files, and then computes otherwise itself once it has loaded one."""
    try:
        return difference(got, keras_figures(case.k.models.load_model(str(path)), trial))
    except Exception as error:
        return str(error)


def randomized(model: Any, rng: np.random.Generator) -> Any:
    """The model with weights that no initializer would give, so that none can be mistaken for another."""
    for weight in model.weights:
        if "float" in str(weight.dtype):
            least = 0.2 if "variance" in weight.name else -0.8
            weight.assign(rng.uniform(least, 0.8, weight.shape).astype("float32"))
    return model


def padded(rng: np.random.Generator, x: Any) -> Any:
    """Zeroes two steps of each sample, for `Masking` to find."""
    for sample in x:
        sample[rng.choice(len(sample), 2, replace=False)] = 0
    return x
