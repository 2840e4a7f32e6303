"""Records NumPy's results for crates/ferroflow/tests/api/numpy.rs, and writes the files that its tests load.

Each line of that file of the form `"python" => rust;` is evaluated here.
"""

import json
import pickle
import re
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

TESTS = Path(__file__).parent.parent / "crates/ferroflow/tests"
INPUTS = {
    "a": np.array([[3, -1, 4], [1, 5, -9]], "int32"),
    "f": np.array([[0.5, -1.25, 2.5], [3.75, 0.1, -0.6]], "float32"),
    "c": np.arange(24).reshape(2, 3, 4),
    "v": np.array([2.0, np.nan, -np.inf, 0.0, 2.0, np.nan]),
    "u": np.array([200, 3, 0, 3], "uint8"),
    "m": np.array([[4.0, 1.0, -2.0], [1.0, 3.0, 0.5], [-2.0, 0.5, 6.0]]),
}


def flatten(result: Any) -> list[NDArray[Any]]:
    if isinstance(result, (tuple, list)):
        return [array for part in result for array in flatten(part)]
    return [np.asarray(result)]


def record(expression: str) -> list[Any]:
    """The dtype, shape and values of each array that the expression gives."""
    arrays = flatten(eval(expression, vars(np) | INPUTS))
    return [[x.dtype.name, x.shape, " ".join(str(float(n)) for n in x.ravel())] for x in arrays]


def objects(*items: object) -> NDArray[np.object_]:
    array = np.empty(len(items), object)
    array[:] = items
    return array


def write_files() -> None:
    reviews = objects([1, 300, 70000, -5, 2**40], [], [1.5, 2], np.array([[1, 2], [3, 4]], "i2").T, np.float32(0.5))
    np.savez_compressed(
        TESTS / "data/objects.npz",
        reviews=reviews,
        labels=np.array([1, 0]),
        words=objects("café", b"to", "café", np.str_("fro")).reshape(2, 2),
        nested=objects([[True], [False]], [("a", "b")]),
    )
    np.savez(
        TESTS / "data/mixed_entries.npz",
        settings=np.array({"rate": 0.1}),
        nothing=np.array(None),
        day=np.datetime64("2020-01-01"),
        x=np.array([1, 2]),
    )
    # The protocol of older NumPy versions, in which public data sets were saved.
    with open(TESTS / "data/objects_protocol2.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|O", "fortran_order": False, "shape": reviews.shape})
        pickle.dump(reviews, file, protocol=2)
    np.save(TESTS / "data/objects_with_code.npy", objects(Fraction(1, 3)))


def main() -> None:
    expressions = re.findall(r'^\s*"(.+?)"\s*=>', (TESTS / "api/numpy.rs").read_text(), re.MULTILINE)
    with np.errstate(all="ignore"):
        lines = [f"{json.dumps(expression)}: {json.dumps(record(expression))}" for expression in expressions]
    (TESTS / "data/numpy.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    write_files()


if __name__ == "__main__":
    main()
