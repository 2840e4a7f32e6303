"""Records what TensorFlow's optimizer and scatter ops do to variables. Usage: python -m tools.op_cases.updates"""

import json
import lzma
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from .calls import Call, call, normal, unit
from .recording import REFUSALS, apply, encode

OUTPUT = Path(__file__).parents[2] / "crates/ferroflow/tests/ops/data/stateful/updates.jsonl.xz"


def step_input(name: str, is_variable: bool, rows: int) -> Any:
    if is_variable:
        # Sums of squares are positive, and larger than the square of a mean.
        return normal(4, 2) if name in ("var", "m", "linear") else unit(4, 2) + (0 if name == "mg" else 2)
    special = {"indices": np.int32([3, 1]), "global_step": np.int64(3), "lr_power": np.float32(-0.4)}
    return normal(rows, 2) if name in ("grad", "delta") else special.get(name, unit(1)[0] * np.float32(0.8))


def steps() -> Iterator[Call]:
    for op in dir(tf.raw_ops):
        if not op.startswith(("ResourceApply", "ResourceSparseApply")):
            continue
        declared = op_def_registry.get(op)
        rows = 2 if "Sparse" in op else 4
        inputs = {arg.name: step_input(arg.name, arg.type == tf.resource, rows) for arg in declared.input_arg}
        yield call(op, **inputs)
        for attr in declared.attr:
            if attr.type == "bool" and attr.name != "use_locking":
                yield call(op, **inputs, **{attr.name: not attr.default_value.b})
        if op.endswith("ApplyAdagrad"):
            yield call(op, **inputs | {"grad": normal(rows, 3)})
            yield call(op, **inputs | {"lr": unit(2)})


def scatters() -> Iterator[Call]:
    for how in ("Mul", "Div", "Min", "Max"):
        for indices in ([2, 0, 2], [0, 1, 4]):
            yield call(f"ResourceScatter{how}", resource=normal(4, 2), indices=np.int32(indices), updates=normal(3, 2))
    for how in ("Update", "Add", "Sub", "Min", "Max"):
        yield call(f"ResourceScatterNd{how}", ref=normal(4, 2), indices=np.int32([[3, 1], [0, 0]]), updates=normal(2))


def record(update: Call) -> dict[str, Any]:
    declared = op_def_registry.get(update.op).input_arg
    variables = {arg.name: tf.Variable(update.arguments[arg.name]) for arg in declared if arg.type == tf.resource}
    flags = {name: {"bool": value} for name, value in update.arguments.items() if isinstance(value, bool)}
    inputs = [encode(update.arguments[arg.name]) for arg in declared]
    case = {"op": update.op, "attrs": flags, "inputs": inputs, "variables": len(variables)}
    try:
        apply(Call(update.op, update.arguments | {name: variable.handle for name, variable in variables.items()}))
    except REFUSALS:
        return case
    return case | {"updated": [encode(variable.numpy()) for variable in variables.values()]}


def main() -> None:
    lines = "".join(json.dumps(record(update)) + "\n" for update in (*steps(), *scatters()))
    OUTPUT.parent.mkdir(exist_ok=True)
    OUTPUT.write_bytes(lzma.compress(lines.encode()))


if __name__ == "__main__":
    main()
