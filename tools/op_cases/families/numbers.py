"""Special functions, bits and stateless random numbers."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from ..calls import Call, call, longs, normal


def calls() -> Iterator[Call]:
    yield call("Polygamma", a=np.array([[0.0], [1], [4]]), x=np.array([0.1, 2.5, 40])).without_gradients()
    yield call("Digamma", x=np.array([-3.3, -0.5, 1e-3, 1, 200]))
    yield call("Lgamma", x=np.array([-3.3, 0.5, 7]))
    for op in ("BitwiseOr", "BitwiseXor", "LeftShift", "RightShift"):
        yield call(op, x=np.array([[-77], [100]], "int8"), y=np.array([-1, 0, 3, 9], "int8"))
    yield call("Invert", x=np.array([0, 5], "uint16"))
    yield call("PopulationCount", x=[-1, 6])
    key = {"key": np.array([7], "uint64"), "counter": np.array([2**64 - 1, 3], "uint64"), "alg": 1}
    for dtype in (tf.float16, tf.float32, tf.float64):
        for name in ("RandomUniform", "RandomNormal", "TruncatedNormal"):
            yield call(f"Stateless{name}", shape=[11], seed=[-1, 2], dtype=dtype)
    yield call("StatelessRandomUniformInt", shape=[5], seed=[1, 2], minval=longs(-9), maxval=longs(2**40))
    yield call("StatelessRandomUniformFullIntV2", shape=[5], dtype=tf.int64, **key)
    yield call("StatelessShuffle", value=np.arange(9), **key)
    yield call("StatelessMultinomial", logits=normal(1, 4), num_samples=9, seed=[1, 2])
