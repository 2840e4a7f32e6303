"""Morphology, and pooling that keeps its indices."""

from collections.abc import Iterator

import numpy as np

from ..calls import RNG, Call, call, longs, normal


def calls() -> Iterator[Call]:
    images, weights = normal(2, 5, 6, 2), normal(2, 3, 2)
    for padding in ("SAME", "VALID"):
        window = {"strides": [1, 2, 1, 1], "padding": padding}
        yield call("Dilation2D", input=images, filter=weights, rates=[1, 1, 2, 1], **window)
        yield call(
            "Dilation2D", input=RNG.integers(9, size=(1, 3, 3, 1)), filter=longs([[[1], [0]]]), rates=[1] * 4, **window
        )
        for whole in (False, True):
            yield call("MaxPoolWithArgmax", input=images, ksize=[1, 3, 2, 1], include_batch_in_index=whole, **window)
    for op in ("FractionalMaxPool", "FractionalAvgPool"):
        for pseudo, overlapping in ((False, False), (True, True), (False, True)):
            style = {"pseudo_random": pseudo, "overlapping": overlapping, "deterministic": True, "seed": 3, "seed2": 5}
            yield call(op, value=normal(1, 11, 9, 2), pooling_ratio=[1, 1.5, 2.2, 1], **style)
        yield call(op, value=images, pooling_ratio=[1, 2, 2, 1], seed=1)
    steps = {"strides": [1] * 4, "padding": "SAME"}
    yield call("MaxPoolWithArgmax", input=np.ones((1, 2, 3, 1), "float32"), ksize=[1, 2, 2, 1], **steps)
    for op in ("Dilation2DBackpropInput", "Dilation2DBackpropFilter"):
        yield call(op, input=images, filter=weights, out_backprop=normal(2, 5, 6, 2), rates=[1] * 4, **steps)
        flat = {"input": np.ones((1, 3, 3, 1), "float32"), "filter": np.zeros((2, 2, 1), "float32")}
        yield call(op, out_backprop=normal(1, 3, 3, 1), rates=[1] * 4, **flat, **steps)
        yield call(op, input=images, filter=weights, out_backprop=normal(2, 5, 5, 2), rates=[1] * 4, **steps)
    pooled = {"grad": normal(2, 1, 2, 1), "argmax": longs([1, 1, 0, 1]).reshape(2, 1, 2, 1), "ksize": [1, 1, 2, 1]}
    yield call("MaxPoolGradWithArgmax", input=normal(2, 1, 2, 1), **pooled, **steps)
