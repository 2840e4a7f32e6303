"""Random functional models over padded sequences, with masks, shared layers, frozen layers and nested models."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from .trial import Case, Trial, padded, randomized

STEPS, WIDTH, TOKENS = 5, 4, 7
MODELS = 150

# Each of these keeps the shape (batch, STEPS, WIDTH).
UNARY: list[Callable[[Any], Any]] = [
    lambda k: k.layers.Dense(WIDTH, "tanh"),
    lambda k: k.layers.Dense(WIDTH, kernel_regularizer="l2", activity_regularizer="l1"),
    lambda k: k.layers.Conv1D(WIDTH, 2, padding="causal"),
    lambda k: k.layers.LSTM(WIDTH, return_sequences=True),
    lambda k: k.layers.GRU(WIDTH, return_sequences=True, go_backwards=True),
    lambda k: k.layers.SimpleRNN(WIDTH, return_sequences=True),
    lambda k: k.layers.Bidirectional(k.layers.GRU(WIDTH // 2, return_sequences=True)),
    lambda k: k.layers.TimeDistributed(k.layers.Dense(WIDTH)),
    lambda k: k.layers.BatchNormalization(momentum=0.5, epsilon=0.1),
    lambda k: k.layers.LayerNormalization(epsilon=0.1),
    lambda k: k.layers.Rescaling(0.5, 0.1),
    lambda k: k.layers.Activation("softplus"),
    lambda k: k.layers.Identity(),
]
BINARY: list[Callable[[Any, Any, Any], Any]] = [
    lambda k, a, b: k.layers.Add()([a, b]),
    lambda k, a, b: k.layers.Average()([a, b]),
    lambda k, a, b: k.layers.Multiply()([a, b]),
    lambda k, a, b: k.layers.Dense(WIDTH)(k.layers.Concatenate()([a, b])),
    lambda k, a, b: k.layers.Attention()([a, b]),
    lambda k, a, b: k.layers.MultiHeadAttention(2, 2)(a, b),
    lambda k, a, b: k.layers.MultiHeadAttention(1, 3)(a, b, use_causal_mask=True),
    lambda k, a, b: k.layers.GRU(WIDTH, return_sequences=True)(a, initial_state=k.layers.GRU(WIDTH)(b)),
    lambda k, a, b: a + 0.5 * b,
]
REDUCERS: list[Callable[[Any], Any]] = [
    lambda k: k.layers.GlobalAveragePooling1D(),
    lambda k: k.layers.LSTM(2),
    lambda k: k.layers.Flatten(),
    lambda k: k.layers.Dense(2),
]


class Builder:
    def __init__(self, k: Any, rng: np.random.Generator) -> None:
        self.k, self.rng = k, rng

    def pick(self, items: list[Any]) -> Any:
        return items[self.rng.integers(len(items))]

    def layer(self, may_nest: bool) -> Any:
        kind = self.rng.random()
        if may_nest and kind < 0.1:
            layer = self.k.Sequential([self.layer(False), self.layer(False)])
        elif may_nest and kind < 0.2:
            inner = self.k.Input((STEPS, WIDTH))
            layer = self.k.Model(inner, self.grown([inner], 2, may_nest=False))
        else:
            layer = self.pick(UNARY)(self.k)
        if self.rng.random() < 0.1:
            layer.trainable = False
        return layer

    def grown(self, tensors: list[Any], count: int, may_nest: bool) -> Any:
        """The last of `count` new tensors, each of which reads the one before it."""
        layers: list[Any] = []
        for _ in range(count):
            kind = self.rng.random()
            if kind < 0.4:
                operands = [tensors[-1], self.pick(tensors)]
                tensors.append(self.pick(BINARY)(self.k, *operands[:: self.pick([1, -1])]))
                continue
            if kind > 0.55 or not layers:
                layers.append(self.layer(may_nest))
            tensors.append(self.pick(layers[-1:] if kind > 0.55 else layers)(tensors[-1]))
        return tensors[-1]


def trial(k: Any, rng: np.random.Generator) -> Trial:
    builder = Builder(k, rng)
    ids, features = k.Input((STEPS,), dtype="int32"), k.Input((STEPS, WIDTH))
    starts = [k.layers.Embedding(TOKENS, WIDTH, mask_zero=True)(ids), k.layers.Masking()(features)]
    tensors = [*starts, builder.pick(BINARY)(k, *starts)]
    builder.grown(tensors, int(rng.integers(2, 6)), may_nest=True)
    ends = [tensors[-1], builder.pick(tensors)][: rng.integers(1, 3)]
    outputs = [builder.pick(REDUCERS)(k)(end) for end in ends]
    model = randomized(k.Model([ids, features], outputs if len(outputs) > 1 else outputs[0]), rng)
    model.compile(k.optimizers.SGD(0.02, momentum=0.5), ["mse"] * len(outputs), run_eagerly=True)
    inputs = [rng.integers(1, TOKENS, (3, STEPS), "int32"), rng.normal(size=(3, STEPS, WIDTH)).astype("float32")]
    targets = [rng.normal(size=(3, *output.shape[1:])).astype("float32") for output in outputs]
    return Trial(model, [padded(rng, x) for x in inputs], targets, is_read_back=True)


def cases(k: Any) -> Iterator[Case]:
    for number in range(MODELS):
        ending = (".keras", ".h5")[number % 2]
        yield Case(f"{k.__name__}.graph {number:03}{ending}", k, partial(trial, k), ending)
