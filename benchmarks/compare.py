"""Times Ferroflow and its peers on the same models and data, one after another. `benchmarks/run` starts it."""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import workloads
from report import TENSORFLOW, Row, chart, table

FERROFLOW = "target/release/ferroflow"
FOLDER = Path(os.environ.get("BENCHMARK_MODELS", "target/benchmarks/models"))
OTHERS = {"train": ["JAX", "PyTorch"], "infer": ["LiteRT", "ONNX Runtime"]}
# The model that tf2onnx writes for it does not load.
CANNOT_RUN = [("infer", "ONNX Runtime", "transformer")]


def measured(*command: object) -> tuple[str, float]:
    """What a command prints, and its peak memory in MB."""
    with tempfile.TemporaryFile("w+") as printed, tempfile.TemporaryFile("w+") as complaints:
        child = subprocess.Popen([str(word) for word in command], stdout=printed, stderr=complaints)
        _, status, usage = os.wait4(child.pid, 0)
        printed.seek(0)
        complaints.seek(0)
        if status:
            sys.exit(f"{complaints.read()[-2000:]}\n{command} failed")
        return printed.read(), usage.ru_maxrss / 1024


def peer(job: str, who: str, name: str) -> tuple[str, float]:
    python = os.environ.get("BENCHMARK_TORCH_PYTHON", sys.executable) if who == "PyTorch" else sys.executable
    return measured(python, Path(__file__).with_name("peer.py"), job, who, name, FOLDER / name)


def compare(job: str, name: str, scratch: Path) -> Row:
    folder = FOLDER / name
    if not (folder / "expected.npy").exists():
        peer("prepare", "TensorFlow", name)
    call = [folder / "saved_model", "--inputs", folder / "one.npz"]
    measured(FERROFLOW, "run", *call, "--outputs", scratch / "out.npz")
    want = np.load(folder / "expected.npy")
    np.testing.assert_allclose(np.load(scratch / "out.npz")["output_0"], want, 1e-3, 1e-3 * np.abs(want).max())

    runs = {who: peer(job, who, name) for who in TENSORFLOW + OTHERS[job] if (job, who, name) not in CANNOT_RUN}
    peers = {who: float(printed.split()[-1]) for who, (printed, _) in runs.items()}
    printed, memory = measured(FERROFLOW, "bench", *call, "--json")
    seconds, flops = (json.loads(printed)[key] for key in ("median_seconds", "flops"))
    if job == "train":
        (batch, steps), history = workloads.TRAINING[name], scratch / "history.json"
        options = ["--data", folder / "train.npz", "--epochs", workloads.EPOCHS, "--batch-size", batch]
        _, memory = measured(FERROFLOW, "fit", folder / "model.keras", *options, "--history", history)
        seconds = statistics.median(json.loads(history.read_text())["epoch_seconds"][1:]) / steps
        # Each product of the forward pass has two like it in the backward pass.
        flops *= 3 * batch
    return Row(f"{job} {name}", seconds, peers, flops, memory, runs["TensorFlow"][1])


def main() -> None:
    words = sys.argv[1:]
    machine = measured("cargo", "bench", "-q", "--workspace", "--bench", "kernels", "--", "none")[0].strip()
    peak = float(machine.split()[-2]) * 1e9
    work = [("train", name) for name in workloads.TRAINING] + [("infer", name) for name in workloads.INFERENCE]
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for job, name in work:
            if not words or any(word in f"{job}/{name}" for word in words):
                rows.append(compare(job, name, Path(scratch)))
                print(rows[-1], flush=True)
    figures = f"Measured with {machine}.\n\n{table(rows, peak)}"
    print(figures)
    if not words:
        page = Path("docs/performance.md")
        page.write_text(re.sub(r"Measured with .*\n\n(\|.*\n)+", lambda _: figures, page.read_text()))
        Path("docs/performance.svg").write_text(chart(rows))


if __name__ == "__main__":
    main()
