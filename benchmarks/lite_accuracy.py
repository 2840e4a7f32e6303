"""The accuracy on Fashion-MNIST of what the Lite converter writes in each mode, beside Python's int8, all run by LiteRT.

Usage: python benchmarks/lite_accuracy.py target/release/ferroflow [FOLDER]

FOLDER holds the data set's four files, by default where Debian's package dataset-fashion-mnist puts them.
"""

import gzip
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from keras import layers

SAMPLES = 200
MODES = ["float16", "dynamic", "int8"]


def read(folder: Path, part: str) -> tuple[Any, Any]:
    def numbers(name: str, header_len: int) -> Any:
        return np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header_len)

    pictures = numbers(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28, 1) / 255
    return pictures.astype("float32"), numbers(f"{part}-labels-idx1-ubyte.gz", 8)


def plain() -> list[Any]:
    convolutions = [layers.Conv2D(16, 3, 2, activation="relu"), layers.Conv2D(32, 3, activation="relu")]
    return [*convolutions, layers.MaxPooling2D(), layers.Flatten(), layers.Dense(64, "relu")]


def separable() -> list[Any]:
    stack = []
    for convolution in [
        layers.Conv2D(16, 3, 2, use_bias=False),
        layers.DepthwiseConv2D(3, 2, use_bias=False),
        layers.Conv2D(32, 1, use_bias=False),
        layers.DepthwiseConv2D(3, use_bias=False),
        layers.Conv2D(64, 1, use_bias=False),
    ]:
        stack += [convolution, layers.BatchNormalization(momentum=0.9), layers.ReLU(6.0)]
    return [*stack, layers.GlobalAveragePooling2D()]


def accuracy(content: bytes, pictures: Any, labels: Any) -> str:
    runner = Interpreter(model_content=content).get_signature_runner()
    (name,) = runner.get_input_details()
    scores = [runner(**{name: batch})["output_0"] for batch in np.split(pictures, 20)]
    return f"{np.mean(np.concatenate(scores).argmax(1) == labels):.2%}"


def converted_here(command: str, model: Any, samples: Any) -> list[bytes]:
    """The file in float32, and in each mode."""
    with tempfile.TemporaryDirectory() as scratch:
        source, data, target = (Path(scratch, name) for name in ("model.keras", "samples.npy", "model.tflite"))
        model.save(source)
        np.save(data, samples)
        contents = []
        for options in [[], *(["--quantize", mode] for mode in MODES)]:
            arguments = [command, "convert", str(source), str(target), "--samples", str(data), *options]
            subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL)
            contents.append(target.read_bytes())
        return contents


def converted_by_python(model: Any, samples: Any) -> Any:
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([sample[None]] for sample in samples)
    return converter.convert()


def main() -> None:
    folder = Path(sys.argv[2] if len(sys.argv) > 2 else "/usr/share/datasets/fashion-mnist")
    (pictures, labels), test = read(folder, "train"), read(folder, "t10k")
    rows = [["Model", "float32", *MODES, "Python's int8"]]
    for body in (plain, separable):
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.Input((28, 28, 1)), *body(), layers.Dense(10, "softmax")])
        model.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy")
        model.fit(pictures, labels, batch_size=128, epochs=2, verbose=0)
        samples = pictures[:SAMPLES]
        contents = [*converted_here(sys.argv[1], model, samples), converted_by_python(model, samples)]
        rows.append([body.__name__, *(accuracy(content, *test) for content in contents)])
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))


if __name__ == "__main__":
    main()
