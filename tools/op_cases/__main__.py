"""Records TensorFlow's answers in crates/ferroflow/tests/ops/data/FAMILY.jsonl.xz.

Usage: python -m tools.op_cases [FAMILY]...
"""

import importlib
import json
import lzma
import pkgutil
import sys
from pathlib import Path

import numpy as np

from . import families
from .calls import RNG
from .recording import record

DATA = Path(__file__).parents[2] / "crates/ferroflow/tests/ops/data"


def main() -> None:
    for name in sys.argv[1:] or [module.name for module in pkgutil.iter_modules(families.__path__)]:
        # A family's numbers do not depend on which others are recorded with it.
        RNG.bit_generator.state = np.random.default_rng(0).bit_generator.state
        calls = list(importlib.import_module(f"{families.__name__}.{name}").calls())
        cases = [{"id": f"{name}-{index}"} | record(call) for index, call in enumerate(calls)]
        lines = "".join(json.dumps(case) + "\n" for case in cases)
        (DATA / f"{name}.jsonl.xz").write_bytes(lzma.compress(lines.encode()))
        print(f"{name}: {len(cases)} calls, of which TensorFlow refuses {sum('error' in case for case in cases)}")


if __name__ == "__main__":
    main()
