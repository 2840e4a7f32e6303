"""Records crates/ferroflow/tests/api/lite_operators/models.npz.xz. It needs ai-edge-litert 2.3 beside TensorFlow.

Usage: python -m tools.lite_cases
"""

import io
import lzma
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from . import builtins, converted, customs, integers, recurrent, stablehlo, weights
from .models import RNG, Case

OUTPUT = Path(__file__).parents[2] / "crates/ferroflow/tests/api/lite_operators/models.npz.xz"


def answers(case: Case) -> Iterator[list[Any]]:
    """Those of two calls, since a model may keep a state."""
    resolver = OpResolverType.BUILTIN if case.needs_xnnpack else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    lite = Interpreter(model_content=case.model, experimental_op_resolver_type=resolver)
    lite.allocate_tensors()
    for _ in range(2):
        for details, value in zip(lite.get_input_details(), case.inputs, strict=True):
            lite.set_tensor(details["index"], value)
        lite.invoke()
        yield [lite.get_tensor(details["index"]) for details in lite.get_output_details()]


def plain(value: Any) -> Any:
    array = np.asarray(value)
    return array.astype("S") if array.dtype == object else array


def arrays(case: Case) -> Iterator[tuple[str, Any]]:
    yield "model", np.frombuffer(case.model, "uint8")
    if case.tolerance:
        yield "tolerance", np.float64(case.tolerance)
    yield from ((f"input/{index}", plain(value)) for index, value in enumerate(case.inputs))
    calls = [[plain(value) for value in call] for call in (answers(case) if case.calls is None else case.calls)]
    if len(calls) == 2 and all(map(np.array_equal, *calls)):
        calls.pop()
    for number, outputs in enumerate(calls):
        yield from ((f"{number}/{index}", value) for index, value in enumerate(outputs))


def main() -> None:
    recorded: dict[str, Any] = {}
    for family in (builtins, weights, integers, recurrent, stablehlo, customs, converted):
        # A family's numbers do not depend on those before it.
        RNG.bit_generator.state = np.random.default_rng(0).bit_generator.state
        for case in family.cases():
            print(case.name, flush=True)
            recorded |= {f"{case.name}/{key}": value for key, value in arrays(case)}
    archive = io.BytesIO()
    np.savez(archive, **recorded)
    OUTPUT.write_bytes(lzma.compress(archive.getvalue()))


if __name__ == "__main__":
    main()
