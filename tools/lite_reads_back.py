"""Has LiteRT run the .tflite files that the converter's tests wrote, and compares what they compute with the originals.

Usage: cargo test --workspace && python tools/lite_reads_back.py target/tmp/written

Each case is NAME.tflite or NAME.MODE.tflite, beside NAME.inputs.npz and NAME.outputs.npz.
"""

import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

# How far each mode may move an output, as a part of the output's largest value.
TOLERANCES = {"tflite": 1e-5, "float16.tflite": 0.005, "dynamic.tflite": 0.05, "int8.tflite": 0.15}
# XNNPACK, which is the default, and the kernels that run what it leaves.
KERNELS = [OpResolverType.AUTO, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES]


def check(path: Path, kernels: OpResolverType) -> None:
    name, _, mode = path.name.partition(".")
    inputs, outputs = (dict(np.load(path.with_name(f"{name}.{side}.npz"))) for side in ("inputs", "outputs"))
    interpreter = Interpreter(str(path), experimental_op_resolver_type=kernels)
    computed = interpreter.get_signature_runner("serving_default")(**inputs)
    for key, wanted in outputs.items():
        got = computed[key]
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), f"{key} is {got.dtype} {got.shape}"
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, 1e-4, TOLERANCES[mode] * np.abs(wanted).max(), err_msg=key)
        else:
            np.testing.assert_array_equal(got, wanted, key)


def main() -> None:
    paths, failures = sorted(Path(sys.argv[1]).glob("*.tflite")), []
    assert {path.name.partition(".")[2] for path in paths} == set(TOLERANCES), "a mode has no file"
    for path in paths:
        for kernels in KERNELS:
            try:
                check(path, kernels)
            except (AssertionError, RuntimeError, ValueError) as error:
                failures.append(f"{path.name} with {kernels.name}: {error}")
    if failures:
        sys.exit("\n".join(failures))
    print(f"LiteRT runs {len(paths)} converted models")


if __name__ == "__main__":
    main()
