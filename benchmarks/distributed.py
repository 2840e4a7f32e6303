"""Two single-threaded MPI ranks against one process with twice the batch. Run it from the project's root."""

import json
import statistics
import tempfile
from pathlib import Path

import workloads
from compare import FERROFLOW, FOLDER, measured, peer


def epoch_seconds(name: str, ranks: int) -> float:
    folder, batch = FOLDER / name, 2 * workloads.TRAINING[name][0] // ranks
    with tempfile.TemporaryDirectory() as scratch:
        history = Path(scratch) / "history.json"
        fit = [FERROFLOW, "fit", folder / "model.keras", "--data", folder / "train.npz", "--history", history]
        options = ["--epochs", workloads.EPOCHS, "--batch-size", batch, "--threads", 1, "--distributed"]
        measured("mpirun", "--oversubscribe", "-n", ranks, *fit, *options)
        return float(statistics.median(json.loads(history.read_text())["epoch_seconds"][1:]))


def main() -> None:
    for name in workloads.TRAINING:
        if not (FOLDER / name / "expected.npy").exists():
            peer("prepare", "TensorFlow", name)
        one, two = epoch_seconds(name, 1), epoch_seconds(name, 2)
        print(f"{name}: an epoch takes {one:.2f} s on one rank and {two:.2f} s on two, {one / two:.2f} times faster")


if __name__ == "__main__":
    main()
