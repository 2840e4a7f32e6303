"""Times one peer on one workload, in a process of its own. Prints the seconds of a step or a call.

Usage: peer.py prepare|train|infer PEER NAME FOLDER
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import workloads


def median_seconds(call: Callable[[], object]) -> float:
    times: list[float] = []
    while sum(times[3:]) < 2 or len(times) < 12:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[3:])


def keras_training(peer: str, name: str, folder: Path) -> float:
    import keras
    import numpy as np

    model, data = keras.models.load_model(folder / "model.keras"), np.load(folder / "train.npz")
    model.jit_compile = peer in ("XLA", "JAX")
    ends: list[float] = []
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    batch, steps = workloads.TRAINING[name]
    model.fit(data["x"], data["y"], batch_size=batch, epochs=workloads.EPOCHS, verbose=0, callbacks=[clock])
    return float(np.median(np.diff(ends)) / steps)


def torch_step(name: str) -> Callable[[], object]:
    """The same model written for PyTorch, with its fastest CPU settings: channels last and a fused optimizer."""
    import torch
    from torch import nn

    class Around(nn.Module):
        def __init__(self, function: Callable[[Any, Any], Any], *layers: Any) -> None:
            super().__init__()
            self.function, self.inner = function, nn.Sequential(*layers)

        def forward(self, x: Any) -> Any:
            return self.function(x, self.inner(x))

    def conv(channels: int, filters: int, padding: int = 0) -> Any:
        return nn.Sequential(nn.Conv2d(channels, filters, 3, padding=padding), nn.ReLU())

    def dense(inputs: int, units: int) -> Any:
        return nn.Sequential(nn.Linear(inputs, units), nn.ReLU())

    batch, words = workloads.TRAINING[name][0], workloads.WORDS
    if name == "mlp":
        x, layers = torch.rand(batch, 784), [dense(784, 256), dense(256, 128)]
    elif name == "convnet":
        x = torch.rand(batch, 1, 28, 28)
        layers = [conv(1, 32), nn.MaxPool2d(2), conv(32, 64), nn.MaxPool2d(2), nn.Flatten(), nn.Dropout()]
    elif name == "toy_resnet":
        blocks = [Around(torch.add, conv(64, 64, 1), conv(64, 64, 1)) for _ in range(2)]
        x, pooled = torch.rand(batch, 3, 32, 32), Around(lambda _, y: y.mean((2, 3)), conv(64, 64))
        layers = [conv(3, 32), conv(32, 64), nn.MaxPool2d(3), *blocks, pooled, dense(64, 256), nn.Dropout()]
    elif name == "lstm":
        x = torch.randint(words, (batch, 80))
        layers = [nn.Embedding(words, 64), Around(lambda _, y: y[0][:, -1], nn.LSTM(64, 128, batch_first=True))]
    else:
        blocks = [nn.TransformerEncoderLayer(128, 4, 512, 0.0, "gelu", batch_first=True) for _ in range(2)]
        x, layers = (
            torch.randint(words, (batch, 64)),
            [nn.Embedding(words, 128), Around(lambda _, y: y.mean(1), *blocks)],
        )
    model = nn.Sequential(*layers, nn.Linear(nn.Sequential(*layers)(x).shape[-1], 10))
    if x.ndim == 4:
        model, x = model.to(memory_format=torch.channels_last), x.to(memory_format=torch.channels_last)
    optimizer, y = torch.optim.Adam(model.parameters(), fused=True), torch.randint(10, (batch,))

    def step() -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()

    return step


def inference_call(peer: str, folder: Path) -> Callable[[], object]:
    import numpy as np

    x, saved, cores = np.load(folder / "one.npz")["x"], str(folder / "saved_model"), len(os.sched_getaffinity(0))
    if peer == "ONNX Runtime":
        import onnxruntime

        converted, options = folder / "model.onnx", onnxruntime.SessionOptions()
        if not converted.exists():
            subprocess.run(
                [sys.executable, "-m", "tf2onnx.convert", "--saved-model", saved, "--output", converted], check=True
            )
        options.intra_op_num_threads = cores
        session = onnxruntime.InferenceSession(converted, options)
        return lambda: session.run(None, {"x": x})

    import tensorflow as tf

    if peer == "LiteRT":
        converted = folder / "model.tflite"
        if not converted.exists():
            converted.write_bytes(tf.lite.TFLiteConverter.from_saved_model(saved).convert())
        lite = tf.lite.Interpreter(str(converted), num_threads=cores)
        lite.allocate_tensors()
        lite.set_tensor(lite.get_input_details()[0]["index"], x)
        return lambda: lite.invoke()
    loaded, x = tf.saved_model.load(saved), tf.constant(x)
    serve = tf.function(lambda x: loaded.serve(x), jit_compile=peer == "XLA")
    return lambda: serve(x).numpy()


def main() -> None:
    job, peer, name, folder = *sys.argv[1:4], Path(sys.argv[4])
    os.environ["KERAS_BACKEND"] = "jax" if peer == "JAX" else "tensorflow"
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = str(int(peer == "oneDNN"))
    if job == "prepare":
        workloads.prepare(name, folder)
    elif job == "infer":
        print(median_seconds(inference_call(peer, folder)))
    else:
        print(median_seconds(torch_step(name)) if peer == "PyTorch" else keras_training(peer, name, folder))


if __name__ == "__main__":
    main()
