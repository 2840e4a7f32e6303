"""Records how NumPy prints and promotes, in crates/ferroflow/tests/data/ndarray.json."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

OUTPUT = Path(__file__).parent.parent / "crates/ferroflow/tests/data/ndarray.json"
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "float32", "float64"]
DTYPES = ["bool", *INTEGERS, *FLOATS, "complex64", "complex128"]


def arrays() -> Iterator[NDArray[Any]]:
    """Arrays that between them meet each of the rules of printing."""
    rng = np.random.default_rng(0)
    for dtype in DTYPES:
        yield np.arange(-2, 4).astype(dtype).reshape(2, 3)
        yield np.array(1, dtype)
    for dtype in FLOATS:
        yield np.array([0.1, -0.0, 1 / 3, 12.5], dtype)
        yield np.array([1e-5, 0.1, 0, np.nan], dtype)
        yield np.array([1, np.nan, -np.inf], dtype)
        yield np.array([1e-4, 2e-4], dtype)
        yield np.array([2000, 4000], dtype)
        yield rng.normal(size=(2, 9)).astype(dtype)
        for value in (0.1, 1e-5, 1e-4, -1234.5, np.inf):
            yield np.array(value, dtype)
    for value in (1e6, 12345678.0, 1e8, 1e16, 1.5e30):
        for dtype in FLOATS[1:]:
            yield from (np.array(value, dtype), np.array([value], dtype))
    yield np.array([423.515625, 2786.03125], "float32")
    yield from (np.array([1e-100, 1.25]), np.array([np.nan]), np.array([True, True]))
    yield from (np.array(z) for z in (2j, 1.5 - 1e20j, complex(np.nan, np.nan)))
    yield np.array([1 + 0.25j, -10.5 - 3j, complex(np.inf, np.nan)])
    yield np.array([1e-9 + 1j, 2 - 1e9j], "complex64")
    yield from (np.zeros(shape) for shape in (0, (2, 0)))
    yield from (np.arange(size, dtype="int16") for size in (14, 17, 18, 60))
    yield np.arange(16, dtype="int8").reshape(2, 2, 2, 2)
    for shape in (1001, (2, 501), (7, 12, 12)):
        yield np.arange(np.prod(shape)).astype("uint8").reshape(shape)


def main() -> None:
    """Writes the file, one case to a line."""
    printed = [[a.dtype.name, a.shape, a.tobytes().hex(), str(a), repr(a)] for a in arrays()]
    promoted = [[a, {b: np.promote_types(a, b).name for b in DTYPES}] for a in DTYPES]
    parts: dict[str, list[Any]] = {"printed": printed, "promoted": promoted}
    lines = (f'"{name}": [\n' + ",\n".join(map(json.dumps, cases)) + "\n]" for name, cases in parts.items())
    OUTPUT.parent.mkdir(exist_ok=True)
    OUTPUT.write_text("{" + ",\n".join(lines) + "}\n")


if __name__ == "__main__":
    main()
