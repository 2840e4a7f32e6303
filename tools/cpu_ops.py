"""Lists TensorFlow's public ops that have a CPU kernel in crates/ferroflow/tests/ops/data/cpu_ops.txt."""

from pathlib import Path

import tensorflow as tf
from tensorflow.python.framework import kernels

OUTPUT = Path(__file__).parent.parent / "crates/ferroflow/tests/ops/data/cpu_ops.txt"


def main() -> None:
    registered = kernels.get_all_registered_kernels().kernel
    on_cpu = {kernel.op for kernel in registered if kernel.device_type in ("CPU", "DEFAULT")}
    OUTPUT.write_text("".join(f"{name}\n" for name in sorted(on_cpu.intersection(dir(tf.raw_ops)))))


if __name__ == "__main__":
    main()
