"""A call of an op, and seeded inputs for one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

RNG = np.random.default_rng(0)


@dataclass(frozen=True)
class Call:
    op: str
    arguments: dict[str, Any]
    has_gradients: bool = True
    unspecified_outputs: tuple[int, ...] = ()
    needs_xla: bool = False

    def without_gradients(self) -> "Call":
        """For a call of which TensorFlow has no gradient, or one that only approximates the true one."""
        return replace(self, has_gradients=False)

    def unspecified(self, *outputs: int) -> "Call":
        """Leaves out outputs that are random, or that TensorFlow does not define."""
        return replace(self, unspecified_outputs=outputs)

    def through_xla(self) -> "Call":
        """For an op that only XLA runs."""
        return replace(self, needs_xla=True)


def call(op: str, /, **arguments: Any) -> Call:
    return Call(op, arguments)


def normal(*shape: int, dtype: str = "float32") -> Any:
    values = RNG.normal(size=shape)
    return (values + 1j * RNG.normal(size=shape) if "complex" in dtype else values).astype(dtype)


def unit(*shape: int) -> Any:
    return RNG.random(shape).astype("float32")


def longs(values: Any) -> Any:
    return np.array(values, "int64")


def sparse_parts(dense: Any, *names: str) -> dict[str, Any]:
    """The indices, values and shape of an array's elements that are not zero or empty, under three names."""
    array = np.asarray(dense)
    is_kept = array != array.dtype.type()
    return dict(zip(names, (np.argwhere(is_kept), array[is_kept], longs(array.shape)), strict=True))
