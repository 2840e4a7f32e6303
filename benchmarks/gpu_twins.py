"""The GPU benchmark's models in PyTorch, with the layers and sizes of the Keras ones.

Channels come first, which is cuDNN's own layout for float32. Strided convolutions pad both sides where Keras pads one:
the work is the same, and it saves PyTorch a copy.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

# Keras's defaults.
EPSILON, MOMENTUM = 1e-3, 0.01


class Apply(nn.Module):
    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: object) -> Tensor:
        return self.function(x)


class Residual(nn.Module):
    def __init__(self, *body: nn.Module, skip: nn.Module | None = None) -> None:
        super().__init__()
        self.body = nn.Sequential(*body)
        self.skip = nn.Identity() if skip is None else skip

    def forward(self, x: Tensor) -> Tensor:
        return self.skip(x) + self.body(x)


def relu() -> nn.Module:
    return nn.ReLU(inplace=True)


def average_pool() -> nn.Module:
    return Apply(lambda x: x.mean((2, 3)))


def relu_conv(channels: int, filters: int, padding: int = 0) -> nn.Module:
    return nn.Sequential(nn.Conv2d(channels, filters, 3, padding=padding), relu())


def normalized_conv(channels: int, filters: int, size: int = 3, stride: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(channels, filters, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(filters, EPSILON, MOMENTUM))


def mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(784, 256), relu(), nn.Linear(256, 128), relu(), nn.Linear(128, 10))


def convnet() -> nn.Module:
    features = [relu_conv(1, 32), nn.MaxPool2d(2), relu_conv(32, 64), nn.MaxPool2d(2)]
    return nn.Sequential(*features, nn.Flatten(), nn.Dropout(0.5), nn.Linear(1600, 10))


def toy_resnet() -> nn.Module:
    stem = [relu_conv(3, 32), relu_conv(32, 64), nn.MaxPool2d(3)]
    blocks = [Residual(relu_conv(64, 64, 1), relu_conv(64, 64, 1)) for _ in range(2)]
    head = [nn.Linear(64, 256), relu(), nn.Dropout(0.5), nn.Linear(256, 10)]
    return nn.Sequential(*stem, *blocks, relu_conv(64, 64), average_pool(), *head)


def lstm() -> nn.Module:
    recurrence = nn.LSTM(64, 128, batch_first=True)
    return nn.Sequential(nn.Embedding(10000, 64), recurrence, Apply(lambda out: out[0][:, -1]), nn.Linear(128, 10))


def transformer() -> nn.Module:
    # This layer attends with `scaled_dot_product_attention`.
    blocks = [nn.TransformerEncoderLayer(128, 4, 512, 0.0, "gelu", EPSILON, batch_first=True) for _ in range(2)]
    return nn.Sequential(nn.Embedding(10000, 128), *blocks, Apply(lambda x: x.mean(1)), nn.Linear(128, 10))


def cifar_resnet() -> nn.Module:
    layers = [normalized_conv(3, 16), relu()]
    for channels, filters in ((16, 16), (16, 16), (16, 32), (32, 32), (32, 64), (64, 64)):
        stride = filters // channels
        body = [normalized_conv(channels, filters, stride=stride), relu(), normalized_conv(filters, filters)]
        layers += [Residual(*body, skip=nn.Conv2d(channels, filters, 1, stride) if stride > 1 else None), relu()]
    return nn.Sequential(*layers, average_pool(), nn.Linear(64, 10))


class SqueezeExcitation(nn.Module):
    def __init__(self, channels: int, squeezed: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(nn.Linear(channels, squeezed), nn.SiLU(), nn.Linear(squeezed, channels), nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x.mean((2, 3)))[:, :, None, None]


def inverted_bottleneck(channels: int, filters: int, expansion: int, size: int, stride: int, drop: float) -> nn.Module:
    wide = channels * expansion
    body = [normalized_conv(channels, wide, 1), nn.SiLU()] if expansion > 1 else []
    body += [normalized_conv(wide, wide, size, stride, groups=wide), nn.SiLU()]
    body += [SqueezeExcitation(wide, channels // 4), normalized_conv(wide, filters, 1)]
    if stride > 1 or channels != filters:
        return nn.Sequential(*body)
    # The branch is dropped for whole samples.
    return Residual(*body, Apply(lambda x: x * x.new_empty(len(x), 1, 1, 1).bernoulli_(1 - drop).div_(1 - drop)))


def efficientnet_b0() -> nn.Module:
    # Filters, expansion, kernel size, first stride and blocks.
    stages = [(16, 1, 3, 1, 1), (24, 6, 3, 2, 2), (40, 6, 5, 2, 2), (80, 6, 3, 2, 3)]
    stages += [(112, 6, 5, 1, 3), (192, 6, 5, 2, 4), (320, 6, 3, 1, 1)]
    blocks: list[nn.Module] = []
    channels = 32
    for filters, expansion, size, stride, repeats in stages:
        for repeat in range(repeats):
            drop = 0.2 * len(blocks) / 16
            blocks.append(inverted_bottleneck(channels, filters, expansion, size, 1 if repeat else stride, drop))
            channels = filters
    stem = [Apply(lambda x: x / 255), normalized_conv(3, 32, stride=2), nn.SiLU()]
    head = [normalized_conv(320, 1280, 1), nn.SiLU(), average_pool(), nn.Dropout(0.2), nn.Linear(1280, 1000)]
    return nn.Sequential(*stem, *blocks, *head)


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.downs = nn.ModuleList(
            nn.Sequential(normalized_conv(channels, filters), relu(), normalized_conv(filters, filters), relu())
            for channels, filters in ((3, 16), (16, 32), (32, 64))
        )
        self.ups = nn.ModuleList(
            nn.ConvTranspose2d(channels, filters, 3, 2, padding=1, output_padding=1)
            for channels, filters in ((64, 64), (64, 32), (32, 16))
        )
        self.merges = nn.ModuleList(nn.Sequential(normalized_conv(2 * width, width), relu()) for width in (64, 32, 16))
        self.head = nn.Conv2d(16, 3, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for down in self.downs:
            skips.append(down(x))
            x = functional.max_pool2d(skips[-1], 2)
        for up, merge in zip(self.ups, self.merges, strict=True):
            x = merge(torch.cat([up(x), skips.pop()], 1))
        return self.head(x)


class GroupedAttention(nn.Module):
    """Causal, with four heads of queries and two of keys and values."""

    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Linear(128, (4 + 2 + 2) * 32)
        self.output = nn.Linear(128, 128)

    def forward(self, x: Tensor) -> Tensor:
        query, *shared = self.project(x).unflatten(2, (-1, 32)).transpose(1, 2).split([4, 2, 2], 1)
        # In float32, `enable_gqa` would rule out the fused kernel.
        key, value = (heads.repeat_interleave(2, 1) for heads in shared)
        attended = functional.scaled_dot_product_attention(query, key, value, dropout_p=0.1, is_causal=True)
        return self.output(attended.transpose(1, 2).flatten(2))


def swiglu(x: Tensor) -> Tensor:
    gate, value = x.chunk(2, -1)
    return functional.silu(gate) * value


def decoder() -> nn.Module:
    layers = [nn.Embedding(4000, 128)]
    for _ in range(2):
        feed_forward = [nn.Linear(128, 2 * 384), Apply(swiglu), nn.Linear(384, 128, bias=False)]
        layers += [Residual(nn.RMSNorm(128, 1e-6), GroupedAttention()), Residual(nn.RMSNorm(128, 1e-6), *feed_forward)]
    # One row for each token, so that the loss reads its classes contiguously.
    return nn.Sequential(*layers, nn.RMSNorm(128, 1e-6), nn.Linear(128, 4000), nn.Flatten(0, 1))


def masked(recurrence: Callable[..., nn.Module]) -> nn.Module:
    return nn.Sequential(
        # The padding is always the last quarter, so cutting it off gives what the mask does. That favours PyTorch:
        # it runs 75 steps and packs nothing, while Ferroflow is given 100 and finds the mask in the data.
        Apply(lambda x: x[:, :75]),
        nn.Embedding(10000, 64),
        recurrence(64, 64, batch_first=True, bidirectional=True),
        Apply(lambda out: out[0]),
        recurrence(128, 64, batch_first=True),
        Apply(lambda out: out[0][:, -1]),
        nn.Linear(64, 10),
    )


def dilated() -> nn.Module:
    blocks = [
        Residual(nn.ConstantPad1d((2 * rate, 0), 0.0), nn.Conv1d(64, 64, 3, dilation=rate), relu())
        for rate in (1, 2, 4, 8)
    ]
    return nn.Sequential(nn.Conv1d(8, 64, 1), *blocks, Apply(lambda x: x.max(2).values), nn.Linear(64, 10))


class Fields(nn.Module):
    """A table for each column. Their gradients are dense, since Keras's Adam also updates every row."""

    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(50000, 32) for _ in range(8))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([table(column) for table, column in zip(self.tables, x.unbind(1), strict=True)], 1)


def recommender() -> nn.Module:
    layers = [Fields()]
    for width in (256, 128):
        layers += [nn.Linear(256, width), relu(), nn.BatchNorm1d(width, EPSILON, MOMENTUM), nn.Dropout(0.1)]
    return nn.Sequential(*layers, nn.Linear(128, 2))


TWINS: dict[str, Callable[[], nn.Module]] = {
    "mlp": mlp,
    "convnet": convnet,
    "toy_resnet": toy_resnet,
    "lstm": lstm,
    "transformer": transformer,
    "cifar_resnet": cifar_resnet,
    "efficientnet_b0": efficientnet_b0,
    "unet": UNet,
    "decoder": decoder,
    "masked_gru": lambda: masked(nn.GRU),
    "masked_lstm": lambda: masked(nn.LSTM),
    "dilated": dilated,
    "recommender": recommender,
}
