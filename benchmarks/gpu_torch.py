"""PyTorch's side of the GPU benchmark: `gpu_torch.py NAME:BATCH:STEPS...`.

It prints the card's name, then a line of JSON for each row that it could train.
"""

import json
import math
import statistics
import sys
import time
import traceback

import torch
from gpu_twins import TWINS
from gpu_workloads import EPOCHS, WORKLOADS, Workload
from torch import Tensor


def host_data(workload: Workload, rows: int) -> tuple[Tensor, Tensor]:
    """The data in the layout and types that PyTorch wants, so that no step converts it."""
    x, y = (torch.from_numpy(array) for array in workload.data(rows))
    return x.movedim(-1, 1).contiguous(), y.long()


def sent(data: Tensor, rows: Tensor, device: torch.device) -> Tensor:
    # From pinned memory, the copy does not wait for the step before it.
    batch = torch.empty((len(rows), *data.shape[1:]), dtype=data.dtype, pin_memory=device.type == "cuda")
    return torch.index_select(data, 0, rows, out=batch).to(device, non_blocking=True)


def seconds_a_step(name: str, batch: int, steps: int, device: torch.device) -> float:
    torch.manual_seed(0)
    workload, model = WORKLOADS[name], TWINS[name]().to(device)
    if workload.optimizer == "rmsprop":
        optimizer = torch.optim.RMSprop(model.parameters(), 1e-3, alpha=0.9, eps=1e-7)
    else:
        optimizer = torch.optim.Adam(model.parameters(), 1e-3, eps=1e-7)
    x, y = host_data(workload, batch * steps)
    epochs = []
    for _ in range(EPOCHS):
        start = time.perf_counter()
        total, correct = torch.zeros((), device=device), torch.zeros((), dtype=torch.long, device=device)
        for rows in torch.randperm(len(x)).split(batch):
            inputs, labels = sent(x, rows, device), sent(y, rows, device)
            optimizer.zero_grad()
            logits = model(inputs)
            loss = torch.nn.functional.cross_entropy(logits, labels.flatten() if logits.ndim == 2 else labels)
            loss.backward()
            optimizer.step()
            total += loss.detach()
            if workload.has_accuracy:
                correct += (logits.argmax(1) == labels).sum()
        # Reading these waits for the device to finish the epoch.
        mean_loss, _ = total.item() / steps, correct.item()
        epochs.append(time.perf_counter() - start)
        if not math.isfinite(mean_loss):
            raise ArithmeticError(f"the loss is {mean_loss}")
    return statistics.median(epochs[1:]) / steps


def main() -> None:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    print(torch.cuda.get_device_name(), flush=True)
    for row in sys.argv[1:]:
        name, batch, steps = row.split(":")
        try:
            seconds = seconds_a_step(name, int(batch), int(steps), torch.device("cuda"))
            print(json.dumps({"row": row, "seconds": seconds}), flush=True)
        except (RuntimeError, ArithmeticError):
            print(f"PyTorch failed on {name} at batch {batch}:\n{traceback.format_exc()}", file=sys.stderr)


if __name__ == "__main__":
    main()
