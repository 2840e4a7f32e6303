"""What the GPU benchmark trains: each model's data and settings, stated so that neither side needs Keras for them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from workloads import TRAINING, WORDS

EPOCHS = 4
# The steps in an epoch at each multiple of the batch size. They keep the largest data set under 150 MB.
STEPS = {1: 20, 16: 10}


@dataclass(frozen=True)
class Workload:
    batch: int
    shape: tuple[int, ...]
    # Inputs are int32 below this. With none, they are float32 in [0, 1).
    words: int | None = None
    # Whether the last quarter of each input is zeros, and the rest is not.
    is_padded: bool = False
    label_shape: tuple[int, ...] = ()
    classes: int = 10
    optimizer: str = "adam"
    has_accuracy: bool = False

    def data(self, rows: int) -> tuple[Any, Any]:
        """Inputs, with their channels last, and labels. Every call gives the same."""
        random = np.random.default_rng(0)
        if self.words is None:
            x = random.random((rows, *self.shape), "float32")
        else:
            x = random.integers(int(self.is_padded), self.words, (rows, *self.shape), "int32")
        if self.is_padded:
            x[:, 3 * self.shape[0] // 4 :] = 0
        return x, random.integers(0, self.classes, (rows, *self.label_shape), "int32")


WORKLOADS = {
    "mlp": Workload(TRAINING["mlp"][0], (784,), has_accuracy=True),
    "convnet": Workload(TRAINING["convnet"][0], (28, 28, 1), has_accuracy=True),
    "toy_resnet": Workload(TRAINING["toy_resnet"][0], (32, 32, 3), optimizer="rmsprop", has_accuracy=True),
    "lstm": Workload(TRAINING["lstm"][0], (80,), WORDS, has_accuracy=True),
    "transformer": Workload(TRAINING["transformer"][0], (64,), WORDS, has_accuracy=True),
    "cifar_resnet": Workload(32, (32, 32, 3)),
    "efficientnet_b0": Workload(8, (64, 64, 3), classes=1000),
    "unet": Workload(8, (64, 64, 3), label_shape=(64, 64), classes=3),
    "decoder": Workload(8, (128,), 1000, is_padded=True, label_shape=(128,), classes=4000),
    "masked_gru": Workload(32, (100,), 1000, is_padded=True),
    "masked_lstm": Workload(32, (100,), 1000, is_padded=True),
    "dilated": Workload(16, (512, 8)),
    "recommender": Workload(512, (8,), 1000, is_padded=True, classes=2),
}
