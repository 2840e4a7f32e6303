"""Special functions, running sums of exponentials, patches of volumes, and compressed strings."""

import gzip
import zlib
from collections.abc import Iterator

import numpy as np

from ..calls import Call, call, normal


def calls() -> Iterator[Call]:
    yield call("Erfinv", x=np.array([-0.8, -0.3, 0.1, 0.6]))
    yield call("Erfinv", x=np.array([-1, -1 + 1e-9, 1e-12, 0, 0.5, 1])).without_gradients()
    yield call("Ndtri", x=np.array([0.2, 0.4, 0.8]))
    yield call("Ndtri", x=np.array([0, 1e-200, 1e-9, 0.5, 1 - 1e-9, 1])).without_gradients()
    for op in ("Igamma", "Igammac"):
        yield call(op, a=np.array([[0.5], [3.0]]), x=np.array([0.4, 2.0, 9.0]))
        yield call(op, a=np.array([[1e-3], [500.0], [-1]]), x=np.array([1e-5, 480, 530, np.inf])).without_gradients()
    yield call("IgammaGradA", a=np.array([[0.1], [30.0]]), x=np.array([0.4, 2.0, 40.0]))
    yield call("Betainc", a=np.array([0.5, 2, 7]), b=np.array([3, 0.7, 9]), x=np.array([0.3, 0.8, 0.5]))
    yield call("Betainc", a=np.float64(200), b=np.float64(300), x=np.array([0, 0.38, 0.43, 1, 2])).without_gradients()
    for op in ("BesselI0", "BesselI0e", "BesselI1", "BesselI1e"):
        yield call(op, x=np.array([-1.5, 0.3, 2.0]))
        yield call(op, x=np.array([-40, 0, 24.9, 25.1]))
    yield call("NextAfter", x1=normal(2, 2), x2=[0.0, 9.0])
    for exclusive in (False, True):
        yield call(
            "CumulativeLogsumexp", x=normal(2, 4, 2), axis=1, exclusive=exclusive, reverse=exclusive
        ).without_gradients()
        yield call("CumulativeLogsumexp", x=50 * normal(5), axis=-1, reverse=exclusive)
    for padding in ("SAME", "VALID"):
        window = {"ksizes": [1, 2, 3, 1, 1], "strides": [1, 2, 1, 2, 1], "padding": padding}
        yield call("ExtractVolumePatches", input=normal(2, 3, 3, 3, 2), **window)
    for name, packed in (("", b"text"), ("ZLIB", zlib.compress(b"text")), ("GZIP", gzip.compress(b"text", mtime=0))):
        yield call("DecodeCompressed", bytes=[packed], compression_type=name)
