"""Whole processes, start-up included, beside Python's. Run it from the project's root, after building the examples.

One runs MobileNetV2's SavedModel once. The other is the `fashion_mnist` example, which needs Debian's package of that data.
"""

import gzip
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import workloads
from compare import FERROFLOW, FOLDER, measured, peer

MODEL = FOLDER / "mobilenet_v2"
FASHION = Path("/usr/share/datasets/fashion-mnist")


def python_run(outputs: str) -> None:
    import tensorflow as tf

    serve = tf.saved_model.load(MODEL / "saved_model").signatures["serving_default"]
    np.savez(outputs, **serve(x=tf.constant(np.load(MODEL / "one.npz")["x"])))


def python_fit() -> None:
    import keras

    def split(name: str) -> list[object]:
        images, labels = (gzip.decompress(path.read_bytes()) for path in sorted(FASHION.glob(f"{name}-*")))
        scaled = np.frombuffer(images, "uint8", offset=16).reshape(-1, 28, 28, 1) / np.float32(255)
        return [scaled, np.frombuffer(labels, "uint8", offset=8)]

    inputs, features = workloads.features("convnet")
    model = keras.Model(inputs, keras.layers.Dense(10)(features))
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"])
    model.fit(*split("train"), epochs=5, batch_size=128, verbose=0)
    print(f"test accuracy: {model.evaluate(*split('t10k'), verbose=0)[1]:.3f}")


def report(who: str, *command: object) -> None:
    start = time.perf_counter()
    printed, megabytes = measured(*command)
    print(f"{who}: {time.perf_counter() - start:.2f} s, {megabytes:.0f} MB", *printed.splitlines()[-1:], flush=True)


def main() -> None:
    if not (MODEL / "expected.npy").exists():
        peer("prepare", "TensorFlow", MODEL.name)
    with tempfile.NamedTemporaryFile(suffix=".npz") as outputs:
        files = [MODEL / "saved_model", "--inputs", MODEL / "one.npz", "--outputs", outputs.name]
        report("MobileNetV2, Python", sys.executable, __file__, "run", outputs.name)
        report("MobileNetV2, Ferroflow", FERROFLOW, "run", *files)
    report("Fashion-MNIST, Keras", sys.executable, __file__, "fit")
    report("Fashion-MNIST, Ferroflow", "target/release/examples/fashion_mnist", FASHION)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["run", path]:
            python_run(path)
        case ["fit"]:
            python_fit()
        case _:
            main()
