"""Times training on a GPU beside eager PyTorch, in float32 with TF32 off. Run it from the project's root.

A step's time is that of the median epoch after the first, divided by its steps. Both sides shuffle data in host memory
and send each batch to the device. FERROFLOW names the command, and BENCHMARK_MODELS the folder of the models. Keras is
needed only to write the models that are missing there.

PyTorch has the easier side in a few ways, which `gpu_twins.py` notes: its recurrences skip the padding, for example.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

import compare
import numpy as np
from gpu_workloads import EPOCHS, STEPS, WORKLOADS

FERROFLOW = os.environ.get("FERROFLOW", compare.FERROFLOW)
TORCH_PYTHON = os.environ.get("BENCHMARK_TORCH_PYTHON", sys.executable)
HERE = Path(__file__).parent


@dataclass
class Row:
    workload: str
    batch: int
    steps: int
    # Seconds a step, where that side was timed.
    ferroflow: float | None = None
    pytorch: float | None = None

    def __str__(self) -> str:
        return f"{self.workload} at batch {self.batch}"

    @property
    def ratio(self) -> float | None:
        return self.pytorch / self.ferroflow if self.pytorch and self.ferroflow else None


def model_file(name: str) -> Path:
    return compare.FOLDER / name / "model.keras"


def write_missing_models(names: list[str]) -> None:
    # In a process of its own, so that TensorFlow holds none of the card's memory later.
    if missing := [name for name in names if not model_file(name).exists()]:
        subprocess.run([sys.executable, HERE / "gpu_keras.py", compare.FOLDER, *missing], check=False)


def ferroflow_seconds(row: Row, timeout: float) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        data, history = Path(scratch, "data.npz"), Path(scratch, "history.json")
        x, y = WORKLOADS[row.workload].data(row.batch * row.steps)
        np.savez(data, x=x, y=y)
        options = ["--data", data, "--epochs", EPOCHS, "--batch-size", row.batch, "--history", history]
        command = [str(word) for word in (FERROFLOW, "--device", "gpu", "fit", model_file(row.workload), *options)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False)
        if done.returncode:
            raise RuntimeError(f"exit status {done.returncode}\n{done.stderr[-2000:]}")
        epochs = json.loads(history.read_text())
    if not all(isinstance(loss, int | float) and math.isfinite(loss) for loss in epochs["loss"]):
        raise RuntimeError(f"the losses are {epochs['loss']}")
    return float(statistics.median(epochs["epoch_seconds"][1:])) / row.steps


def time_ferroflow(rows: list[Row], timeout: float) -> None:
    for row in rows:
        try:
            row.ferroflow = ferroflow_seconds(row, timeout)
            print(f"Ferroflow, {row}: {row.ferroflow * 1e3:.3f} ms", file=sys.stderr)
        except (OSError, RuntimeError, subprocess.TimeoutExpired) as error:
            print(f"Ferroflow failed on {row}: {error}", file=sys.stderr)


def time_pytorch(rows: list[Row]) -> str | None:
    """Times all the rows in one process, since starting CUDA takes longer than most of them. Gives the card's name."""
    named = {f"{row.workload}:{row.batch}:{row.steps}": row for row in rows}
    with subprocess.Popen([TORCH_PYTHON, HERE / "gpu_torch.py", *named], stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout
        card = child.stdout.readline().strip()
        for result in map(json.loads, child.stdout):
            row = named[result["row"]]
            row.pytorch = result["seconds"]
            print(f"PyTorch, {row}: {result['seconds'] * 1e3:.3f} ms", file=sys.stderr)
    return card or None


def report(rows: list[Row], card: str | None) -> None:
    print("| Workload | Batch | Ferroflow, ms a step | PyTorch, ms a step | PyTorch / Ferroflow |")
    print("|---|--:|--:|--:|--:|")
    for row in rows:
        times = " | ".join(f"{seconds * 1e3:.3f}" if seconds else "-" for seconds in (row.ferroflow, row.pytorch))
        print(f"| {row.workload} | {row.batch} | {times} | {f'{row.ratio:.2f}' if row.ratio else '-'} |")
    if ratios := {str(row): row.ratio for row in rows if row.ratio}:
        worst = min(ratios, key=ratios.__getitem__)
        print(f"\nGeometric mean: {statistics.geometric_mean(ratios.values()):.2f}, over {len(ratios)} of", end=" ")
        print(f"{len(rows)} rows. Worst: {ratios[worst]:.2f}, {worst}.")
    if card:
        print(f"\nCard: {card}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the workloads whose name holds one of these")
    parser.add_argument("--scale", type=int, choices=list(STEPS), help="only this multiple of the batch size")
    parser.add_argument("--only", choices=["ferroflow", "pytorch"], help="time one side")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the seconds a step here")
    parser.add_argument("--timeout", type=float, default=60, help="the seconds that Ferroflow may take for one row")
    args = parser.parse_args()
    names = [name for name in WORKLOADS if not args.words or any(word in name for word in args.words)]
    if not names:
        parser.error(f"no workload matches; they are {', '.join(WORKLOADS)}")
    scales = [args.scale] if args.scale else list(STEPS)
    rows = [Row(name, WORKLOADS[name].batch * scale, STEPS[scale]) for name in names for scale in scales]

    if args.only != "pytorch":
        write_missing_models(names)
        time_ferroflow(rows, args.timeout)
    card = time_pytorch(rows) if args.only != "ferroflow" else None
    report(rows, card)
    if args.json:
        args.json.write_text(json.dumps({"card": card, "rows": [asdict(row) for row in rows]}, indent=2) + "\n")
    sides = [args.only] if args.only else ["ferroflow", "pytorch"]
    sys.exit(any(getattr(row, side) is None for row in rows for side in sides))


if __name__ == "__main__":
    main()
